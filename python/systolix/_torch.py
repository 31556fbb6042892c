"""PyTorch. A call on plain tensors goes straight to the kernel. One that PyTorch has to see, for
autograd or for a compiler, goes through the operator systolix::call.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from . import _symbolic
from ._errors import refusal
from ._framework import DTYPE_NAMES, Framework, Memo
from ._kernel import Kernel, kernel_of

_DTYPES: Memo[int, Any] = Memo(lambda key: getattr(torch, DTYPE_NAMES[key]))
_SYMBOLIC_FUNCTIONS = {"min": torch.sym_min, "max": torch.sym_max}


def _empty(like: Any, shape: tuple[int, ...], key: int) -> Any:
    return like.new_empty(size=shape, dtype=_DTYPES[key])  # by name, it is parsed sooner


def _stream(ordinal: int) -> int:
    return int(torch.cuda.current_stream(ordinal).cuda_stream)


def _needs_tracing(tensor: Any) -> bool:
    """A conjugated or negated view is so only by a flag, which PyTorch resolves for an operator."""
    needs_gradient = tensor.requires_grad and torch.is_grad_enabled()
    return needs_gradient or tensor.is_conj() or tensor.is_neg()  # type: ignore[no-any-return]


def _will_write(tensor: Any) -> None:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def framework_of(kind: Any) -> Framework:
    # Such a subclass, as a fake or a distributed tensor is, need have no memory of its own.
    is_wrapper = kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return Framework(
        empty=_empty,
        exchange=getattr(kind, "__dlpack_c_exchange_api__", None),
        export=torch.utils.dlpack.to_dlpack,
        stream=_stream,
        needs_tracing=(lambda _: True) if is_wrapper else _needs_tracing,
        will_write=_will_write,
        trace=trace,
    )


def _fake_outputs(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
    numbers = [*inputs, *(extent for tensor in tensors for extent in tensor.shape)]
    shapes: Sequence[tuple[Any, ...]] | None = None
    if any(isinstance(number, torch.SymInt) for number in numbers):
        with contextlib.suppress(LookupError, ArithmeticError):
            shapes = _symbolic.output_shapes(kernel.parameters, inputs, _SYMBOLIC_FUNCTIONS)
    if shapes is None:  # This ties the graph to the present values of any symbols.
        casts = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
        shapes = kernel.output_shapes(*(casts.get(type(x), lambda x: x)(x) for x in inputs))
    device = tensors[0].device if tensors else "cpu"
    return [
        torch.empty(shape, dtype=getattr(torch, output.dtype), device=device)
        for shape, output in zip(shapes, kernel.parameters[len(inputs) :], strict=True)
    ]


def _real_outputs(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    if "input" not in kernel._roles:  # which would give NumPy's
        inputs = [*inputs, *_fake_outputs(kernel, inputs)]
    result = kernel(*inputs)
    return list(result) if isinstance(result, tuple) else [result]


def _as_result(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _merge(key: str, tensors: Sequence[Any], scalars: Sequence[Any]) -> tuple[Kernel, list[Any]]:
    kernel, sources = kernel_of(key), {"input": iter(tensors), "scalar": iter(scalars)}
    return kernel, [next(sources[role]) for role in kernel._roles[: kernel._input_count]]


# The graph holds the kernel's whole recipe, so that PyTorch's caches tell kernels apart.
_call = torch.library.custom_op(
    "systolix::call",
    lambda key, tensors, scalars: _real_outputs(*_merge(key, tensors, scalars)),
    mutates_args=(),
    schema="(str kernel, Tensor[] tensors, Scalar[] scalars) -> Tensor[]",
)
_call.register_fake(lambda key, tensors, scalars: _fake_outputs(*_merge(key, tensors, scalars)))


def trace(kernel: Kernel, values: tuple[Any, ...]) -> Any:
    """torch.compile follows this function."""
    roles, count = kernel._roles, kernel._input_count
    tensors = [values[i] for i in range(count) if roles[i] == "input"]
    scalars = [values[i] for i in range(count) if roles[i] == "scalar"]
    outputs = list(torch.ops.systolix.call(kernel._key, tensors, scalars))
    for i, given in enumerate(values[count:]):
        if given is None:
            continue
        made, name = outputs[i], kernel._names[count + i]
        if given.dtype != made.dtype:
            raise refusal("type-mismatch", f"'{name}' must have elements of type {made.dtype}")
        if given.shape != made.shape:
            raise refusal("shape-mismatch", f"'{name}' must have shape {list(made.shape)}")
        outputs[i] = given.copy_(made)
    return _as_result(outputs)


def register(kernel: Kernel, name: str) -> Any:
    def declare(index: int) -> str:
        parameter = kernel.parameters[index]
        kind = "Scalar" if parameter.role == "scalar" else "Tensor"
        return f"{kind} {parameter.name if parameter.name.isascii() else f'argument{index}'}"

    count = kernel._input_count
    inputs = ", ".join(map(declare, range(count)))
    outputs = ", ".join("Tensor" for _ in kernel.parameters[count:])
    operator = torch.library.custom_op(
        name,
        lambda *values: _as_result(_real_outputs(kernel, values)),
        mutates_args=(),
        schema=f"({inputs}) -> ({outputs})",
    )
    operator.register_fake(lambda *values: _as_result(_fake_outputs(kernel, values)))
    return operator
