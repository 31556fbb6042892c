// The backend for the cpu. SX_SUITS tells whether this processor has the instructions that the
// kernels are compiled to, and SX_ARCH names those.

#pragma once

#include "export/support/cores.h"
#include "export/support/tables.h"

static sx_status backend_open(Call *call)
{
    if (!host_cores.pool && !SX_SUITS)
        return call_refuse(SX_WRONG_DEVICE, "this processor lacks " SX_ARCH
                                            "; export the kernel with another --arch");
    return cores_open(call);
}

static sx_status backend_begin(Call *call)
{
    if (call->lasting_bytes)
        SX_TRY(tables_take(call));
    return cores_begin(call);
}

static void backend_end(Call *call)
{
    tables_give(call);
    cores_end(call);
}

static sx_status backend_launch(Call *call, const Launch *launch, int64_t blocks, void **arguments)
{
    (void)call;
    return cores_launch(launch, blocks, arguments);
}

static void sx_release(void)
{
    tables_release();
    cores_release();
}
