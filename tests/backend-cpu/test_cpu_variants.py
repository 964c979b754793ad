"""Every CPU variant gives the right numbers, whether or not this processor has its instructions."""

import json

import numpy as np
import pytest
from harness import tilewright
from harness.toolchain import CPU_VARIANTS, host_variants, require_host
from harness.workloads import WORKLOADS, dense_layer
from variant_runs import check

TOLERANCE = {"rtol": 1e-4, "atol": 5e-5}


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("variant", CPU_VARIANTS)
def test_on_this_processor(cpu_compiler, variant, workload):
    require_host(variant)
    graph, runs = workload()
    cpu_compiler.check(graph, *runs, flags=("--target", variant), **TOLERANCE)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_avx512_schedule_in_this_processors_instructions(variants, workload):
    graph, runs = workload()
    run = variants.emulated(graph, "cpu:avx512", "--dump-ir", variants.compiler.folder / "ir")
    assert "vector<16xf32>" in max((variants.compiler.folder / "ir").glob("*.mlir")).read_text()
    check(graph, run, runs, **TOLERANCE)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_neon_under_emulation(variants, workload):
    graph, runs = workload()
    check(graph, variants.under_qemu(graph, "cpu:neon"), runs, **TOLERANCE)


def profile(module, x):
    path = module.path.with_suffix(".npy")
    np.save(path, x)
    flags = "--device", "cpu", "--input", f"x={path}", "--runs", 1, "--profile", "--json"
    return json.loads(tilewright("bench", module.path, *flags).stdout)


def test_the_best_variant_is_chosen(cpu_compiler):
    graph, runs = dense_layer()
    family, native = (cpu_compiler.compile(graph, "--target", name) for name in ("cpu", "cpu:native"))
    assert [target["name"] for target in native.descriptor()["targets"]] == host_variants()[:1]
    assert set(host_variants()) <= {target["name"] for target in family.descriptor()["targets"]}
    assert profile(family, runs[0]["x"])["target"] == host_variants()[0]


def test_a_single_row_has_a_kernel_of_its_own(cpu_compiler):
    graph, runs = dense_layer()
    module = cpu_compiler.compile(graph)
    kernels = {
        len(feeds["x"]): [each["kernel"] for each in profile(module, feeds["x"])["profile"]] for feeds in runs
    }
    assert len(kernels[1]) == len(kernels[64]) == 1
    assert kernels[1] != kernels[64]
    assert kernels[29] == kernels[64]
