"""oneDNN's convolution through its C API, with the changes of layout that it needs."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import torch

# From dnnl_types.h.
CPU, IN_ORDER, F32, ANY_FORMAT, INFERENCE, DIRECT = 1, 1, 3, 1, 96, 1
SOURCE, DESTINATION, WEIGHTS = 1, 17, 33
QUERIES = {SOURCE: 129, WEIGHTS: 131, DESTINATION: 133}
MAX_RANK = 12

Handle = ctypes.c_void_p
Step = Callable[[], object]


class Argument(ctypes.Structure):
    _fields_ = (("kind", ctypes.c_int), ("memory", Handle))


def dimensions(numbers: Sequence[int]) -> Any:
    return (ctypes.c_int64 * MAX_RANK)(*numbers)


class OneDnn:
    def __init__(self, path: str) -> None:
        self.functions = ctypes.CDLL(path)
        self.functions.dnnl_primitive_desc_query_md.restype = Handle
        self.engine = self.make("engine_create", CPU, ctypes.c_size_t(0))
        self.stream = self.make("stream_create", self.engine, IN_ORDER)

    def make(self, name: str, *arguments: Any) -> Handle:
        handle = Handle()
        if getattr(self.functions, f"dnnl_{name}")(ctypes.byref(handle), *arguments) != 0:
            raise RuntimeError(f"dnnl_{name} failed")
        return handle

    def describe(self, tensor: torch.Tensor, any_format: bool = False) -> Handle:
        shape = (tensor.dim(), dimensions(tensor.shape), F32)
        if any_format:
            return self.make("memory_desc_create_with_tag", *shape, ANY_FORMAT)
        return self.make("memory_desc_create_with_strides", *shape, dimensions(tensor.stride()))

    def hold(self, description: Handle, address: int = -1) -> tuple[Handle, Handle]:
        """With no address, oneDNN allocates the memory."""
        return description, self.make("memory_create", description, self.engine, Handle(address))

    def wrap(self, tensor: torch.Tensor) -> tuple[Handle, Handle]:
        return self.hold(self.describe(tensor), tensor.data_ptr())

    def step(self, description: Handle, memories: dict[int, tuple[Handle, Handle]]) -> Step:
        primitive = self.make("primitive_create", description)
        arguments = (Argument * len(memories))(
            *(Argument(kind, memory) for kind, (_, memory) in memories.items())
        )
        execute = self.functions.dnnl_primitive_execute
        return lambda: execute(primitive, self.stream, len(memories), arguments)

    def reorder(self, source: tuple[Handle, Handle], target: tuple[Handle, Handle]) -> list[Step]:
        ends = (source[0], self.engine, target[0], self.engine)
        description = self.make("reorder_primitive_desc_create", *ends, None)
        return [self.step(description, {SOURCE: source, DESTINATION: target})]

    def convolution(self, tensors: Sequence[torch.Tensor], stride: int, pad: int) -> list[Step]:
        """The tensors are the image, the weights and the result, in any strides."""
        image, weights, result = (self.describe(tensor, any_format=True) for tensor in tensors)
        geometry = (dimensions([stride] * 2), None, dimensions([pad] * 2), dimensions([pad] * 2))
        description = self.make(
            "convolution_forward_primitive_desc_create",
            *(self.engine, INFERENCE, DIRECT, image, weights, None, result, *geometry, None),
        )
        memories, before, after = {}, [], []
        for (kind, query), tensor in zip(QUERIES.items(), tensors, strict=True):
            given = memories[kind] = self.wrap(tensor)
            wanted = Handle(self.functions.dnnl_primitive_desc_query_md(description, query, 0))
            if self.functions.dnnl_memory_desc_equal(given[0], wanted):
                continue
            memories[kind] = self.hold(wanted)
            if kind == DESTINATION:
                after += self.reorder(memories[kind], given)
            else:
                before += self.reorder(given, memories[kind])
        return [*before, self.step(description, memories), *after]
