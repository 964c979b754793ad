"""Intel's and AMD's GPU compilers take the kernels. Nothing runs here."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from harness import Compiler, Device, Graph, codes, normal, tilewright
from harness.emulated_gpus import CHIPS
from kernel_kinds import KINDS, one_op, product
from models import MODELS, UnavailableError, fetch

INTEL_GPUS, AMD_GPUS = ["tgllp", "dg2", "pvc"], ["gfx90a", "gfx1030"]
MORE_REGISTERS = "-cl-intel-256-GRF-per-thread"
AMD_LIBRARIES = next(Path("/usr/lib").glob("*/amdgcn/bitcode"), None)


def run(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout


def kernels_of(model, folder, *flags, target="opencl:plain"):
    """The path of each kernel's source, by the kernel's name. Only NVIDIA's cards build the roomy ones."""
    module = Compiler(Device("opencl", target), folder).compile(model, *flags)
    code = module.path.with_suffix("")
    tilewright("inspect", module.path, "--extract", code)
    module.path.unlink()
    paths = sorted(code.glob(target.removesuffix(":plain").replace(":", "-") + "-*.cl"))
    kernels = {re.search(r"void (\w+)\(", path.read_text())[1]: path for path in paths}
    return {name: path for name, path in kernels.items() if "_roomy" not in name}


def intel_spills(source, gpu, options=""):
    flags = ["-spirv_input", "-device", gpu, "-options", options, "-out_dir", source.parent / "built"]
    output = run("ocloc", "compile", "-file", source.with_suffix(".spv"), *flags)
    assert "Build succeeded" in output
    return "spilled" in output


def amd_assembly(sources, gpu, folder):
    """With AMD's own library, since calls in place of its functions would change which registers are used."""
    if not AMD_LIBRARIES:
        pytest.skip("rocm-device-libs is not installed")
    joined, libraries = folder / "joined.cl", folder / f"libraries-{gpu}"
    joined.write_text("".join(path.read_text() for path in sources))
    if not libraries.exists():
        shutil.copytree(AMD_LIBRARIES, libraries, copy_function=os.symlink)
    version = libraries / f"oclc_isa_version_{gpu.removeprefix('gfx')}.bc"
    if not version.exists():  # Debian's are older than the chip, and the file holds only a number
        version.symlink_to(
            "oclc_isa_version_940.bc" if gpu.startswith("gfx9") else "oclc_isa_version_1030.bc"
        )
    flags = ["-cl-std=CL1.2", "-O3", "-Werror", f"-mcpu={gpu}", f"--rocm-device-lib-path={libraries}"]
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
    assert not intel_spills(*kernels.values(), "pvc", MORE_REGISTERS)  # as the runtime builds one that spills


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


def large_product(dtype):
    g = Graph()
    if dtype == np.int8:
        g.output(g.op("MatMulInteger", g.given(codes(2048, 256, dtype=dtype)), codes(256, 2048, dtype=dtype)))
    else:
        g.output(g.op("MatMul", g.given(normal(2048, 128, dtype=dtype)), normal(128, 2048, dtype=dtype)))
    return g


def large_attention(width):
    g = Graph(opset=23)
    g.output(
        g.op("Attention", *(g.given(normal(1, 8, 1024, width, dtype=np.float16)) for _ in "qkv"), is_causal=1)
    )
    return g


def large_convolutions():
    g = Graph()
    x = g.given(normal(4, 32, 56, 56, dtype=np.float16))
    for shape in (128, 32, 1, 1), (128, 128, 3, 3), (64, 128, 1, 1):
        x = g.op("Relu", g.op("Conv", x, normal(*shape, dtype=np.float16), pads=[shape[2] // 2] * 4))
    g.output(x)
    return g


LARGE = {
    "f16": lambda: large_product(np.float16),
    "bf16": lambda: large_product(ml_dtypes.bfloat16),
    "int8": lambda: large_product(np.int8),
    "attention": lambda: large_attention(64),
    "wide-attention": lambda: large_attention(128),
    "convolutions": large_convolutions,
}
INSTRUCTIONS = {"dg2": "dpas", "pvc": "dpas", "gfx1100": "v_wmma", "gfx1201": "v_wmma", "gfx90a": "v_mfma"}
INSTRUCTIONS |= {"gfx942": "v_mfma", "gfx1030": "v_dot"}


def intel_assembly(source, gpu):
    """From the source, with the runtime's option for matrix instructions."""
    dump = source.with_suffix(".dump")
    variables = "IGC_ShaderDumpEnable=1", f"IGC_DumpToCustomDir={dump}"
    flags = ["-device", gpu, "-options", MORE_REGISTERS, "-out_dir", dump]
    if not shutil.which("ocloc"):
        pytest.skip("ocloc is not installed")
    output = run("env", *variables, "ocloc", "compile", "-file", source, *flags)
    assert "Build succeeded" in output
    return min(dump.glob("*.asm")).read_text(), "spilled" in output


def count_in_loops(assembly, instruction):
    """Those that lie between a label and a later jump to it."""
    labels = {label[1]: label.start() for label in re.finditer(r"^([\w.]+):", assembly, re.MULTILINE)}
    jumps = re.finditer(r"(?:jmpi|goto|s_c?branch)[^/\n]*\s([\w.]+) *(?://|$)", assembly, re.MULTILINE)
    loops = [range(labels[jump[1]], jump.start()) for jump in jumps if jump[1] in labels]
    places = [found.start() for found in re.finditer(rf"^\s+{instruction}", assembly, re.MULTILINE)]
    return sum(any(place in loop for loop in loops) for place in places)


def multiplying_kernels(model, gpu, folder, *flags):
    target = CHIPS[gpu].target
    kernels = kernels_of(model, folder, *flags, target=target) or kernels_of(
        model, folder, *flags, target="opencl:dot"
    )
    return {
        name: path for name, path in kernels.items() if "MULTIPLY" in path.read_text() and "trial" not in name
    }


def assemble(source, gpu, folder):
    """The assembly, and whether it spills."""
    if not gpu.startswith("gfx"):
        return intel_assembly(source, gpu)
    assembly = amd_assembly([source], gpu, folder)
    return assembly, any(amd_spills(assembly).values())


@pytest.mark.parametrize(
    ("gpu", "case"),
    [
        pytest.param(gpu, case, marks=() if case == "f16" else pytest.mark.full)
        for gpu in INSTRUCTIONS
        for case in LARGE
        if gpu != "gfx1030" or case in ("f16", "int8")
    ],
)
def test_the_instruction_is_in_the_main_loop_and_nothing_spills(gpu, case, tmp_path):
    kernels = multiplying_kernels(LARGE[case](), gpu, tmp_path, "--precision", "f16")
    assert len(kernels) == (3 if case == "convolutions" else 1)
    for name, source in kernels.items():
        assembly, spills = assemble(source, gpu, tmp_path)
        assert not spills, name
        has_one_step = case == "convolutions" and name.startswith("contract_0")
        assert count_in_loops(assembly, INSTRUCTIONS[gpu]) >= 8 or has_one_step, name


@pytest.mark.full
@pytest.mark.parametrize("gpu", ["dg2", "pvc", "gfx1100", "gfx1201", "gfx90a"])
def test_a_trial_with_shuffles_compiles(gpu, tmp_path):
    kernels = kernels_of(LARGE["attention"](), tmp_path, target=CHIPS[gpu].target)
    (source,) = (path for name, path in kernels.items() if "trial" in name)
    assert INSTRUCTIONS[gpu] in assemble(source, gpu, tmp_path)[0]
    assert ("SHUFFLE_XOR(as_uint" in source.read_text()) == gpu.startswith(
        "gfx"
    )  # on Intel's, a thread has whole rows


def test_other_drivers_get_the_standard_dot_products(tmp_path):
    flags = "-target", "spir64", "-cl-std=CL3.0", "-Werror", "-S", "-emit-llvm", "-o", "-"
    (source,) = multiplying_kernels(LARGE["int8"](), "mali", tmp_path).values()
    assert "dot_4x8packed_ss_int" in run("clang-19", *flags, source)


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
