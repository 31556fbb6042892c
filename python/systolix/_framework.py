"""What a call needs from the library that its arrays belong to, found by their type.

No framework is imported before one of its arrays has been seen.
"""

import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from ._errors import refusal

Key = TypeVar("Key")
Value = TypeVar("Value")


class Memo(dict[Key, Value]):
    """A dict that works out what it lacks. C looks a key up in it without calling into Python."""

    def __init__(self, work_out: Callable[[Key], Value]) -> None:
        self._work_out = work_out

    def __missing__(self, key: Key) -> Value:
        return self.setdefault(key, self._work_out(key))


_SIZES = {"int": (8, 16, 32, 64), "uint": (8, 16, 32, 64), "float": (16, 32, 64)}
_SIZES |= {"bfloat": (16,), "complex": (64, 128)}
_CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "complex": 5}
# The names that every framework uses, by DLPack's code and a byte of bits.
DTYPE_NAMES = {
    _CODES[kind] << 8 | bits: f"{kind}{bits}" for kind in _SIZES for bits in _SIZES[kind]
}
DTYPE_NAMES[6 << 8 | 8] = "bool"


class Signs(NamedTuple):
    """native/operand.h lists these fields in the same order."""

    of_thread: tuple[Callable[[], Any], ...]
    of_array: tuple[Callable[[Any], Any], ...]
    of_complex_array: tuple[Callable[[Any], Any], ...]


class Framework(NamedTuple):
    """native/operand.h lists these fields in the same order."""

    # A new array on the device of another, from a shape and a key of DTYPE_NAMES.
    empty: Callable[[Any, tuple[int, ...], int], Any]
    # The first of these three that is present serves to read an array: the capsule of DLPack's C
    # functions; what makes a DLPack capsule; or, for the buffer protocol, each dtype's key.
    exchange: object = None
    export: Callable[[Any], object] | None = None
    dtypes: Memo[Any, int | None] | None = None
    # The current stream of a GPU. Without one, a call uses the default stream and waits for it.
    stream: Callable[[int], int] | None = None
    # Whether the framework must see a call with these values. `trace` then gets it.
    needs_tracing: Callable[[tuple[Any, ...]], bool] | None = None
    # If given, `needs_tracing` is asked only when one of these holds. They are built-in functions,
    # so a plain call runs no Python for them.
    signs: Signs | None = None
    # Told of an output that the caller has supplied.
    will_write: Callable[[Any], None] | None = None
    trace: Callable[[Any, tuple[Any, ...]], Any] | None = None


def export_dlpack(array: Any) -> object:
    try:
        return array.__dlpack__(max_version=(1, 0))
    except TypeError:  # its library is older than DLPack 1
        return array.__dlpack__()


def _numpy_dtype(key: int) -> Any:
    name = DTYPE_NAMES[key]
    try:
        return importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name
    except ImportError:
        raise refusal("type-mismatch", "NumPy has no bfloat16: install ml_dtypes") from None


@functools.cache
def _numpy() -> Framework:
    import numpy

    keys = {name: key for key, name in DTYPE_NAMES.items()}
    dtypes: Memo[int, Any] = Memo(lambda key: numpy.dtype(_numpy_dtype(key)))
    return Framework(
        empty=lambda _, shape, key: numpy.empty(shape, dtypes[key]),
        dtypes=Memo(lambda dtype: keys.get(dtype.name) if dtype.isnative else None),
    )


@functools.cache
def _cupy() -> Framework:
    import cupy

    dtypes: Memo[int, Any] = Memo(lambda key: cupy.dtype(_numpy_dtype(key)))

    new_array, get_device = cupy.ndarray, cupy.cuda.runtime.getDevice
    get_stream = cupy.cuda.get_current_stream

    def empty(like: Any, shape: tuple[int, ...], key: int) -> Any:
        if like.data.device_id == get_device():  # which is much quicker
            return new_array(shape, dtypes[key])
        with like.device:
            return new_array(shape, dtypes[key])

    return Framework(
        empty=empty,
        export=operator.methodcaller("__dlpack__", stream=-1),  # which asks for no synchronisation
        stream=lambda ordinal: get_stream(ordinal).ptr,
    )


def _standard_empty(like: Any, shape: tuple[int, ...], key: int) -> Any:
    if not hasattr(like, "__array_namespace__"):
        raise refusal("missing-output", f"no output can be made of {type(like)}: pass one in")
    library = like.__array_namespace__()
    return library.empty(shape, dtype=getattr(library, DTYPE_NAMES[key]), device=like.device)


def _framework_of(kind: type | None) -> Framework | None:
    """None stands for a call without arrays."""
    if kind is None:
        return _numpy()
    for base in kind.__mro__:
        package, name = base.__module__.partition(".")[0], base.__name__
        if name == "ndarray" and package in ("numpy", "cupy"):
            return _numpy() if package == "numpy" else _cupy()
        if name == "Tensor" and package == "torch":
            from . import _torch

            return _torch.framework_of(kind)
        if name in ("Array", "ArrayImpl", "Tracer") and package in ("jax", "jaxlib"):
            from . import _jax

            return _jax.framework_of(kind)
    return Framework(_standard_empty, export=export_dlpack) if hasattr(kind, "__dlpack__") else None


FRAMEWORKS = Memo(_framework_of)
