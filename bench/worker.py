"""One engine with one model open, in a process of its own that is stopped between its turns.

An idle thread pool spins, and would take time from the engine whose turn it is.
"""

import importlib
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from engines import ENGINES, EngineError, Run


@dataclass(frozen=True)
class Job:
    engine: str
    model: str
    threads: int
    dimensions: dict[str, int]
    inputs: str  # .npz files
    outputs: str


class Worker:
    """The parent's end. It writes a request as a line of JSON, and reads the reply as another."""

    def __init__(self, job: Job) -> None:
        # A forced core type, as some machines set it, makes a current OpenBLAS slower than it is.
        forced = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
        environment = {name: value for name, value in os.environ.items() if name not in forced}
        environment["OPENBLAS_NUM_THREADS"] = str(job.threads if job.engine == "openblas" else 1)
        self.job = job
        self.process = subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )

    def ask(self, request: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise EngineError(f"the process ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        reply: dict[str, Any] = json.loads(line)
        if "failure" in reply:
            raise EngineError(reply["failure"])
        return reply

    def start(self) -> dict[str, Any]:
        """Opens the model, runs it once and saves the outputs."""
        return self.ask(asdict(self.job))

    def take_turn(self, seconds: float) -> dict[str, Any]:
        return self.ask(seconds)

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def memory_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def time_ms(run: Run) -> float:
    start = time.perf_counter()
    run()
    return 1e3 * (time.perf_counter() - start)


def time_turn(run: Run, seconds: float) -> list[float]:
    """At least one run. The first refills the caches, so it counts only where it fills the turn."""
    end = time.perf_counter() + seconds
    times = [time_ms(run)]
    while time.perf_counter() < end:
        times.append(time_ms(run))
    return times[1:] or times


def serve() -> None:
    job = Job(**json.loads(sys.stdin.readline()))
    engine = ENGINES[job.engine]
    importlib.import_module(engine.package)
    inputs = dict(np.load(job.inputs))
    resident = memory_mib("VmRSS")

    start = time.perf_counter()
    bind = engine.open(Path(job.model), job.threads, job.dimensions)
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
    print(
        json.dumps({"startup_ms": open_ms + first_run_ms - steady_ms, "first_run_ms": first_run_ms}),
        flush=True,
    )

    for line in sys.stdin:
        times = time_turn(run, json.loads(line))
        print(json.dumps({"times": times, "peak_mib": memory_mib("VmHWM") - resident}), flush=True)


if __name__ == "__main__":
    try:
        serve()
    except Exception as error:  # every engine has its own kinds
        print(json.dumps({"failure": " ".join(str(error).split())[:300]}), flush=True)
