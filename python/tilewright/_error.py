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


class Error(Exception):
    """A model, option, tensor or device is at fault. `status` tells which kind of failure it was."""

    __module__ = "tilewright"

    def __init__(self, message: str, status: int = Status.BAD_INPUT) -> None:
        super().__init__(message)
        self.status = Status(status)
