"""`verify` passes right models, and finds the kernel and the pass of a wrong one."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import ROOT, Graph, normal, tilewright
from harness.narrow_workloads import quantized_network
from onnx import TensorProto, helper, numpy_helper


def plant(folder, after, node, op="arith.addf", factor=1.25):
    """The flags that load a plugin which miscompiles one node."""
    macros = [f'-DAFTER="{after}"', f'-DNODE="{node}"', f'-DOP="{op}"', f"-DFACTOR={factor}"]
    source, plugin = Path(__file__).with_name("miscompile.c"), folder / "miscompile.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-I", ROOT / "include", *macros, source, "-o", plugin], check=True
    )
    return "--load-pass-plugin", plugin


def save(graph, folder):
    (folder / "m.onnx").write_bytes(graph.model().SerializeToString())
    return folder / "m.onnx"


def verify(compiler, model, *flags, status=0):
    if isinstance(model, Graph):
        if model.feeds and "--data" not in flags:
            np.savez(compiler.folder / "in.npz", **model.feeds)
            flags += ("--input", compiler.folder / "in.npz")
        model = save(model, compiler.folder)
    device = compiler.device
    result = tilewright(
        "verify", model, "--device", device.kind, *flags, environment=device.environment, status=None
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def save_data(graph, folder, change=lambda array: array):
    folder.mkdir()
    for role, arrays in [("input", graph.feeds), ("output", graph.reference(graph.feeds))]:
        for number, array in enumerate(arrays.values()):
            tensor = numpy_helper.from_array(change(array) if role == "output" else array)
            (folder / f"{role}_{number}.pb").write_bytes(tensor.SerializeToString())
    return "--data", folder


def blamed_nodes(report):
    return re.search(r"first kernel that departs.*\n  nodes: (.*)", report)[1].split(", ")


def convolutions(channels=8, side=6):
    g = Graph()
    x = g.given(normal(1, channels, side, side), name="x")
    for layer, size in enumerate([1, 3, 1]):
        weights = normal(channels, channels, size, size, seed=layer) / np.float32(size * channels**0.5)
        y = g.op("Conv", x, weights, pads=[size // 2] * 4, name=f"conv{layer}")
        y = g.op("Add", y, normal(channels, 1, 1, seed=layer), name=f"bias{layer}")
        x = g.op(["Relu", "Tanh", "Abs"][layer], y, name=f"act{layer}")
    g.output(g.op("Softmax", g.op("ReduceMean", x, [2, 3], keepdims=0), name="y"))
    return g


def attention():
    g = Graph()
    x = g.given(normal(2, 12, 32), ["batch", "seq", 32], name="x")

    def heads(name, seed, order):
        projected = g.op("MatMul", x, normal(32, 32, seed=seed) / 6, name=name)
        biased = g.op("Add", projected, normal(32, seed=seed), name=f"{name}_bias")
        return g.op("Transpose", g.op("Reshape", biased, [0, 0, 2, 16]), perm=order)

    q, k, v = heads("q", 1, [0, 2, 1, 3]), heads("k", 2, [0, 2, 3, 1]), heads("v", 3, [0, 2, 1, 3])
    mask = np.triu(np.full((12, 12), -3.4e38, np.float32), 1)
    scores = g.op(
        "Add", g.op("Mul", g.op("MatMul", q, k), 0.25), g.given(mask, ["seq", "seq"]), name="masked"
    )
    mixed = g.op("MatMul", g.op("Softmax", scores), v)
    joined = g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, 32])
    g.output(g.op("LayerNormalization", g.op("Add", joined, x), normal(32), name="y"))
    return g


def special_values():
    g = Graph()
    x = g.given(np.array([[np.nan, np.inf, -np.inf, 0, -1, 1e-40, 3e38, 2]], np.float32))
    g.output(g.op("Log", x), g.op("Exp", x), g.op("IsNaN", x), g.op("Softmax", x), g.op("Add", x, x))
    return g


def integers():
    g = Graph()
    x = g.given(np.array([2**62 + 1, -7, 0, 2**53 + 1]))
    small = g.given(np.array([200, 3, 0, 255], np.uint8))
    g.output(g.op("Mul", x, x), g.op("Div", x, 3), g.op("Add", small, small), g.op("ArgMax", x), x)
    return g


def halves():
    g = Graph()
    x = g.given(normal(5, 64, dtype=np.float16))
    for seed in range(3):
        x = g.op(
            "Tanh",
            g.op("Mul", g.op("MatMul", x, normal(64, 64, dtype=np.float16, seed=seed)), np.float16(0.2)),
        )
    g.output(x)
    return g


def cancellation():
    """The right answer is 0, and any computed one is rounding error."""
    g = Graph()
    x = g.given(normal(3, 4099) + 100)
    g.output(g.op("ReduceSum", g.op("Sub", x, g.op("ReduceMean", x, [1])), [1]))
    return g


@pytest.mark.parametrize("make", [convolutions, attention, special_values, integers, halves, cancellation])
def test_a_right_model_passes_and_so_does_each_kernel(compiler, make):
    report = verify(compiler, make(), "--kernels")
    assert re.search(r"\d +(right|rounded) ", report)
    assert "WRONG" not in report


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("precision", ["tf32", "f16", "bf16"])
def test_a_narrow_precision_is_no_fault(compiler, precision):
    assert "WRONG" not in verify(compiler, attention(), "--precision", precision, "--kernels")


def test_winograd_is_no_fault(cpu_compiler):
    report = verify(cpu_compiler, convolutions(64, 28), "--kernels")
    assert report.count(" interim ") >= 2
    assert "WRONG" not in report


def test_bytes_stored_with_the_other_sign_are_no_fault_and_hide_none(cpu_compiler):
    g, runs = quantized_network(np.int8)
    g.feeds |= runs[0]
    report = verify(cpu_compiler, g, "--kernels")
    quantizers = re.findall(r" right +(QuantizeLinear\d+)", report)
    assert len(quantizers) == 7
    assert "WRONG" not in report
    flags = plant(cpu_compiler.folder, "import", quantizers[3], "math.roundeven", factor=2)
    assert quantizers[3] in blamed_nodes(verify(cpu_compiler, g, *flags, status=1))


def test_a_given_tolerance_decides_alone(cpu_compiler):
    """A planted error in the last bits is the same on any processor, which that of a long sum is not."""
    g = Graph()
    x, offset = g.given(normal(3, 101)), g.given(np.float32([2**14]))
    g.output(g.op("Sub", g.op("Add", offset, x, name="shifted"), offset))
    flags = plant(cpu_compiler.folder, "import", "shifted", factor=1 + 2**-20)
    assert "within what rounding does" in verify(cpu_compiler, g, *flags)
    assert "WRONG" in verify(cpu_compiler, g, *flags, "--tolerance", "1e-3", status=1)


@pytest.mark.parametrize(
    ("after", "node", "op"),
    [
        ("import", "bias1", "arith.addf"),
        ("fuse-epilogues", "bias1", "arith.addf"),
        ("choose-layouts", "act1", "math.tanh"),
        ("pack-weights", "conv1", "tw.write"),
        ("one-shot-bufferize", "act1", "math.tanh"),
        ("generate-kernels", "act1", "math.tanh"),
    ],
)
def test_a_fault_is_found_at_any_level(cpu_compiler, after, node, op):
    report = verify(cpu_compiler, convolutions(), *plant(cpu_compiler.folder, after, node, op), status=1)
    assert blamed_nodes(report) == ["conv1", "bias1", "act1"]
    assert "The outputs are right with --disable-pass miscompile\n" in report


def test_the_worst_element_is_given_in_the_models_own_layout(compiler):
    g = convolutions()
    report = verify(compiler, g, *plant(compiler.folder, "choose-layouts", "act0", "tw.write"), status=1)
    g.outputs = ["act0"]
    right = g.reference(g.feeds)["act0"]
    place, actual, expected = re.search(
        r"'act0'\n.* at \[(.*)\], is (\S+) and should be (\S+)", report
    ).groups()
    assert tuple(map(int, place.split(","))) == np.unravel_index(right.argmax(), right.shape)
    assert [float(actual), float(expected)] == pytest.approx([1.25 * right.max(), right.max()], rel=1e-5)


def test_a_fault_of_half_a_percent_is_found_behind_transposes(cpu_compiler):
    flags = plant(cpu_compiler.folder, "fuse-attention", "k_bias", factor=1.005)
    assert "k_bias" in blamed_nodes(verify(cpu_compiler, attention(), *flags, status=1))


def test_a_fault_in_an_interim_step_is_traced_to_its_node(cpu_compiler):
    flags = plant(cpu_compiler.folder, "winograd", "conv1", "math.fma")
    report = verify(cpu_compiler, convolutions(64, 28), *flags, status=1)
    assert "conv1" in blamed_nodes(report)
    assert "result is interim" in report


def test_a_transposed_result_does_not_pass_for_a_layout(cpu_compiler):
    g = Graph()
    x = g.op("Tanh", g.op("MatMul", g.given(normal(16, 16)), normal(16, 16) / 4), name="first")
    g.output(g.op("Tanh", g.op("MatMul", x, normal(16, 16, seed=1) / 4), name="last"))
    flags = plant(cpu_compiler.folder, "import", "last", "tw.write", factor=0)
    assert "last" in blamed_nodes(verify(cpu_compiler, g, *flags, status=1))
    flags = plant(cpu_compiler.folder, "choose-destinations", "first", "tw.write", factor=0)
    assert re.search(r"transposed: \w+ in dispatch 0\.", verify(cpu_compiler, g, *flags, status=1))


def test_a_fault_that_fails_the_run_is_found(cpu_compiler):
    g = Graph()
    sums = g.op(
        "Add",
        g.op("MatMul", g.given(np.ones((2, 8), np.float32)), np.ones((8, 8), np.float32)),
        1.0,
        name="sum",
    )
    g.output(
        g.op("Gather", normal(10, 64), g.op("Cast", g.op("MatMul", sums, np.eye(8, dtype=np.float32)), to=7))
    )
    report = verify(cpu_compiler, g, *plant(cpu_compiler.folder, "import", "sum"), status=1)
    assert "index out of range" in report
    assert "sum" in blamed_nodes(report)


def test_bad_inputs_are_not_blamed_on_a_pass(cpu_compiler):
    g = Graph()
    g.output(g.op("Gather", normal(3, 4), g.given(np.array([7])), name="lookup"))
    report = verify(cpu_compiler, g, status=1)
    assert "node 'lookup': index out of range" in report
    assert "pass" not in report.replace(str(cpu_compiler.folder), "")


def test_a_module_is_checked_as_it_was_built(cpu_compiler):
    g, folder = convolutions(), cpu_compiler.folder
    flags = plant(folder, "fuse-epilogues", "bias2")
    module = cpu_compiler.compile(g, *flags).path
    source = module.with_suffix(".onnx").rename(folder / "elsewhere.onnx")
    assert "nothing to compare with" in verify(cpu_compiler, module, status=2)
    assert "give --source" in verify(cpu_compiler, module, *save_data(g, folder / "data"), status=1)
    report = verify(cpu_compiler, module, "--source", source, status=1)
    assert "bias2" in blamed_nodes(report)
    assert "A fresh build" in report
    source.rename(module.with_suffix(".onnx"))
    assert "--disable-pass miscompile" in verify(cpu_compiler, module, *flags, status=1)


def test_data_is_told_apart_from_a_miscompile(cpu_compiler):
    g, folder = convolutions(), cpu_compiler.folder
    data = save_data(g, folder / "right")
    assert "right, with errors" in verify(cpu_compiler, g, *data)
    assert "bias0" in blamed_nodes(
        verify(cpu_compiler, g, *data, *plant(folder, "import", "bias0"), status=1)
    )
    report = verify(cpu_compiler, g, *save_data(g, folder / "other", lambda y: y * 2), status=1)
    assert "The interpreter agrees with the device" in report
    assert "should be float32 [8, 1]" in verify(
        cpu_compiler, g, *save_data(g, folder / "turned", np.transpose), status=1
    )
    assert "has no output_0.pb" in verify(cpu_compiler, g, "--data", folder, status=1)


def overflowing():
    g = Graph()
    x = g.op("MatMul", g.given(normal(16, 32)), normal(32, 32), name="calm")
    x = g.op("Relu", g.op("MatMul", x, normal(32, 32, seed=1) * 5000, name="loud"), name="peak")
    x = g.op("MatMul", x, normal(32, 32, seed=2) / 5000, name="damp[0]")
    g.output(g.op("MatMul", x, normal(32, 32, seed=3), name="y"))
    return g


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_an_overflow_is_named_and_keep_f32_cures_it(compiler):
    report = verify(compiler, overflowing(), "--precision", "f16", status=1)
    assert blamed_nodes(report) == ["loud", "peak"]
    assert re.findall(r"'(.*)' takes values of up to \S+ from '(.*)'", report) == [("damp[0]", "peak")]
    assert "right with --disable-pass lower-precision\n" in report
    pattern = re.search(r"right with --keep-f32 '(.*)'", report)[1]
    assert "overflow f16" not in verify(compiler, overflowing(), "--precision", "f16", "--keep-f32", pattern)


def test_overflows_are_named_on_a_device_that_stays_in_f32(cpu_compiler):
    assert "'damp[0]' takes values" in verify(cpu_compiler, overflowing(), "--precision", "f16")


def subgraph(nodes, inputs, outputs, **constants):
    typed = [helper.make_tensor_value_info(name, element, None) for name, element in inputs]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    held = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    return helper.make_graph(
        [helper.make_node(*node, node[2][0]) for node in nodes], "body", typed, results, held
    )


def control_flow():
    g = Graph()
    x = g.given(normal(6, 8), name="x")
    rows = g.op("Squeeze", g.op("NonZero", g.op("Greater", g.op("ReduceSum", x, [1], keepdims=0), 0.0)), [0])
    chosen = g.op("Gather", x, rows, name="chosen")
    body = subgraph(
        [("MatMul", ["state", "w"], ["step"]), ("Tanh", ["step"], ["next"]), ("Exp", ["next"], ["seen"])],
        [("i", TensorProto.INT64), ("go", TensorProto.BOOL), ("state", TensorProto.FLOAT)],
        ["go", "next", "seen"],
        w=normal(8, 8) / 3,
    )
    last, seen = g.op("Loop", g.given(np.int64(4)), True, chosen, body=body, outputs=2)
    arms = {
        "then_branch": subgraph([("Sin", [last], ["sine"])], [], ["sine"]),
        "else_branch": subgraph([("Cos", [last], ["cosine"])], [], ["cosine"]),
    }
    g.output(g.op("If", g.given(np.bool_(False)), **arms), seen)
    return g


def test_control_flow_and_sizes_from_data_are_followed(compiler):
    report = verify(compiler, control_flow(), "--kernels")
    assert len(re.findall(r" right +next\n", report)) == 4
    assert "WRONG" not in report


@pytest.mark.parametrize(("node", "op"), [("next", "math.tanh"), ("cosine", "math.cos")])
def test_a_fault_is_found_in_a_loop_or_a_branch(cpu_compiler, node, op):
    flags = plant(cpu_compiler.folder, "fuse-epilogues", node, op)
    assert node in blamed_nodes(verify(cpu_compiler, control_flow(), *flags, status=1))


SCALAR_LOOPS = """func.func @main(%x: tensor<4000xf32>) -> (tensor<4000xf32>, tensor<4000xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 4000 : index
  %zero = arith.constant 0.0 : f32
  %total = memref.alloc() : memref<f32>
  memref.store %zero, %total[] : memref<f32>
  %start = tensor.insert %zero into %x[%c0] : tensor<4000xf32>
  %y = scf.for %i = %c1 to %n step %c1 iter_args(%t = %start) -> tensor<4000xf32> {
    %v = tensor.extract %t[%i] : tensor<4000xf32>
    %before = memref.load %total[] : memref<f32>
    %sum = arith.addf %before, %v : f32 loc("sum")
    memref.store %sum, %total[] : memref<f32>
    %u = tensor.insert %sum into %t[%i] : tensor<4000xf32>
    scf.yield %u : tensor<4000xf32>
  }
  %last = memref.load %total[] : memref<f32>
  return %y, %start, %last : tensor<4000xf32>, tensor<4000xf32>, f32
}"""


def test_sequential_mlir_is_checked_too(cpu_compiler):
    source = cpu_compiler.folder / "m.mlir"
    source.write_text(SCALAR_LOOPS)
    assert verify(cpu_compiler, source).count(", right") == 3
    report = verify(cpu_compiler, source, *plant(cpu_compiler.folder, "import", "sum", factor=0.5), status=1)
    assert "writes a buffer that is no tensor of the graph" in report
    assert "--disable-pass miscompile" in report
