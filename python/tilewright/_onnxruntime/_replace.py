"""Makes `import onnxruntime` give Tilewright.

The package, its `capi` and its `backend` are ours. Its other subpackages, such as `quantization`, are tools in
Python, and come from the real package where that is installed.
"""

import importlib.abc
import importlib.machinery
import importlib.metadata
import os
import pathlib
import sys
import types
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from .._options import is_usable
from . import _original, _surface
from ._original import PACKAGE


class Distribution(importlib.metadata.Distribution):
    """What pip would have recorded, for the libraries that ask whether it is installed."""

    def __init__(self, name: str, version: str) -> None:
        summary = "Summary: Tilewright, in ONNX Runtime's place"
        self.texts = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{summary}\n",
            "top_level.txt": f"{PACKAGE}\n",
        }

    def read_text(self, filename: str) -> str | None:
        return self.texts.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Any:
        return pathlib.Path(__file__).parents[1] / path


class Distributions(importlib.metadata.DistributionFinder):
    """It comes last, so it answers only for what is not really installed."""

    def find_spec(self, *arguments: object, **keywords: object) -> None:
        return None

    def find_distributions(
        self, context: importlib.metadata.DistributionFinder.Context | None = None
    ) -> Iterator[Distribution]:
        name = ((context and context.name) or "").lower().replace("_", "-")
        if name == PACKAGE or (name == f"{PACKAGE}-gpu" and is_usable("cuda")):
            yield Distribution(name, _surface.version())
        elif not name and not _original.folder():
            yield Distribution(PACKAGE, _surface.version())


class Modules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] != PACKAGE or _original.is_being_imported():
            return None
        folder, parts = _original.folder(), name.split(".")[1:]
        if name not in _surface.MODULES and (folder or name not in _surface.SPARE_MODULES):
            if not folder and len(parts) == 1 and parts[0] in _surface.TOOLS:
                message = f"{name} is one of ONNX Runtime's own tools: install onnxruntime beside Tilewright"
                raise ModuleNotFoundError(message, name=name)
            return None
        spec = importlib.machinery.ModuleSpec(name, self, origin=_surface.__file__)
        spec.has_location = True
        if name in _surface.PACKAGES:
            spec.submodule_search_locations = [os.path.join(folder, *parts)] if folder else []
        return spec

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module).update((_surface.MODULES | _surface.SPARE_MODULES)[module.__name__]())


def replace(fallback: bool) -> None:
    _original.may_run_models = fallback
    if any(isinstance(each, Modules) for each in sys.meta_path):
        return
    if _original.set_aside():
        warnings.warn(
            "onnxruntime is already imported, and whatever imported it keeps the real one", stacklevel=3
        )
    sys.meta_path.insert(0, Modules())
    sys.meta_path.append(Distributions())
    importlib.import_module(PACKAGE)
