"""A Python that lacks one of the installed packages."""

import sysconfig
from pathlib import Path


def packages_but(name, folder):
    """Links to all the others, for PYTHONPATH under `python -S`."""
    folder.mkdir()
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if not each.name.startswith(name):
            (folder / each.name).symlink_to(each)
    return folder
