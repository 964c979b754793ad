#!/usr/bin/env python3
"""Checks and times Tilewright on an NVIDIA card and on each OpenCL GPU, within 8 minutes and with no network.

Runs the numeric tests, f16 matmuls, attention and four models, and writes the tables. On CUDA the peers are
cuBLAS, PyTorch eager and torch.compile. On Hopper, the code of cuda:sm_90a is checked and timed beside that of cuda.
What overruns its part's budget is stopped and reported as such. On the PTX simulator it checks results at tiny
sizes and reports no times. Needs torch, numpy, onnx and pytest."""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from bindings import BUILD, COMMAND, ROOT, EngineError
from tables import table
from worker import Worker

CORES = len(os.sched_getaffinity(0))

# Each part's share of the time. What one leaves over goes to the later ones.
SHARES = {"tests": 0.3, "matmul": 0.15, "attention": 0.07, "models": 0.48}
CUDA_SHARE = 3  # against 1 for any other device, which has no peers to prepare
SECONDS_TO_MEASURE, TURN_SECONDS = 3, 0.3
MATMULS = [
    [4096] * 3,
    [8192] * 3,
    [1024] * 3,
    [4096, 3072, 768],
    [128, 768, 3072],
    [1, 4096, 4096],
    [1000, 1001, 1003],
]
TINY_MATMULS = [[33, 72, 40]]
ATTENTIONS = [[4, 16, 4096, 128], [4, 32, 4096, 64], [32, 12, 512, 64]]
TINY_ATTENTIONS = [[1, 2, 40, 32]]
MODELS = ["ResNet-50", "BERT-base", "ViT-B/16", "GPT-2"]
TOLERANCE = 5e-3
HOPPER = "sm_90a"
CAPABILITY_ATTRIBUTES = (75, 76)


@dataclass(frozen=True)
class Job:
    """What one gpu_worker.py does: Tilewright and PyTorch eager, or else torch.compile."""

    device: str
    timed: bool
    tiny: bool
    name: str = ""
    sizes: list[int] = field(default_factory=list)
    torch_compile: bool = False
    is_hopper: bool = False

    @property
    def is_opencl(self) -> bool:
        return self.device.startswith("opencl")

    @property
    def has_peers(self) -> bool:
        """PyTorch cannot run on an OpenCL device."""
        return self.timed and not self.is_opencl

    @property
    def torch_device(self) -> str:
        return self.device if self.has_peers else "cpu"


@dataclass
class Outcome:
    figures: dict[str, float] = field(default_factory=dict)
    problem: str = ""


@dataclass
class Section:
    lines: list[str]
    passed: bool


def child(arguments: list[str], log: Path, **settings: str) -> "closing[Worker]":
    # The bundle carries pytest in python/.
    search_path = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "python")])
    environment = os.environ | {"TILEWRIGHT_BUILD": str(BUILD), "PYTHONPATH": os.pathsep.join(search_path)}
    return closing(Worker(arguments, environment | settings, log))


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
    return Section(["## Numeric tests", "", f"{summary}.", *problems], totals["passed"] > 0 and not problems)


def run_together(jobs: list[Job], deadline: float, logs: Path) -> list[Outcome]:
    """The jobs prepare side by side, and then are timed one by one."""
    ready_by = deadline - SECONDS_TO_MEASURE * sum(job.timed for job in jobs)
    if time.monotonic() >= ready_by:
        return [Outcome(problem="out of time") for _ in jobs]
    with ExitStack() as everything:
        workers = []
        for job in jobs:
            name = (
                "-".join([job.name.replace("/", ""), *map(str, job.sizes)]) + "-compiled" * job.torch_compile
            )
            arguments = [str(Path(__file__).with_name("gpu_worker.py")), json.dumps(asdict(job))]
            own, log = everything.enter_context(ExitStack()), logs / f"{name}.log"
            scratch = own.enter_context(tempfile.TemporaryDirectory())
            workers.append((job, own, own.enter_context(child([*arguments, scratch], log)), Outcome()))
        for _, own, worker, outcome in workers:
            try:
                outcome.figures |= worker.reply(ready_by)
            except EngineError as error:
                outcome.problem = str(error)
                own.close()
        for job, _, worker, outcome in workers:
            if job.timed and not outcome.problem:
                try:
                    outcome.figures |= worker.take_turn(TURN_SECONDS, deadline)
                except EngineError as error:
                    outcome.problem = str(error)
                    worker.process.kill()
    return [outcome for *_, outcome in workers]


def run_jobs(jobs: list[Job], deadline: float, logs: Path) -> list[Outcome]:
    waves = (jobs[first : first + CORES] for first in range(0, len(jobs), CORES))
    return [outcome for wave in waves for outcome in run_together(wave, deadline, logs)]


def verdict(outcome: Outcome) -> str:
    errors = (value for name, value in outcome.figures.items() if name.endswith("error"))
    return outcome.problem or ("ok" if all(error <= TOLERANCE for error in errors) else "wrong result")


def cell(figures: dict[str, float], name: str, layout: str) -> str:
    return format(figures[name], layout) if name in figures else "-"


def speed_against(figures: dict[str, float], peer: str, layout: str, own: str = "tilewright") -> str:
    return format(figures[peer] / figures[own], layout) if {peer, own} <= figures.keys() else "-"


def hopper_cells(job: Job, figures: dict[str, float], peer: str, peer_name: str) -> dict[str, str]:
    """The further columns for cuda:sm_90a, by heading."""
    cells = {f"{HOPPER} error": cell(figures, f"{HOPPER} error", ".1e")}
    if job.timed:
        cells[f"{HOPPER} ms"] = cell(figures, HOPPER, ".3f")
        cells[f"{HOPPER} share of {peer_name}'s speed"] = speed_against(figures, peer, ".0%", HOPPER)
    return cells if job.is_hopper else {}


def run_kernels(base: Job, name: str, deadline: float, logs: Path) -> Section:
    # An OpenCL GPU is often an integrated one, and there no matrix instructions are used.
    if name == "matmul":
        heading, tiny, largest, chosen = "M x N x K", TINY_MATMULS, 4096, MATMULS
    else:
        heading, tiny, largest, chosen = "Batch x heads x length x width", TINY_ATTENTIONS, 512, ATTENTIONS
    chosen = [sizes for sizes in chosen if not base.is_opencl or max(sizes) <= largest]
    jobs = [replace(base, name=name, sizes=sizes) for sizes in (tiny if base.tiny else chosen)]
    outcomes = run_jobs(jobs, deadline, logs)
    peer = "cuBLAS" if base.device == "cuda" and name == "matmul" else "PyTorch"
    header = [heading, "Check", "Error"] + ["ms"] * base.timed
    header += [f"{peer} ms", f"Share of {peer}'s speed"] * base.has_peers
    rows = []
    for job, outcome in zip(jobs, outcomes, strict=True):
        figures = outcome.figures
        row = [" x ".join(map(str, job.sizes)), verdict(outcome), cell(figures, "error", ".1e")]
        times = [
            cell(figures, "tilewright", ".3f"),
            cell(figures, "eager", ".3f"),
            speed_against(figures, "eager", ".0%"),
        ]
        rows.append([*(row + times)[: len(header)], *hopper_cells(job, figures, "eager", peer).values()])
    header += hopper_cells(base, {}, "eager", peer)
    return Section(
        [f"## {name.capitalize()} in f16", "", table(header, rows)],
        all(verdict(each) == "ok" for each in outcomes),
    )


def run_models(base: Job, names: list[str], deadline: float, logs: Path) -> Section:
    jobs = [
        replace(base, name=name, sizes=[batch])
        for batch in ([2] if base.tiny else [1, 8] if base.is_opencl else [1, 32])
        for name in names
    ]
    outcomes = run_jobs(
        jobs + [replace(job, torch_compile=True) for job in jobs if job.has_peers], deadline, logs
    )
    ours, peers = outcomes[: len(jobs)], outcomes[len(jobs) :] or [Outcome()] * len(jobs)
    header = ["Model", "Batch", "Check", "Error"] + ["ms"] * base.timed
    header += ["Eager ms", "Speed-up", "torch.compile ms", "Speed-up"] * base.has_peers
    rows = []
    for job, outcome, peer in zip(jobs, ours, peers, strict=True):
        figures = outcome.figures | peer.figures
        row = [job.name, str(job.sizes[0]), verdict(outcome), cell(figures, "error", ".1e")]
        times = [
            cell(figures, "tilewright", ".3f"),
            cell(figures, "eager", ".3f"),
            speed_against(figures, "eager", ".2f"),
        ]
        times += [peer.problem or cell(figures, "compiled", ".3f"), speed_against(figures, "compiled", ".2f")]
        hopper = hopper_cells(job, figures, "compiled", "torch.compile")
        rows.append([*(row + times)[: len(header)], *hopper.values()])
    header += hopper_cells(base, {}, "compiled", "torch.compile")
    return Section(["## Models in f16", "", table(header, rows)], all(verdict(each) == "ok" for each in ours))


def list_devices() -> str:
    if not COMMAND.exists():
        sys.exit(f"{COMMAND} is missing: build it, or set TILEWRIGHT_BUILD")
    return subprocess.run([COMMAND, "devices"], capture_output=True, text=True, check=False).stdout


def device_line(device: str) -> str:
    listing, name = list_devices(), "cuda:0" if device == "cuda" else device
    if found := re.search(rf"^{re.escape(name)} .*", listing, re.MULTILINE):
        return " ".join(found[0].split())
    sys.exit(f"there is no {device} device:\n{listing.rstrip()}")


def card_capability() -> tuple[int, ...]:
    driver, digits = ctypes.CDLL("libcuda.so.1"), (ctypes.c_int(), ctypes.c_int())
    driver.cuInit(0)
    for digit, attribute in zip(digits, CAPABILITY_ATTRIBUTES, strict=True):
        driver.cuDeviceGetAttribute(ctypes.byref(digit), attribute, 0)
    return tuple(digit.value for digit in digits)


def find_gpus() -> list[str]:
    listing = list_devices()
    cards = ["cuda"] if re.search(r"^cuda:0 ", listing, re.MULTILINE) else []
    if gpus := cards + re.findall(r"^(opencl:\d+) .*, a GPU,", listing, re.MULTILINE):
        return gpus
    sys.exit(f"there is no cuda device, and no OpenCL GPU:\n{listing.rstrip()}")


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


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    default_output = Path(os.environ.get("OUT", "gpu-check"))
    parser.add_argument(
        "--output", type=Path, default=default_output, help="the folder for report.md and logs/"
    )
    parser.add_argument(
        "--seconds", type=float, default=460, help="the time for all parts (default %(default)s)"
    )
    parser.add_argument("--parts", nargs="+", choices=list(SHARES), default=list(SHARES))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument(
        "--tests", nargs="+", type=Path, metavar="FILE", help="instead of all of tests/numeric"
    )
    parser.add_argument("--tiny", action="store_true", help="shrink the kernels and the models")
    parser.add_argument("--device", help="cuda or opencl:N instead of every GPU; cpu rehearses without one")
    return parser.parse_args()


def deadlines(shares: dict[str, float], end: float) -> Iterator[tuple[str, float]]:
    """Each name in turn, with the end of its share of the time that is then left."""
    remaining = dict(shares)
    for name, share in shares.items():
        yield name, end - (end - time.monotonic()) * (1 - share / sum(remaining.values()))
        del remaining[name]


def check_device(device: str, arguments: argparse.Namespace, end: float) -> Iterator[Section]:
    description = device_line(device)
    simulated = "simulator" in description
    is_hopper = device == "cuda" and card_capability() == (9, 0)
    base = Job(device, timed=not simulated, tiny=arguments.tiny or simulated, is_hopper=is_hopper)
    logs = arguments.output / "logs" / device.replace(":", "-")
    logs.mkdir(parents=True, exist_ok=True)
    yield Section(introduction(description, base), passed=True)
    for part, deadline in deadlines({part: SHARES[part] for part in SHARES if part in arguments.parts}, end):
        if part == "tests":
            files = [ROOT / "tests" / "backend-ptx" / "test_hopper_kernels.py"] * is_hopper
            files += sorted((ROOT / "tests" / "numeric").glob("test_*.py"))
            yield run_tests(arguments.tests or files, device, deadline, logs)
        elif part == "models":
            yield run_models(base, arguments.models, deadline, logs)
        else:
            yield run_kernels(base, part, deadline, logs)


def main() -> int:
    arguments = parse_arguments()
    devices = [arguments.device] if arguments.device else find_gpus()
    shares = {device: CUDA_SHARE if device == "cuda" else 1.0 for device in devices}
    report: list[str] = []
    passed = True
    for device, end in deadlines(shares, time.monotonic() + arguments.seconds):
        for section in check_device(device, arguments, end):
            lines = [""] * bool(report) + section.lines
            print("\n".join(lines), flush=True)
            report += lines
            passed &= section.passed
            (arguments.output / "report.md").write_text("\n".join([*report, ""]))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
