"""Each variant of a module is lowered in memory that the next one takes over."""

import os
import subprocess

import pytest
from harness import BUILD, Compiler, Device, Graph, normal, tilewright


def layers(count):
    """Each has a width, and so kernels, of its own."""
    g = Graph()
    x = g.input("x", ["rows", 64])
    for i in range(count):
        x = g.op("Softmax", g.op("MatMul", x, normal(64 + 8 * i, 72 + 8 * i)))
    g.output(x)
    return g


@pytest.fixture
def compiler(tmp_path):
    return Compiler(Device("opencl", "opencl"), tmp_path)


def peak_memory(model, target):
    """In KiB. A child of this process would start with the peak of this one."""
    command = [BUILD / "bin" / "tilewright", "compile", model, "-o", model.with_suffix(".twm"), "--no-cache"]
    command += ["--precision", "f16", "--target", target]
    timed = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=True
    )
    return int(timed.stderr.split()[-1])


@pytest.mark.skipif(not os.path.exists("/usr/bin/time"), reason="GNU time is not installed")
def test_all_variants_take_little_more_memory_than_one(tmp_path):
    if b"__asan_init" in (BUILD / "bin" / "tilewright").read_bytes():
        pytest.skip("AddressSanitizer holds on to what is freed")
    model = tmp_path / "model.onnx"
    model.write_bytes(layers(6).model().SerializeToString())
    assert peak_memory(model, "opencl") < 2 * peak_memory(model, "opencl:plain")


def test_a_variant_is_the_same_after_others(compiler, tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # spoils what is freed

    def code(target):
        folder = tmp_path / target
        tilewright(
            "inspect",
            compiler.compile(layers(2), "--precision", "f16", "--target", target).path,
            "--extract",
            folder,
        )
        return {path.read_bytes() for path in folder.rglob("*.cl")}

    alone = code("opencl:cdna")
    assert alone
    assert alone < code("opencl")
