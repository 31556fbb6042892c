"""The library's statuses as exceptions, and its warnings as warnings."""

import re
import warnings


class Error(Exception):
    """Its text is what the command would print. Raised as it is, it is a bug in Systolix."""

    __module__ = "systolix"

    @property
    def name(self) -> str:
        """The diagnostic's stable name, such as "shape-mismatch"."""
        found = re.search(r"\berror: .* \[([a-z0-9-]+)\]$", str(self), re.MULTILINE)
        return found[1] if found else ""


class SpecError(Error, ValueError):
    """A mistake in a kernel or its schedule."""

    __module__ = "systolix"


class ArgumentError(Error, TypeError, ValueError):
    """An array, a scalar or an option does not suit the kernel. No output was touched."""

    __module__ = "systolix"


class OutOfMemoryError(Error, MemoryError):
    """The host's or the device's memory ran out."""

    __module__ = "systolix"


class DeviceError(Error, RuntimeError):
    """A device, a driver or a compiler is missing or failed."""

    __module__ = "systolix"


class SpecWarning(UserWarning):
    """Something that is allowed, but probably not what was meant."""

    __module__ = "systolix"


_BY_STATUS = (None, SpecError, ArgumentError, OutOfMemoryError, DeviceError, Error)


def report(status: int, message: str) -> None:
    """Called by _native with an SxStatus and the text of its SxError."""
    kind = _BY_STATUS[status]
    if kind:
        raise kind(message.rstrip())
    warnings.warn(message.rstrip(), SpecWarning, stacklevel=2)


def refusal(name: str, text: str) -> ArgumentError:
    return ArgumentError(f"error: {text} [{name}]")
