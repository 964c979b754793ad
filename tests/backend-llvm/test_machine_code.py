"""The instructions that whole models turn into."""

import re

import numpy as np
import pytest
from harness import Graph
from harness.toolchain import assemble, disassemble, extract, llvm_tool, run
from harness.workloads import WORKLOADS, dense_layer, weights

FMA_PORTS = 2


def straight_loops(function):
    """The bodies of the loops that have no other branch in them, with the branch made relative."""
    for end, (address, code) in enumerate(function):
        jump = re.match(r"(j\w+|b\.\w+)\s+0x(\w+)", code)
        if jump and int(jump[2], 16) <= address:
            body = [text for at, text in function[:end] if at >= int(jump[2], 16)]
            if not any(text.startswith(("j", "b.", "b\t", "cb", "ret")) for text in body):
                yield [*body, f"{jump[1]} 0"]


def count(instruction, loop):
    return sum(bool(re.search(instruction, code)) for code in loop)


def cycles_of(loop, variant, processor):
    flags = (
        f"-mtriple={'aarch64' if 'neon' in variant else 'x86_64'}",
        f"-mcpu={processor}",
        "-iterations=200",
    )
    report = run(llvm_tool("llvm-mca"), *flags, input="\n".join(loop)).stdout
    return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / 200


def hottest_loop(module, instruction):
    """Among equals, that of the model's last layer."""
    functions = [body for path in extract(module, "o") for body in disassemble(path).values()]
    loops = [loop for function in functions for loop in straight_loops(function)]
    return max(reversed(loops), key=lambda loop: count(instruction, loop))


def large_matmul():
    return dense_layer(512, 512)[0]


def large_convolution():
    g = Graph()
    x = g.op("Relu", g.op("Conv", g.input("x", [1, 64, 28, 28]), weights(64, 64, 1, 1)))
    g.output(g.op("GlobalAveragePool", g.op("Conv", x, weights(128, 64, 3, 3), pads=[1] * 4, strides=[2, 2])))
    return g


@pytest.mark.parametrize("model", [large_matmul, large_convolution])
@pytest.mark.parametrize(
    ("variant", "registers", "processor"),
    [("cpu:avx512", "%zmm", "skylake-avx512"), ("cpu:avx2", "%ymm", "znver3")],
)
def test_the_inner_loop_keeps_the_fma_units_busy(cpu_compiler, model, variant, registers, processor):
    fma = f"vfmadd.*{registers}"
    loop = hottest_loop(cpu_compiler.compile(model(), "--target", variant), fma)
    listing, share = "\n".join(loop), count(fma, loop) / FMA_PORTS / cycles_of(loop, variant, processor)
    print(f"{variant} on {processor}: {share:.1%} of FMA throughput")
    assert share >= 0.9, listing
    assert not re.search(r"%[yz]mm\d+, \S*\(", listing), f"a vector is spilled:\n{listing}"


def byte_matmul():
    g = Graph()
    x = g.op("QuantizeLinear", g.input("x", [120, 512]), 0.1, np.uint8(3))
    g.output(g.op("MatMulInteger", x, np.int8(np.arange(512 * 256).reshape(512, 256) % 255 - 127)))
    return g


@pytest.mark.parametrize(
    ("variant", "precision", "instruction", "processor", "products", "least_gain"),
    [
        ("cpu:avx2", "int8", "vpmaddubsw", "znver3", 32 / 16, 1.35),
        ("cpu:avx2", "int16", "vpmaddwd", "znver3", 16 / 16, 1.25),
        ("cpu:avx_vnni", "int8", "vpdpbusd", "alderlake", 32 / 16, 3.6),
        ("cpu:avx512_vnni", "int8", "vpdpbusd", "cascadelake", 64 / 32, 3.6),
        ("cpu:neon_dotprod", "int8", "sdot", "neoverse-n1", 16 / 8, 3),
        ("cpu:neon_i8mm", "int8", "smmla", "neoverse-v1", 32 / 16, 5),
        ("cpu:neon_i8mm", "bf16", "bfmmla", "neoverse-v1", 16 / 16, 2.5),
    ],
)
def test_a_narrow_inner_loop_outdoes_the_fma_units(
    cpu_compiler, variant, precision, instruction, processor, products, least_gain
):
    """`products` is those of one instruction, over those that the FMA units can make in a cycle."""
    model, flags = (byte_matmul, ()) if precision == "int8" else (large_matmul, ("--precision", precision))
    loop = hottest_loop(cpu_compiler.compile(model(), "--target", variant, *flags), instruction)
    gain = count(instruction, loop) * products / cycles_of(loop, variant, processor)
    print(f"{instruction} on {processor}: {gain:.2f} times the FMA units' peak")
    assert gain >= least_gain, "\n".join(loop)


@pytest.mark.parametrize(
    "workload",
    [
        pytest.param(each, marks=pytest.mark.full if each.__name__ == "batched_matmul" else ())
        for each in WORKLOADS
    ],
)
@pytest.mark.parametrize(
    "precision", ["f16", *(pytest.param(each, marks=pytest.mark.full) for each in ("f32", "tf32", "bf16"))]
)
def test_ptx_assembles(cpu_compiler, workload, precision):
    module = cpu_compiler.compile(workload()[0], "--target", "cuda", "--precision", precision)
    variants = [target["name"] for target in module.descriptor()["targets"]]
    assert variants == ["cuda:sm_90a", "cuda:sm_80", "cuda:sm_75"]
    for path in extract(module, "ptx"):
        assemble(path)


@pytest.mark.parametrize("model", [large_matmul, large_convolution])
@pytest.mark.parametrize(
    ("variant", "precision", "instructions"),
    [
        ("cuda:sm_75", "f16", ["ldmatrix", "mma.sync.aligned.m16n8k8.row.col.f32.f16"]),
        ("cuda:sm_80", "f16", ["ldmatrix", "mma.sync.aligned.m16n8k16.row.col.f32.f16", "cp.async.cg"]),
        ("cuda:sm_80", "bf16", ["ldmatrix", "mma.sync.aligned.m16n8k16.row.col.f32.bf16"]),
        ("cuda:sm_80", "tf32", ["mma.sync.aligned.m16n8k8.row.col.f32.tf32"]),
    ],
)
def test_tensor_cores_are_used(cpu_compiler, model, variant, precision, instructions):
    module = cpu_compiler.compile(model(), "--target", variant, "--precision", precision)
    code = "".join(path.read_text() for path in extract(module, "ptx"))
    assert [name for name in instructions if name not in code] == []
