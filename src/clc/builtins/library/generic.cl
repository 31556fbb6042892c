// Which address space a generic pointer points into. Clang calls these for to_global and the like.

#include "primitives.h"

bool __sx_is_local(const void *pointer);
bool __sx_is_private(const void *pointer);

local void *__to_local(void *pointer)
{
    return __sx_is_local(pointer) ? (local void *)pointer : NULL;
}

private
void *__to_private(void *pointer)
{
    return __sx_is_private(pointer) ? (private void *)pointer : NULL;
}

global void *__to_global(void *pointer)
{
    return __sx_is_local(pointer) || __sx_is_private(pointer) ? NULL : (global void *)pointer;
}

BUILTIN cl_mem_fence_flags get_fence(void *pointer)
{
    return __sx_is_local(pointer) ? CLK_LOCAL_MEM_FENCE : CLK_GLOBAL_MEM_FENCE;
}
