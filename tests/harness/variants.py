"""Finds the models that give an OpenCL variant code of its own, so that only those need run on its emulated chip."""

import json
import tempfile

import tilewright as tw

from .command import suited_variant, tilewright
from .emulated_gpus import CHIPS, chip_environment
from .isolation import Worker


def opencl_targets(model, precision=None, feeds=None):
    """The names of those in its module. As in a session, an input that must be constant comes from `feeds`."""
    consts = {}
    with tempfile.NamedTemporaryFile(suffix=".twm") as module:
        while True:
            try:
                tw.compile(
                    model, module.name, targets="opencl", precision=precision, consts=consts, no_cache=True
                )
                break
            except tw.Error as error:
                if not feeds or error.remedy != tw.Remedy.BIND_INPUT or error.subject in consts:
                    raise
                consts[error.subject] = feeds[error.subject]
        return {
            each["name"]
            for each in json.loads(tilewright("inspect", module.name, "--json").stdout)["targets"]
        }


def run_best_variant(model, precision, feeds):
    """For a chip's worker. Gives the outputs, or why the variant did not run."""
    try:
        session = tw.InferenceSession(model, device="opencl", precision=precision)
        outputs = session.run(None, feeds)
    except tw.Error as error:
        return str(error)
    return "; ".join(session.skipped_devices) or outputs


def chip_worker(name, folder):
    """Its OpenCL device is that chip. What it builds stays out of the user's cache."""
    environment = chip_environment(name, folder) | {"XDG_CACHE_HOME": str(folder / name)}
    assert suited_variant("opencl", environment) == CHIPS[name].target
    return Worker(environment)
