"""Gives the processor time that `tilewright compile` takes on twelve models: user plus system, with its helpers.

Each file is compiled as it is, without the cache. With --beside, another build takes turns with this one.
"""

import argparse
import resource
import statistics
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from bindings import COMMAND, execute
from engines import open_tilewright
from models import MODELS, cached, download, example_inputs, export, fetch
from worker import time_ms
from zoo import Arrays, seeded_inputs

PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
IMAGES = {"yolo": (1, 3, 640, 640), "maskrcnn": (3, 320, 416), "densenet": (1, 3, 224, 224)}
NAMES = [*MODELS, "piper", *IMAGES]
PHONEMES = 32


def model_file(name: str) -> Path:
    if name == "piper":
        return cached(name, lambda path: download(*PIPER, path))
    if name in IMAGES:
        return cached(name, lambda path: export("compile_export.py", name, path))
    return fetch(name)


def inputs_of(name: str) -> Arrays:
    if name == "piper":  # Without noise, every run gives speech of the same length.
        return {
            "input": np.random.default_rng(0).integers(10, 100, (1, PHONEMES)),
            "input_lengths": np.array([PHONEMES]),
            "scales": np.array([0, 1, 0], np.float32),
        }
    return seeded_inputs({"x": IMAGES[name]}) if name in IMAGES else example_inputs(name)


def seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@dataclass
class Build:
    command: Path
    module: Path
    compile_seconds: list[float] = field(default_factory=list)
    run_ms: list[float] = field(default_factory=list)

    def compile(self, model: Path, target: str) -> None:
        self.module.unlink(missing_ok=True)
        before = seconds_of_children()
        execute(self.command, "compile", model, "-o", self.module, "--target", target, "--no-cache")
        self.compile_seconds.append(seconds_of_children() - before)


def time_runs(builds: list[Build], inputs: Arrays, count: int) -> None:
    """At one thread, and all on this build's runtime, so that only the generated code differs."""
    runs = [open_tilewright(build.module, 1, {})(inputs) for build in builds]
    for _ in range(count + 1):
        for build, run in zip(builds, runs, strict=True):
            build.run_ms.append(time_ms(run))


def with_ratio(figures: list[float]) -> list[float]:
    return [*figures, figures[1] / figures[0]] if len(figures) > 1 else figures


def measure(name: str, commands: list[Path], options: argparse.Namespace) -> list[float]:
    model = model_file(name)
    with tempfile.TemporaryDirectory() as folder:
        builds = [Build(command, Path(folder) / f"{number}.twm") for number, command in enumerate(commands)]
        for _ in range(options.rounds):
            for build in builds:
                build.compile(model, options.target)
        row = with_ratio([min(build.compile_seconds) for build in builds])
        if options.runs:
            time_runs(builds, inputs_of(name), options.runs)
            row += with_ratio([min(build.run_ms) for build in builds])
    return row


def print_row(*cells: str | float) -> None:
    print(
        "|", " | ".join(cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells), "|", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(NAMES), help="between commas; by default %(default)s")
    parser.add_argument("--beside", type=Path, metavar="COMMAND", help="another build's bin/tilewright")
    parser.add_argument("--target", default="cpu:native")
    parser.add_argument("--rounds", type=int, default=3, help="each time is the least of this many")
    parser.add_argument("--runs", type=int, default=0, help="also give the least time of this many runs")
    options = parser.parse_args()
    names = options.models.split(",")
    if unknown := set(names) - set(NAMES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    commands = [COMMAND, options.beside] if options.beside else [COMMAND]
    headings = ["Model"]
    for figure in ["Compile, s", "Run, ms"][: 1 + bool(options.runs)]:
        headings += [figure, "The other build", "Speed-up"] if options.beside else [figure]
    print_row(*headings)
    print_row("---", *["---:"] * (len(headings) - 1))
    rows = []
    for name in names:
        rows.append(measure(name, commands, options))
        print_row(name, *rows[-1])
    print_row("Geometric mean", *map(statistics.geometric_mean, zip(*rows, strict=True)))


if __name__ == "__main__":
    main()
