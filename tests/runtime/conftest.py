import os
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, tilewright


@pytest.fixture
def run_c_caller(device, tmp_path):
    """Builds and runs a program of this folder, with the model as NAME.twm and as libNAME.so."""

    def run(source, model, name, *arguments):
        for output in (f"{name}.twm", f"lib{name}.so"):
            tilewright("compile", model, "-o", tmp_path / output, "--target", device.target)
        links = ["-L.", f"-l{name}", f"-L{BUILD}/lib", "-ltilewright_rt", f"-Wl,-rpath,$ORIGIN:{BUILD}/lib"]
        command = [
            "cc",
            "-I.",
            "-I",
            ROOT / "include",
            Path(__file__).with_name(source),
            *links,
            "-pthread",
            "-lm",
        ]
        subprocess.run(command, cwd=tmp_path, check=True)
        environment = os.environ | device.environment | {"TILEWRIGHT_DEVICE": device.name}
        subprocess.run(["./a.out", *arguments], cwd=tmp_path, env=environment, timeout=120, check=True)

    return run
