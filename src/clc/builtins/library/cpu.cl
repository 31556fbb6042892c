// What only the cpu needs.

#include "primitives.h"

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
