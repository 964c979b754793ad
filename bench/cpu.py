"""Checks and times Tilewright against other engines on this machine's CPU.

Writes results.json, results.md and chart.svg. Exits with 1 if Tilewright fails or is wrong on a case.
"""

import argparse
import contextlib
import importlib.metadata
import json
import math
import os
import platform
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from bindings import BUILD, COMMAND, EngineError, execute
from cpu_worker import Job, start_worker
from engines import ENGINES, compile_tilewright, count_dispatches, dimension_values
from models import MODELS, UnavailableError, model_bytes, relative_error
from numpy.typing import NDArray
from published import FILES
from report import Measurement, chart, markdown
from suites import NARROW_SUITES, QUANTIZED_MARGIN, SUITES, Case, cases, reference
from worker import Worker
from zoo import ZOO

SHORT_TURNS = ("matmul", "zoo")  # suites with many cases
PACKAGES = {"onnxruntime": "onnxruntime", "openvino": "openvino", "iree": "iree-base-compiler"}


@contextlib.contextmanager
def noting_failure(measurement: Measurement) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        measurement.failure = str(error)


def prepare(suite: str, case: Case, gflop: float, folder: Path) -> list[tuple[Job, Measurement]]:
    """Compiles for the engines that compile ahead of time. The jobs serve every thread count."""
    inputs: dict[str, Any] = case.inputs
    np.savez(folder / "inputs.npz", **inputs)
    dimensions = dimension_values(case.model, case.inputs) if case.fixes_shapes else {}
    prepared = []
    for name in case.engines:
        (folder / name).mkdir()
        measurement, model = Measurement(suite, case.name, name, 0, gflop, in_mean=case.in_mean), case.model
        with noting_failure(measurement):
            start = time.perf_counter()
            if name == "tilewright":
                model = compile_tilewright(model, dimensions, folder / name, case.precision)
            else:
                model = ENGINES[name].prepare(model, dimensions, folder / name)
            measurement.compile_s = time.perf_counter() - start if ENGINES[name].compiles else 0
            if model.suffix == ".twm":
                measurement.dispatches = count_dispatches(model)
                measurement.size_ratio = model.stat().st_size / model_bytes(case.model)
        job = Job(name, str(model), 0, dimensions, str(folder / "inputs.npz"), str(folder / "outputs.npz"))
        prepared.append((job, measurement))
    return prepared


def await_outputs(worker: Worker, job: Job, measurement: Measurement, expected: list[NDArray[Any]]) -> None:
    reply = worker.reply()
    measurement.startup_ms, measurement.first_run_ms = reply["startup_ms"], reply["first_run_ms"]
    with np.load(job.outputs) as outputs:
        pairs = zip(outputs.values(), expected, strict=True)
        measurement.relative_error = max(
            relative_error(*pair) for pair in pairs if pair[0].size or pair[1].size
        )


def fail_wrong_outputs(case: Case, measurements: list[Measurement]) -> None:
    """With narrow numbers, a peer's error is only shown."""
    ran = {each.engine: each for each in measurements if not each.failure}
    limit = case.tolerance
    if case.original:
        limit = QUANTIZED_MARGIN * ran["onnxruntime"].relative_error if "onnxruntime" in ran else math.inf
    for each in ran.values():
        if each.suite in NARROW_SUITES and each.engine != "tilewright":
            continue
        if limit == math.inf:
            each.failure = "not checked: ONNX Runtime gave no result to compare with"
        elif each.relative_error > limit:
            each.failure = f"wrong outputs: the relative error is {each.relative_error:.2e}, over {limit:.2e}"


def take_turns(entrants: list[tuple[Worker, Measurement]], rounds: int, seconds: float) -> None:
    """Each round starts with another engine, so that drift and order treat all alike."""
    times: list[list[float]] = [[] for _ in entrants]
    for first in range(rounds):
        for index in np.roll(range(len(entrants)), -first):
            worker, measurement = entrants[index]
            if measurement.failure:
                continue
            with noting_failure(measurement):
                reply = worker.take_turn(seconds)
                times[index] += reply["times"]
                low, median, high = np.percentile(times[index], [25, 50, 75]).tolist()
                measurement.median_ms, measurement.spread = median, (high - low) / median
                measurement.runs, measurement.peak_mib = len(times[index]), reply["peak_mib"]


def measure(suite: str, case: Case, options: argparse.Namespace, peak_program: Path) -> Iterator[Measurement]:
    def fma_peak(threads: int) -> float:
        """The rate of f32 is no limit for narrow numbers."""
        return 0 if suite in NARROW_SUITES else float(execute(peak_program, threads))

    expected, gflop = reference(case)
    with tempfile.TemporaryDirectory() as folder:
        prepared = prepare(suite, case, gflop, Path(folder))
        os.sync()  # or writing the modules back would disturb the first engine
        for threads in options.threads:
            peak = fma_peak(threads)
            measurements = [replace(blank, threads=threads, peak_gflops=peak) for _, blank in prepared]
            entrants = []
            with contextlib.ExitStack() as workers:
                for (job, _), measurement in zip(prepared, measurements, strict=True):
                    if not measurement.failure:
                        worker = workers.enter_context(
                            contextlib.closing(start_worker(replace(job, threads=threads)))
                        )
                        entrants.append((worker, measurement))
                        with noting_failure(measurement):
                            await_outputs(worker, job, measurement, expected)
                if case.is_checked:
                    fail_wrong_outputs(case, measurements)
                take_turns(entrants, options.rounds, options.seconds / (3 if suite in SHORT_TURNS else 1))
            peak = max(peak, fma_peak(threads))
            results = (f"{each.engine} {each.failure or f'{each.median_ms:.4g} ms'}" for each in measurements)
            print(f"{case.name}, threads={threads}: {', '.join(results)}", file=sys.stderr)
            yield from (replace(each, peak_gflops=peak) for each in measurements)


def build_peak_program(folder: Path) -> Path:
    native = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    source, program = Path(__file__).with_name("fma_peak.c"), folder / "fma_peak"
    execute(
        os.environ.get("CC", "cc"), "-O2", native, "-ffp-contract=fast", "-pthread", source, "-o", program
    )
    return program


def describe_machine(engines: list[str]) -> dict[str, str]:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ["numpy", *(PACKAGES[engine] for engine in engines if engine in PACKAGES)]
    return {
        "command": shlex.join(["bench/cpu.py", *sys.argv[1:]]),
        "processor": f"{name[1] if name else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        "device": " ".join(execute(COMMAND, "devices").splitlines()[0].split()),
        "versions": ", ".join(f"{package} {importlib.metadata.version(package)}" for package in packages),
    }


def list_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(dict.fromkeys(text.split(",")))
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of {', '.join(choices)}")
        return names

    return parse


def count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def counts(text: str) -> list[int]:
    return sorted({count(item) for item in text.split(",")})


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--suites", type=list_of(SUITES), default="models", help=f"any of {','.join(SUITES)}")
    models = [*MODELS, *ZOO, *FILES]
    add(
        "--models",
        type=list_of(models),
        default=",".join(models),
        help="for all suites but dynamic and matmul",
    )
    engines = list_of(["tilewright", "tilewright-ep", *PACKAGES])
    add(
        "--engines",
        type=engines,
        default="tilewright,onnxruntime,openvino",
        help="for all suites but dynamic, matmul, zoo and downloads; tilewright-ep and iree are others",
    )
    add("--threads", type=counts, default="1,2", help="thread counts")
    add("--rounds", type=count, default=9, help="turns for each engine")
    add("--seconds", type=float, default=0.25, help="the length of a turn, which has at least one run")
    add("--output", type=Path, default=BUILD / "bench", help="the folder for the results")
    options = parser.parse_args()
    if not COMMAND.exists():
        parser.error(f"{COMMAND} is missing: build first, or set TILEWRIGHT_BUILD")
    return options


def main() -> int:
    options = parse_options()
    measurements: list[Measurement] = []
    try:
        machine = describe_machine(options.engines)
        options.output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            peak_program = build_peak_program(Path(folder))
            for suite in options.suites:
                for case in cases(suite, options.models, options.engines, Path(folder)):
                    measurements += measure(suite, case, options, peak_program)
    except (importlib.metadata.PackageNotFoundError, UnavailableError, EngineError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    results = {"machine": machine, "measurements": [asdict(each) for each in measurements]}
    (options.output / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    tables = markdown(machine, measurements)
    (options.output / "results.md").write_text(tables)
    if "models" in options.suites:
        (options.output / "chart.svg").write_text(chart(measurements))
    print(tables, end="")
    return int(any(each.failure and each.engine.startswith("tilewright") for each in measurements))


if __name__ == "__main__":
    sys.exit(main())
