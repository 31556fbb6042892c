// Each intrinsic of NVIDIA's GPUs as inline PTX.

#include "emit/hopper.h"

#include "base/diag.h"

const char *hopper_intrinsic(Prelude *prelude, const IrValue *call)
{
    switch (call->intrinsic) {
    case INTRINSIC_AWAIT_LAUNCH:
        return prelude_function(prelude, "sx_await_launch", "void", "void",
                                "asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");");
    case INTRINSIC_RELEASE_LAUNCH:
        return prelude_function(prelude, "sx_release_launch", "void", "void",
                                "asm volatile(\"griddepcontrol.launch_dependents;\");");
    default: diag_bug(prelude->job, "intrinsic %d has no definition", call->intrinsic);
    }
}
