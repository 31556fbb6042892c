"""JAX, which shows its stream only to a traced computation. There a kernel is a callback on XLA's
buffers. Elsewhere it fills arrays that JAX has just made, before anything else can see them.
"""

import functools
from typing import Any

import jax

from . import _native
from ._errors import refusal
from ._framework import DTYPE_NAMES, FRAMEWORKS, Framework, export_dlpack
from ._kernel import Kernel


def _uninitialised(like: Any, shape: tuple[int, ...], dtype: str) -> Any:
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise refusal("type-mismatch", f"JAX makes no output of {dtype} without jax_enable_x64")
    return jax.numpy.empty(shape, dtype)


# `like` places the result, and the result of a compiled function has a buffer to itself.
_new_array = jax.jit(_uninitialised, static_argnums=(1, 2), keep_unused=True)


def _empty(like: Any, shape: tuple[int, ...], key: int) -> Any:
    with jax.ensure_compile_time_eval():  # the inputs may be constants of a function being traced
        return _new_array(like, shape, DTYPE_NAMES[key])


def _refuse_output(_: Any) -> None:
    raise refusal("read-only", "JAX's arrays cannot be written to: let the call make its outputs")


def _run(kernel: Kernel, scalars: dict[int, Any], context: Any, outputs: Any, *inputs: Any) -> None:
    buffers = iter([*inputs, *outputs])
    values = tuple(scalars[i] if i in scalars else next(buffers) for i in range(len(kernel._roles)))
    is_on_host = outputs[0].__dlpack_device__()[0] == 1
    stream = 0 if is_on_host else context.stream
    _native.run(kernel._first, kernel._compiled, FRAMEWORKS, values, stream)


def _trace(kernel: Kernel, values: tuple[Any, ...]) -> Any:
    from jax.experimental.buffer_callback import buffer_callback

    inputs, outputs = values[: kernel._input_count], kernel.parameters[kernel._input_count :]
    if any(given is not None for given in values[len(inputs) :]):
        _refuse_output(None)
    types = [
        jax.ShapeDtypeStruct(shape, output.dtype)
        for shape, output in zip(kernel.output_shapes(*inputs), outputs, strict=True)
    ]
    scalars = {i: x for i, x in enumerate(inputs) if kernel._roles[i] == "scalar"}
    call = buffer_callback(
        functools.partial(_run, kernel, scalars), types, vmap_method="sequential"
    )
    results = call(*(x for i, x in enumerate(inputs) if i not in scalars))
    return results[0] if len(results) == 1 else tuple(results)


def framework_of(kind: type) -> Framework:
    return Framework(
        empty=_empty,
        export=export_dlpack,
        needs_tracing=(lambda _: True) if issubclass(kind, jax.core.Tracer) else None,
        will_write=_refuse_output,
        trace=_trace,
    )
