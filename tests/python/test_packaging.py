"""pip gives a package and a command that work away from the checkout."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
import tilewright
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
THROUGH_THE_PROVIDER = """
import numpy, onnxruntime, tilewright.ep
onnxruntime.register_execution_provider_library("tilewright", tilewright.ep.library_path())
options = onnxruntime.SessionOptions()
options.add_provider_for_devices([each for each in onnxruntime.get_ep_devices() if each.ep_name == tilewright.ep.NAME], {})
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("digits.onnx", options, enable_fallback=False)
print(session.run(None, {"images": numpy.load("samples.npy")})[0].tolist())
"""
RUN_OR_REFUSE = """
import sys, numpy, tilewright as tw
try:
    print(tw.InferenceSession(sys.argv[1]).run(None, {"images": numpy.load("samples.npy")})[0].tolist())
except tw.Error as error:
    print(error)
"""
SHOW_OUTPUTS = "import numpy; print([each.tolist() for each in numpy.load('out.npz').values()])"
DIGITS = str([*range(8)])
OWN_MOUNTS = "unshare", "--map-root-user", "--mount"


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
    targets = "cpu,cuda,opencl,vulkan"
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
    assert run(folder / "venv/bin/python", "-c", CALLER, folder=folder).splitlines() == [DIGITS] * 2
    run(
        folder / "venv/bin/python",
        "-m",
        "tilewright",
        "compile",
        "digits.onnx",
        "-o",
        "libdigits.so",
        folder=folder,
    )
    run("cc", ROOT / "examples/c/classify.c", "-I.", "./libdigits.so", "-Wl,-rpath,$ORIGIN", folder=folder)
    assert "is a 3 " in run(folder / "a.out", folder=folder)


def test_a_source_archive(repository, build_variables, tmp_path):
    code = f"from scikit_build_core.build import build_sdist; build_sdist({str(tmp_path)!r})"
    run(sys.executable, "-c", code, folder=repository)
    (archive,) = tmp_path.glob("tilewright-*.tar.gz")
    install(archive, tmp_path, build_variables)
    check_installation(tmp_path)


def test_straight_from_git(repository, build_variables, tmp_path):
    install(f"git+file://{repository}", tmp_path, build_variables)
    check_installation(tmp_path)


@pytest.fixture(scope="module")
def wheels(request, tmp_path_factory):
    """The full one and the runtime's, built once for all of pytest's workers, or from TILEWRIGHT_WHEELS."""
    if not shutil.which("micromamba"):
        pytest.skip("the toolchain for an old glibc comes from micromamba")
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    folder = Path(os.environ.get("TILEWRIGHT_WHEELS", shared / "wheels")).absolute()
    with open(shared / "wheels.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            run("scripts/wheel", folder, folder=request.getfixturevalue("repository"))
    tag = f"cp311-abi3-manylinux_2_28_{platform.machine()}"
    return [
        folder / f"{name}-{tilewright.__version__}-{tag}.whl" for name in ("tilewright", "tilewright_runtime")
    ]


def test_what_the_wheels_hold(wheels, tmp_path):
    full, runtime = (set(zipfile.ZipFile(wheel).namelist()) for wheel in wheels)
    assert wheels[0].stat().st_size < 60e6
    assert wheels[1].stat().st_size < 1e6
    assert not full & runtime
    assert {"tilewright/py.typed", "tilewright/_native.pyi"} <= full
    assert all(name.startswith("tilewright") for name in full)
    assert set(os.listdir(ROOT / "licenses")) <= {Path(name).name for name in full if "/licenses/" in name}
    for wheel in wheels:
        zipfile.ZipFile(wheel).extractall(tmp_path)
    programs = [*tmp_path.rglob("*.so"), *tmp_path.glob("tilewright/bin/*")]
    assert len(programs) == 5
    assert "PATH)" not in run("readelf", "-d", *programs, folder=tmp_path)


def test_the_wheel_and_its_provider(wheels, tmp_path):
    install(wheels[0], tmp_path, {})
    check_installation(tmp_path)
    assert "PATH)" not in run("readelf", "-d", "libdigits.so", folder=tmp_path)
    assert DIGITS in run(tmp_path / "venv/bin/python", "-c", THROUGH_THE_PROVIDER, folder=tmp_path)


@pytest.fixture
def in_bare_root(wheels, tmp_path):
    """Runs a command in a root that holds only glibc 2.28, a newer Python, the wheels and a model."""
    if subprocess.run([*OWN_MOUNTS, "true"], check=False).returncode:
        pytest.skip("a root of its own needs user namespaces")
    root, system = tmp_path / "root", tmp_path / "system"
    create = "micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge", "--prefix"
    run(
        *create,
        system,
        "libstdcxx",
        f"sysroot_linux-{platform.machine().removeprefix('x86_')}=2.28",
        folder=tmp_path,
    )
    run(*create, root / "python", "python=3.14", "pip", folder=tmp_path)
    for name in ("dev", "lib64", "proc", "tmp", "wheels"):
        (root / name).mkdir()
    (root / "lib").symlink_to("lib64")
    for name in ("ld-linux*", *(f"lib{name}.so.?" for name in ("c", "dl", "m", "pthread", "rt", "util"))):
        shutil.copy(next(system.glob(f"*/sysroot/lib64/{name}")), root / "lib64")
    for name in ("libgcc_s.so.1", "libstdc++.so.6"):  # every manylinux system has them, and NumPy needs both
        shutil.copy(system / "lib" / name, root / "lib64")
    download = (
        root / "python/bin/python",
        "-m",
        "pip",
        "download",
        "--platform",
        wheels[0].stem.split("-")[-1],
    )
    run(*download, "--only-binary", ":all:", "--dest", root / "wheels", *wheels, folder=tmp_path)
    for name in ("digits.onnx", "samples.npy"):
        shutil.copy(ROOT / "examples" / "digits" / name, root)
    enter = (
        'mount --rbind /dev dev && mount --rbind /proc proc && exec env -i PATH=/python/bin HOME=/tmp "$@"'
    )
    chroot = shutil.which("chroot", path=os.environ["PATH"] + ":/usr/sbin")
    return lambda *command: run(*OWN_MOUNTS, "sh", "-c", enter, "sh", chroot, ".", *command, folder=root)


def test_each_wheel_in_a_bare_root_alone_and_beside_the_other(in_bare_root):
    def pip(*arguments):
        in_bare_root("python", "-m", "pip", *arguments)

    def runs(model):
        return DIGITS in in_bare_root("python", "-c", RUN_OR_REFUSE, model)

    add = "install", "--no-index", "--find-links", "wheels"
    assert (
        in_bare_root("python", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.28\n"
    )
    pip(*add, "tilewright")
    other = "cpu:neon" if platform.machine() == "x86_64" else "cpu:avx2"
    in_bare_root("tilewright", "compile", "digits.onnx", "-o", "other.twm", "--target", other)
    for output in ("digits.twm", "libdigits.so"):
        in_bare_root(
            "tilewright", "compile", "digits.onnx", "-o", output, "--target", "cpu,cuda,opencl,vulkan"
        )
        in_bare_root("tilewright", "run", output, "--input", "samples.npy", "--output", "out.npz")
        assert DIGITS in in_bare_root("python", "-c", SHOW_OUTPUTS)
    pip(*add, "tilewright-runtime")
    assert runs("digits.onnx")
    pip("uninstall", "-y", "tilewright")
    assert runs("digits.twm")
    assert "install the full wheel, tilewright" in in_bare_root("python", "-c", RUN_OR_REFUSE, "digits.onnx")
    pip(*add, "tilewright")
    pip("uninstall", "-y", "tilewright-runtime")
    assert runs("digits.onnx")
