"""The session that libraries get, which hands the real package what Tilewright cannot do."""

import inspect
import os
import warnings
from typing import Any

from .. import _session
from .._compile import CompileOptions
from .._error import KINDS, Error, Fail, Status
from .._metadata import Declaration, Interface, ModelMetadata, NodeArg
from .._model import OpenModel
from .._options import CPU_PROVIDER, SessionOptions
from .._program import Feed, Places, Settings, check_bound_shape
from .._session import Recipe
from .._tensors import copy_tensor, unwrap
from . import _original
from ._type_helper import NUMBERS

REFUSALS = (Status.UNSUPPORTED, Status.BAD_INPUT, Status.INTERNAL_ERROR)  # an .ort file is bad input
KEYWORDS = {*inspect.signature(_session.InferenceSession).parameters, *CompileOptions.__annotations__}


def open_original(recipe: Recipe, given: SessionOptions, optimized_path: str = "") -> Any:
    package = _original.load()
    options = package.SessionOptions()
    options.intra_op_num_threads, options.optimized_model_filepath = recipe.threads, optimized_path
    options.graph_optimization_level = package.GraphOptimizationLevel(int(given.graph_optimization_level))
    for key, value in given._entries.items():
        options.add_session_config_entry(key, value)
    for name, size in recipe.overrides.dims.items():
        options.add_free_dimension_override_by_name(name, size)
    shared, replaced = (
        {name: package.OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()}
        for arrays in (recipe.overrides.initializers, recipe.options.get("consts", {}))
    )
    for name, value in shared.items():
        options.add_initializer(name, value)
    if replaced:
        options.add_external_initializers([*replaced], [*replaced.values()])
    source, disabled = recipe.source, recipe.disabled_optimizers
    model = os.fsdecode(source.path) if source.is_at_path() else bytes(source.contents())
    session = package.InferenceSession(model, options, [CPU_PROVIDER], disabled_optimizers=disabled)
    session.borrowed_values = shared, replaced  # it reads them, but keeps no reference
    return session


def as_ours(error: Exception) -> Exception:
    if not type(error).__module__.startswith(_original.PACKAGE):
        return error
    return next((kind for kind in KINDS.values() if kind.__name__ == type(error).__name__), Fail)(str(error))


class Original:
    """Runs a model on the real package's CPU provider."""

    def __init__(self, session: Any) -> None:
        self.session, self.names = session, [each.name for each in session.get_outputs()]

    def run(self, feed: Feed, places: Places, stop: bytearray | None) -> list[Any]:
        if stop and stop[0]:
            raise Error("the run was cancelled", Status.CANCELLED)
        try:
            outputs: list[Any] = self.session.run(None, {name: unwrap(value) for name, value in feed.items()})
        except Exception as error:  # its exceptions have no base of their own
            raise as_ours(error) from None
        for name, output in zip(self.names, outputs, strict=True):
            memory = places if isinstance(places, bool) else places.get(name, False)
            if not isinstance(memory, bool):
                check_bound_shape(name, output.shape, memory)
                copy_tensor(memory, output)
        return outputs

    def interface(self) -> Interface:
        def declarations(arguments: list[NodeArg]) -> list[Declaration]:
            return [
                Declaration(x.name, NUMBERS.get(x.type, 0), tuple(x.shape), type_name=x.type)
                for x in arguments
            ]

        session, about = self.session, self.session.get_modelmeta()
        lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        inputs, outputs, overridable = map(declarations, lists)
        metadata = ModelMetadata(**{name: getattr(about, name) for name in ModelMetadata.__annotations__})
        return Interface(inputs, outputs, overridable, metadata)


class InferenceSession(_session.InferenceSession):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        """ONNX Runtime ignores the keywords that it does not know, and libraries pass their own along."""
        super().__init__(*arguments, **{key: value for key, value in keywords.items() if key in KEYWORDS})

    def _open_model(self, recipe: Recipe, settings: Settings) -> OpenModel:
        try:
            return super()._open_model(recipe, settings)
        except Error as error:
            may_fall_back = _original.may_run_models and _original.folder() and recipe.source.is_onnx
            if error.status not in REFUSALS or not may_fall_back:
                raise
            try:
                original = Original(open_original(recipe, self._sess_options))
            except Exception:  # then the first refusal stands
                raise error from None
            warnings.warn(
                f"ONNX Runtime runs this model on the CPU, since Tilewright cannot: {error}", stacklevel=5
            )
            return OpenModel(original.interface(), original, "cpu", "")

    def _save(self, path: str) -> None:
        """Tools such as the quantizer read the optimized graph, which only the real package can make."""
        if _original.folder() and self._recipe.source.is_onnx and not os.fspath(path).endswith(".twm"):
            try:
                open_original(self._recipe, self._sess_options, os.fspath(path))
            except Exception as error:
                raise as_ours(error) from None
        else:
            super()._save(path)
