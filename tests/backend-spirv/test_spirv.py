"""What the emitted SPIR-V holds. These need no OpenCL device."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import Compiler, Device, Graph, normal, tilewright

pytestmark = pytest.mark.skipif(
    not (shutil.which("spirv-val") and shutil.which("spirv-dis")), reason="spirv-tools is not installed"
)

BASELINE = {"Addresses", "Kernel", "Linkage", "Int8", "Int16", "Int64", "Vector16", "Float16Buffer"}


def extract(graph, folder):
    module = Compiler(Device("opencl", "opencl:plain"), folder).compile(graph)
    tilewright("inspect", module.path, "--extract", folder / "code")
    files = sorted((folder / "code").glob("*.spv"))
    assert files
    return files


def listings(graph, folder):
    return [subprocess.check_output(["spirv-dis", path], text=True) for path in extract(graph, folder)]


def capabilities(listing):
    return set(re.findall(r"OpCapability (\w+)", listing))


def every_kind_of_kernel():
    g = Graph()
    image = g.op("Conv", g.input("image", ["batch", 8, 14, 14]), normal(16, 8, 3, 3), pads=[1] * 4)
    g.output(g.op("MaxPool", g.op("Relu", image), kernel_shape=[2, 2]))
    tokens = g.op("Gather", normal(50, 32), g.input("ids", ["length"], np.int64))
    scores = g.op("MatMul", tokens, g.op("Transpose", tokens))
    g.output(g.op("Erf", g.op("MatMul", g.op("Softmax", scores), tokens)))
    g.output(g.op("IsNaN", g.op("Tanh", g.input("half", ["count"], np.float16))))
    return g


def test_units_are_valid_for_old_and_new_opencl(tmp_path):
    for path in extract(every_kind_of_kernel(), tmp_path):
        for environment in ("opencl1.2", "opencl2.2"):
            subprocess.run(["spirv-val", "--target-env", environment, path], check=True)


def test_kernels_keep_to_the_baseline(tmp_path):
    for listing in listings(every_kind_of_kernel(), tmp_path):
        optional = {"SubgroupShuffleINTEL"} if "_subgroups" in listing else set()
        assert capabilities(listing) <= BASELINE | optional
        assert "ContractionOff" in listing
        assert 1 <= int(re.search(r"LocalSize (\d+) 1 1", listing)[1]) <= 256


def test_matmul_tiles_are_in_workgroup_memory(tmp_path):
    g = Graph()
    g.output(g.op("MatMul", g.input("a", [512, 256]), g.input("b", [256, 512])))
    listing = max(listings(g, tmp_path), key=len)
    assert len(re.findall(r"OpVariable \S+ Workgroup", listing)) >= 2
    assert "OpControlBarrier" in listing
    assert "OpLoad %v4float" in listing
    assert listing.count(" fma ") >= 16


def test_only_kernels_with_doubles_ask_for_them(tmp_path):
    g = Graph()
    g.output(g.op("Sin", g.input("x", [5])), g.op("Sin", g.input("y", [7], np.float64)))
    assert sorted("Float64" in capabilities(listing) for listing in listings(g, tmp_path)) == [False, True]
