"""IOBinding: the memory of a run's inputs and outputs, given before the run."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ._error import MissingValue, Misuse, quoted
from ._tensors import Tensor, borrow_tensor, copy_tensor, is_cache, to_array
from ._values import ElementType, OrtValue, device_named, device_of, read_shape, read_type

if TYPE_CHECKING:
    from ._session import InferenceSession


def tensor_at(
    device_type: str, device_id: int, element_type: ElementType, shape: Sequence[int], address: int
) -> Tensor:
    device = device_named(device_type, device_id)
    return borrow_tensor(int(address), read_shape(shape), read_type(element_type), device, None)


class IOBinding:
    """Nothing is copied when it is bound. Memory that is given by its address must outlive the runs."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, str | Tensor] = {}  # a device, or the memory itself
        self._results: dict[str, OrtValue] = {}
        self._shown: set[str] = set()  # the results that the caller may hold

    def _bind_input(self, name: str, value: Any) -> None:
        known = self._session._model.accepted_names
        if name not in known:
            raise Misuse(f"there is no input '{name}'; the model has {quoted(sorted(known))}")
        self._inputs[name] = value

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._bind_input(
            name, arr_on_cpu if isinstance(arr_on_cpu, list) else to_array(name, arr_on_cpu, None)
        )

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._bind_input(name, tensor_at(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: ElementType = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a run allocates on that device, and later runs of the same shape overwrite that."""
        if buffer_ptr is None:
            self._outputs[name], self._results[name] = device_named(device_type, device_id), OrtValue(None)
            self._shown.discard(name)
        elif element_type is None or shape is None:
            raise MissingValue(f"output '{name}' is bound to memory, and so needs `element_type` and `shape`")
        else:
            tensor = tensor_at(device_type, device_id, element_type, shape, buffer_ptr)
            self.bind_ortvalue_output(name, OrtValue(tensor))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name], self._results[name] = ortvalue._dense(), ortvalue

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, {}

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        self._shown = set(self._results)
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            copy.deepcopy(each.numpy()) if each.device_name() == "cpu" else each.numpy()
            for each in self._results.values()
        ]

    def synchronize_inputs(self) -> None:
        """Binding starts no copy, and a run on CUDA waits for the default stream by itself."""

    def synchronize_outputs(self) -> None:
        """A run returns when its outputs are complete."""

    def _places(self) -> dict[str, bool | Tensor]:
        if not self._outputs:
            raise Misuse("no output is bound")
        model = self._session._model
        places: dict[str, bool | Tensor] = {}
        for name, bound in self._outputs.items():
            declared = model.output_named(name)
            is_on_card = model.is_own_card(bound if isinstance(bound, str) else device_of(bound))
            places[name] = is_on_card if isinstance(bound, str) else bound
            if isinstance(bound, str):
                continue
            if declared.is_sequence or declared.is_optional or bound.dtype != declared.dtype:
                raise Misuse(
                    f"output '{name}' is a {declared.node_arg().type}, but is bound as {bound.dtype}"
                )
            if not is_on_card and not bound.flags.writeable:  # type: ignore[union-attr]
                raise Misuse(f"output '{name}' is bound to an array that is read-only")
        return places

    def _accept(self, outputs: list[Any]) -> None:
        """In ONNX Runtime, whoever holds an earlier run's result sees this run's in it."""
        for (name, bound), output in zip(self._outputs.items(), outputs, strict=True):
            if not isinstance(bound, str):
                continue
            held, new = self._results[name], OrtValue(output)
            if not (
                name in self._shown and held.is_tensor() and new.is_tensor() and held.shape() == new.shape()
            ):
                self._results[name] = new
                self._shown.discard(name)
            elif is_cache(held._tensor()):
                held._value = output
            else:
                copy_tensor(held._tensor(), output)
