#!/usr/bin/env python3
"""Times f32 matmuls against CLBlast's SGEMM on one OpenCL device. Needs numpy, onnx and libclblast.

Both run on one queue and the same two operands, in turns, and each result is checked before it is timed."""

import argparse
import ctypes
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from ctypes import byref, c_float, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import onnx
from bindings import Session, compile_module, describe
from gpu_check import device_line
from gpu_opencl import Queue
from models import relative_error
from numpy.typing import NDArray
from tables import table
from worker import time_ms

ROW_MAJOR, NOT_TRANSPOSED = 101, 111
TOLERANCE = 1e-5


def compile_matmul(size: int, folder: Path) -> Path:
    a, b, c = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [size] * 2) for name in "abc")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMul", ["a", "b"], ["c"])], "matmul", [a, b], [c]
    )
    source, module = folder / f"{size}.onnx", folder / f"{size}.twm"
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 20)]), source)
    return compile_module(source, module, "opencl")


def tilewright_runner(queue: Queue, path: Path, size: int, buffers: list[c_void_p]) -> Callable[[], object]:
    a, b, c = (
        describe(buffer, "float32", (size, size), 4 * size * size, on_device=True) for buffer in buffers
    )
    return Session(path, "opencl", opencl_queue=queue.handle.value).bind([a, b], [c])


def clblast_runner(queue: Queue, size: int, buffers: list[c_void_p]) -> Callable[[], None]:
    sgemm = ctypes.CDLL("libclblast.so.1").CLBlastSgemm
    a, b, c = ((buffer, c_size_t(0), c_size_t(size)) for buffer in buffers)
    problem = (ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, *[c_size_t(size)] * 3)

    def run() -> None:
        if code := sgemm(*problem, c_float(1), *a, *b, c_float(0), *c, byref(queue.handle), None):
            raise RuntimeError(f"CLBlastSgemm failed with {code}")
        queue.finish()

    return run


def compare(queue: Queue, size: int, rounds: int, folder: Path) -> list[str]:
    a, b = np.random.default_rng(0).standard_normal((2, size, size), dtype=np.float32)
    expected: NDArray[np.float32] = a @ b
    operands = [queue.upload(a), queue.upload(b)]
    results = [queue.upload(np.zeros_like(a)) for _ in range(2)]
    runners = [
        tilewright_runner(queue, compile_matmul(size, folder), size, [*operands, results[0]]),
        clblast_runner(queue, size, [*operands, results[1]]),
    ]
    for name, run, result in zip(("Tilewright", "CLBlast"), runners, results, strict=True):
        run()
        if (error := relative_error(queue.download(result, expected), expected)) > TOLERANCE:
            sys.exit(f"{name} is wrong at {size} cubed: the relative error is {error:.1e}")
    turns = [[time_ms(run) for run in runners] for _ in range(rounds)]
    ours, theirs = (2 * size**3 / statistics.median(own) / 1e6 for own in zip(*turns, strict=True))
    return [str(size), f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", type=int, default=0, metavar="N", help="as in opencl:N (default 0)")
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 1024, 2048])
    parser.add_argument("--rounds", type=int, default=7, help="the median is reported (default %(default)s)")
    arguments = parser.parse_args()
    os.environ["TILEWRIGHT_CACHE_SIZE"] = "0"  # a cached program may have been built under other settings
    print(device_line(f"opencl:{arguments.device}"), end="\n\n", flush=True)
    queue = Queue(arguments.device)
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(queue, size, arguments.rounds, Path(folder)) for size in arguments.sizes]
    print(table(["Size, cubed", "Tilewright GFLOP/s", "CLBlast GFLOP/s", "Ratio"], rows))


if __name__ == "__main__":
    main()
