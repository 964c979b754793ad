"""Input at each limit in docs/reference/reliability.md compiles. Past it, it is refused in little memory."""

import resource
import subprocess

import numpy as np
import pytest
from harness import BUILD, Graph, coordinates, tilewright
from onnx import TensorProto, helper

MEMORY_CAP, PROCESSOR_SECONDS = 1 << 30, 60
OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]


def capped(*arguments):
    """The processor's limit only turns a hang into a failure."""

    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))

    command = [BUILD / "bin" / "tilewright", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=set_limits, check=False)
    if "Sanitizer" in result.stderr and "ulimit -v" in result.stderr:
        pytest.skip("a sanitizer cannot start under a cap on memory")
    return result


@pytest.fixture
def attempt(tmp_path):
    """Compiles a Graph, a ModelProto, its bytes, or MLIR text."""

    def compile_model(model):
        model = model.model() if isinstance(model, Graph) else model
        path = tmp_path / ("model.mlir" if isinstance(model, str) else "model.onnx")
        model = model.encode() if isinstance(model, str) else model
        path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return capped("compile", path, "-o", tmp_path / "model.twm", "--target", "cpu:native", "--no-cache")

    return compile_model


def assert_compiles(result):
    assert result.returncode == 0, result.stderr


def assert_refused(result, cause):
    assert result.returncode == 1, result.stderr
    assert cause in result.stderr


def negation(shape):
    g = Graph()
    g.output(g.op("Neg", g.input("x", shape)))
    return g


def test_rank(attempt):
    assert_compiles(attempt(negation([2] * 12)))
    for rank in (13, 100_000):
        assert_refused(attempt(negation([1] * rank)), "limit of 12")
    g = Graph()
    g.output(g.op("Unsqueeze", g.input("x", [1] * 12), list(range(40))))
    assert_refused(attempt(g), "limit of 12")
    g = Graph()
    g.output(g.op("Gather", g.input("x", [1] * 12), g.input("i", [1] * 12, np.int64)))
    assert_refused(attempt(g), "limit of 12")


@pytest.mark.parametrize("rank", [13, 18, 33])
def test_rank_from_a_list_of_sizes(attempt, rank):
    ones = [1] * rank
    for op_type, operands in (
        ("Col2Im", ("x", ones, ones)),
        ("Expand", ("x", ones)),
        ("ConstantOfShape", (ones,)),
    ):
        g = Graph()
        g.input("x", [1, 1, 1])
        g.output(g.op(op_type, *operands))
        assert_refused(attempt(g), f"a rank of {rank} is over the limit of 12")


def identity_text(tensor):
    return f"func.func @main(%x: {tensor}) -> {tensor} {{\n return %x : {tensor}\n}}"


def test_rank_in_mlir(attempt):
    assert_compiles(attempt(identity_text(f"tensor<{'1x' * 12}f32>")))
    assert_refused(attempt(identity_text(f"tensor<{'1x' * 13}f32>")), "12")
    assert_refused(attempt(identity_text(f"tensor<{'1x' * 100_000}f32>")), "32")


def field(number, payload):
    """A length-delimited protobuf field. The protobuf library refuses to nest as deeply as these tests do."""
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def with_graph(graph, more):
    """Protobuf merges the fields that are appended to a message."""
    model = helper.make_model(graph, opset_imports=OPSETS)
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph.SerializeToString() + more)


@pytest.mark.parametrize("count", [1_000_001, 30_000_000])
def test_nodes(attempt, count):
    assert_refused(attempt(with_graph(negation([2]).graph(), field(1, b"") * count)), "limit of 1000000")


def nested_branches(depth):
    def branch(name, more):
        graph = helper.make_graph([], name, [], [helper.make_empty_tensor_value_info(name)])
        return graph.SerializeToString() + more

    def attribute(name, graph):
        return field(5, field(1, name) + field(6, graph))

    def leaf(name):
        return field(1, helper.make_node("Neg", ["x"], [name]).SerializeToString())

    nodes = leaf(f"y{depth}")
    for level in reversed(range(depth)):
        node = helper.make_node("If", ["flag"], [f"y{level}"]).SerializeToString()
        node += attribute(b"then_branch", branch(f"y{level + 1}", nodes))
        nodes = field(1, node + attribute(b"else_branch", branch(f"z{level}", leaf(f"z{level}"))))
    g = Graph()
    g.input("x", ["n"])
    g.input("flag", [], bool)
    g.output("y0")
    return with_graph(g.graph(), nodes)


def test_nested_subgraphs(attempt, cpu_compiler):
    x = coordinates(3)
    cpu_compiler.compile(nested_branches(32)).check({"x": x, "flag": np.True_}, {"y0": -x})
    for depth in (33, 5000):
        assert_refused(attempt(nested_branches(depth)), "limit of 32")


def test_nested_loops_whose_shapes_keep_changing(attempt):
    def nest(g, x, depth):
        def body(b, _turn, more, carried):
            return more, nest(b, b.op("Concat", carried, carried, axis=0), depth - 1)

        if not depth:
            return x
        return g.op("Loop", "turns", None, x, body=g.subgraph(body, np.int64, bool, np.float32, scalars=2))

    def model(depth):
        g = Graph()
        g.input("turns", [], np.int64)
        g.output(nest(g, g.input("x", [1]), depth))
        return g

    assert_compiles(attempt(model(6)))
    assert_refused(attempt(model(28)), "its loops expand to more nodes than the limit")


def nested_calls(depth, calls):
    """Each function calls the next `calls` times."""
    g = Graph()
    g.output(g.op("F0", g.input("x", [2]), domain="local"))
    model = helper.make_model(g.graph(), opset_imports=OPSETS)
    for level in range(depth):
        callee = {"op_type": f"F{level + 1}", "domain": "local"} if level + 1 < depth else {"op_type": "Neg"}
        nodes = [helper.make_node(inputs=[f"v{i}"], outputs=[f"v{i + 1}"], **callee) for i in range(calls)]
        model.functions.append(
            helper.make_function("local", f"F{level}", ["v0"], [f"v{calls}"], nodes, OPSETS)
        )
    return model


def test_nested_functions(attempt):
    assert_compiles(attempt(nested_calls(64, 1)))
    assert_refused(attempt(nested_calls(65, 1)), "limit of 64")
    assert_refused(attempt(nested_calls(60, 2)), "limit of 1000000")


def test_nesting_and_calls_in_mlir(attempt):
    def branches(depth):
        opening, closing = "scf.if %c {\n" * depth, "}\n" * depth
        return f"func.func @main(%c: i1) -> i1 {{\n{opening}{closing}return %c : i1\n}}"

    assert_compiles(attempt(branches(60)))
    assert_refused(attempt(branches(100_000)), "200")
    assert_refused(attempt(f"module attributes {{a = {'[' * 100_000}}} {{}}"), "200")

    def function(name, body):
        return f"func.func {name}(%x: f32) -> f32 {{\n{body}\nreturn %z : f32\n}}\n"

    def twice(callee):
        return f"%y = func.call @{callee}(%x) : (f32) -> f32\n%z = func.call @{callee}(%y) : (f32) -> f32"

    doubling = function("private @f60", "%z = arith.negf %x : f32")
    doubling += "".join(function(f"private @f{i}", twice(f"f{i + 1}")) for i in reversed(range(60)))
    assert_refused(attempt(doubling + function("@main", twice("f0"))), "262144")
    assert attempt(function("@main", twice("main"))).returncode == 1


def test_nesting_in_a_tuning_file(tmp_path):
    (tmp_path / "model.onnx").write_bytes(negation([2]).model().SerializeToString())
    (tmp_path / "deep.json").write_text('{"format_version": 1, "kernels": ' + "[" * 10**6 + "]" * 10**6 + "}")
    flags = "-o", tmp_path / "model.twm", "--tuning", tmp_path / "deep.json"
    assert_refused(capped("compile", tmp_path / "model.onnx", *flags), "deep.json")


HUGE = 2**40


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.op("Neg", g.input("y", [HUGE, HUGE])),
        lambda g, x: g.op("Neg", g.input("y", [2**62])),
        lambda g, x: g.op("Add", g.input("y", [HUGE, 1]), g.input("z", [HUGE])),
        lambda g, x: g.op("MatMul", g.input("y", [HUGE, 2]), g.input("z", [2, HUGE])),
        lambda g, x: g.op("Tile", x, [HUGE, HUGE]),
        lambda g, x: g.op("Tile", x, [2**63 - 1, 1]),
        lambda g, x: g.op("Pad", x, [2**63 - 1, 0, 2**63 - 1, 0]),
        lambda g, x: g.op("ConstantOfShape", [HUGE, HUGE]),
        lambda g, x: g.op("Range", -(2**63), 2**63 - 1, 1),
        lambda g, x: g.op("Reshape", x, [2**32, 2**32, -1]),
        lambda g, x: g.op("Resize", x, None, None, [HUGE, HUGE]),
        lambda g, x: g.op("OneHot", g.input("i", [HUGE], np.int64), HUGE, [0.0, 1.0]),
        lambda g, x: g.op("Concat", *[g.input("y", [2**55], np.uint8)] * 300, axis=0),
    ],
)
def test_a_size_that_overflows(attempt, build):
    g = Graph()
    g.output(build(g, g.input("x", [2, 3])))
    result = attempt(g)
    assert result.returncode == 1, result.stdout
    assert "overflows" in result.stderr or "too large" in result.stderr, result.stderr


@pytest.mark.parametrize("op_type", ["Trilu", "Neg"])
@pytest.mark.parametrize("shape", [[2**63 - 1, 0, 5], [0, 2**63 - 1, 5], [HUGE, HUGE, 0]])
def test_an_empty_tensor_with_huge_axes(attempt, op_type, shape):
    g = Graph()
    g.output(g.op(op_type, g.input("x", shape)))
    result = attempt(g)
    assert result.returncode == 0 or "overflows" in result.stderr or "too large" in result.stderr, (
        result.stderr
    )


def test_sizes_beyond_a_double_are_printed_and_seeded_exactly(cpu_compiler, tmp_path):
    g, largest, odd = Graph(), 2**63 - 1, 2**53 + 1
    g.output(g.op("Neg", g.input('-1 "2" \\', [0, largest])), g.op("Neg", g.input("y", ["n"], np.int8)))
    flags = "--dim", f"n=3..{odd}"
    module, result = cpu_compiler.launch(g, *flags)
    assert f"float32 [0, {largest}]" in result.stdout
    assert f"n: 3..{odd}" in result.stdout
    tilewright("bench", module.path, "--device", "cpu")
    tilewright("compile", module.path.with_suffix(".onnx"), "-o", tmp_path / "libhuge.so", *flags)
    (header,) = tmp_path.glob("*.h")
    assert f"float32 [0, {largest}]" in header.read_text()


def test_a_weight_that_claims_more_than_it_has(attempt):
    for dims, cause in ([HUGE], "its shape needs"), ([HUGE, HUGE], "overflows"), ([-1], "negative"):
        g = Graph()
        g.initializers.append(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, raw_data=b"1234"))
        g.output(g.op("Neg", "w"))
        assert_refused(attempt(g), cause)


def test_a_size_that_overflows_in_mlir(attempt):
    assert attempt(identity_text(f"tensor<{HUGE}x{HUGE}xf32>")).returncode == 1
    splat = f"tensor<{HUGE}xf32>"
    text = (
        f"func.func @main() -> {splat} {{\n%c = arith.constant dense<1.0> : {splat}\nreturn %c : {splat}\n}}"
    )
    result = attempt(text)
    assert "out of memory" not in result.stderr
    assert result.returncode in (0, 1)


def endless_sum(g):
    body = g.subgraph(
        lambda b, _, more, x: (more, b.op("Add", x, 1.0)), np.int64, bool, np.float32, scalars=2
    )
    return g.op("Loop", 2**62, np.True_, 0.0, body=body)


@pytest.mark.parametrize(
    "build",
    [
        lambda g: g.op("Exp", g.op("Expand", 1.0, [2**20, 2**16])),
        lambda g: g.op("ReduceSum", g.op("Cast", g.op("Range", 0, 2**40, 1), to=TensorProto.FLOAT)),
        lambda g: g.op("MatMul", *[g.op("ConstantOfShape", [2**15, 2**15])] * 2),
        lambda g: g.op(
            "MatMul", g.input("x", [1, 2**17]), g.op("Expand", coordinates(2**17), [2**17, 2**17])
        ),
        lambda g: g.op("Conv", g.input("x", [1, 2**14, 8, 8]), g.op("Expand", 1.0, [2**14, 2**14, 3, 3])),
        lambda g: g.op("CumSum", g.op("Expand", 1.0, [2**36]), 0),
        lambda g: g.op("NonZero", g.op("Expand", 1.0, [2**36])),
        lambda g: g.op("TopK", g.op("Range", 0, 2**36, 1), [1], outputs=2)[0],
        endless_sum,
    ],
    ids=["map", "sum", "product", "packed", "filters", "scan", "nonzero", "sort", "loop"],
)
def test_folding_leaves_large_work_to_the_run(attempt, tmp_path, build):
    g = Graph()
    g.output(build(g))
    assert_compiles(attempt(g))
    assert (tmp_path / "model.twm").stat().st_size < 4 << 20


def test_folding_stops_where_constants_keep_doubling(attempt):
    g = Graph()
    x = g.constant(coordinates(256, 256, dtype=np.float64))
    for _ in range(24):
        x = g.op("Concat", x, g.op("Neg", x), axis=0)
    g.output(x)
    assert_compiles(attempt(g))


def test_a_run_that_needs_too_much_memory(attempt, tmp_path):
    g = Graph()
    g.output(g.op("ConstantOfShape", g.input("shape", [2], np.int64)))
    assert_compiles(attempt(g))
    for size, cause in (2**20, "out of host memory"), (HUGE, "too large"), (-1, "at least 0"):
        np.save(tmp_path / "shape.npy", np.array([size, size]))
        result = capped("run", tmp_path / "model.twm", "--device", "cpu", "--input", tmp_path / "shape.npy")
        assert_refused(result, cause)


def test_a_cycle_through_a_subgraph(attempt):
    g = Graph()
    branches = {key: g.subgraph(lambda b: b.op("Neg", "y")) for key in ("then_branch", "else_branch")}
    g.output(g.op("If", g.input("flag", [], bool), name="y", **branches))
    assert_refused(attempt(g), "cycle")


def test_arguments_of_a_cuda_kernel(cpu_compiler):
    g = Graph()
    sizes = [g.op("Size", g.input(f"x{i}", [f"{axis}{i}" for axis in "abcdefghijkl"])) for i in range(43)]
    g.output(
        g.op("Cast", g.op("Concat", *(g.op("Unsqueeze", n, [0]) for n in sizes), axis=0), to=1, name="y")
    )
    assert "over CUDA's limit of 512" in cpu_compiler.error(g, "--target", "cuda:sm_80")
