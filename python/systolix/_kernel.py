"""Kernels: compiling one for each device that it meets, and binding the arguments of a call."""

from __future__ import annotations

import functools
import json
import operator
import os
import sys
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from . import _native
from ._devices import device_name, devices, open_device
from ._errors import SpecError, refusal
from ._framework import DTYPE_NAMES, FRAMEWORKS, Memo

Role = Literal["input", "scalar", "output"]
Math = Literal["default", "strict", "fast"]
_ROLES: tuple[Role, ...] = ("input", "scalar", "output")
_MATH_MODES = ("default", "strict", "fast")

# So many kernels are kept after their last use, so that compiling one again costs nothing.
_KEPT_KERNELS = 32


class Parameter(NamedTuple):
    name: str
    role: Role
    dtype: str  # as NumPy names it
    shape: tuple[str, ...]  # in terms of the kernel's sizes and scalars


class _Recipe(NamedTuple):
    """All that a kernel is made from. As JSON it names the kernel in a pickle or a traced graph."""

    text: str
    file_name: str
    kernel: str | None
    defines: list[str]
    schedule: str | None
    schedule_file_name: str
    math: Math
    device: str | None
    arch: str | None
    never_waits: bool

    def compile(self, device: str) -> _native.Kernel:
        return _native.compile(
            open_device(device),
            self.text.encode(errors="surrogateescape"),
            os.fsencode(self.file_name),
            self.kernel,
            tuple(self.defines),
            self.schedule and self.schedule.encode(errors="replace").decode(),
            os.fsencode(self.schedule_file_name),
            _MATH_MODES.index(self.math),
            self.arch,
            self.never_waits,
        )


class Kernel:
    """What `compile` returns. Threads may share one, and it can be pickled."""

    __module__ = "systolix"

    name: str
    parameters: tuple[Parameter, ...]  # as declared: inputs and scalars, then outputs

    def __init__(self, key: str) -> None:
        recipe = _Recipe(*json.loads(key))
        self._key = key
        self._device = recipe.device
        # The interpreter's finds mistakes and gives the signature without starting a GPU's driver.
        self._first = first = recipe.compile(recipe.device or "interp")
        self._compiled: Memo[int, _native.Kernel] = Memo(
            lambda dlpack: first if recipe.device else recipe.compile(device_name(dlpack))
        )
        self.name, described = _native.signature(first)
        self.parameters = tuple(
            Parameter(name, _ROLES[role], DTYPE_NAMES[dtype], shape)
            for name, role, dtype, shape in described
        )
        self._names = tuple(parameter.name for parameter in self.parameters)
        self._roles = tuple(parameter.role for parameter in self.parameters)
        self._input_count = len(self._roles) - self._roles.count("output")
        self._counts = self._input_count, len(self._roles)  # of values that need no binding

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        """Runs the kernel, and returns its output or a tuple of its outputs.

        Arguments go by position or by name. Outputs are made unless they are given, in the same
        ways or as `out=`.
        """
        if named or len(values) not in self._counts:
            values = self._bind(values, named)
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from . import _torch

            return _torch.trace(self, values)
        result = _native.run(self._first, self._compiled, FRAMEWORKS, values)
        return self._trace(values) if result is NotImplemented else result

    def output_shapes(self, /, *values: Any, **named: Any) -> tuple[tuple[int, ...], ...]:
        """The outputs' shapes for these inputs. A tuple of extents may stand for an array."""
        inputs = self._bind(values, named)[: self._input_count]
        return _native.output_shapes(
            self._first,
            tuple(
                x if role == "scalar" else tuple(map(operator.index, getattr(x, "shape", x)))
                for x, role in zip(inputs, self._roles, strict=False)
            ),
        )

    def explain(self, /, *values: Any, **named: Any) -> str:
        """The schedule that this call would follow, as text that `compile` takes back.

        With no arguments it is for large dense arrays on the kernel's device, or the fastest.
        """
        return self._describe(values, named, wants_source=False)

    def emit(self, /, *values: Any, **named: Any) -> str:
        """The source that this call would compile. Its arguments are those of `explain`."""
        return self._describe(values, named, wants_source=True)

    def register_torch_op(self, name: str) -> Any:
        """Makes the kernel a PyTorch custom operator, under a name such as "mylib::gemm".

        Returns what `torch.library.custom_op` does, which takes the inputs and makes the outputs.
        """
        from . import _torch

        return _torch.register(self, name)

    def __repr__(self) -> str:
        words = [
            f"{p.name}: {p.dtype}" + (f"[{', '.join(p.shape)}]" if p.role != "scalar" else "")
            for p in self.parameters
        ]
        inputs, outputs = words[: self._input_count], words[self._input_count :]
        return f"<systolix.Kernel {self.name}({', '.join(inputs)}) -> ({', '.join(outputs)})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel_of, (self._key,)

    def _refusal(self, complaint: str) -> Exception:
        names = ", ".join(self._names[: self._input_count])
        return refusal("argument-count", f"{self.name}({names}) {complaint}")

    def _bind(self, values: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """A value for each parameter, with None for an output that was not given."""
        names = self._names
        if len(values) > len(names):
            raise self._refusal(f"was given {len(values)} arguments")
        if "out" in named and "out" not in names:
            named = self._name_outputs(named)
        bound = list(values)
        for name in names[len(values) :]:
            if name not in named and len(bound) < self._input_count:
                raise self._refusal(f"lacks its argument '{name}'")
            bound.append(named.pop(name, None))
        for name in named:
            raise self._refusal(
                f"was given '{name}' twice" if name in names else f"has no parameter '{name}'"
            )
        return tuple(bound)

    def _name_outputs(self, named: dict[str, Any]) -> dict[str, Any]:
        out, names = named.pop("out"), self._names[self._input_count :]
        if out is None:
            return named
        outputs = out if type(out) in (tuple, list) else (out,)
        if len(outputs) != len(names):
            raise self._refusal(f"has {len(names)} outputs, but 'out' holds {len(outputs)}")
        for index, name in enumerate(names):
            if name in named:
                raise self._refusal(f"was given '{name}' twice")
            named[name] = outputs[index]
        return named

    def _trace(self, values: tuple[Any, ...]) -> Any:
        for value in values:
            framework = FRAMEWORKS[type(value)]
            if framework and framework.needs_tracing and framework.needs_tracing(values):
                assert framework.trace
                return framework.trace(self, values)
        raise AssertionError("no array needs tracing")

    def _describe(self, values: tuple[Any, ...], named: dict[str, Any], wants_source: bool) -> str:
        kernel = self._first
        if values or named:
            values = self._bind(values, named)
        elif not self._device:
            kernel = _Recipe(*json.loads(self._key)).compile(devices()[0])
        return _native.describe(kernel, self._compiled, FRAMEWORKS, values, wants_source)


_alive: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()


@functools.lru_cache(_KEPT_KERNELS)
def kernel_of(key: str) -> Kernel:
    return _alive.get(key) or _alive.setdefault(key, Kernel(key))


def _read(source: str | os.PathLike[str], name: str) -> tuple[str, str]:
    """The text, and what stands for it in messages."""
    if isinstance(source, str) and ("{" in source or not source.endswith(".ure")):
        text = source
    else:
        text, name = Path(source).read_bytes().decode(errors="surrogateescape"), os.fspath(source)
    if "\0" in text:
        raise SpecError(f"{name}: error: it holds a NUL byte; a spec is UTF-8 text [bad-encoding]")
    return text, name


def compile(
    source: str | os.PathLike[str],
    *,
    kernel: str | None = None,
    defines: Mapping[str, str | int | float | bool] | None = None,
    schedule: str | os.PathLike[str] | None = None,
    math: Math = "default",
    device: str | None = None,
    arch: str | None = None,
    never_waits: bool = False,
) -> Kernel:
    """Parses a kernel and proves it well formed. Machine code is made by the call that needs it.

    Args:
        source: The text, or a file that holds it: a `pathlib.Path`, or a name that ends in .ure.
        kernel: Which one, if the text holds several.
        defines: Values for the text's constants and types, such as `{"T": "f64"}`.
        schedule: A text or a file, whose schedules replace those beside the kernel.
        math: "default" may reorder sums, "strict" keeps the written order, "fast" may approximate.
        device: Ties the kernel to one, such as "interp". By default it runs where its arrays are.
        arch: The instructions to use, such as "sm_80". By default the device's.
        never_waits: On a GPU, an input outside its declared range is a failed assertion on the
            device and no exception, so that a call need not wait for the check.
    """
    if math not in _MATH_MODES:
        raise refusal("unknown-math", f"math is {math!r}, but must be default, strict or fast")
    settings = [
        f"{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in (defines or {}).items()
    ]
    recipe = _Recipe(
        *_read(source, "<kernel>"),
        kernel,
        settings,
        *((None, "") if schedule is None else _read(schedule, "<schedule>")),
        math,
        device and str(device),
        arch,
        never_waits,
    )
    return kernel_of(json.dumps(recipe))
