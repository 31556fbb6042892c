// The part of a backend for tensors that are plain pointers.

#pragma once

#include "export/support/dispatch.h"

SX_INLINE Address backend_locate(Call *call, const void *tensor)
{
    (void)call;
    Address address = {(uintptr_t)tensor, NULL, SIZE_MAX};
    return address;
}
