"""Finds the models that give an OpenCL variant code of its own, so that only those need run on its emulated chip."""

import json
import tempfile

import tilewright as tw

from .command import suited_variant, tilewright
from .emulated_gpus import CHIPS, chip_environment
from .isolation import Worker


def opencl_targets(model, precision=None):
    """The names of those in its module. There are none if it is refused."""
    with tempfile.NamedTemporaryFile(suffix=".twm") as module:
        try:
            tw.compile(model, module.name, targets=["opencl"], precision=precision, no_cache=True)
        except tw.Error as error:
            if error.status != tw.Status.UNSUPPORTED:
                raise
            return set()
        return {
            each["name"]
            for each in json.loads(tilewright("inspect", module.name, "--json").stdout)["targets"]
        }


def chip_worker(name, folder):
    """Its OpenCL device is that chip. What it builds stays out of the user's cache."""
    environment = chip_environment(name, folder) | {"XDG_CACHE_HOME": str(folder / name)}
    assert suited_variant("opencl", environment) == CHIPS[name].target
    return Worker(environment)
