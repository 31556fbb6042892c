"""Calls of C functions that cost Python the same, whatever their arguments. See peers/relay.c."""

import ctypes
from collections.abc import Sequence
from functools import partial
from typing import Any

from peer import load_peer


class Call(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.c_void_p),
        ("words", ctypes.c_ssize_t * 14),
        ("reals", ctypes.c_float * 2),
    )


class Calls(ctypes.Structure):
    _fields_ = (("calls", ctypes.POINTER(Call)), ("count", ctypes.c_int), ("repeats", ctypes.c_int))


def word_of(argument: Any) -> int:
    return (
        argument if isinstance(argument, int) else ctypes.cast(argument, ctypes.c_void_p).value or 0
    )


def call_of(step: partial[Any]) -> Call:
    reals = tuple(a.value for a in step.args if isinstance(a, ctypes.c_float))
    words = tuple(word_of(a) for a in step.args if not isinstance(a, ctypes.c_float))
    return Call(word_of(step.func), words, reals)


class Relay:
    """Each step is a function of ctypes with its arguments. `owners` hold what those point to."""

    def __init__(self, steps: Sequence[partial[Any]], *owners: object) -> None:
        self.steps, self.owners = steps, owners
        self.calls = Calls((Call * len(steps))(*map(call_of, steps)), len(steps), 1)
        self.run = partial(load_peer("relay").relay_run, ctypes.byref(self.calls))

    def __call__(self) -> None:
        self.run()
