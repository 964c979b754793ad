"""The package's exception, and its kinds under ONNX Runtime's names."""

import enum
from typing import Any, Self, cast


class Status(enum.IntEnum):
    """The kind of a failure, as in <tilewright/status.h>."""

    BAD_INPUT = 1
    BUFFER_TOO_SMALL = 2
    OUT_OF_MEMORY = 3
    NO_DEVICE = 4
    DEVICE_LOST = 5
    UNSUPPORTED = 6
    IO_ERROR = 7
    INTERNAL_ERROR = 8
    CANCELLED = 9


class Remedy(enum.IntEnum):
    """What would make a refused compilation succeed, as in support/refusal.h."""

    BIND_INPUT = 1
    GIVE_RANK = 2
    FIX_SIZES = 3
    MEND_OPTIONS = 4


class Error(Exception):
    """A model, option, tensor or device is at fault. `status` tells which kind of failure it was."""

    __module__ = "tilewright"

    def __new__(cls, message: str = "", status: int = Status.BAD_INPUT, *rest: Any, **named: Any) -> Self:
        """Gives the subclass that ONNX Runtime would raise, so that its callers' handlers still apply."""
        kind = KINDS.get(status, Fail) if cls is Error else cls
        return cast(Self, Exception.__new__(kind, message))

    def __init__(
        self,
        message: str,
        status: int = Status.BAD_INPUT,
        remedy: int = 0,
        subject: str | None = None,
        node: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = Status(status)
        self.remedy = Remedy(remedy) if remedy else None
        self.subject = subject  # the input or the size that the remedy is about
        self.node = node

    def as_kind(self, kind: "type[Error]") -> "Error":
        return kind(str(self), self.status, self.remedy or 0, self.subject, self.node)


class Fail(Error):
    """A failure of no other kind."""


class InvalidArgument(Error):
    """A tensor, a name or an option is wrong."""


class NoSuchFile(Error):
    """The model's file cannot be opened."""


class InvalidProtobuf(Error):
    """The file is not ONNX."""


class InvalidGraph(Error):
    """The file is ONNX, but breaks its rules."""


class NotImplemented(Error):
    """The model or the call is valid, but is not supported."""


class EPFail(Error):
    """A device is missing or has failed."""


class RuntimeException(Error):
    """Memory ran out, or Tilewright is at fault."""


class MissingValue(InvalidArgument, ValueError):
    """Where ONNX Runtime raises Python's own ValueError."""


class Misuse(Fail, RuntimeError):
    """Where ONNX Runtime raises Python's own RuntimeError, as it does for all that is bound."""


KINDS: dict[int, type[Error]] = {
    Status.BAD_INPUT: InvalidArgument,
    Status.BUFFER_TOO_SMALL: InvalidArgument,
    Status.OUT_OF_MEMORY: RuntimeException,
    Status.NO_DEVICE: EPFail,
    Status.DEVICE_LOST: EPFail,
    Status.UNSUPPORTED: NotImplemented,
    Status.INTERNAL_ERROR: RuntimeException,
}


def unsupported(message: str) -> Error:
    return Error(message, Status.UNSUPPORTED)


def quoted(names: Any) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"
