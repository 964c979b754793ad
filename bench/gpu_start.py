"""A worker of gpu_check.py: whole processes that open a module and run it once, with cubins and without."""

import json
import os
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import torch
from bindings import COMMAND, EngineError, compile_module, execute
from gpu_jobs import Job
from gpu_models import Workload, build
from gpu_worker import export
from models import relative_error
from worker import Reply, serve, time_ms


def first_run(module: Path) -> Path:
    result = module.with_suffix(".npy")
    execute(
        COMMAND,
        "run",
        module,
        "--device",
        "cuda",
        "--input",
        f"x0={module.parent}/x0.npy",
        "--output",
        result,
    )
    return result


def write_module(workload: Workload, folder: Path, name: str) -> Path:
    folder.mkdir(exist_ok=True)
    np.save(folder / "x0.npy", workload.inputs[0].numpy())
    return compile_module(export(workload, folder), folder / f"{name}.twm", "cuda", "--precision", "f16")


def main() -> None:
    job, folder = Job(**json.loads(sys.argv[1])), Path(sys.argv[2])
    workload = build(job.name, job.sizes, job.tiny)
    with redirect_stdout(sys.stderr):
        os.environ.pop("TILEWRIGHT_PTXAS", None)
        modules = {"cubins": write_module(workload, folder, "cubins")}
        if "with cubins" not in execute(COMMAND, "inspect", modules["cubins"]):
            raise EngineError("there is no ptxas on the PATH")
        os.environ |= {"TILEWRIGHT_PTXAS": "", "CUDA_CACHE_DISABLE": "1"}
        modules["PTX"] = write_module(workload, folder, "ptx")
        relu = write_module(Workload(torch.nn.ReLU(), (torch.ones(4),)), folder / "relu", "relu")
    expected = workload.model(*workload.inputs).numpy()
    errors = {
        f"{name} error": relative_error(np.load(first_run(path)), expected) for name, path in modules.items()
    }

    def take_turn(_: float) -> Reply:
        every = modules | {"A single Relu": relu}
        return {name: time_ms(partial(first_run, path)) for name, path in every.items()}

    serve(errors, take_turn, turns=int(job.timed))


if __name__ == "__main__":
    with torch.no_grad():
        main()
