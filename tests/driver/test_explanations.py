"""--explain-copies and --explain-memory."""

import itertools
import re

import pytest
from harness import Graph, normal, tilewright
from models import MODELS, TOKENS, UnavailableError, fetch

OLD_VALUE = """func.func @main(%x: f32, %i: index) -> (tensor<4xf32>, f32) {
  %empty = tensor.empty() : tensor<4xf32>
  %old = tensor.insert %x into %empty[%i] : tensor<4xf32>
  %y = arith.addf %x, %x : f32
  %new = tensor.insert %y into %old[%i] : tensor<4xf32> loc("writer")
  %z = tensor.extract %READ[%i] : tensor<4xf32> loc("reader")
  return %new, %z : tensor<4xf32>, f32
}"""


def explain(tmp_path, read):
    (tmp_path / "m.mlir").write_text(OLD_VALUE.replace("READ", read))
    return tilewright("opt", tmp_path / "m.mlir", "--one-shot-bufferize", "--explain-copies").stderr


def test_a_copy_names_the_write_and_the_later_read(tmp_path):
    assert re.search(r"copy of f32\[4\]: .*'writer'.*'reader'", explain(tmp_path, "old"))
    assert "0 copies" in explain(tmp_path, "new")


def test_compile_explains_each_target(cpu_compiler):
    g = Graph()
    g.output(g.op("Identity", g.input("x", ["rows", 3])))
    printed = cpu_compiler.launch(g, "--target", "cpu:sse2,opencl", "--explain-copies")[1].stdout
    assert re.findall(r"Bufferization for (\S+): 1 copy", printed) == ["cpu:sse2", "opencl"]
    assert printed.count("copy of f32[rows, 3]: ") == 2


def plan(compiler, model, *flags):
    """The printed plan, and the descriptor's figures, once they agree and no live buffers overlap."""
    module, result = compiler.launch(model, *flags, "--explain-memory")
    (target,) = module.descriptor()["targets"]
    module.path.unlink()
    size, peak = target["arena_bytes"], target["peak_live_bytes"]
    assert f"arena: {size} bytes; peak of live bytes: {peak} " in result.stdout
    found = re.findall(r"\[(\d+), (\d+)\) +(\d+) +(\d+) +global", result.stdout)
    buffers = [(range(a, b), range(at, at + count)) for a, b, at, count in (map(int, row) for row in found)]
    assert len(buffers) > 1
    assert max(place.stop for _, place in buffers) <= size
    for first, second in itertools.combinations(buffers, 2):
        assert any(a.stop <= b.start or b.stop <= a.start for a, b in zip(first, second, strict=True))
    # The planner rounds each size up to a multiple of at most 256 bytes.
    moments = [[len(place) for live, place in buffers if step.start in live] for step, _ in buffers]
    assert max(map(sum, moments)) <= peak <= max(sum(sizes) + 256 * len(sizes) for sizes in moments)
    return result.stdout, size, peak


def test_the_plan_lists_the_arena_and_shared_memory(cpu_compiler):
    g = Graph()
    x = g.input("x", [64, 64])
    for layer in range(4):
        x = g.op("MatMul", x, normal(64, 64, seed=layer), name=f"layer{layer}")
    g.output(x)
    printed, size, _ = plan(cpu_compiler, g, "--target", "cuda:sm_80")
    assert size == 2 * 64 * 64 * 4
    assert "f32[64, 64] of 'layer2'" in printed
    assert re.search(r"kernel +- +\d+ +shared .* in @", printed)


@pytest.mark.parametrize("target", ["cpu:avx2", pytest.param("cuda:sm_80", marks=pytest.mark.full)])
@pytest.mark.parametrize(
    "name", [name if name == "minilm" else pytest.param(name, marks=pytest.mark.full) for name in MODELS]
)
def test_the_arena_is_within_a_tenth_of_the_peak(cpu_compiler, name, target):
    try:
        model = fetch(name)
    except UnavailableError as error:
        pytest.skip(str(error))
    shapes = () if "x" in MODELS[name].inputs else ("--shape", f"*=1,{TOKENS}")
    _, size, peak = plan(cpu_compiler, model, "--target", target, *shapes)
    assert peak <= size <= 1.1 * peak
