"""Lavapipe, behind tests/runtime/vulkan/imitation_loader.c."""

import os

from .command import BUILD

IMITATION = BUILD / "tests" / "vulkan"


def imitating(words):
    """The variables with which it acts as those words say."""
    folders = [str(IMITATION), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)), "IMITATE": words}
