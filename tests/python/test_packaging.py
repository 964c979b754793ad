"""pip gives a package and a command that work away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
from harness import ROOT

pytestmark = pytest.mark.full

CALLER = """
import sys, numpy, tilewright as tw, tilewright.ir
assert tw.__file__.startswith(sys.prefix), tw.__file__
tw.compile("digits.onnx", "python.twm", targets="cpu:native")
for model in ("python.twm", "command.twm"):
    session = tw.InferenceSession(model, device="cpu")
    print(session.run(None, {"images": numpy.load("samples.npy")})[0].tolist())
"""


def run(*command, folder, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


@pytest.fixture(scope="module")
def build_variables(tmp_path_factory):
    """Each build is in a folder of its own, which ccache must be told to overlook."""
    pytest.importorskip("scikit_build_core")
    scratch = str(tmp_path_factory.mktemp("builds"))
    with_ccache = {"CMAKE_C_COMPILER_LAUNCHER": "ccache", "CCACHE_BASEDIR": scratch, "CCACHE_NOHASHDIR": "1"}
    return {"TMPDIR": scratch, "SKBUILD_BUILD_DIR": "build"} | (with_ccache if shutil.which("ccache") else {})


@pytest.fixture(scope="module")
def repository(build_variables):
    """The files that git does not ignore, committed afresh, so that no build touches the checkout."""
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("this is no git checkout")
    copy = f"{build_variables['TMPDIR']}/repository"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            os.makedirs(os.path.dirname(f"{copy}/{name}"), exist_ok=True)
            shutil.copy2(ROOT / name, f"{copy}/{name}")
    run("git", "init", "-q", folder=copy)
    run("git", "add", "--all", folder=copy)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "Copy",
        folder=copy,
    )
    return copy


def install(requirement, folder, variables):
    """Into a new environment, which borrows the dependencies of this one, so that nothing is downloaded."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv", folder=folder)
    (packages,) = folder.glob("venv/lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-index", "--no-build-isolation", "--no-cache-dir"
    run(folder / "venv/bin/python", "-m", "pip", "install", *options, requirement, folder=folder, **variables)


def check_installation(folder):
    for name in ("digits.onnx", "samples.npy"):
        shutil.copy(ROOT / "examples" / "digits" / name, folder)
    targets = "cpu,cuda,opencl"
    run(
        folder / "venv/bin/tilewright",
        "compile",
        "digits.onnx",
        "-o",
        "command.twm",
        "--target",
        targets,
        "--no-cache",
        folder=folder,
    )
    assert run(folder / "venv/bin/python", "-c", CALLER, folder=folder).splitlines() == [str([*range(8)])] * 2
    run(folder / "venv/bin/tilewright", "compile", "digits.onnx", "-o", "libdigits.so", folder=folder)
    run("cc", ROOT / "examples/c/classify.c", "-I.", "./libdigits.so", "-Wl,-rpath,$ORIGIN", folder=folder)
    assert "is a 3 " in run(folder / "a.out", folder=folder)


def test_a_wheel(repository, build_variables, tmp_path):
    options = "--no-index", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path
    run(sys.executable, "-m", "pip", "wheel", *options, ".", folder=repository, **build_variables)
    shutil.rmtree(f"{repository}/build")
    (wheel,) = tmp_path.glob("tilewright-*-cp311-abi3-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"tilewright/py.typed", "tilewright/_native.pyi"} <= set(names)
    assert all(name.startswith("tilewright") for name in names)
    install(wheel, tmp_path, {})
    check_installation(tmp_path)


def test_straight_from_git(repository, build_variables, tmp_path):
    install(f"git+file://{repository}", tmp_path, build_variables)
    check_installation(tmp_path)
