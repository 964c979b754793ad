"""The worker of cpu.py: one engine with one model open."""

import importlib
import json
import os
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from bindings import EngineError
from engines import CANNOT_OPEN, ENGINES
from worker import Reply, Worker, serve, serve_or_fail, time_ms, time_runs


@dataclass(frozen=True)
class Job:
    engine: str
    model: str
    threads: int
    dimensions: dict[str, int]
    inputs: str  # .npz files
    outputs: str


def start_worker(job: Job) -> Worker:
    """Its first reply comes when it has opened the model, run it once and saved the outputs."""
    # A forced core type, as some machines set it, makes a current OpenBLAS slower than it is.
    forced = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in forced}
    environment["OPENBLAS_NUM_THREADS"] = str(job.threads if job.engine == "openblas" else 1)
    return Worker([__file__, json.dumps(asdict(job))], environment, pauses=True)


def memory_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    engine = ENGINES[job.engine]
    importlib.import_module(engine.package)
    inputs = dict(np.load(job.inputs))
    resident = memory_mib("VmRSS")

    start = time.perf_counter()
    try:
        bind = engine.open(Path(job.model), job.threads, job.dimensions)
    except Exception as error:
        raise EngineError(f"{CANNOT_OPEN} the model: {error}") from error
    open_ms = 1e3 * (time.perf_counter() - start)
    if job.engine == "tilewright-dynamic":
        # The first timed run is then the first at a new length, which shows any pause.
        bind({name: np.ascontiguousarray(array[:, :5]) for name, array in inputs.items()})()
    start = time.perf_counter()
    run = bind(inputs)
    outputs = run()
    first_run_ms = 1e3 * (time.perf_counter() - start)
    np.savez(job.outputs, *outputs)
    del outputs
    # Timed at once, since the machine's speed drifts by more than a start-up takes.
    steady_ms = min(time_ms(run) for _ in range(3))

    def take_turn(seconds: float) -> Reply:
        """The first run refills the caches, so it counts only where it fills the turn."""
        times = time_runs(run, seconds)
        return {"times": times[1:] or times, "peak_mib": memory_mib("VmHWM") - resident}

    serve({"startup_ms": open_ms + first_run_ms - steady_ms, "first_run_ms": first_run_ms}, take_turn)


if __name__ == "__main__":
    serve_or_fail(main)
