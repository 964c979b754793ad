"""Finding OpenCL devices, and going on without them."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, Compiler, Device, Graph, small_integers, tilewright

on_opencl = pytest.mark.parametrize("device", ["opencl"], indirect=True)


def rectifier():
    g = Graph()
    g.output(g.op("Relu", g.input("x", [5])))
    return g


@pytest.fixture(params=["loader", "platform"])
def without_opencl(request, tmp_path):
    """An environment, and the reason that it must be given for."""
    folder = tmp_path / "nothing"
    folder.mkdir()
    if request.param == "platform":
        return {"OCL_ICD_VENDORS": str(folder)}, "no OpenCL (platform is installed|loader)"
    (folder / "libOpenCL.so.1").touch()
    return {"LD_LIBRARY_PATH": str(folder)}, "no OpenCL loader"


def test_a_missing_runtime_is_explained_and_passed_over(cpu_compiler, without_opencl):
    environment, reason = without_opencl
    listing = tilewright("devices", environment=environment)
    assert re.search(reason, listing.stdout + listing.stderr)

    path = cpu_compiler.compile(rectifier(), "--target", "cpu:native,opencl").path
    refusal = tilewright("bench", path, "--device", "opencl", environment=environment, status=1)
    assert re.search(reason, refusal.stderr)
    assert (
        "device: cpu" in tilewright("bench", path, "--device", "opencl,cpu", environment=environment).stderr
    )


@on_opencl
def test_a_device_past_the_last_is_refused(compiler):
    path = compiler.compile(rectifier()).path
    assert "opencl:99" in tilewright("bench", path, "--device", "opencl:99", status=1).stderr


@on_opencl
def test_each_dispatch_is_profiled(compiler):
    path = compiler.compile(rectifier()).path
    result = tilewright("bench", path, "--device", "opencl", "--profile", "--json")
    assert "median_ms" in json.loads(result.stdout)
    assert "Relu0" in result.stdout


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """The GPU of faulty_loader.c."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    folder, source = tmp_path_factory.mktemp("loader"), Path(__file__).with_name("faulty_loader.c")
    names = re.findall(r"  F\([^,]+, (\w+)", (ROOT / "runtime" / "opencl" / "api.h").read_text())
    aliases = [
        f"-Wl,--defsym=cl{name}={'create' if name.startswith('Create') else 'succeed'}"
        for name in [*names, "CreateProgramWithIL"]
        if f"cl{name}(" not in source.read_text()
    ]
    subprocess.run(["cc", "-shared", "-fPIC", source, *aliases, "-o", folder / "libOpenCL.so.1"], check=True)
    return Device("opencl:gpu", "opencl", {"LD_LIBRARY_PATH": str(folder)})


def test_a_broken_platform_hides_no_other(faulty):
    result = tilewright("devices", environment=faulty.environment)
    assert re.search(r"^opencl:0 +Old CPU.*kernels as OpenCL C$", result.stdout, re.MULTILINE)
    assert re.search(r"^opencl:1 +Fussy GPU", result.stdout, re.MULTILINE)


def test_a_failed_build_gives_the_log(faulty, tmp_path):
    message = Compiler(faulty, tmp_path).compile(rectifier()).error({"x": small_integers(5)})
    assert re.search("CL_BUILD_PROGRAM_FAILURE.*out of registers", message)


def test_a_missing_feature_is_named(faulty, tmp_path):
    g = Graph()
    g.output(g.op("Exp", g.given(np.float64([1, 2]), name="x"), name="growth"))
    message = Compiler(faulty, tmp_path).compile(g).error(g.feeds)
    assert re.search("growth.*lacks.*64", message)
