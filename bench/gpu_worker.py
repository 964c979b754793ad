"""One workload of gpu_check.py, in a process of its own so that a fault or a hang costs only that one.

It prepares, prints a line of JSON, and waits for a line on its input. Then it has the device to itself, and
prints a second line with the times."""

import copy
import ctypes
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import gpu_runtime
import torch
from gpu_check import BUILD, HOPPER, MODELS, Job
from gpu_models import Workload, build
from gpu_opencl import Queue
from torch import Tensor

ONNX_TYPES = {torch.float32: 1, torch.int64: 7, torch.float16: 10}
WARM_UP_RUNS, MIN_RUNS, MEASURE_SECONDS = 5, 10, 0.3

Runners = dict[str, Callable[[], object]]


def describe(tensor: Tensor, opencl_buffer: ctypes.c_void_p | None) -> gpu_runtime.Tensor:
    return gpu_runtime.Tensor(
        data=opencl_buffer or tensor.data_ptr(),
        capacity=tensor.nbytes,
        dtype=ONNX_TYPES[tensor.dtype],
        memory=tensor.is_cuda or opencl_buffer is not None,
        rank=tensor.ndim,
        shape=(ctypes.c_int64 * 12)(*tensor.shape),
    )


class Session:
    """Runs a module on the memory of PyTorch's tensors, or on copies of them on an OpenCL device."""

    def __init__(self, path: Path, job: Job, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        self.queue = Queue(int(job.device.split(":")[1])) if job.is_opencl else None
        handle = self.queue.handle.value if self.queue else None
        self.library, _, self.handle = gpu_runtime.open_session(BUILD, path, job.device, opencl_queue=handle)
        self.tensors = (*inputs, output)
        self.buffers = [self.queue.upload(each.numpy()) if self.queue else None for each in self.tensors]
        *given, wanted = map(describe, self.tensors, self.buffers)
        self.arguments = ((gpu_runtime.Tensor * len(given))(*given), len(given), ctypes.pointer(wanted), 1)

    def run(self) -> None:
        if self.library.tw_session_run(self.handle, *self.arguments):
            raise RuntimeError(self.library.tw_session_error(self.handle).decode())

    def result(self) -> Tensor:
        output, buffer = self.tensors[-1], self.buffers[-1]
        return (
            torch.from_numpy(self.queue.download(buffer, output.numpy())) if self.queue and buffer else output
        )


def finish(job: Job) -> None:
    if job.torch_device == "cuda":
        torch.cuda.synchronize()


def export(workload: Workload, folder: Path) -> Path:
    source = folder / "model.onnx"
    has_current_exporter = importlib.util.find_spec("onnxscript") is not None
    torch.onnx.export(workload.model, workload.inputs, source, opset_version=18, dynamo=has_current_exporter)
    return source


def compile_module(source: Path, target: str) -> Path:
    module = source.with_name(f"{target.replace(':', '-')}.twm")
    flags = ["--target", target, "--precision", "f16", "--no-cache"]
    command = [str(BUILD / "bin" / "tilewright"), "compile", str(source), "-o", str(module), *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr.strip())
    return module


def in_precision(workload: Workload, dtype: torch.dtype) -> Workload:
    inputs = tuple(each.to(dtype) if each.is_floating_point() else each for each in workload.inputs)
    return Workload(copy.deepcopy(workload.model).to(dtype), inputs)


def torch_runner(job: Job, workload: Workload, compiled: bool) -> Callable[[], None]:
    half = in_precision(workload, torch.float16)
    inputs = half.inputs
    if job.name == "ResNet-50":  # the layout in which cuDNN uses Tensor Cores without transposing
        half.model.to(memory_format=torch.channels_last)
        inputs = tuple(each.contiguous(memory_format=torch.channels_last) for each in inputs)
    model = torch.compile(half.model, mode="reduce-overhead") if compiled else half.model

    def run() -> None:
        model(*inputs)
        finish(job)

    return run


def measure_error(job: Job, session: Session, expected: Tensor) -> float:
    # The later runs replay a graph, so check what those compute.
    for _ in range(3):
        session.tensors[-1].fill_(torch.nan)
        finish(job)
        session.run()
    return float((session.result() - expected).norm() / expected.norm())


def prepare_tilewright(job: Job, workload: Workload, folder: Path) -> tuple[Runners, dict[str, float]]:
    exact = in_precision(workload, torch.float32)
    expected = exact.model(*exact.inputs)
    # Row-major, which PyTorch's own result of attention is not.
    dtype = torch.float32 if job.name in MODELS else torch.float16
    output = torch.full(expected.shape, torch.nan, dtype=dtype, device=expected.device)
    source = export(workload, folder)
    target = "cpu:native" if job.device == "cpu" else job.device.split(":")[0]
    session = Session(compile_module(source, target), job, workload.inputs, output)
    runners: Runners = {"tilewright": session.run}
    errors = {"error": measure_error(job, session, expected)}
    if job.is_hopper:
        session = Session(compile_module(source, f"cuda:{HOPPER}"), job, workload.inputs, output)
        runners[HOPPER], errors[f"{HOPPER} error"] = session.run, measure_error(job, session, expected)
    if job.has_peers:
        runners["eager"] = torch_runner(job, workload, compiled=False)
    return runners, errors


def median_milliseconds(run: Callable[[], object]) -> float:
    times: list[float] = []
    deadline = time.perf_counter() + MEASURE_SECONDS
    while len(times) < MIN_RUNS or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def prepare(job: Job, folder: Path) -> tuple[Runners, dict[str, float]]:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    workload = build(job.name, job.sizes, job.tiny)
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
    print(json.dumps(results), flush=True)
    if job.timed and sys.stdin.readline():
        print(json.dumps({name: median_milliseconds(run) for name, run in runners.items()}), flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
