// The register that holds a thread's rounding mode and says what it does with subnormal numbers.
// <fenv.h> has no word for the latter, and on x86 takes longer than a short kernel does.

#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)

#include <pmmintrin.h>

// To nearest, with no traps.
enum {
    FLOAT_MODE_PLAIN = _MM_MASK_MASK,
    FLOAT_MODE_FLUSH = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON
};

static inline bool float_mode_is_plain(void)
{
    return (_mm_getcsr() & ~_MM_EXCEPT_MASK) == FLOAT_MODE_PLAIN;
}

static inline uint64_t float_mode_exchange(uint64_t mode)
{
    uint64_t before = _mm_getcsr();
    _mm_setcsr((unsigned)mode);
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
