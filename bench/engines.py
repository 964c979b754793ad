"""The engines behind one interface: each prepares a model in the parent and opens it in a worker."""

import ctypes
import importlib
import json
import math
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from bindings import BUILD, COMMAND, Session, Tensor, compile_module, describe, execute
from numpy.typing import NDArray
from zoo import Arrays

# The peers would otherwise report their use over the network. OpenVINO runs without this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

CANNOT_OPEN = "cannot open"  # how a failure begins where the engine refused the file

Run = Callable[[], list[NDArray[Any]]]
Bind = Callable[[Arrays], Run]  # work done once for a set of inputs stays out of the timed call


def dimension_values(model: Path, inputs: Arrays) -> dict[str, int]:
    """The size that the inputs give to each of the model's named dimensions."""
    import onnx

    return {
        dimension.dim_param: size
        for value in onnx.load(model, load_external_data=False).graph.input
        for dimension, size in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape, strict=True)
        if dimension.dim_param
    }


def compile_tilewright(model: Path, dimensions: dict[str, int], folder: Path, precision: str = "f32") -> Path:
    flags = [word for name, size in dimensions.items() for word in ("--dim", f"{name}={size}")]
    return compile_module(model, folder / "model.twm", "cpu:native", "--precision", precision, *flags)


def count_dispatches(module: Path) -> int:
    return int(json.loads(execute(COMMAND, "inspect", module, "--json"))["targets"][0]["dispatches"])


def output_array(tensor: Tensor, dtype: str) -> NDArray[Any]:
    """A view of the session's memory."""
    shape = tensor.shape[: tensor.rank]
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = (ctypes.c_char * size).from_address(tensor.data + tensor.byte_offset)
    return np.ndarray(shape, dtype, memoryview(memory))


def open_tilewright(path: Path, threads: int, _: dict[str, int], device: str = "cpu") -> Bind:
    session = Session(path, device, threads)
    dtypes = [output["dtype"] for output in session.descriptor["outputs"]]

    def bind(inputs: Arrays) -> Run:
        arrays = [inputs[each["name"]] for each in session.descriptor["inputs"]]
        tensors = [describe(each.ctypes.data, each.dtype.name, each.shape, each.nbytes) for each in arrays]
        bound = session.bind(tensors, [Tensor() for _ in dtypes])

        def run(_: object = arrays) -> list[NDArray[Any]]:
            """The tensors only point into the arrays, which the default argument keeps alive."""
            return list(map(output_array, bound(), dtypes))

        return run

    return bind


def open_onnxruntime(path: Path, threads: int, dimensions: dict[str, int], with_plugin: bool = False) -> Bind:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    for name, size in dimensions.items():
        options.add_free_dimension_override_by_name(name, size)
    if with_plugin:
        onnxruntime.register_execution_provider_library(
            "tilewright", str(BUILD / "lib" / "libtilewright_ep.so")
        )
        devices = [each for each in onnxruntime.get_ep_devices() if each.ep_vendor == "Tilewright"]
        options.add_provider_for_devices(devices, {})
        options.add_session_config_entry(
            "session.disable_cpu_ep_fallback", "1"
        )  # so that all the time is ours
    providers = None if with_plugin else ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=False)
    return lambda inputs: lambda: list(session.run(None, inputs))


def fill_plugin_cache(model: Path, dimensions: dict[str, int], _: Path) -> Path:
    """The worker's start-up is then that of a second session."""
    opening = f"engines.open_onnxruntime({str(model)!r}, 1, {dimensions!r}, with_plugin=True)"
    execute(
        sys.executable,
        "-c",
        f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import engines; {opening}",
    )
    return model


def with_fixed_dimensions(model: Path, dimensions: dict[str, int], folder: Path) -> Path:
    if not dimensions:
        return model
    import onnx

    proto = onnx.load(model)
    for value in (*proto.graph.input, *proto.graph.output):
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in dimensions:
                dimension.dim_value = dimensions[dimension.dim_param]
    onnx.save(proto, folder / "fixed.onnx")
    return folder / "fixed.onnx"


def open_openvino(path: Path, threads: int, _: dict[str, int], holds_to_f32: bool = True) -> Bind:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # or it may use fewer threads than the others
    }
    if holds_to_f32:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = openvino.Core().compile_model(str(path), "CPU", settings).create_infer_request()
    return lambda inputs: lambda: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


def compile_iree(model: Path, dimensions: dict[str, int], folder: Path) -> Path:
    source, module = folder / "model.mlirbc", folder / "model.vmfb"
    importer = (sys.executable, "-m", "iree.compiler.tools.import_onnx")
    execute(*importer, with_fixed_dimensions(model, dimensions, folder), "-o", source)
    target = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")
    tuning = ("--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3", "--iree-opt-data-tiling")
    execute(Path(sys.executable).with_name("iree-compile"), source, *target, *tuning, "-o", module)
    return module


def open_iree(path: Path, threads: int, _: dict[str, int]) -> Bind:
    runtime = importlib.import_module("iree.runtime")
    runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    module = runtime.load_vm_flatbuffer_file(str(path), driver="local-task")
    entry = module[
        next(name for name in module.vm_module.function_names if "$" not in name and name[0] != "_")
    ]

    def run(inputs: Arrays) -> list[NDArray[Any]]:
        results = entry(*inputs.values())
        return [result.to_host() for result in (results if isinstance(results, tuple) else [results])]

    return lambda inputs: lambda: run(inputs)


def open_openblas(path: Path, _: int, __: dict[str, int]) -> Bind:
    """For the models of the matmul sweep. The worker's environment sets the thread count."""
    import onnx

    weights = onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]).copy()

    def bind(inputs: Arrays) -> Run:
        product = np.empty((len(inputs["x"]), weights.shape[1]), np.float32)
        return lambda: [np.matmul(inputs["x"], weights, out=product)]

    return bind


@dataclass(frozen=True)
class Engine:
    title: str
    package: str  # imported before the clock starts
    open: Callable[[Path, int, dict[str, int]], Bind]
    prepare: Callable[[Path, dict[str, int], Path], Path] = lambda model, dimensions, folder: model
    compiles: bool = False  # whether `prepare` is a compilation, whose time is reported


ENGINES = {
    "tilewright": Engine("Tilewright", "ctypes", open_tilewright, compile_tilewright, compiles=True),
    "tilewright-dynamic": Engine(
        "Tilewright, dynamic",
        "ctypes",
        open_tilewright,
        lambda model, _, folder: compile_tilewright(model, {}, folder),
        compiles=True,
    ),
    "tilewright-ep": Engine(
        "Tilewright in ONNX Runtime",
        "onnxruntime",
        partial(open_onnxruntime, with_plugin=True),
        fill_plugin_cache,
        compiles=True,
    ),
    "onnxruntime": Engine("ONNX Runtime", "onnxruntime", open_onnxruntime),
    "openvino": Engine("OpenVINO", "openvino", open_openvino, with_fixed_dimensions),
    "openvino-default": Engine(
        "OpenVINO at its defaults",
        "openvino",
        partial(open_openvino, holds_to_f32=False),
        with_fixed_dimensions,
    ),
    "iree": Engine("IREE", "iree.runtime", open_iree, compile_iree, compiles=True),
    "openblas": Engine("OpenBLAS", "onnx", open_openblas),
}
