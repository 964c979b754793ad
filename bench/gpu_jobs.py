"""The jobs of gpu_check.py, and how they are run: each in a process of its own, until a deadline."""

import json
import os
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bindings import BUILD, ROOT, EngineError
from worker import Worker

CORES = len(os.sched_getaffinity(0))
SECONDS_TO_MEASURE, TURN_SECONDS = 1.5, 0.3
TOLERANCE = 5e-3
MODELS = ["ResNet-50", "BERT-base", "ViT-B/16", "GPT-2"]
OURS = "tilewright"


@dataclass(frozen=True)
class Build:
    """A way to compile a workload. The default has fixed sizes, for the device's own variant."""

    target: str = ""
    schedule: dict[str, int] = field(default_factory=dict)  # for every product
    has_dynamic_batch: bool = False
    quantized: str = ""  # a form of quantized.py


BUILDS = {
    OURS: Build(),
    "sm_80": Build(target="cuda:sm_80"),
    "opencl:plain": Build(target="opencl:plain"),
    "vulkan:plain": Build(target="vulkan:plain"),
    "Any batch": Build(has_dynamic_batch=True),
    "Static int8": Build(quantized="static"),
    "Dynamic int8": Build(quantized="dynamic"),
    "fp8": Build(quantized="fp8"),
    "No clusters": Build(schedule={"cluster": 1}),
    "No TMA stores": Build(schedule={"bulk_stores": 1}),
    "TMA stores": Build(schedule={"bulk_stores": 2}),
    "sm_80 in 128 x 128": Build(target="cuda:sm_80", schedule={"tile_rows": 128, "tile_columns": 128}),
}


@dataclass(frozen=True)
class Job:
    """What one worker does. That of gpu_worker.py has Tilewright and PyTorch eager, or else torch.compile."""

    device: str
    target: str
    timed: bool
    tiny: bool
    name: str = ""
    sizes: list[int] = field(default_factory=list)
    other_builds: list[str] = field(default_factory=list)
    torch_compile: bool = False
    worker: str = "gpu_worker.py"
    precision: str = "f16"

    @property
    def kind(self) -> str:
        return self.device.partition(":")[0]

    @property
    def is_portable(self) -> bool:
        return self.kind in ("opencl", "vulkan")

    @property
    def has_peers(self) -> bool:
        """PyTorch cannot run on an OpenCL or Vulkan device."""
        return self.timed and not self.is_portable

    @property
    def torch_device(self) -> str:
        return self.device if self.has_peers else "cpu"


@dataclass
class Outcome:
    """Among the figures, a build has its time under its own name, "NAME error", and perhaps "NAME limit"."""

    figures: dict[str, float] = field(default_factory=dict)
    problem: str = ""

    def verdict(self) -> str:
        builds = (name.removesuffix(" error") for name in self.figures if name.endswith(" error"))
        wrong = [
            name
            for name in builds
            if not self.figures[f"{name} error"] <= self.figures.get(f"{name} limit", TOLERANCE)
        ]
        return self.problem or (f"wrong result: {', '.join(wrong)}" if wrong else "ok")


def child(arguments: list[str], log: Path, **settings: str) -> "closing[Worker]":
    # The bundle carries pytest in python/.
    search_path = filter(None, [os.environ.get("PYTHONPATH"), str(ROOT / "python")])
    environment = os.environ | {"TILEWRIGHT_BUILD": str(BUILD), "PYTHONPATH": os.pathsep.join(search_path)}
    return closing(Worker(arguments, environment | settings, log))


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
            arguments = [str(Path(__file__).with_name(job.worker)), json.dumps(asdict(job))]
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
