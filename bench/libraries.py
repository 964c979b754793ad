"""Unmodified libraries on ONNX Runtime, and after tilewright.replace_onnxruntime(): their results, and their times.

scripts/test --full installs the libraries. They are given local files, and their telemetry is turned off.
"""

import argparse
import contextlib
import json
import math
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from bindings import BUILD, EngineError
from contest import time_in_turns
from cpu import count, list_of
from library_uses import USES
from models import UnavailableError, cached, export, relative_error
from report import Measurement, figure, ratio
from tables import table
from worker import Worker

ENGINES = ("tilewright", "onnxruntime")
TOLERANCE = 1e-3
WORKER = str(Path(__file__).with_name("library_worker.py"))
OFFLINE = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_OFFLINE": "true",
}


def libraries_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("TILEWRIGHT_LIBRARIES") or cache / "tilewright" / "libraries")


def environment_for(scratch: Path) -> dict[str, str]:
    """The libraries come first on the path, since Optimum needs an older transformers than the tests have."""
    if not (libraries_folder() / "magika").exists():
        raise UnavailableError(f"the libraries are not in {libraries_folder()}: run scripts/test --full")
    path = os.pathsep.join(map(str, [libraries_folder(), BUILD / "python"]))
    return (
        os.environ
        | OFFLINE
        | {"PYTHONPATH": path, "YOLO_CONFIG_DIR": str(scratch), "TILEWRIGHT_DEVICE": "cpu"}
    )


def files_for(name: str, environment: dict[str, str]) -> Path:
    if not (maker := USES[name].files):
        return Path()
    return cached(
        f"library-{maker}", lambda path: export("library_models.py", maker, path, environment=environment), ""
    )


def difference(ours: Path, theirs: Path) -> float:
    """The greatest relative error of the results. Labels and tokens must be equal, and no result may be empty."""
    with np.load(ours) as actual, np.load(theirs) as expected:
        errors = [0.0 if actual.files == expected.files else math.inf]
        for own, other in zip(actual.values(), expected.values(), strict=False):
            if other.dtype.kind == "f" and other.size:
                errors.append(relative_error(own, other))
            elif not other.size or not np.array_equal(own, other):
                errors.append(math.inf)
    return max(errors)


@contextlib.contextmanager
def started(name: str, threads: int = 0, **options: Any) -> Iterator[tuple[list[Worker], float]]:
    """A process for each engine, which has run once, and how far their results differ."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder, workers = Path(scratch), []
        environment = environment_for(folder)
        files = files_for(name, environment)
        environment |= {"HF_HUB_OFFLINE": "1"} | ({"OMP_NUM_THREADS": str(threads)} if threads else {})
        for engine in ENGINES:
            job = json.dumps([name, engine, str(files), str(folder / f"{engine}.npz"), threads, options])
            worker = Worker([WORKER, job], environment, folder / f"{engine}.log", pauses=True)
            workers.append(stack.enter_context(contextlib.closing(worker)))
        for worker in workers:
            worker.reply()
        yield workers, difference(*(folder / f"{engine}.npz" for engine in ENGINES))


def measure(name: str, options: argparse.Namespace) -> list[str]:
    def in_turns(rounds: int, seconds: float) -> list[str]:
        entrants = [
            (worker, Measurement("libraries", name, engine, options.threads, 0))
            for worker, engine in zip(workers, ENGINES, strict=True)
        ]
        ours, theirs = time_in_turns(entrants, argparse.Namespace(rounds=rounds, seconds=seconds))
        return [figure(ours.median_ms), figure(theirs.median_ms), ratio(theirs.median_ms / ours.median_ms)]

    with started(name, options.threads) as (workers, error):
        if error > TOLERANCE:
            raise EngineError(f"the results of {name} differ by {error:.2e}")
        return [
            name,
            f"{error:.0e}",
            *in_turns(options.rounds, options.seconds),
            *in_turns(options.rounds, 0),
        ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--libraries", type=list_of(USES), default=",".join(USES), help="the uses to time")
    add(
        "--threads",
        type=count,
        help="by default, what each library chooses; with 1, processor time is counted",
    )
    add("--rounds", type=count, default=7, help="turns for each engine")
    add("--seconds", type=float, default=0.5, help="the length of a turn, which has at least one timed run")
    options = parser.parse_args()
    header = [
        "ms",
        "Error",
        "Tilewright",
        "ONNX Runtime",
        "Speed-up",
        "To load and run once",
        "ONNX Runtime",
        "Speed-up",
    ]
    try:
        print(table(header, [measure(name, options) for name in options.libraries], "---:"))
    except (EngineError, UnavailableError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
