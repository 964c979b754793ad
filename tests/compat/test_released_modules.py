"""Today's runtime runs every released module, for a caller of the same release."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name
)


def run(*command, environment=None):
    variables = os.environ | (environment or {})
    result = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    assert result.returncode == 0, result.stderr


def test_on_each_device(release, device, tmp_path):
    library = BUILD / "lib" / "libtilewright_rt.so.0"
    run("cc", release / "caller.c", library, f"-Wl,-rpath,{library.parent}", "-o", tmp_path / "caller")
    run(tmp_path / "caller", release / "model.twm", device.kind, environment=device.environment)


@pytest.mark.full
def test_on_emulated_arm(release, tmp_path):
    emulator, compiler = "qemu-aarch64", "aarch64-linux-gnu-gcc"
    if not (shutil.which(emulator) and shutil.which(compiler)):
        pytest.skip(f"{emulator} or {compiler} is not installed")
    settings = ["SYSTEM_NAME=Linux", f"C_COMPILER={compiler}", "BUILD_TYPE=Debug"]
    run("cmake", "-S", ROOT, "-B", tmp_path, "-DTW_COMPILER=OFF", *(f"-DCMAKE_{each}" for each in settings))
    run("cmake", "--build", tmp_path, "--target", "runtime")
    sources = release / "caller.c", tmp_path / "runtime" / "libruntime.a"
    run(compiler, "-static", "-pthread", *sources, "-ldl", "-lm", "-o", tmp_path / "caller")
    run(emulator, tmp_path / "caller", release / "model.twm", "cpu")
