"""`cuda-sim` runs a command with the simulator as its CUDA driver."""

import subprocess
import sys

from harness import SIMULATOR


def launch(*command, launcher=SIMULATOR / "cuda-sim"):
    return subprocess.run([launcher, *command], capture_output=True, text=True, check=False)


def test_the_command_loads_the_simulator_and_gives_its_own_status(tmp_path):
    link = tmp_path / "link"
    link.symlink_to(SIMULATOR / "cuda-sim")
    code = "import ctypes; ctypes.CDLL('libcuda.so.1').cuda_sim_live_objects; raise SystemExit(7)"
    result = launch(sys.executable, "-c", code, launcher=link)
    assert result.returncode == 7, result.stderr


def test_without_a_command_it_prints_its_usage():
    result = launch()
    assert result.returncode == 2
    assert result.stderr.startswith("usage: cuda-sim COMMAND")
