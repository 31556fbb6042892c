// The part of a backend for tensors that are plain pointers.

#pragma once

#include "export/support/call.h"

static Address backend_locate(Call *call, const void *tensor)
{
    (void)call;
    Address address = {(uintptr_t)tensor, NULL, SIZE_MAX};
    return address;
}
