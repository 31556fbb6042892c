// The register that holds a thread's rounding mode and says what it does with subnormal numbers.
// <fenv.h> has no word for the latter, and on x86 takes longer than a short kernel does.
// Exported code carries this file too.

#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

// Plain is to nearest, with no traps. The bits below those are flags that arithmetic sets.
enum { FLOAT_MODE_PLAIN = 0x1F80, FLOAT_MODE_FLUSH = 0x8040, FLOAT_MODE_FLAGS = 0x3F };

static inline bool float_mode_is_plain(void)
{
    uint32_t mode;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    return (mode & ~(uint32_t)FLOAT_MODE_FLAGS) == FLOAT_MODE_PLAIN;
}

static inline uint64_t float_mode_exchange(uint64_t mode)
{
    uint32_t before, after = (uint32_t)mode;
    __asm__ volatile("stmxcsr %0" : "=m"(before));
    __asm__ volatile("ldmxcsr %0" : : "m"(after));
    return before;
}

#elif defined(__aarch64__)

enum { FLOAT_MODE_PLAIN = 0, FLOAT_MODE_FLUSH = 1 << 24 };

static inline bool float_mode_is_plain(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode == FLOAT_MODE_PLAIN;
}

static inline uint64_t float_mode_exchange(uint64_t mode)
{
    uint64_t before;
    __asm__ volatile("mrs %0, fpcr; msr fpcr, %1" : "=&r"(before) : "r"(mode));
    return before;
}

#else

static inline bool float_mode_is_plain(void)
{
    return false; // for all that is known
}

#endif
