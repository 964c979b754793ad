"""Exports a benchmark model from PyTorch. models.py runs this: export.py NAME PATH BATCH EXPORTER."""

import sys
from pathlib import Path
from typing import Any

from models import FETCH_FAILED, IMAGE_SIZE, MODELS, RANDOM_WEIGHTS_SUFFIX, Arrays, example_inputs

TRANSFORMERS = {"bert": "BertModel", "gpt2": "GPT2LMHeadModel", "vit": "ViTForImageClassification"}


def write_onnx(network: Any, inputs: Arrays, path: Path, exporter: str) -> None:
    """With fixed shapes, and the network's first result as the output y."""
    import torch

    def forward(_: Any, *tensors: Any) -> Any:
        if list(inputs) == ["x"]:
            result = network(*tensors)
        else:
            result = network(**dict(zip(inputs, tensors, strict=True)), use_cache=False)
        return result if isinstance(result, torch.Tensor) else result[0]

    wrapper = type("Wrapper", (torch.nn.Module,), {"forward": forward})()
    wrapper.model = network
    tensors = tuple(torch.from_numpy(array) for array in inputs.values())
    torch.onnx.export(
        wrapper.eval(),
        tensors,
        path,
        input_names=list(inputs),
        output_names=["y"],
        dynamo=exporter == "dynamo",
    )


def calibrated_random_network(architecture: str) -> Any:
    """BatchNorm statistics come from seeded images. Without them the activations fade to nothing."""
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(architecture, pretrained=False).train()
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        network(torch.randn(8, 3, IMAGE_SIZE, IMAGE_SIZE))
    return network


def load_network(name: str, path: Path) -> Any:
    model = MODELS[name]
    if model.family != "timm":
        import transformers

        return getattr(transformers, TRANSFORMERS[model.family]).from_pretrained(model.repository)

    import timm

    architecture = model.repository.removeprefix("timm/")
    try:
        return timm.create_model(architecture, pretrained=True)
    except OSError:
        path.with_suffix(RANDOM_WEIGHTS_SUFFIX).touch()
        return calibrated_random_network(architecture)


def main() -> None:
    name, path, batch, exporter = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
    try:
        network = load_network(name, path)
    except (ImportError, OSError) as error:
        print(f"cannot load {MODELS[name].repository}: {' '.join(str(error).split())}", file=sys.stderr)
        sys.exit(FETCH_FAILED)
    write_onnx(network, example_inputs(name, batch), path, exporter)


if __name__ == "__main__":
    main()
