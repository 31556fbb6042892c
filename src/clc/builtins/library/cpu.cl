// What only the cpu needs, and what it does faster than the portable functions of the same names.

#include "primitives.h"
#include "real.h"

void *stack_pointer(void) __asm("llvm.stacksave.p0");

bool __sx_is_local(const void *pointer)
{
    return (uintptr_t)pointer - (uintptr_t)__sx_local_memory() < __sx_launch()->local_bytes;
}

// Private memory is the rest of the frame of the function that runs the group.
bool __sx_is_private(const void *pointer)
{
    bool in_frame = pointer >= stack_pointer() && pointer < __builtin_frame_address(0);
    return in_frame && !__sx_is_local(pointer);
}

// LLVM makes this the processor's estimate and a step of Newton's method: 22 bits or more, in a
// fraction of the time that a root and a division take.
INLINE T estimate_rsqrt(T x)
{
#pragma float_control(precise, off)
    return 1 / __builtin_elementwise_sqrt(x);
}

INLINE T rsqrt_or_special(T x, T usual)
{
    if (rarely(!is_positive_normal(x)))
        usual = 0x1p12f / sqrt(x * 0x1p24f); // scaled, or LLVM would merge it with the estimate
    return usual;
}

BUILTIN T native_rsqrt(T x)
{
    return rsqrt_or_special(x, estimate_rsqrt(x));
}

BUILTIN T rsqrt(T x)
{
    T y = estimate_rsqrt(x);
    return rsqrt_or_special(x, fma(fma(-x * y, y, 1), 0.5f * y, y));
}
