"""A model that a session may have to compile again, long after it was opened."""

import mmap
import os
import pathlib
import stat
import weakref

from ._compile import IN_MEMORY, Model, encode_path, model_bytes
from ._error import Error, Status

MODULE_MAGIC = b"\x89TWM\r\n\x1a\n"
ELF_MAGIC = b"\x7fELF"
LARGEST_COPY = 16 << 20


class Source:
    """A small file is copied. A large one is held open, so that it may be deleted but costs no memory."""

    def __init__(self, model: Model) -> None:
        self.path = IN_MEMORY
        self.data: bytes | None = None
        if not isinstance(model, str | os.PathLike):
            self.data = model_bytes(model)
            self.is_module = self.data.startswith(MODULE_MAGIC)
            return
        try:
            self.path = encode_path(pathlib.Path(model).absolute())
            self._open()
        except OSError as error:
            raise Error(f"cannot read {os.fspath(model)}: {error.strerror}", Status.IO_ERROR) from error

    def _open(self) -> None:
        with open(self.path, "rb") as file:
            head = file.read(len(MODULE_MAGIC))
            self.is_module = head == MODULE_MAGIC or self.path.lower().endswith(b".twm")
            if head.startswith(ELF_MAGIC):
                raise Error(f"{os.fsdecode(self.path)} is a shared library; a session opens a .twm module")
            self._opened = os.fstat(file.fileno())
            if self.is_module:
                return
            if self._opened.st_size <= LARGEST_COPY or not stat.S_ISREG(self._opened.st_mode):
                self.data = head + file.read()
                return
            self._file = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._file)

    @property
    def is_onnx(self) -> bool:
        return not self.is_module and not self.path.lower().endswith(b".mlir")

    def contents(self) -> memoryview:
        if self.data is not None:
            return memoryview(self.data)
        now = os.fstat(self._file)
        if (now.st_size, now.st_mtime_ns) != (self._opened.st_size, self._opened.st_mtime_ns):
            raise Error(f"{os.fsdecode(self.path)} has changed since the session opened it", Status.IO_ERROR)
        return memoryview(mmap.mmap(self._file, 0, access=mmap.ACCESS_READ))
