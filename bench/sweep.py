#!/usr/bin/env python3
"""Times single ops and short chains beside ONNX Runtime, on fresh shapes, and lists the worst first.

Each kind of case is drawn small and large, with fixed and with dynamic sizes, in one of its main types. Both engines
are called from Python, in turns, and our results are compared with ONNX Runtime's. A case depends only on the seed, its
name and its variant, so --only and --seed bring it back."""

import argparse
import itertools
import json
import math
import os
import re
import secrets
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sweep_layers  # noqa: F401
import sweep_ops  # noqa: F401
from bindings import BUILD, COMMAND, EngineError, execute
from sweep_case import RECIPES, Array, Case
from tables import table
from worker import Clock, time_runs

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(BUILD / "python"))

import onnxruntime
import tilewright

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-4}
TURNS, TURN_SECONDS, LEAST_RUNS = 2, 0.02, 3
COUNTED_MICROSECONDS, SLOW_RATIO = 50, 1.25
FEW_WORKGROUPS, LONG_WORKGROUP = 4, 10_000  # the second in instructions of warps


@dataclass
class Row:
    name: str
    variant: str
    shapes: str
    threads: int = 0
    ours: float = math.nan  # in microseconds, or with --counts the sectors that were moved
    theirs: float = math.nan  # likewise, or the sectors of the inputs and outputs
    problem: str = ""
    chain: float = 0  # with --counts, the instructions of launches that leave most of a card idle

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs


def draw_cases(seed: int, pattern: str, variants: str, draws: int) -> Iterator[tuple[Row, Case]]:
    for name, (build, types) in RECIPES.items():
        drawn = []
        for is_large, is_dynamic in itertools.product((False, True), repeat=2):
            random = np.random.default_rng([seed, zlib.crc32(name.encode()), is_large, is_dynamic])
            dtype = types[0] if random.random() < 0.5 else str(random.choice(types))
            variant = f"{dtype} {'large' if is_large else 'small'} {'dynamic' if is_dynamic else 'fixed'}"
            drawn.append((random.random(), variant, Case(random, dtype, is_large, is_dynamic)))
        wanted = [each for each in sorted(drawn) if re.search(pattern, name) and re.search(variants, each[1])]
        for _, variant, case in wanted[:draws]:
            build(case, name)
            yield Row(name, variant, case.describe()), case


def open_peer(model: bytes, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def difference(case: Case, ours: list[Array], theirs: list[Array]) -> str:
    for position, (actual, expected) in enumerate(zip(ours, theirs, strict=True)):
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            return (
                f"output {position} is {actual.dtype} {actual.shape}, not {expected.dtype} {expected.shape}"
            )
        wide = expected.astype(np.float64)
        error = np.linalg.norm(actual - wide) / (np.linalg.norm(wide) or 1)
        if case.is_checked and not error <= max(case.tolerance, TOLERANCES.get(actual.dtype.name, 0)):
            return f"output {position} is {error:.1e} off"
    return ""


def microseconds(open_session: Callable[[], Any], case: Case, clock: Clock) -> float:
    """The session ends with its turn, since an idle thread pool spins."""
    run = partial(open_session().run, None, case.feeds)
    time_runs(run, TURN_SECONDS / 4, 2)
    return 1e3 * statistics.median(time_runs(run, TURN_SECONDS, LEAST_RUNS, clock))


def count_sectors(row: Row, case: Case, source: Path, expected: list[Array]) -> Row:
    """On the simulator. The threads are those of the launch with the most instructions."""
    counts, inputs = source.with_suffix(".jsonl"), source.with_suffix(".npz")
    counts.write_text("")
    os.environ["CUDA_SIM_COUNTS"] = str(counts)
    execute(BUILD / "simulator" / "cuda-sim", COMMAND, "run", source, "--device", "cuda", "--input", inputs)
    launches = [json.loads(line) for line in counts.read_text().splitlines()]
    tensors = (*case.feeds.values(), *case.constants.values(), *expected)
    row.ours, row.theirs = (
        sum(each["global_sectors"] for each in launches),
        sum(each.nbytes for each in tensors) / 32,
    )
    workgroups = [int(np.prod(each["grid"])) for each in launches]
    row.chain = sum(
        each["instructions"] / count
        for each, count in zip(launches, workgroups, strict=True)
        if count < FEW_WORKGROUPS and each["instructions"] / count > LONG_WORKGROUP
    )
    if launches:
        longest = max(launches, key=lambda each: each["instructions"])
        row.threads = int(np.prod(longest["grid"]) * np.prod(longest["block"]))
    return row


def measure(row: Row, case: Case, options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """Nothing where ONNX Runtime cannot run the case."""
    model, source = case.model().SerializeToString(), folder / re.sub(r"\W", "_", f"{row.name} {row.variant}")
    try:
        expected = open_peer(model, 1).run(None, case.feeds)
    except Exception as error:  # it has a class for each status
        print(f"ONNX Runtime cannot run {row.name}, {row.variant}: {str(error)[:200]}", file=sys.stderr)
        return
    source, module = source.with_suffix(".onnx"), source.with_suffix(".twm")
    source.write_bytes(model)
    if options.keep or options.counts:
        np.savez(source.with_suffix(".npz"), allow_pickle=False, **case.feeds)
    try:
        if options.counts:
            yield count_sectors(row, case, source, expected)
            return
        target = "cpu:native" if options.device == "cpu" else options.device.split(":")[0]
        tilewright.compile(source, module, targets=[options.target or target], no_cache=True)
        open_ours = partial(tilewright.InferenceSession, module, device=options.device)
        row.problem = difference(case, open_ours().run(None, case.feeds), expected)
        clock = time.thread_time if options.busy else time.perf_counter
        for threads in [1] if options.busy else options.threads:
            engines = partial(open_ours, threads=threads), partial(open_peer, model, threads)
            turns = [[microseconds(engine, case, clock) for engine in engines] for _ in range(TURNS)]
            ours, theirs = map(min, zip(*turns, strict=True))
            yield Row(row.name, row.variant, row.shapes, threads, ours, theirs, row.problem)
    except (tilewright.Error, EngineError) as error:
        row.problem = " ".join(str(error).split())[:200]
        yield row


def report(rows: list[Row], options: argparse.Namespace) -> str:
    timed = sorted((row for row in rows if row.ours > 0), key=lambda row: -row.ratio)
    counted = [row for row in timed if options.counts or row.theirs > COUNTED_MICROSECONDS]
    units = (
        ["Sectors moved", "Sectors of the tensors"] if options.counts else ["Ours, us", "ONNX Runtime, us"]
    )
    cells = [
        [
            row.name,
            row.variant,
            row.shapes,
            str(row.threads),
            f"{row.ours:.0f}",
            f"{row.theirs:.0f}",
            f"{row.ratio:.2f}",
        ]
        for row in counted[: options.top]
    ]
    lines = [
        table(["Case", "Variant", "Inputs", "Threads", *units, "Ratio"], cells),
        "",
        f"The seed was {options.seed}.",
    ]
    if options.counts:
        lines += [
            f"Long work for few threads: {row.name}, {row.variant}, {row.shapes}: {row.chain:.0f} instructions"
            for row in sorted(timed, key=lambda row: -row.chain)
            if row.chain
        ]
    elif timed:
        slow = sum(row.ratio > SLOW_RATIO for row in counted)
        lines.append(
            f"Of {len(timed)} timings, the geometric mean is {1 / statistics.geometric_mean(row.ratio for row in timed):.2f}x ONNX Runtime's speed."
        )
        lines.append(
            f"It takes over {COUNTED_MICROSECONDS} us for {len(counted)}, and {slow} of those take us over {SLOW_RATIO}x its time."
        )
    problems = {
        f"Wrong or refused: {row.name}, {row.variant}, {row.shapes}: {row.problem}"
        for row in rows
        if row.problem
    }
    return "\n".join(lines + sorted(problems))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="by default a fresh one")
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="of the cases' names, such as '^Conv |Pool'"
    )
    parser.add_argument("--variants", default="", metavar="REGEX", help="such as 'float32 large'")
    parser.add_argument("--draws", type=int, default=4, help="how many of each case's four variants to take")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument(
        "--device", default="cpu", help="where Tilewright runs; ONNX Runtime stays on the CPU"
    )
    parser.add_argument(
        "--busy", action="store_true", help="for a busy machine: take the processor time of one thread"
    )
    parser.add_argument("--target", help="instead of the device's own, such as cpu:avx2")
    parser.add_argument(
        "--counts", action="store_true", help="count sectors and threads on the PTX simulator instead"
    )
    parser.add_argument("--top", type=int, default=40, help="the rows to print (default %(default)s)")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep each case's .onnx, .npz and .twm there"
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="write a line of JSON for each timing")
    return parser.parse_args()


def main() -> int:
    options, rows = parse_arguments(), []
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    with Path(options.output or os.devnull).open("w") as output:
        for drawn, case in draw_cases(options.seed, options.only, options.variants, options.draws):
            with tempfile.TemporaryDirectory() as scratch:
                for row in measure(drawn, case, options, options.keep or Path(scratch)):
                    print(json.dumps(asdict(row)), file=output, flush=True)
                    rows.append(row)
    print(report(rows, options))
    return int(any(row.problem for row in rows))


if __name__ == "__main__":
    sys.exit(main())
