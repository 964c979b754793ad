"""The package's one exception."""

import enum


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
