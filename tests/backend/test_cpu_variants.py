"""Every CPU variant gives the right numbers, whether or not this processor has its instructions."""

import io
import json

import numpy as np
import pytest
from harness import ROOT, Module, assert_matches, tilewright
from toolchain import CPU_VARIANTS, HERE, built_program, find_tool, host_variants, require_host, run
from workloads import WORKLOADS, dense_layer

TOLERANCE = {"rtol": 1e-4, "atol": 5e-5}


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("variant", CPU_VARIANTS)
def test_on_this_processor(cpu_compiler, variant, workload):
    require_host(variant)
    graph, runs = workload()
    cpu_compiler.check(graph, *runs, flags=("--target", variant), **TOLERANCE)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_avx512_schedule_in_this_processors_instructions(cpu_compiler, tmp_path, workload):
    if host_variants()[0] == "cpu:sse2":
        pytest.skip("the schedule needs FMA, which this processor lacks")
    graph, runs = workload()
    source, module = tmp_path / "model.onnx", Module(tmp_path / "model.twm", cpu_compiler.device)
    source.write_bytes(graph.model().SerializeToString())
    command = built_program("tilewright-emulated-variant")
    run(command, "compile", source, "-o", module.path, "--target", "cpu:avx512", "--no-cache", "--dump-ir", tmp_path / "ir")
    assert "vector<16xf32>" in max((tmp_path / "ir").glob("*.mlir")).read_text()
    for feeds in runs:
        module.check(feeds, graph.reference(feeds), **TOLERANCE)


@pytest.fixture(scope="module")
def emulated_runner(tmp_path_factory):
    """The command that runs a module on the runtime built for AArch64."""
    emulator, compiler, cmake = map(find_tool, ["qemu-aarch64", "aarch64-linux-gnu-gcc", "cmake"])
    folder = tmp_path_factory.mktemp("aarch64")
    settings = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", f"C_COMPILER={compiler}", "BUILD_TYPE=Debug"]
    run(cmake, "-S", ROOT, "-B", folder, "-DTW_COMPILER=OFF", *(f"-DCMAKE_{each}" for each in settings))
    run(cmake, "--build", folder, "--target", "runtime")
    sources = (
        HERE / "programs" / "run_module.c",
        *(folder / layer / f"lib{layer}.a" for layer in ("runtime", "support")),
    )
    run(
        compiler,
        "-static",
        "-pthread",
        "-I",
        ROOT / "include",
        *sources,
        "-ldl",
        "-lm",
        "-o",
        folder / "run_module",
    )
    return emulator, folder / "run_module"


def encode_tensor(array):
    return np.array([array.ndim, *array.shape], np.int64).tobytes() + array.tobytes()


def decode_tensor(stream):
    rank = np.frombuffer(stream.read(8), np.int64)[0]
    shape = np.frombuffer(stream.read(8 * rank), np.int64)
    return np.frombuffer(stream.read(4 * shape.prod()), np.float32).reshape(shape)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_neon_under_emulation(cpu_compiler, emulated_runner, workload):
    graph, runs = workload()
    module = cpu_compiler.compile(graph, "--target", "cpu:neon")
    for feeds in runs:
        inputs = b"".join(encode_tensor(feeds[declared.name]) for declared in graph.inputs)
        result = run(*emulated_runner, module.path, len(graph.outputs), input=inputs, text=False)
        outputs, expected = io.BytesIO(result.stdout), graph.reference(feeds)
        for name in graph.outputs:
            assert_matches(decode_tensor(outputs), expected[name], name, **TOLERANCE)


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
