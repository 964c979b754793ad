"""Exports a model from PyTorch. models.py runs this: export.py NAME PATH BATCH EXPORTER."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from models import FETCH_FAILED, MODELS, RANDOM_WEIGHTS_SUFFIX, example_inputs
from zoo import ZOO, Arrays, Shape, zoo_inputs

TRANSFORMERS = {"bert": "BertModel", "gpt2": "GPT2LMHeadModel", "vit": "ViTForImageClassification"}


def export_call(network: Any, call: Callable[..., Any], inputs: Arrays, path: Path, **options: Any) -> None:
    import torch

    wrapper = type("Wrapper", (torch.nn.Module,), {"forward": lambda _, *tensors: call(network, *tensors)})()
    wrapper.model = network
    tensors = tuple(torch.from_numpy(array) for array in inputs.values())
    with torch.no_grad():
        torch.onnx.export(wrapper.eval(), tensors, path, input_names=list(inputs), **options)


def write_onnx(network: Any, inputs: Arrays, path: Path, exporter: str) -> None:
    """With fixed shapes, and the network's first result as the output y."""
    import torch

    def call(network: Any, *tensors: Any) -> Any:
        if list(inputs) == ["x"]:
            result = network(*tensors)
        else:
            result = network(**dict(zip(inputs, tensors, strict=True)), use_cache=False)
        return result if isinstance(result, torch.Tensor) else result[0]

    export_call(network, call, inputs, path, output_names=["y"], dynamo=exporter == "dynamo")


def export_with_axes(
    network: Any,
    call: Callable[..., Any],
    inputs: Arrays,
    shapes: dict[str, Shape],
    outputs: Sequence[str],
    path: Path,
    exporter: str,
) -> None:
    """An axis that has a name in `shapes` stays dynamic."""
    axes = {
        key: {axis: size for axis, size in enumerate(shape) if isinstance(size, str)}
        for key, shape in shapes.items()
    }
    options: dict[str, Any] = {"output_names": list(outputs), "dynamo": exporter == "dynamo"}
    options |= {"dynamic_shapes": (tuple(axes.values()),)} if exporter == "dynamo" else {"dynamic_axes": axes}
    export_call(network, call, inputs, path, **options)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Tells models.py of a missing package or download."""
    try:
        yield
    except (ImportError, OSError) as error:
        print(f"cannot load {name}: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(FETCH_FAILED)


def load_network(name: str, path: Path) -> Any:
    model = MODELS[name]
    if model.family != "timm":
        import transformers

        return getattr(transformers, TRANSFORMERS[model.family]).from_pretrained(model.repository)

    import timm
    import torch
    from zoo_networks import calibrated, from_timm

    architecture = model.repository.removeprefix("timm/")
    try:
        return timm.create_model(architecture, pretrained=True)
    except OSError:
        path.with_suffix(RANDOM_WEIGHTS_SUFFIX).touch()
        torch.manual_seed(0)
        return calibrated(from_timm(architecture))


def main() -> None:
    name, path, batch, exporter = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    with loading(name):
        from zoo_networks import load

        network, call = load(name) if name in ZOO else (load_network(name, path), None)
    if call:
        model = ZOO[name]
        if not model.repository:
            path.with_suffix(RANDOM_WEIGHTS_SUFFIX).touch()
        export_with_axes(
            network, call, zoo_inputs(name, model.checked[0]), model.inputs, model.outputs, path, exporter
        )
    else:
        write_onnx(network, example_inputs(name, batch), path, exporter)


if __name__ == "__main__":
    main()
