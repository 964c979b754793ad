"""What is measured: each suite is a list of cases."""

import itertools
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from models import MODELS, UnavailableError, example_inputs, fetch, has_random_weights
from numpy.typing import NDArray
from published import DECODERS, FILES, decoder_inputs, fetch_published, speech_inputs
from quantized import ACCURACY_LEVELS, fetch_quantized
from zoo import ZOO, Arrays, zoo_inputs

# In these the peers run at their defaults, and every error is measured against the f32 model.
NARROW_SUITES = {
    "int8": "int8 models",
    "int8-others": "Six other int8 models",
    "int4": "MiniLM with 4-bit weights",
    "downloads": "Optimized and quantized files, compiled for any shape",
    "bf16": "With --precision bf16",
    "int16": "With --precision int16",
}
SUITES = {
    "models": "Batch 1",
    "batch8": "Batch 8",
    "dynamic": "MiniLM compiled for one length and for any",
    "zoo": "Models of many kinds, compiled for any shape",
    "matmul": "Matmul, M x K x N",
    **NARROW_SUITES,
}
INT8_FORMS = {
    "int8": {"resnet50": "static", "mobilenet_v2": "static", "bert": "dynamic", "minilm": "dynamic"},
    "int8-others": dict.fromkeys(("resnet18", "efficientnet_b0", "shufflenet"), "static")
    | dict.fromkeys(("vit", "gpt2", "distilgpt2"), "dynamic"),
}
# The forms of bench/quantized.py, each with the plainer form of the same arithmetic that it is shown beside.
DOWNLOADS: dict[str, dict[str, str | None]] = {
    "minilm": {"optimized": "plain", "optimized-dynamic": "dynamic", "int4": None, "int4-qdq": None},
    "bert": {"optimized": "plain", "optimized-dynamic": "dynamic"},
    "resnet50": {"qoperator": "static"},
}
PUBLISHED_INT8 = "minilm-int8"
INT4_LENGTHS = (16, 128)
PRECISION_TOLERANCES = {"bf16": 5e-2, "int16": 2e-3}
# A quantized model's error may be this many times ONNX Runtime's. One rounding that falls the other way
# changes many later ones, so two right results differ.
QUANTIZED_MARGIN = 1.25
DYNAMIC_LENGTHS = (17, 128, 384)
CACHED_TOKENS = (16, 512)
DECODER_STEPS = ((0, 1), (20, 1), (200, 1), (20, 4))  # the cached tokens, and the batch
PHONEMES = 30
MATMUL_SHAPES = {
    "square": [(64, 64, 64), (256, 256, 256), (1024, 1024, 1024)],
    "skinny": [(8, 768, 3072), (128, 3072, 768), (4096, 64, 64), (3136, 576, 16)],
    "one row": [(1, 768, 768), (1, 4096, 4096)],
    "odd": [(197, 769, 1001), (127, 61, 251)],
}


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    inputs: Arrays
    engines: list[str]
    fixes_shapes: bool = True
    tolerance: float = 1e-4
    precision: str = "f32"
    original: Path | None = None  # the f32 model, where `model` is quantized; `tolerance` then does not apply
    in_mean: bool = True
    is_checked: bool = True


def titled(name: str, path: Path) -> str:
    return f"{name} (random weights)" if has_random_weights(path) else name


def model_case(name: str, batch: int, engines: list[str]) -> Case:
    path = fetch(name, batch)
    return Case(titled(name, path), path, example_inputs(name, batch), engines)


def zoo_cases(name: str) -> Iterator[Case]:
    model, path = ZOO[name], fetch(name)
    runs = {titled(name, path): model.timed}
    if "past" in model.sizes(model.timed):
        runs |= {f"{name}, a token after {past}": (1, 1, past) for past in CACHED_TOKENS}
    for title, sizes in runs.items():
        inputs, engines = zoo_inputs(name, sizes), ["tilewright", "onnxruntime"]
        yield Case(title, path, inputs, engines, fixes_shapes=False, tolerance=model.tolerance)


def matmul_case(kind: str, shape: tuple[int, int, int], folder: Path) -> Case:
    """The right operand is a weight: Tilewright packs it when compiling, and OpenBLAS on each call."""
    rows, depth, columns = shape
    generator = np.random.default_rng(0)
    weights = onnx.numpy_helper.from_array(generator.standard_normal((depth, columns), np.float32), "w")
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, (rows, depth))
    y = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, (rows, columns))
    node = onnx.helper.make_node("MatMul", ["x", "w"], ["y"])
    graph = onnx.helper.make_graph([node], "matmul", [x], [y], [weights])
    path = folder / "matmul.onnx"
    onnx.save(
        onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)], ir_version=10), path
    )
    inputs = {"x": generator.standard_normal((rows, depth), np.float32)}
    return Case(f"{rows} x {depth} x {columns}, {kind}", path, inputs, ["tilewright", "openblas"])


def quantized_cases(suite: str, models: list[str], engines: list[str]) -> Iterator[Case]:
    engines = list(dict.fromkeys([*engines, "onnxruntime"]))  # whose error is the measure of Tilewright's
    for name, form in INT8_FORMS.get(suite, {}).items():
        if name in models:
            inputs = zoo_inputs(name, ZOO[name].timed) if name in ZOO else example_inputs(name)
            title = f"{titled(name, fetch(name))}, {form}"
            yield Case(title, fetch_quantized(name, form), inputs, engines, original=fetch(name))
    if suite == "int8" and PUBLISHED_INT8 in models:
        try:
            path, original = fetch(PUBLISHED_INT8), fetch("minilm")
        except UnavailableError as error:
            print(f"leaving out {PUBLISHED_INT8}: {error}", file=sys.stderr)
        else:
            title = "minilm as published (outside the mean)"
            yield Case(title, path, example_inputs("minilm"), engines, original=original, in_mean=False)
    if suite == "int4" and "minilm" in models:
        for (form, level), length in itertools.product(ACCURACY_LEVELS.items(), INT4_LENGTHS):
            title = f"{length} tokens, " + (f"accuracy level {level}" if level else "no accuracy level")
            path, inputs = fetch_quantized("minilm", form), example_inputs("minilm", length=length)
            yield Case(title, path, inputs, engines, original=fetch("minilm"))


def download_case(name: str, form: str, in_mean: bool = True) -> Case:
    plain = fetch(name)
    return Case(
        f"{titled(name, plain)}, {form}" + ("" if in_mean else " (outside the mean)"),
        plain if form == "plain" else fetch_quantized(name, form),
        example_inputs(name),
        ["tilewright", "onnxruntime"],
        fixes_shapes=False,
        original=None if form in ("plain", "optimized") else plain,
        in_mean=in_mean,
    )


def published_cases(name: str) -> Iterator[Case]:
    path, engines = fetch_published(name), ["tilewright", "onnxruntime"]
    if name not in DECODERS:  # its waveform is ill-conditioned, so tests/models checks it stage by stage
        yield Case(name, path, speech_inputs(PHONEMES), engines, fixes_shapes=False, is_checked=False)
        return
    for past, batch in DECODER_STEPS:
        step = f"{batch} x 1 token after {past}" if past else "the first step"
        yield Case(f"{name}, {step}", path, decoder_inputs(name, past, batch), engines, fixes_shapes=False)


def download_cases(models: list[str]) -> Iterator[Case]:
    for name in (name for name in DOWNLOADS if name in models):
        for form, plainer in DOWNLOADS[name].items():
            if plainer:
                yield download_case(name, plainer, in_mean=False)
            yield download_case(name, form)
    for name in (name for name in FILES if name in models):
        try:
            yield from published_cases(name)
        except UnavailableError as error:
            print(f"leaving out {name}: {error}", file=sys.stderr)


def cases(suite: str, models: list[str], engines: list[str], folder: Path) -> Iterator[Case]:
    """A case's files last until the next case is asked for."""
    if suite in NARROW_SUITES:
        engines = ["openvino-default" if engine == "openvino" else engine for engine in engines]
    if suite in PRECISION_TOLERANCES:
        for case in (model_case(name, 1, engines) for name in models if name in MODELS):
            yield replace(case, precision=suite, tolerance=PRECISION_TOLERANCES[suite])
    elif suite == "downloads":
        yield from download_cases(models)
    elif suite in NARROW_SUITES:
        yield from quantized_cases(suite, models, engines)
    elif suite == "matmul":
        for kind, shapes in MATMUL_SHAPES.items():
            yield from (matmul_case(kind, shape, folder) for shape in shapes)
    elif suite == "dynamic":
        for length in DYNAMIC_LENGTHS:
            inputs = example_inputs("minilm", length=length)
            yield Case(f"{length} tokens", fetch("minilm"), inputs, ["tilewright", "tilewright-dynamic"])
    elif suite == "zoo":
        yield from (case for name in models if name in ZOO for case in zoo_cases(name))
    else:
        batch = 8 if suite == "batch8" else 1
        yield from (model_case(name, batch, engines) for name in models if name in MODELS)


def node_flops(event: dict[str, Any]) -> int:
    """Of a node in ONNX Runtime's profile. Only matmuls and convolutions count, as they are defined."""
    op = event.get("op_name")
    if (
        op not in ("MatMul", "MatMulInteger", "Gemm", "Conv", "ConvTranspose", "LSTM", "Attention")
        or "output_type_shape" not in event
    ):
        return 0
    operands, (result, *_) = (
        [shape for typed in event[key] for shape in typed.values()]
        for key in ("input_type_shape", "output_type_shape")
    )
    if op == "ConvTranspose":
        return int(2 * math.prod(operands[0]) * math.prod(operands[1][1:]))
    if op == "Attention":  # of com.microsoft: three projections, and two products over the tokens
        return int(2 * math.prod(operands[0]) * operands[1][1] + 4 * math.prod(result) * result[1])
    if op == "LSTM":
        return int(2 * math.prod(operands[0][:2]) * (math.prod(operands[1]) + math.prod(operands[2])))
    if op == "Conv":
        depth = math.prod(operands[1][1:])
    else:
        depth = math.prod(operands[0]) // result[0] if op == "Gemm" else operands[0][-1]
    return int(2 * math.prod(result) * depth)


def reference(case: Case) -> tuple[list[NDArray[Any]], float]:
    """The outputs of ONNX Runtime on the original graph as it is written, and that graph's GFLOP."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.disable_prepacking", "1")
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        model = case.original or case.model
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        outputs = session.run(None, case.inputs)
        events = json.loads(Path(session.end_profiling()).read_text())
    return outputs, sum(node_flops(event.get("args", {})) for event in events) / 1e9
