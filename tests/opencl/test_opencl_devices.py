"""Finding OpenCL devices, and going on without them."""

import dataclasses
import json
import re

import numpy as np
import pytest
from harness import Graph, small_integers, tilewright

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


@on_opencl
def test_weights_are_split_at_the_largest_allocation(compiler):
    if "Intel(R) OpenCL)" not in tilewright("devices").stdout:
        pytest.skip("only Intel's CPU runtime can be given a smaller limit")
    g = Graph()
    rows = g.given(np.int64([0, 499, 17]))
    for seed in range(5):
        g.output(g.op("Gather", small_integers(500, 256, seed=seed), rows))
    module = compiler.compile(g)
    module.device = dataclasses.replace(
        module.device, environment={"CL_CONFIG_CPU_FORCE_MAX_MEM_ALLOC_SIZE": "1MB"}
    )
    module.check(g.feeds, g.reference(g.feeds))
