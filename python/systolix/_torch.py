"""PyTorch. A call on plain tensors goes straight to the kernel. One that PyTorch has to see, for
autograd, a tracer or a compiler, goes through an operator of the namespace systolix.
"""

import contextlib
import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import _is_tracing, _len_torch_dispatch_stack
from torch._C._dynamo.guards import _empty_strided_cpu, _empty_strided_cuda

from . import _native, _symbolic
from ._errors import refusal
from ._framework import DTYPE_NAMES, FRAMEWORKS, Framework, Memo, Signs
from ._kernel import Kernel, kernel_of

_DTYPES: Memo[int, Any] = Memo(lambda key: getattr(torch, DTYPE_NAMES[key]))
_SYMBOLIC_FUNCTIONS = {"min": torch.sym_min, "max": torch.sym_max}


@functools.lru_cache
def _dense_strides(shape: tuple[int, ...]) -> Any:
    return torch.empty(shape, device="meta").stride()


def _empty(like: Any, shape: tuple[int, ...], key: int) -> Any:
    """Where it can, it goes round the dispatcher, as the code of torch.compile does."""
    if type(like) is Tensor:
        if not like.is_cuda:
            return _empty_strided_cpu(shape, _dense_strides(shape), _DTYPES[key])
        if like.get_device() == torch._C._cuda_getDevice():
            return _empty_strided_cuda(shape, _dense_strides(shape), _DTYPES[key])
    return like.new_empty(size=shape, dtype=_DTYPES[key])  # by name, it is parsed sooner


def _stream(ordinal: int) -> int:
    return int(torch.cuda.current_stream(ordinal).cuda_stream)


_SIGNS = Signs(
    of_thread=(_len_torch_dispatch_stack, _is_tracing),
    of_array=(operator.attrgetter("requires_grad"), Tensor.is_neg),
    of_complex_array=(Tensor.is_conj,),
)


def _needs_tracing(values: tuple[Any, ...]) -> bool:
    """A conjugated or negated view is so only by a flag, which PyTorch resolves for an operator."""
    for x in values:
        if isinstance(x, Tensor) and (
            (x.requires_grad and is_grad_enabled()) or x.is_conj() or x.is_neg()
        ):
            return True
    return bool(_len_torch_dispatch_stack() or _is_tracing())


def _will_write(tensor: Any) -> None:
    if not tensor.is_inference():
        torch.autograd.graph.increment_version(tensor)


def framework_of(kind: Any) -> Framework:
    # Such a subclass, as a fake or a distributed tensor is, need have no memory of its own.
    is_wrapper = kind.__torch_dispatch__ is not Tensor.__torch_dispatch__
    return Framework(
        empty=_empty,
        exchange=getattr(kind, "__dlpack_c_exchange_api__", None),
        export=torch.utils.dlpack.to_dlpack,
        stream=_stream,
        needs_tracing=(lambda _: True) if is_wrapper else _needs_tracing,
        signs=None if is_wrapper else _SIGNS,
        will_write=_will_write,
        trace=trace,
    )


# Inside an operator, PyTorch has seen all that it needs to.
_UNWATCHED: Memo[type | None, Framework | None] = Memo(
    lambda kind: (found := FRAMEWORKS[kind]) and found._replace(needs_tracing=None)
)


def _fake_outputs(kernel: Kernel, inputs: Sequence[Any]) -> list[Any]:
    tensors = [x for x, role in zip(inputs, kernel._roles, strict=False) if role == "input"]
    scalars = [x for x, role in zip(inputs, kernel._roles, strict=False) if role == "scalar"]
    numbers = [*scalars, *(extent for tensor in tensors for extent in tensor.shape)]
    shapes: Sequence[tuple[Any, ...]] | None = None
    if any(isinstance(number, torch.SymInt | Tensor) for number in numbers):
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


def _run(kernel: Kernel, inputs: tuple[Any, ...]) -> Any:
    if "input" not in kernel._roles:  # which would give NumPy's
        inputs = (*inputs, *_fake_outputs(kernel, inputs))
    return _native.run(kernel._first, kernel._compiled, _UNWATCHED, inputs)


def _as_result(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


# The graph holds the kernel's whole recipe, so that PyTorch's caches tell kernels apart. `places`
# says where each of the numbers goes among the tensors, and both are None if there are none.
_SCHEMA = "(str kernel, Tensor[] tensors, Scalar[]? numbers, int[]? places) -> Tensor[]"


def _merge(tensors: list[Any], numbers: Any, places: Any) -> tuple[Any, ...]:
    inputs = tensors.copy()
    for i, place in enumerate(places or ()):
        inputs.insert(place, numbers[i])
    return tuple(inputs)


def _real_call(key: str, *arguments: Any) -> list[Any]:
    result = _run(kernel_of(key), _merge(*arguments))
    return list(result) if isinstance(result, tuple) else [result]


def _fake_call(key: str, *arguments: Any) -> list[Any]:
    return _fake_outputs(kernel_of(key), _merge(*arguments))


# These two do the same. The first refuses `backward`, and the layers of Python that see to that
# cost more than all the rest. The second is for compiled code that is known to need no gradient.
_call = torch.library.custom_op("systolix::call", _real_call, mutates_args=(), schema=_SCHEMA)
_call.register_fake(_fake_call)
torch.library.define("systolix::bare_call", _SCHEMA, tags=[torch.Tag.pt2_compliant_tag])
torch.library.impl("systolix::bare_call", "default", _real_call)
torch.library.register_fake("systolix::bare_call", _fake_call)

_NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _is_exporting() -> bool:
    """Before PyTorch 2.12, torch.compile would take the call for True if it followed it."""
    return bool(torch.compiler.is_exporting())


def _as_tensor(array: Any) -> Any:
    """Unlike torch.as_tensor, it leaves no step in a graph."""
    return array if isinstance(array, Tensor) else torch.as_tensor(array)


def trace(kernel: Kernel, values: tuple[Any, ...]) -> Any:
    """torch.compile follows this function."""
    count = kernel._input_count
    places = [i for i in range(count) if isinstance(values[i], _NUMBERS)]
    tensors = [_as_tensor(values[i]) for i in range(count) if i not in places]
    is_bare = (
        torch.compiler.is_dynamo_compiling()
        and not _is_exporting()
        and not (is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))
    )
    call = torch.ops.systolix.bare_call if is_bare else torch.ops.systolix.call
    outputs = list(call(kernel._key, tensors, [values[i] for i in places] or None, places or None))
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
    made = torch.library.custom_op(
        name,
        lambda *values: _run(kernel, values),
        mutates_args=(),
        schema=f"({inputs}) -> ({outputs})",
    )
    made.register_fake(lambda *values: _as_result(_fake_outputs(kernel, values)))
    return made
