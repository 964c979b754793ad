"""`compile` adds machine code where it finds NVIDIA's assembler."""

import os
import re
import shutil

import gpu_graphs as graphs
import numpy as np
import pytest
from harness import ROOT, tilewright

IMITATION = ROOT / "tests" / "harness" / "imitation-ptxas"


@pytest.fixture
def graph():
    return graphs.matmul(33, 72, 40, np.float16)


def code_of(module):
    folder = module.path.with_suffix("")
    tilewright("inspect", module.path, "--extract", folder)
    return [[path.read_bytes() for path in sorted(folder.glob(kind))] for kind in ("*.ptx", "*.cubin")]


def program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="ptxas is not installed")
def test_every_kernel_of_every_variant_gets_one(check, graph, monkeypatch):
    monkeypatch.delenv("TILEWRIGHT_PTXAS")
    module = check(graph, "cuda")
    texts, cubins = code_of(module)
    names = [name for text in texts for name in re.findall(rb"\.entry (\w+)", text)]
    assert len(texts) == 3
    assert len(cubins) == len(names)
    assert all(any(b".text." + name + b"\0" in cubin for cubin in cubins) for name in names)
    assert tilewright("inspect", module.path).stdout.count("with cubins") == 3


@pytest.mark.parametrize("body", ["echo unknown architecture >&2; exit 255", "cat >/dev/null", "kill -9 $$"])
def test_an_assembler_that_fails_leaves_the_ptx(compiler_for, graph, monkeypatch, tmp_path, body):
    compiler = compiler_for("cuda:sm_80")
    plain = compiler.compile(graph)
    monkeypatch.setenv("TILEWRIGHT_PTXAS", program(tmp_path / "ptxas", body))
    module = compiler.compile(graph)
    assert code_of(module) == [code_of(plain)[0], []]
    assert "cubins" not in tilewright("inspect", module.path).stdout


def test_a_variable_that_names_no_program(compiler_for, graph, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEWRIGHT_PTXAS", str(tmp_path))
    assert f"TILEWRIGHT_PTXAS is '{tmp_path}', which is not a program" in compiler_for("cuda").error(graph)


def test_the_working_folder_is_not_searched(compiler_for, graph, monkeypatch, tmp_path):
    program(tmp_path / "ptxas", f"touch {tmp_path}/ran")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TILEWRIGHT_PTXAS")
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", os.defpath]))
    compiler_for("cuda:sm_80").compile(graph)
    assert not (tmp_path / "ran").exists()


def test_the_cache_knows_the_assembler(graph, tmp_path):
    model, log = tmp_path / "model.onnx", tmp_path / "log"
    model.write_bytes(graph.model().SerializeToString())

    def assemblies(assembler, targets="cuda:sm_80"):
        log.write_text("")
        settings = {"TILEWRIGHT_PTXAS": assembler, "XDG_CACHE_HOME": str(tmp_path / "cache")}
        printed = tilewright(
            "compile", model, "-o", tmp_path / "m.twm", "--target", targets, environment=settings
        )
        assert ("with cubins" in printed.stdout) == bool(assembler)
        return len(log.read_text().split())

    assembler = program(tmp_path / "ptxas", f"echo run >>{log}; exec {IMITATION}")
    assert assemblies("") == 0
    kernels = assemblies(assembler)
    assert kernels > 0
    assert assemblies(assembler) == assemblies(assembler, "cuda:sm_80,opencl") == 0
    program(tmp_path / "ptxas", f"echo upgraded >>{log}; exec {IMITATION}")
    assert assemblies(assembler) == kernels
