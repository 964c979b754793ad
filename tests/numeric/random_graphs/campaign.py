"""Checks a range of seeds. Each failure is shrunk, and saved as a folder that `tilewright verify` takes."""

import argparse
import collections
import os
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import tilewright as tw
from harness import BUILD, DEVICE_KINDS, find_device, optional_passes
from harness.emulated_gpus import CHIPS
from harness.isolation import Worker
from harness.variants import chip_worker, opencl_targets
from onnx.reference import ReferenceEvaluator

from .case import RUNS
from .generator import generate
from .shrink import shrink


@dataclass
class Setting:
    device: str
    target: str
    disabled: tuple = ()
    chip: str = ""  # that the device emulates

    def __str__(self):
        return "-without-".join([self.chip or self.device, *self.disabled])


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
        if setting.chip and session.skipped_devices:
            return "error", session.skipped_devices[0]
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


def judge_in(worker, case, setting):
    return worker.call(judge, case, setting) or ("crashed", "it crashed or hung")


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
    verdict, _ = judge_in(worker, case, setting)
    if verdict != "passed":
        case = shrink(case, lambda part: judge_in(worker, part, setting)[0] == verdict)
        verdict, reason = judge_in(worker, case, setting)
        save(case, folder)
        flags = f" with --precision {case.precision}" if case.precision else ""
        op_types = " ".join(node.op_type for node in case.nodes)
        print(f"{folder}: {verdict}{flags}: {op_types}: {reason[:400]}", flush=True)
    return verdict


def settings_for(seed, places, passes, without):
    """In turn, the seeds go through every pass on one device, and then on the next."""
    pairs = [replace(place, disabled=(name,)) for place in places for name in passes]
    if without == "one" and pairs:
        pairs = [pairs[seed // 2 % len(pairs)]]
    return places + ([] if without == "none" else pairs)


def generate_with_targets(seed, precision):
    case = generate(seed, precision)
    try:
        return case, opencl_targets(case.model(), case.precision)
    except tw.Error:  # each chip then reports it
        return case, {chip.target for chip in CHIPS.values()}


class Devices:
    """Each graph runs on each."""

    def __init__(self, kinds):
        devices = list(map(find_device, kinds))
        for device in devices:
            if device.missing:
                raise SystemExit(device.missing)
            os.environ.update(device.environment)
        self.places = [Setting(device.name, device.target) for device in devices]
        self.workers = {"": Worker()}

    def draw(self, seed, precision):
        """The graph and where to run it, or None."""
        case = self.workers[""].call(generate, seed, precision)
        return case and (case, self.places)


class Chips:
    """A graph runs on those for which it has code of their own, or in turn on one of those."""

    def __init__(self, names, takes_turns, folder):
        self.names, self.takes_turns, self.turns = names, takes_turns, collections.Counter()
        self.workers = {"": Worker()} | {name: chip_worker(name, folder) for name in names}

    def draw(self, seed, precision):
        drawn = self.workers[""].call(generate_with_targets, seed, precision)
        if not drawn:
            return None
        case, targets = drawn
        names = [name for name in self.names if CHIPS[name].has_code_among(targets)]
        if self.takes_turns and names:
            names = [min(names, key=self.turns.__getitem__)]
            self.turns.update(names)
        return case, [Setting("opencl", CHIPS[name].target, chip=name) for name in names]


def chip_names(text):
    if unknown := set(text.split(",")) - set(CHIPS):
        raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(CHIPS)}")
    return text.split(",")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="random_graphs", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="one past the last seed")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--devices", default=",".join(DEVICE_KINDS), help="between commas")
    where.add_argument(
        "--chips",
        type=chip_names,
        help="emulated OpenCL GPUs, between commas; each runs only the graphs that have code for its variant",
    )
    parser.add_argument("--in-turn", action="store_true", help="give each graph to only one of the chips")
    parser.add_argument("--precision", choices=["f16", "bf16", "tf32"], help="make every graph for this one")
    parser.add_argument(
        "--without",
        choices=["none", "one", "each"],
        default="one",
        help="also run each graph without one optional pass, in turn, or without each (default: one)",
    )
    parser.add_argument("--failures", type=Path, default=BUILD / "random-graphs", help="where to save them")
    return parser.parse_args()


def check_seed(seed, fleet, arguments, counts):
    """`counts` holds those of the verdicts, by chip."""
    drawn = fleet.draw(seed, arguments.precision)
    if not drawn:
        print(f"seed {seed}: the generator, ONNX Runtime or the compiler crashed", flush=True)
        counts[""]["not generated"] += 1
        return
    case, places = drawn
    settled = set()  # the places in which it fails with every pass
    for setting in settings_for(seed, places, optional_passes(), arguments.without):
        place = setting.chip or setting.device
        if place not in settled:
            verdict = check(
                fleet.workers[setting.chip], case, setting, arguments.failures / f"{seed}-{setting}"
            )
            counts[setting.chip][verdict] += 1
            settled.update([place] if verdict != "passed" and not setting.disabled else [])


def describe(counts):
    return ", ".join(f"{chip} {dict(verdicts)}".strip() for chip, verdicts in counts.items())


def check_seeds(fleet, arguments):
    counts, seed = collections.defaultdict(collections.Counter), arguments.first
    try:
        while seed < arguments.end:
            check_seed(seed, fleet, arguments, counts)
            seed += 1
            if seed % 500 == 0:
                print(f"before seed {seed}: {describe(counts)}", flush=True)
    except KeyboardInterrupt:
        print(f"interrupted: resume from seed {seed}")
    print(f"{seed - arguments.first} graphs from seed {arguments.first}: {describe(counts)}")
    return seed < arguments.end or not set().union(*counts.values()) <= {"passed", "disputed"}


def main():
    arguments = parse_arguments()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # in the workers, where numpy's idle threads would spin
    if not arguments.chips:
        return check_seeds(Devices(arguments.devices.split(",")), arguments)
    with tempfile.TemporaryDirectory() as folder:
        return check_seeds(Chips(arguments.chips, arguments.in_turn, Path(folder)), arguments)
