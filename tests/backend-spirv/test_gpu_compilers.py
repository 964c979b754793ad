"""Intel's and AMD's GPU compilers take the kernels. Nothing runs here."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import Compiler, Device, normal, tilewright
from kernel_kinds import KINDS, one_op, product
from models import MODELS, UnavailableError, fetch

INTEL_GPUS, AMD_GPUS = ["tgllp", "dg2", "pvc"], ["gfx90a", "gfx1030"]
AMD_LIBRARIES = next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def kernels_of(model, folder, *flags):
    """The path of each kernel's files, less the suffix, by the kernel's name."""
    module = Compiler(Device("opencl", "opencl:plain"), folder).compile(model, *flags)
    code = module.path.with_suffix("")
    tilewright("inspect", module.path, "--extract", code)
    module.path.unlink()
    return {re.search(r"void (\w+)\(", path.read_text())[1]: path for path in sorted(code.glob("*.cl"))}


def intel_spills(source, gpu):
    flags = ["-spirv_input", "-device", gpu, "-out_dir", source.parent / "built"]
    output = run("ocloc", "compile", "-file", source.with_suffix(".spv"), *flags)
    assert "Build succeeded" in output
    return "spilled" in output


def amd_assembly(sources, gpu, folder):
    """With AMD's own library, since calls in place of its functions would change which registers are used."""
    if not AMD_LIBRARIES:
        pytest.skip("rocm-device-libs is not installed")
    joined = folder / "joined.cl"
    joined.write_text("".join(path.read_text() for path in sources))
    flags = ["-cl-std=CL1.2", "-O3", "-Werror", f"-mcpu={gpu}", f"--rocm-device-lib-path={AMD_LIBRARIES}"]
    return run("clang-19", "-target", "amdgcn-amd-amdhsa", *flags, "-S", joined, "-o", "-")


def amd_spills(assembly):
    """By kernel."""
    found = re.findall(
        r"\n    \.name: +(\w+)\n.*?sgpr_spill_count: +(\d+).*?vgpr_spill_count: +(\d+)", assembly, re.DOTALL
    )
    return {name: int(scalars) + int(vectors) for name, scalars, vectors in found}


def check_on_amd(kernels, gpu, folder):
    spills = amd_spills(amd_assembly(kernels.values(), gpu, folder))
    assert spills.keys() == kernels.keys()
    assert not {name: count for name, count in spills.items() if count and name.startswith("contract")}


def test_the_largest_matmul_tile_stays_in_registers(tmp_path):
    kernels = kernels_of(product(1024, 1024, 1024), tmp_path)
    for gpu in AMD_GPUS:
        check_on_amd(kernels, gpu, tmp_path)
    assert not any(intel_spills(*kernels.values(), gpu) for gpu in ("tgllp", "dg2"))


def test_shuffles_compile_for_each_family(tmp_path):
    (source,) = (
        path for name, path in kernels_of(KINDS["rows"][1](), tmp_path).items() if "_subgroups" in name
    )
    assert "swizzle(SWAP,4)" in amd_assembly([source], "gfx1030", tmp_path)
    khronos = [
        "-target",
        "spir64",
        "-cl-std=CL3.0",
        "-Xclang",
        "-cl-ext=-cl_intel_subgroups",
        "-S",
        "-emit-llvm",
    ]
    assert "@_Z21sub_group_shuffle_xor" in run("clang-19", *khronos, source, "-o", "-")
    assert not intel_spills(source, "dg2")


def test_no_address_passes_through_one_outside_its_buffer(tmp_path):
    """A reversal reads element 999 - i. Adding -i to the pointer first would be undefined in C."""
    (source,) = kernels_of(one_op("Slice", normal(1000), [-1], [-2000], [0], [-1]), tmp_path).values()
    code = run("clang-19", "-target", "spir64", "-cl-std=CL1.2", "-O0", "-S", "-emit-llvm", source, "-o", "-")
    steps = dict(re.findall(r"(%[\w.]+) = getelementptr inbounds float, ptr addrspace\(1\) (%[\w.]+)", code))
    assert steps
    assert not steps.keys() & steps.values()


def test_f16_is_converted_in_registers(tmp_path):
    kernels = kernels_of(product(64, 64, 64), tmp_path, "--precision", "f16")
    assembly = amd_assembly(kernels.values(), "gfx90a", tmp_path)
    assert "v_cvt_f16_f32" in assembly
    assert re.findall(r"\.private_segment_fixed_size: +(\d+)", assembly) == ["0"]
    assert not intel_spills(*kernels.values(), "dg2")


@pytest.mark.parametrize("kind", ["product", "attention"])
def test_intels_compiler_reads_the_spirv_into_valid_ir(kind, tmp_path, monkeypatch):
    """It does not verify what it has read, and may go on to build wrong code."""
    monkeypatch.setenv("IGC_ShaderDumpEnable", "1")
    monkeypatch.setenv("IGC_DumpToCustomDir", str(tmp_path))
    intel_spills(next(iter(kernels_of(KINDS[kind][1](), tmp_path).values())), "dg2")
    (dump,) = tmp_path.glob("*_beforeUnification.ll")
    run("llvm-as-19", dump, "-o", dump.with_suffix(".bc"))


@pytest.mark.full
@pytest.mark.parametrize("name", MODELS)
def test_benchmark_model(name, tmp_path):
    try:
        path = fetch(name)
    except UnavailableError as error:
        pytest.skip(str(error))
    fixed = ["--shape", "*=1,128"] if MODELS[name].family == "onnx" else []
    kernels = kernels_of(path, tmp_path, *fixed)
    for source in kernels.values():
        run("spirv-val", "--target-env", "opencl1.2", source.with_suffix(".spv"))
        for gpu in INTEL_GPUS:
            intel_spills(source, gpu)
    for gpu in AMD_GPUS:
        check_on_amd(kernels, gpu, tmp_path)
