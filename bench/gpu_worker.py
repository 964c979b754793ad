"""The worker of gpu_check.py: one workload, which is checked and then timed in a single turn."""

import copy
import importlib.util
import json
import math
import re
import statistics
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import torch
from bindings import Session, compile_module, describe
from gpu_jobs import BUILDS, OURS, TOLERANCE, Job
from gpu_models import Workload, build
from gpu_opencl import Queue
from gpu_vulkan import Buffers
from models import relative_error
from quantized import quantize
from torch import Tensor
from worker import Reply, serve, time_runs

WARM_UP_RUNS, MIN_RUNS = 5, 10
MOST_ERROR = 0.5  # of a quantized file; with more, the check would pass anything

Runners = dict[str, Callable[[], object]]


def write_tuning(source: Path, target: str, schedule: dict[str, int]) -> Path:
    """A module that is compiled with any tuning file names the shapes that it has."""
    path = source.with_name("tuning.json")
    path.write_text(json.dumps({"format_version": 1, "kernels": []}))
    module = compile_module(
        source, path.with_suffix(".twm"), target, "--precision", "f16", "--tuning", str(path)
    )
    shapes = set(re.findall(rb'"tuned_as":"([^"]+)"', module.read_bytes()))
    kernels = [
        {"target": target, "precision": "f16", "shape": each.decode(), "schedule": schedule}
        for each in shapes
    ]
    assert kernels
    path.write_text(json.dumps({"format_version": 1, "kernels": kernels}))
    return path


class BoundModule:
    """Compiles a model, and runs it on the memory of PyTorch's tensors, or on copies where it has no such device."""

    def __init__(self, source: Path, name: str, job: Job, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        path, way = source.with_name(f"{name}.twm"), BUILDS[name]
        variant, plus, limits = job.target.partition("+")
        target = (way.target or variant) + plus + limits
        tuning = ["--tuning", str(write_tuning(source, target, way.schedule))] if way.schedule else []
        compile_module(source, path, target, "--precision", job.precision, *tuning)
        queue = Queue(int(job.device.split(":")[1])) if job.kind == "opencl" else None
        self.queue = Buffers(job.device, path.parent) if job.kind == "vulkan" else queue
        session = Session(path, job.device, opencl_queue=queue.handle.value if queue else None)
        self.tensors = (*inputs, output)
        self.buffers = [self.queue.upload(each.numpy()) if self.queue else None for each in self.tensors]
        described = []
        for each, buffer in zip(self.tensors, self.buffers, strict=True):
            dtype, on_device = str(each.dtype).removeprefix("torch."), each.is_cuda or job.is_portable
            described.append(describe(buffer or each.data_ptr(), dtype, each.shape, each.nbytes, on_device))
        self.bound = session.bind(described[:-1], described[-1:])

    def run(self) -> None:
        """A method, so that whoever holds it keeps the tensors alive."""
        self.bound()

    def result(self) -> Tensor:
        output, buffer = self.tensors[-1], self.buffers[-1]
        return (
            torch.from_numpy(self.queue.download(buffer, output.numpy())) if self.queue and buffer else output
        )


def finish(job: Job) -> None:
    if job.torch_device == "cuda":
        torch.cuda.synchronize()


def export(workload: Workload, folder: Path, has_dynamic_batch: bool = False) -> Path:
    source = folder / ("any-batch.onnx" if has_dynamic_batch else "model.onnx")
    if source.exists():
        return source
    inputs, is_current = workload.inputs, importlib.util.find_spec("onnxscript") is not None
    settings: dict[str, object] = {"input_names": [f"x{i}" for i in range(len(inputs))]}
    if has_dynamic_batch:
        inputs = (torch.cat([inputs[0]] * 2),)  # the exporter takes a size of 1 to be fixed
        settings |= (
            {"dynamic_shapes": ({0: "batch"},)} if is_current else {"dynamic_axes": {"x0": {0: "batch"}}}
        )
    torch.onnx.export(workload.model, inputs, source, opset_version=18, dynamo=is_current, **settings)
    return source


def quantized_file(source: Path, form: str, inputs: tuple[Tensor, ...]) -> tuple[Path, Tensor]:
    """With ONNX Runtime's result for it."""
    import onnxruntime

    path, feeds = source.with_name(f"{form}.onnx"), {"x0": inputs[0].cpu().numpy()}
    quantize(source, path, form, [feeds])
    options = onnxruntime.SessionOptions()
    if form == "fp8":  # ONNX Runtime 1.30 fuses these into its integer ops, and then refuses the result
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return path, torch.from_numpy(session.run(None, feeds)[0]).to(inputs[0].device)


def in_precision(workload: Workload, dtype: torch.dtype) -> Workload:
    inputs = tuple(each.to(dtype) if each.is_floating_point() else each for each in workload.inputs)
    return Workload(copy.deepcopy(workload.model).to(dtype), inputs)


def torch_runner(job: Job, workload: Workload, compiled: bool) -> Callable[[], None]:
    peer = in_precision(workload, torch.float16 if job.precision == "f16" else torch.float32)
    inputs = peer.inputs
    if job.name == "ResNet-50":  # the layout in which cuDNN uses Tensor Cores without transposing
        peer.model.to(memory_format=torch.channels_last)
        inputs = tuple(each.contiguous(memory_format=torch.channels_last) for each in inputs)
    model = torch.compile(peer.model, mode="reduce-overhead") if compiled else peer.model

    def run() -> None:
        model(*inputs)
        finish(job)

    return run


def measure_error(job: Job, module: BoundModule, expected: Tensor) -> float:
    # The later runs replay a graph, so check what those compute.
    for _ in range(3):
        module.tensors[-1].fill_(torch.nan)
        finish(job)
        module.run()
    return relative_error(module.result(), expected)


def choose_fastest_attention(run: Callable[[], None]) -> None:
    """Leaves only that one of PyTorch's kernels enabled."""
    cuda = torch.backends.cuda
    switches = [
        cuda.enable_flash_sdp,
        cuda.enable_cudnn_sdp,
        cuda.enable_mem_efficient_sdp,
        cuda.enable_math_sdp,
    ]

    def time_with(chosen: object) -> float:
        for switch in switches:
            switch(switch is chosen)
        try:
            return statistics.median(time_runs(run, 0, MIN_RUNS))
        except RuntimeError:  # it has no kernel for this device
            return math.inf

    time_with(min(switches[:-1], key=time_with))


def prepare_tilewright(job: Job, workload: Workload, folder: Path) -> tuple[Runners, dict[str, float]]:
    exact = in_precision(workload, torch.float32)
    expected = exact.model(*exact.inputs)
    # Row-major, which PyTorch's own result of attention is not.
    dtype = torch.float16 if workload.inputs[0].dtype == torch.float16 else torch.float32
    output = torch.full(expected.shape, torch.nan, dtype=dtype, device=expected.device)
    runners: Runners = {}
    errors = {}
    for name in [OURS, *job.other_builds]:
        source = export(workload, folder, BUILDS[name].has_dynamic_batch)
        if BUILDS[name].quantized:
            source, peers = quantized_file(source, BUILDS[name].quantized, workload.inputs)
            errors[f"{name} limit"] = min(1.5 * relative_error(peers, expected) + TOLERANCE, MOST_ERROR)
        module = BoundModule(source, name, job, workload.inputs, output)
        runners[name], errors[f"{name} error"] = module.run, measure_error(job, module, expected)
    if job.has_peers:
        runners["eager"] = eager = torch_runner(job, workload, compiled=False)
        if job.name.endswith("attention"):
            choose_fastest_attention(eager)
    return runners, errors


def prepare(job: Job, folder: Path) -> tuple[Runners, dict[str, float]]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    workload = build(job.name, job.sizes, job.tiny)
    if job.precision == "f32":
        workload = in_precision(workload, torch.float32)
    workload = Workload(
        workload.model.to(job.torch_device), tuple(each.to(job.torch_device) for each in workload.inputs)
    )
    if job.torch_compile:
        return {"compiled": torch_runner(job, workload, compiled=True)}, {}
    return prepare_tilewright(job, workload, folder)


def main() -> None:
    job, folder = Job(**json.loads(sys.argv[1])), Path(sys.argv[2])
    with redirect_stdout(sys.stderr):
        runners, results = prepare(job, folder)
        for run in runners.values() if job.timed else ():
            for _ in range(WARM_UP_RUNS):
                run()

    def take_turn(seconds: float) -> Reply:
        return {name: statistics.median(time_runs(run, seconds, MIN_RUNS)) for name, run in runners.items()}

    serve(results, take_turn, turns=int(job.timed))


if __name__ == "__main__":
    with torch.no_grad():
        main()
