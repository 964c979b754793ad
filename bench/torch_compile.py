"""Times torch.compile with Tilewright against its own CPU backend, Inductor, with freezing on.

Each backend has a process of its own and empty caches. The compile time is that of the first call, so it includes
PyTorch's tracing, and whatever the backend imports. Exits with 1 if a backend fails or is wrong.
"""

import argparse
import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from bindings import BUILD, EngineError
from contest import hold_contest, time_in_turns
from export import load_network
from models import MODELS, example_inputs, relative_error
from report import Measurement, figure, ratio
from tables import table
from worker import Reply, Worker, serve, time_runs

BACKENDS = ("tilewright", "inductor")
TOLERANCE = 1e-4


def load(name: str, folder: Path) -> Any:
    if name != "minilm":  # which the other benchmarks download as ONNX
        return load_network(name, folder / name).eval()
    import transformers

    return transformers.BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()


def work(name: str, backend: str, threads: int, folder: str) -> None:
    import torch

    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    network = load(name, Path(folder))
    inputs = {key: torch.from_numpy(array) for key, array in example_inputs(name).items()}

    def call(function: Any) -> Any:
        result = function(inputs["x"]) if "x" in inputs else function(**inputs, use_cache=False)
        return result if isinstance(result, torch.Tensor) else result[0]

    expected = call(network)
    os.environ["XDG_CACHE_HOME"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder
    start = time.perf_counter()
    if backend == "tilewright":
        sys.path.insert(0, str(BUILD / "python"))
        import tilewright.torch  # noqa: F401
    compiled = torch.compile(network, backend=backend)
    error = relative_error(call(compiled), expected)

    def take_turn(seconds: float) -> Reply:
        times = time_runs(lambda: call(compiled), seconds)
        return {"times": times[1:] or times, "peak_mib": 0}

    serve({"compile_s": time.perf_counter() - start, "error": error}, take_turn)


def measure(name: str, options: argparse.Namespace) -> list[Measurement]:
    entrants = []
    with contextlib.ExitStack() as stack:
        for backend in BACKENDS:
            job = json.dumps(
                [name, backend, options.threads, stack.enter_context(tempfile.TemporaryDirectory())]
            )
            worker = Worker(
                [__file__, "--work", job], os.environ | {"TORCHINDUCTOR_FREEZING": "1"}, pauses=True
            )
            reply = stack.enter_context(contextlib.closing(worker)).reply()
            if reply["error"] > TOLERANCE:
                raise EngineError(f"{backend} has a relative error of {reply['error']:.2e} on {name}")
            entrants.append(
                (
                    worker,
                    Measurement("torch", name, backend, options.threads, 0, compile_s=reply["compile_s"]),
                )
            )
        pair = time_in_turns(entrants, options)
    for each in pair:
        print(
            f"{name}, {each.engine}: {each.median_ms:.4g} ms, compiled in {each.compile_s:.3g} s",
            file=sys.stderr,
        )
    return pair


def report(pairs: list[list[Measurement]]) -> str:
    rows, gains = [], []
    for ours, theirs in pairs:
        gains.append((theirs.median_ms / ours.median_ms, theirs.compile_s / ours.compile_s))
        runs = [f"{figure(each.median_ms)} ({each.spread:.0%})" for each in (ours, theirs)]
        compiles = [figure(each.compile_s) for each in (ours, theirs)]
        rows.append([ours.case, *runs, ratio(gains[-1][0]), *compiles, ratio(gains[-1][1])])
    running, compiling = (ratio(statistics.geometric_mean(each)) for each in zip(*gains, strict=True))
    rows.append(["Geometric mean", "", "", running, "", "", compiling])
    headings = ["Tilewright, ms", "Inductor, ms", "Speed-up", "Tilewright, compile s", "Inductor, compile s"]
    return table(["", *headings, "Speed-up"], rows, "---:")


if __name__ == "__main__":
    sys.exit(hold_contest(__doc__, MODELS, work, measure, report))
