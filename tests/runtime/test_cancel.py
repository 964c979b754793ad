"""tw_session_cancel, and a library's NAME_cancel, from another thread."""

import os
import subprocess
from pathlib import Path

from harness import BUILD, ROOT, tilewright
from harness.endless import save_endless


def test_a_run_ends_and_the_session_stays_usable(device, tmp_path):
    model = save_endless(tmp_path, "counted loop")
    for output in ("endless.twm", "libendless.so"):
        tilewright("compile", model, "-o", tmp_path / output, "--target", device.target)
    links = ["-L.", "-lendless", f"-L{BUILD}/lib", "-ltilewright_rt", f"-Wl,-rpath,$ORIGIN:{BUILD}/lib"]
    source = Path(__file__).with_name("cancel_user.c")
    subprocess.run(
        ["cc", "-I.", "-I", ROOT / "include", source, *links, "-pthread"], cwd=tmp_path, check=True
    )
    environment = os.environ | device.environment | {"TILEWRIGHT_DEVICE": device.name}
    subprocess.run(["./a.out"], cwd=tmp_path, env=environment, timeout=120, check=True)
