"""The instructions that whole models turn into."""

import re

import pytest
from harness import Graph
from harness.toolchain import assemble, disassemble, extract, llvm_tool, run
from harness.workloads import WORKLOADS, dense_layer, weights

FMA_PORTS = 2


def straight_loops(function):
    """The bodies of the x86 loops that have no other branch in them, with the branch made relative."""
    for end, (address, code) in enumerate(function):
        jump = re.match(r"(j\w+)\s+0x(\w+)", code)
        if jump and int(jump[2], 16) <= address:
            body = [text for at, text in function[:end] if at >= int(jump[2], 16)]
            if not any(text.startswith(("j", "ret")) for text in body):
                yield [*body, f"{jump[1]} 0"]


def count_fmas(loop, registers):
    return sum(code.startswith("vfmadd") and registers in code for code in loop)


def hottest_loop(module, registers):
    """Among equals, that of the model's last layer."""
    functions = [body for path in extract(module, "o") for body in disassemble(path).values()]
    loops = [loop for function in functions for loop in straight_loops(function)]
    return max(reversed(loops), key=lambda loop: count_fmas(loop, registers))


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
    loop = hottest_loop(cpu_compiler.compile(model(), "--target", variant), registers)
    listing, iterations = "\n".join(loop), 200
    flags = "-mtriple=x86_64", f"-mcpu={processor}", f"-iterations={iterations}"
    report = run(llvm_tool("llvm-mca"), *flags, input=listing).stdout
    cycles = int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / iterations
    share = count_fmas(loop, registers) / FMA_PORTS / cycles
    print(f"{variant} on {processor}: {share:.1%} of FMA throughput")
    assert share >= 0.9, listing
    assert not re.search(r"%[yz]mm\d+, \S*\(", listing), f"a vector is spilled:\n{listing}"


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize(
    "precision", ["f32", "f16", *(pytest.param(each, marks=pytest.mark.full) for each in ("tf32", "bf16"))]
)
def test_ptx_assembles(cpu_compiler, workload, precision):
    module = cpu_compiler.compile(workload()[0], "--target", "cuda", "--precision", precision)
    assert [target["name"] for target in module.descriptor()["targets"]] == ["cuda:sm_80", "cuda:sm_75"]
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
