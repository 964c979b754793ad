"""What a session writes to `optimized_model_filepath`."""

import filecmp
import os
import pathlib
import shutil
import warnings

from . import _native
from ._compile import encode_path, encode_request
from ._error import Error, Status
from ._model import OnnxModel, OpenModel
from ._source import Source


def save_model(source: Source, model: OpenModel, path: str | os.PathLike[str]) -> None:
    """A later session can open the file, whichever kind it is."""
    destination = pathlib.Path(path)
    if not isinstance(model, OnnxModel) or destination.suffix == ".ort":
        warnings.warn(
            f"{destination} is not written: only an ONNX model is saved, as .twm or .onnx", stacklevel=4
        )
        return
    if destination.suffix == ".twm":
        request = encode_request(
            source.path, source.contents(), model.specializer.target, model.specializer.options
        )
        _native.compile(request, encode_path(destination), None)
        return
    warnings.warn(
        f"{destination} gets the graph as it is, since Tilewright's optimizations are not ONNX; "
        "name a .twm file to keep the compiled model",
        stacklevel=4,
    )
    try:
        copy_onnx(source, model.declared.external_files, destination)
    except OSError as error:
        raise Error(f"cannot write {destination}: {error.strerror}", Status.IO_ERROR) from error


def is_same_file(one: pathlib.Path, other: pathlib.Path) -> bool:
    return one.exists() and other.exists() and one.samefile(other)


def copy_onnx(source: Source, external_files: list[bytes], destination: pathlib.Path) -> None:
    origin = pathlib.Path(os.fsdecode(source.path))
    for name in map(os.fsdecode, external_files):
        data, copy = origin.parent / name, destination.parent / name
        is_beside = not os.path.isabs(name) and ".." not in pathlib.Path(name).parts
        if not is_beside or not data.exists() or is_same_file(data, copy):
            continue
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data, copy)
        elif not filecmp.cmp(data, copy, shallow=False):
            message = f"cannot write {destination}: its data goes in {copy}, which may be another model's"
            raise Error(f"{message}; remove that file, or choose another folder", Status.IO_ERROR)
    if not is_same_file(origin, destination):
        destination.write_bytes(source.contents())
