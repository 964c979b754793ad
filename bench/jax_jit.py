"""Times three Flax networks under tilewright.jax.jit and under jax.jit on the CPU, and Tilewright on their ONNX forms.

Each jit gets the weights once as arguments and once as arrays that the function closes over. Each entrant has a
process of its own, which is held to the same processors. Exits with 1 if one fails or is wrong.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from bindings import BUILD, EngineError
from contest import hold_contest, time_in_turns
from models import example_inputs, fetch, relative_error
from report import Measurement, figure, ratio
from tables import table
from worker import Worker, serve, time_runs

NAMES = ("resnet50", "vit", "gpt2")
ENTRANTS = (
    "Tilewright, arguments",
    "Tilewright, closure",
    "ONNX form",
    "jax.jit, arguments",
    "jax.jit, closure",
)
TOLERANCE = 1e-4


def prepare(name: str, entrant: str, threads: int) -> tuple[Callable[[], Any], Any]:
    """A run, and its result under jax.jit. The ONNX form has other weights, and so none."""
    import tilewright

    if entrant == "ONNX form":
        session = tilewright.InferenceSession(fetch(name), device="cpu", threads=threads)
        return functools.partial(session.run, None, example_inputs(name)), None

    import jax
    import jax_networks
    import tilewright.jax

    network = jax_networks.load(name)
    arguments = network.weights, network.example
    ours = functools.partial(tilewright.jax.jit, threads=threads, no_cache=True)
    jit = jax.jit if entrant.startswith("jax") else ours
    if entrant.endswith("closure"):
        run = functools.partial(jit(lambda x: network.apply(network.weights, x)), network.example)
    else:
        run = functools.partial(jit(network.apply), *arguments)
    return lambda: run().block_until_ready(), np.asarray(jax.jit(network.apply)(*arguments))


def work(name: str, entrant: str, threads: int) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])  # XLA makes a thread for each
    sys.path.insert(0, str(BUILD / "python"))
    run, expected = prepare(name, entrant, threads)
    result = run()
    error = 0 if expected is None else relative_error(np.asarray(result), expected)
    serve({"error": error}, lambda seconds: {"times": time_runs(run, seconds, 2)[1:], "peak_mib": 0})


def measure(name: str, options: argparse.Namespace) -> list[Measurement]:
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONWARNINGS": "error:Tilewright leaves"}
    entrants = []
    with contextlib.ExitStack() as stack:
        for entrant in ENTRANTS:
            job = json.dumps([name, entrant, options.threads])
            worker = stack.enter_context(
                contextlib.closing(Worker([__file__, "--work", job], environment, pauses=True))
            )
            if (error := worker.reply()["error"]) > TOLERANCE:
                raise EngineError(f"{entrant} has a relative error of {error:.2e} on {name}")
            entrants.append((worker, Measurement("jax", name, entrant, options.threads, 0)))
        return time_in_turns(entrants, options)


def report(results: list[list[Measurement]]) -> str:
    """Both ratios take Tilewright's slower way, and the speed-up takes jax.jit's faster one."""
    rows, ratios = [], []
    for row in results:
        as_arguments, as_closure, as_onnx, *theirs = (each.median_ms for each in row)
        ours = max(as_arguments, as_closure)
        ratios.append((min(theirs) / ours, ours / as_onnx))
        times = [f"{figure(each.median_ms)} ({each.spread:.0%})" for each in row]
        rows.append([row[0].case, *times, *map(ratio, ratios[-1])])
    means = [ratio(statistics.geometric_mean(each)) for each in zip(*ratios, strict=True)]
    rows.append(["Geometric mean", *[""] * len(ENTRANTS), *means])
    return table(["ms", *ENTRANTS, "Speed-up", "Time over the ONNX form's"], rows, "---:")


if __name__ == "__main__":
    sys.exit(hold_contest(__doc__, NAMES, work, measure, report))
