"""A model that a session may have to compile again, long after it was opened."""

import mmap
import os
import pathlib
import stat
import weakref
import zlib
from collections.abc import Iterable

from ._compile import Model, Path, encode_path, model_bytes, name_in_memory
from ._error import Error, NoSuchFile, Status

MODULE_MAGIC = b"\x89TWM\r\n\x1a\n"
ELF_MAGIC = b"\x7fELF"
LARGEST_COPY = 16 << 20


def version_of(path: bytes) -> tuple[int, ...] | None:
    """A copy can keep a file's size and time of modification, but not its time of change."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def changed(path: bytes) -> Error:
    message = "has changed since the session opened it, and the model has to be compiled again"
    return Error(f"{os.fsdecode(path)} {message}", Status.IO_ERROR)


class Source:
    """A small file is copied. A large one is held open, so that it may be deleted but costs no memory."""

    def __init__(self, model: Model, data_folder: str | None) -> None:
        """`data_folder` holds the external data of a model that has no path."""
        self._versions: dict[bytes, tuple[int, ...] | None] = {}
        self.data: bytes | None = None
        if not isinstance(model, str | os.PathLike):
            self.data = model_bytes(model)
            folder = encode_path(pathlib.Path(data_folder).absolute()) + b"/" if data_folder else b""
            self.path = folder + name_in_memory(self.data)
            self.is_module = self.data.startswith(MODULE_MAGIC)
            return
        try:
            self.path = encode_path(pathlib.Path(model).absolute())
            self._open()
        except OSError as error:
            raise NoSuchFile(f"cannot read {os.fspath(model)}: {error.strerror}", Status.IO_ERROR) from error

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

    def __getstate__(self) -> tuple[bytes, bytes | None, bool, int]:
        """What has been copied goes along. Any other file is opened again, perhaps as a copy on another machine."""
        self.check_unchanged()
        is_held_open = self.data is None and not self.is_module
        return self.path, self.data, self.is_module, zlib.crc32(self.contents()) if is_held_open else 0

    def __setstate__(self, state: tuple[bytes, bytes | None, bool, int]) -> None:
        self._versions = {}
        self.path, self.data, self.is_module, checksum = state
        if self.data is None:
            Source.__init__(self, os.fsdecode(self.path), None)
            if not self.is_module and zlib.crc32(self.contents()) != checksum:
                raise changed(self.path)

    @property
    def is_onnx(self) -> bool:
        return not self.is_module and not self.path.lower().endswith(b".mlir")

    def contents(self) -> memoryview:
        if self.data is not None:
            return memoryview(self.data)
        return memoryview(mmap.mmap(self._file, 0, access=mmap.ACCESS_READ))

    def is_at_path(self) -> bool:
        """Whether whoever opened its path now would get this model."""
        if not os.path.isfile(self.path):
            return False
        if self.data is None:
            return os.path.samestat(os.stat(self.path), self._opened)
        with open(self.path, "rb") as file:
            return file.read(len(self.data) + 1) == self.data

    def watch(self, external_files: Iterable[bytes], others: Iterable[Path]) -> None:
        """Notes the state of the model's external data, and of other files that compiling reads."""
        folder = os.path.dirname(self.path)
        files = [os.path.join(folder, name) for name in external_files if folder]
        self._versions = {path: version_of(path) for path in (*files, *map(encode_path, others))}

    def check_unchanged(self) -> None:
        for path, version in self._versions.items():
            if version_of(path) != version:
                raise changed(path)
        if self.data is not None or self.is_module:
            return
        then, now, named = self._opened, os.fstat(self._file), version_of(self.path)
        # Renaming or deleting the file sets its time of change too, and does no harm.
        is_in_place = named is not None and named[:2] == (now.st_dev, now.st_ino)
        if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns) or (
            is_in_place and now.st_ctime_ns != then.st_ctime_ns
        ):
            raise changed(self.path)
