"""The archive of scripts/bundle, unpacked away from the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT

GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s))\.so")


def run(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@pytest.mark.full
def test_bundle_is_small_and_stands_alone(tmp_path):
    archive, root = tmp_path / "bundle.tar.xz", tmp_path / "tilewright"
    run(ROOT / "scripts" / "bundle", archive, env=os.environ | {"TILEWRIGHT_BUILD": str(BUILD)})
    assert archive.stat().st_size < 50 << 20
    run("tar", "-xf", archive, "-C", tmp_path)

    bare = {"env": {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}, "cwd": tmp_path}
    listing = run("ldd", *root.glob("bin/*"), *root.glob("lib/*"), **bare)
    libraries = set(re.findall(r"(\S+) => (\S+)", listing))
    assert any(name.startswith("libzip") for name, _ in libraries)
    for name, path in libraries:
        assert GLIBC.match(name) or Path(path).resolve().parent == (root / "lib").resolve(), (name, path)

    command, digits = root / "bin" / "tilewright", root / "examples" / "digits"
    run(command, "compile", digits / "digits.onnx", "-o", "digits.twm", "--target", "cpu,cuda,opencl", **bare)
    shown = run(
        command, "run", "digits.twm", "--device", "cpu", "--input", f"images={digits}/samples.npy", **bare
    )
    assert "0, 1, 2, 3, 4, 5, 6, 7\n" in shown
    run(command, "compile", digits / "digits.onnx", "-o", "libdigits.so", **bare)
    source = root / "examples" / "c" / "classify.c"
    run("cc", source, "-I.", "-L.", "-ldigits", "-Wl,-rpath,$ORIGIN", "-o", "classify", **bare)
    assert "is a 3 " in run(tmp_path / "classify", **bare)
    assert " passed" in run(root / "test", "-q", "--devices", "cpu", "tests/numeric/test_pooling.py", **bare)
