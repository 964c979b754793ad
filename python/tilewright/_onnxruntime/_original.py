"""The real onnxruntime package, where it is installed. It is imported only when something needs it."""

import functools
import importlib
import importlib.machinery
import sys
import threading
import types
from typing import Any

PACKAGE = "onnxruntime"

may_run_models = False
_modules: dict[str, types.ModuleType] = {}
_lock = threading.Lock()
_importing_thread: int | None = None


@functools.cache
def folder() -> str | None:
    spec = importlib.machinery.PathFinder.find_spec(PACKAGE)
    return (
        spec.submodule_search_locations[0]
        if spec and spec.origin and spec.submodule_search_locations
        else None
    )


def is_being_imported() -> bool:
    return _importing_thread == threading.get_ident()


def take_modules() -> dict[str, types.ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == PACKAGE}


def set_aside() -> bool:
    """Whether it had been imported."""
    _modules.update(take_modules())
    return bool(_modules)


def load() -> Any:
    """Its modules import each other by their full names, so ours step aside meanwhile."""
    global _importing_thread
    with _lock:
        if PACKAGE not in _modules:
            ours, _importing_thread = take_modules(), threading.get_ident()
            try:
                importlib.import_module(PACKAGE)
                set_aside()
            finally:
                _importing_thread = None
                take_modules()
                sys.modules.update(ours)
    return _modules[PACKAGE]
