"""Checks a range of seeds. Each failure is shrunk, and saved as a folder that `tilewright verify` takes."""

import argparse
import collections
import multiprocessing
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import tilewright as tw
from harness import BUILD, DEVICE_KINDS, find_device, optional_passes
from onnx.reference import ReferenceEvaluator

from .case import RUNS
from .generator import generate
from .shrink import shrink

TIMEOUT_SECONDS = 600


@dataclass
class Setting:
    device: str
    target: str
    disabled: tuple = ()

    def __str__(self):
        return "-without-".join([self.device, *self.disabled])


def evaluator_agrees(case, run, actual, device):
    try:
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(case.model()).run(None, case.feeds(run))
        case.check(run, actual, device, dict(zip(case.outputs, results, strict=True)))
    except Exception:  # it fails in every way that numpy can
        return False
    return True


def judge(case, setting):
    """A verdict and its reason. Where ONNX Runtime and Tilewright differ, onnx's evaluator decides."""
    try:
        with tempfile.NamedTemporaryFile(suffix=".twm") as module:
            options = {"targets": [setting.target], "disabled_passes": setting.disabled, "no_cache": True}
            tw.compile(case.model(), module.name, precision=case.precision, **options)
            session = tw.InferenceSession(module.name, device=setting.device, threads=2)
        results = [
            dict(zip(case.outputs, session.run(case.outputs, case.feeds(r)), strict=True)) for r in RUNS
        ]
    except tw.Error as error:
        return "refused" if error.status == tw.Status.UNSUPPORTED else "error", str(error)
    verdict = "passed", ""
    for run, actual in enumerate(results):
        try:
            case.check(run, actual, setting.device)
        except AssertionError as error:
            verdict = (
                "disputed" if evaluator_agrees(case, run, actual, setting.device) else "wrong",
                " ".join(str(error).split()),
            )
        if verdict[0] == "wrong":
            break
    return verdict


def serve(connection):
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        connection.send(function(*arguments))


class Worker:
    """Makes calls in another process, which is replaced if it crashes or hangs."""

    def __init__(self):
        self.process = self.connection = None

    def call(self, function, *arguments):
        """None if it did not return."""
        if not self.process:
            self.connection, other = multiprocessing.Pipe()
            self.process = multiprocessing.get_context("spawn").Process(
                target=serve, args=[other], daemon=True
            )
            self.process.start()
            other.close()
        self.connection.send((function, arguments))
        try:
            if self.connection.poll(TIMEOUT_SECONDS):
                return self.connection.recv()
        except (EOFError, ConnectionError):
            pass
        self.process.kill()
        self.process.join()
        self.process = None
        return None

    def judge(self, case, setting):
        return self.call(judge, case, setting) or ("crashed", "it crashed or hung")


def save(case, folder):
    shutil.rmtree(folder, ignore_errors=True)
    for run in RUNS:
        data = folder / f"test_data_set_{run}"
        data.mkdir(parents=True)
        for kind, names in (("input", case.feeds(run)), ("output", case.outputs)):
            for i, name in enumerate(names):
                tensor = onnx.numpy_helper.from_array(case.values[name][run], name)
                onnx.save_tensor(tensor, data / f"{kind}_{i}.pb")
    onnx.save(case.model(), folder / "model.onnx")


def check(worker, case, setting, folder):
    verdict, _ = worker.judge(case, setting)
    if verdict != "passed":
        case = shrink(case, lambda part: worker.judge(part, setting)[0] == verdict)
        verdict, reason = worker.judge(case, setting)
        save(case, folder)
        flags = f" with --precision {case.precision}" if case.precision else ""
        op_types = " ".join(node.op_type for node in case.nodes)
        print(f"{folder}: {verdict}{flags}: {op_types}: {reason[:400]}", flush=True)
    return verdict


def settings_for(seed, devices, passes, without):
    """In turn, the seeds go through every pass on one device, and then on the next."""
    settings = [Setting(device.name, device.target) for device in devices]
    pairs = [Setting(device.name, device.target, (name,)) for device in devices for name in passes]
    return settings + {"none": [], "one": [pairs[seed // 2 % len(pairs)]], "each": pairs}[without]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="random_graphs", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="one past the last seed")
    parser.add_argument("--devices", default=",".join(DEVICE_KINDS), help="between commas")
    parser.add_argument(
        "--without",
        choices=["none", "one", "each"],
        default="one",
        help="also run each graph without one optional pass, in turn, or without each (default: one)",
    )
    parser.add_argument("--failures", type=Path, default=BUILD / "random-graphs", help="where to save them")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    devices = [find_device(kind) for kind in arguments.devices.split(",")]
    for device in devices:
        if device.missing:
            raise SystemExit(device.missing)
        os.environ.update(device.environment)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # in the worker, where numpy's idle threads would spin
    worker, passes, counts = Worker(), optional_passes(), collections.Counter()
    seed = arguments.first
    try:
        while seed < arguments.end:
            case = worker.call(generate, seed)
            if not case:
                print(f"seed {seed}: the generator or ONNX Runtime crashed", flush=True)
                counts["not generated"] += 1
            settled = set()  # the devices on which it fails with every pass
            for setting in settings_for(seed, devices, passes, arguments.without) if case else []:
                if setting.device not in settled:
                    verdict = check(worker, case, setting, arguments.failures / f"{seed}-{setting}")
                    counts[verdict] += 1
                    settled.update([setting.device] if verdict != "passed" and not setting.disabled else [])
            seed += 1
            if seed % 500 == 0:
                print(f"before seed {seed}: {dict(counts)}", flush=True)
    except KeyboardInterrupt:
        print(f"interrupted: resume from seed {seed}")
    print(f"{seed - arguments.first} graphs from seed {arguments.first}: {dict(counts)}")
    return seed < arguments.end or not set(counts) <= {"passed", "disputed"}
