"""Intel's OpenCL runtime for CPUs, made to act like GPUs that have matrix units.

As a program, this runs a command on such a device:

    python tests/harness/emulated_gpus.py gfx1100 pytest tests/numeric --devices opencl

Kernels are built ten times as fast without optimizing. For a real model, put --optimized before the chip.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
COMMON = "cl_khr_fp16 cl_khr_fp64 cl_intel_subgroups"
XMX = f"{COMMON} cl_intel_subgroup_matrix_multiply_accumulate cl_intel_subgroup_local_block_io"


@dataclass(frozen=True)
class Chip:
    target: str
    threads: int  # of a subgroup
    extensions: str = COMMON

    def has_code_among(self, targets):
        """Whether a module with these targets gives it anything but the plain code."""
        return self.target in targets or (self.target == "opencl:half" and "opencl:dot" in targets)


CHIPS = {
    "dg2": Chip("opencl:xmx8", 8, XMX),
    "pvc": Chip("opencl:xmx16", 16, XMX),
    "gfx1100": Chip("opencl:rdna3", 32),
    "gfx1201": Chip("opencl:rdna4", 32),
    "gfx90a": Chip("opencl:cdna", 64),
    "gfx942": Chip("opencl:cdna", 64),
    "gfx1030": Chip("opencl:half", 32),
    "tgllp": Chip("opencl:dot", 8, f"{COMMON} cl_khr_integer_dot_product"),
    "mali": Chip("opencl:dot", 16, "cl_khr_fp16 cl_khr_fp64 cl_khr_integer_dot_product"),
}


def build_layer(folder):
    library = folder / "imitation.so"
    command = ["cc", "-shared", "-fPIC", "-Wl,-Bsymbolic", HERE / "imitation_layer.c", "-o", library]
    subprocess.run(command, check=True)
    return library


def chip_settings(name, folder, *definitions, is_optimized=False):
    """The variables with which imitation_layer.c acts like that chip."""
    chip = CHIPS[name]
    settings = {
        "CL_CONFIG_USE_VECTORIZER": "True",  # without it there are no subgroups of a given size
        "IMITATE": "gpu" if is_optimized else "gpu,unoptimized",
        "IMITATE_NAME": name,
        "IMITATE_EXTENSIONS": chip.extensions,
        "IMITATE_SUBGROUPS": str(chip.threads),
        "IMITATE_LOCAL": str(64 * 1024),
    }
    if not (name.startswith("gfx") or chip.extensions == XMX):
        return settings
    defined = [f"__{name}__" if name.startswith("gfx") else "INTEL", f"THREADS {chip.threads}", *definitions]
    prelude = folder / f"{name}.cl"
    prelude.write_text(
        "".join(f"#define {each}\n" for each in defined) + (HERE / "matrix_units.cl").read_text()
    )
    return settings | {"IMITATE_PRELUDE": str(prelude)}


def chip_environment(name, folder, is_optimized=False):
    """All that a process needs to find that chip as its OpenCL device."""
    settings = chip_settings(name, folder, is_optimized=is_optimized)
    version = settings["IMITATE"]  # which keeps optimized programs apart in the cache
    return settings | {"OPENCL_LAYERS": str(build_layer(folder)), "IMITATE_DRIVER_VERSION": version}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--optimized", action="store_true")
    parser.add_argument("chip", choices=CHIPS)
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = chip_environment(arguments.chip, Path(folder), arguments.optimized)
        sys.exit(subprocess.run(arguments.command, env=os.environ | settings, check=False).returncode)


if __name__ == "__main__":
    main()
