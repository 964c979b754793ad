"""--timeout ends a command that would otherwise take hours."""

import numpy as np
import pytest
from harness import tilewright
from harness.endless import FOREVER, save_endless


def launch(compiler, command, count, *flags, status):
    folder, device = compiler.folder, compiler.device
    if not (folder / "model1.twm").exists():
        compiler.compile(save_endless(folder, "scalar loop"))
    np.save(folder / "count.npy", np.array(count))
    flags += ("--input", folder / "count.npy", "--device", device.name)
    return tilewright(command, folder / "model1.twm", *flags, environment=device.environment, status=status)


@pytest.mark.parametrize("command", ["run", "bench", "verify"])
def test_a_command_is_ended(cpu_compiler, tmp_path, command):
    flags = {
        "run": ["--output", tmp_path / "y.npy"],
        "bench": ["--runs", 1],
        "verify": ["--source", tmp_path / "endless.mlir"],
    }[command]
    assert (
        "timed out after 0.2 s"
        in launch(cpu_compiler, command, FOREVER, "--timeout", 0.2, *flags, status=1).stderr
    )
    assert not (tmp_path / "y.npy").exists()
    launch(cpu_compiler, command, 5, "--timeout", 600, *flags, status=0)


@pytest.mark.parametrize("seconds", ["0", "-1", "nan", "1e99", "5s"])
def test_it_needs_a_positive_number(seconds):
    assert "--timeout needs" in tilewright("run", "model.twm", f"--timeout={seconds}", status=2).stderr
