#!/usr/bin/env python3
"""Checks and times Tilewright on each GPU, through CUDA, OpenCL and Vulkan, with no network, and writes a report.

The parts run in the order given, which by default is the most valuable first, and each takes a few minutes at most.
Without CUDA, the tests may take half an hour. What overruns its part's time is stopped and reported as such.
On CUDA the peers are PyTorch eager and torch.compile, and on Hopper the code of cuda:sm_80 is timed too, as the
plain code is beside that for Intel's and AMD's matrix units. On the PTX simulator it checks results at tiny sizes
and reports no times.
Needs torch, numpy, onnx and pytest, and onnxruntime for the quantized models."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gpu_parts
import numpy as np
import onnx
from bindings import COMMAND, ROOT, compile_module
from gpu_jobs import CORES, MODELS, TOLERANCE, Job, child
from gpu_parts import Part, Section

# Each part's seconds. What one leaves over goes to the later ones.
SECONDS = {
    "models": 240,
    "tests": 150,
    "chat": 120,
    "quantized": 120,
    "attention": 45,
    "rows": 45,
    "matmul": 60,
    "f32": 30,
    "start-up": 45,
    "choices": 45,
}
TIMED_PARTS: dict[str, Callable[[Part], Section]] = {
    "models": gpu_parts.models,
    "chat": gpu_parts.chat,
    "quantized": gpu_parts.quantized,
    "attention": gpu_parts.attention,
    "rows": gpu_parts.rows,
    "matmul": gpu_parts.matmul,
    "f32": gpu_parts.f32,
    "start-up": gpu_parts.start_up,
    "choices": gpu_parts.choices,
}
ONLY_ON_CUDA = ("start-up", "choices")
TRIAL_SECONDS = 60
SECONDS_FOR_EVERY_TEST = 1800
CUDA_SHARE = 3  # against 1 for any other device, which has no peers to prepare


def run_test_file(path: Path, device: str, deadline: float, logs: Path) -> list[tuple[str, str]]:
    """The result and the name of each test, and of the file itself if it did not finish."""
    if time.monotonic() >= deadline:
        return [("out of time", path.name)]
    results, log = [], logs / f"{path.stem}.log"
    with tempfile.TemporaryDirectory() as scratch, log.with_suffix(".out").open("w") as transcript:
        flags = ["-v", "--tb=short", "--color=no", "-p", "no:cacheprovider", "--basetemp", scratch]
        flags += ["--devices", device.split(":")[0]]
        with child(["-u", "-m", "pytest", str(path), *flags], log, TILEWRIGHT_TEST_DEVICE=device) as worker:
            while line := worker.read_line(deadline):
                transcript.write(line)
                if found := re.match(r"(\S*::.*?) (PASSED|FAILED|ERROR|SKIPPED)\b", line):
                    results.append((found[2].lower(), found[1]))
            if line is None:
                results.append(("out of time", path.name))
            elif worker.process.wait() not in (0, 1, 5):  # all passed, some failed, none there
                results.append(("error", path.name))
    return results


def run_tests(files: list[Path], device: str, deadline: float, logs: Path) -> Section:
    with ThreadPoolExecutor(CORES) as pool:
        by_file = pool.map(lambda path: run_test_file(path, device, deadline, logs), files)
        results = [result for each in by_file for result in each]
    totals = Counter(result for result, _ in results)
    problems = [f"- {result}: {name}" for result, name in results if result not in ("passed", "skipped")]
    summary = ", ".join(f"{count} {result}" for result, count in totals.items()) or "No test ran"
    return Section(["## Tests", "", f"{summary}.", *problems], totals["passed"] > 0 and not problems)


def list_devices() -> str:
    if not COMMAND.exists():
        sys.exit(f"{COMMAND} is missing: build it, or set TILEWRIGHT_BUILD")
    return subprocess.run([COMMAND, "devices"], capture_output=True, text=True, check=False).stdout


def device_line(device: str) -> str:
    listing, name = list_devices(), "cuda:0" if device == "cuda" else device
    if found := re.search(rf"^{re.escape(name)} .*", listing, re.MULTILINE):
        return " ".join(found[0].split())
    sys.exit(f"there is no {device} device:\n{listing.rstrip()}")


def find_gpus() -> list[str]:
    listing = list_devices()
    cards = ["cuda"] if re.search(r"^cuda:0 ", listing, re.MULTILINE) else []
    if gpus := cards + re.findall(r"^((?:opencl|vulkan):\d+) .*, a GPU\b", listing, re.MULTILINE):
        return gpus
    sys.exit(f"there is no cuda device, and no OpenCL or Vulkan GPU:\n{listing.rstrip()}")


def introduction(description: str, base: Job) -> list[str]:
    lines = [f"# Tilewright on {description}", ""]
    lines.append(f"Error is the relative L2 distance from PyTorch in f32, and may reach {TOLERANCE}.")
    if base.tiny:
        lines.append("The sizes are tiny: only the structure of each model is kept.")
    if base.timed:
        lines.append(
            "A time is the median wall time of a run and the wait for it, with tensors on the device."
        )
    else:
        lines.append("This is the simulator, so there are no times.")
    return lines


def try_matrix_unit(base: Job) -> Section:
    """Which code a product runs. After a failed trial that is the plain code, which the other parts would not show."""
    lines = ["## Code for products", ""]
    passed = True
    for given, result, op in ("float16", "float16", "MatMul"), ("int8", "int32", "MatMulInteger"):
        graph = f"product ({given}[64, 64] a, {given}[64, 64] b) => ({result}[64, 64] c) {{ c = {op}(a, b) }}"
        with tempfile.TemporaryDirectory() as folder:
            source, inputs = Path(folder, "product.onnx"), Path(folder, "inputs.npz")
            onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {graph}'), source)
            np.savez(inputs, a=np.ones((64, 64), given), b=np.ones((64, 64), given))
            module = compile_module(source, source.with_suffix(".twm"), base.target, "--precision", "f16")
            command = [str(COMMAND), "run", str(module), "--device", base.device, "--input", str(inputs)]
            try:
                run = subprocess.run(
                    command, capture_output=True, text=True, check=False, timeout=TRIAL_SECONDS
                )
                said = run.stderr if run.returncode == 0 else f"failed with {run.returncode}: {run.stderr}"
            except subprocess.TimeoutExpired:
                said = "failed to end"
        lines.append(f"- {given}: {'; '.join(said.splitlines())}")
        passed &= not said.startswith("failed") and "skipped" not in said
    return Section(lines, passed)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default_output = Path(os.environ.get("OUT", "gpu-check"))
    parser.add_argument(
        "--output", type=Path, default=default_output, help="the folder for report.md and logs/"
    )
    each = ", ".join(f"{part} {seconds}" for part, seconds in SECONDS.items())
    parser.add_argument("--seconds", type=float, help=f"the time for all parts, which share it as {each}")
    parser.add_argument("--parts", nargs="+", choices=list(SECONDS), default=list(SECONDS))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument(
        "--batches",
        nargs="+",
        type=int,
        default=[],
        help="by default 1 and 32 on CUDA, and 1 and 8 elsewhere",
    )
    parser.add_argument(
        "--tests", nargs="+", type=Path, metavar="FILE", help="instead of all the tests that run on a GPU"
    )
    parser.add_argument("--tiny", action="store_true", help="shrink the kernels and the models")
    parser.add_argument("--device", help="cuda, opencl:N or vulkan:N instead of every GPU; cpu rehearses")
    return parser.parse_args()


def deadlines(shares: dict[str, float], end: float) -> Iterator[tuple[str, float]]:
    """Each name in turn, with the end of its share of the time that is then left."""
    remaining = dict(shares)
    for name, share in shares.items():
        yield name, end - (end - time.monotonic()) * (1 - share / sum(remaining.values()))
        del remaining[name]


def check_device(
    device: str, arguments: argparse.Namespace, seconds: dict[str, int], end: float
) -> Iterator[Section]:
    description = device_line(device)
    simulated = "simulator" in description
    target = "cpu:native" if device == "cpu" else re.findall(r"--target ([\w:+=]+)", description)[0]
    base = Job(device, target, timed=not simulated, tiny=arguments.tiny or simulated)
    logs = arguments.output / "logs" / device.replace(":", "-")
    yield Section(introduction(description, base), passed=True)
    if base.is_portable:
        yield try_matrix_unit(base)
    left_out = ONLY_ON_CUDA if device != "cuda" else ()
    parts = {part: float(seconds[part]) for part in arguments.parts if part not in left_out}
    for part, deadline in deadlines(parts, end):
        (logs / part).mkdir(parents=True, exist_ok=True)
        if part == "tests":
            folders = (ROOT / "tests" / folder for folder in ("backend-ptx", "numeric"))
            files = [ROOT / "tests/backend-spirv/test_vulkan_matrices.py"] * (base.kind == "vulkan")
            files += [path for folder in folders for path in sorted(folder.glob("test_*.py"))]
            yield run_tests(arguments.tests or files, device, deadline, logs / part)
        else:
            yield TIMED_PARTS[part](Part(base, arguments.models, arguments.batches, deadline, logs / part))


def main() -> int:
    arguments = parse_arguments()
    devices = [arguments.device] if arguments.device else find_gpus()
    shares = {device: CUDA_SHARE if device == "cuda" else 1.0 for device in devices}
    report: list[str] = []
    passed = True
    is_hurried = "cuda" in devices  # NVIDIA's cards are often rented by the minute
    seconds = SECONDS if is_hurried or arguments.seconds else SECONDS | {"tests": SECONDS_FOR_EVERY_TEST}
    total = arguments.seconds or (1 if is_hurried else len(devices)) * sum(
        seconds[part] for part in arguments.parts
    )
    arguments.output.mkdir(parents=True, exist_ok=True)
    for device, end in deadlines(shares, time.monotonic() + total):
        for section in check_device(device, arguments, seconds, end):
            lines = [""] * bool(report) + section.lines
            print("\n".join(lines), flush=True)
            report += lines
            passed &= section.passed
            (arguments.output / "report.md").write_text("\n".join([*report, ""]))
    print(f"The report is {arguments.output / 'report.md'}, with logs beside it.", file=sys.stderr)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
