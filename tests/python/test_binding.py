"""IOBinding and OrtValue. On the host, the same calls go to ONNX Runtime, and must give the same answers."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnxruntime as ort
import pytest
import tilewright as tw
from harness import Graph, coordinates

X = coordinates(3, 4)
CPU = ["CPUExecutionProvider"]


@pytest.fixture(scope="module")
def model():
    g = Graph()
    x = g.input("x", ["rows", 4])
    g.output(g.op("Neg", x, name="negated"), g.op("ReduceSum", x, [0], keepdims=0, name="total"))
    return g.model().SerializeToString()


@pytest.fixture(scope="module")
def sessions(model):
    quiet = ort.SessionOptions()
    quiet.log_severity_level = 4
    return {tw: tw.InferenceSession(model, providers=CPU), ort: ort.InferenceSession(model, quiet, CPU)}


@pytest.fixture(params=[tw, ort], ids=lambda package: package.__name__)
def package(request):
    return request.param


@pytest.fixture
def session(package, sessions):
    return sessions[package]


def describe(value):
    facts = (
        "shape data_type element_type device_name tensor_size_in_bytes has_value is_tensor is_tensor_sequence"
    )
    return (
        [getattr(value, name)() for name in facts.split()],
        value.numpy().tolist(),
        value.__dlpack_device__(),
    )


def test_values_describe_themselves_alike():
    def answers(package):
        make = package.OrtValue
        blank = make.ortvalue_from_shape_and_type([2, 2], 10)
        blank.update_inplace(np.float16([1, 2, 3, 4]))
        arrays = X, X.T, X[:0], np.array(True), X.astype(np.int8)
        return [*map(describe, [*map(make.ortvalue_from_numpy, arrays), blank, make.from_dlpack(X.copy())])]

    assert answers(tw) == answers(ort)


def test_a_value_shares_its_memory(package):
    x = X.copy()
    value = package.OrtValue.ortvalue_from_numpy(x)
    views = value.numpy(), np.asarray(value), np.from_dlpack(value), package.OrtValue.from_dlpack(x).numpy()
    assert {value.data_ptr(), *(each.ctypes.data for each in views)} == {x.ctypes.data}
    value.update_inplace(-X)
    np.testing.assert_array_equal(x, -X)
    with pytest.raises(RuntimeError):
        value.update_inplace(X[0])


def test_the_bits_of_a_type_that_numpy_lacks(package):
    bits = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    value = package.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, 16)
    shared = package.OrtValue.from_dlpack(value)
    assert (shared.data_type(), shared.data_ptr()) == ("tensor(bfloat16)", bits.ctypes.data)


def test_runs_take_and_give_values(package, session):
    feed = {"x": package.OrtValue.ortvalue_from_numpy(X)}
    np.testing.assert_array_equal(session.run(None, feed)[0], -X)
    total, negated = session.run_with_ort_values(["total", "negated"], feed)
    np.testing.assert_array_equal(total.numpy(), X.sum(0))
    np.testing.assert_array_equal(session.run_with_ort_values(None, {"x": negated})[0].numpy(), X)


def test_bound_memory_is_read_and_written_by_every_run(package, session):
    x, negated, binding = X.copy(), np.zeros_like(X), session.io_binding()
    total = package.OrtValue.ortvalue_from_shape_and_type([4], np.float32)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_ortvalue_output("total", total)
    binding.bind_output("negated", "cpu", 0, 1, negated.shape, negated.ctypes.data)
    for scale in (1, 2):
        x[:] = X * scale
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        np.testing.assert_array_equal(negated, -x)
        np.testing.assert_array_equal(total.numpy(), x.sum(0))
    assert [each.data_ptr() for each in binding.get_outputs()] == [total.data_ptr(), negated.ctypes.data]
    copies = binding.copy_outputs_to_cpu()
    negated[:] = 0
    np.testing.assert_array_equal(copies[1], -x)


def test_outputs_that_the_run_allocates(package, session):
    binding = session.io_binding()
    for rows in (3, 0, 1):
        binding.clear_binding_inputs()
        binding.clear_binding_outputs()
        binding.bind_cpu_input("x", X[:rows])
        binding.bind_output("negated")
        assert not binding.get_outputs()[0].has_value()
        session.run_with_iobinding(binding, package.RunOptions())
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-X[:rows]], strict=True)


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("sum", "f", [4]),
        ("negated", "i", [3, 4]),
        ("negated", "f", [2, 4]),
        ("negated", "f", [4, 4]),
        ("negated", "f", [0, 4]),
    ],
)
def test_an_output_that_is_bound_wrongly(session, name, dtype, shape):
    binding, memory = session.io_binding(), np.full(32, 7, dtype)
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError):
        binding.bind_output(name, "cpu", 0, memory.dtype.type, shape, memory.ctypes.data)
        session.run_with_iobinding(binding)
    assert (memory[np.prod(shape) :] == 7).all()


def test_other_mistakes(session):
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="y"):
        binding.bind_cpu_input("y", X)
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    with pytest.raises(ValueError, match="element_type"):
        binding.bind_output("total", buffer_ptr=X.ctypes.data)
    with pytest.raises(RuntimeError):
        binding.bind_output("total", "cpu", 0, np.float32, [4], 0)


def test_read_only_memory_is_not_written(sessions):
    binding = sessions[tw].io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_ortvalue_output(
        "total", tw.OrtValue.ortvalue_from_numpy(np.frombuffer(bytes(16), np.float32))
    )
    with pytest.raises(tw.Error, match="read-only"):
        sessions[tw].run_with_iobinding(binding)


def test_a_held_result_follows_the_runs_until_it_is_bound_again(package, session):
    x, binding = package.OrtValue.ortvalue_from_numpy(X.copy()), session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("negated")
    session.run_with_iobinding(binding)
    (value,), (copy,) = binding.get_outputs(), binding.copy_outputs_to_cpu()
    view = value.numpy()
    for scale in (2, 3):
        x.update_inplace(scale * X)
        session.run_with_iobinding(binding)
        binding.copy_outputs_to_cpu()[0].fill(7)
        np.testing.assert_array_equal([value.numpy(), view, copy], [-scale * X, -scale * X, -X])
    binding.bind_output("negated")
    x.update_inplace(X)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal([view, *binding.copy_outputs_to_cpu()], [-3 * X, -X])


def test_memory_that_is_not_aligned_is_shared(package, session):
    x, negated = (np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(X.shape) for _ in range(2))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", package.OrtValue.ortvalue_from_numpy(x))
    binding.bind_ortvalue_output("negated", package.OrtValue.ortvalue_from_numpy(negated))
    x[:] = X
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(negated, -X)


def test_one_buffer_as_an_input_and_an_output(package, session):
    value, binding = package.OrtValue.ortvalue_from_numpy(X.copy()), session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("negated", value)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(value.numpy(), -X)


def test_a_sequence(package):
    g = Graph()
    g.output(g.op("SplitToSequence", g.input("x", [3, 4]), name="rows"))
    model = g.model()
    model.graph.output[0].type.sequence_type.elem_type.tensor_type.elem_type = 1
    session = package.InferenceSession(model.SerializeToString(), providers=CPU)
    (rows,) = session.run_with_ort_values(None, {"x": package.OrtValue.ortvalue_from_numpy(X)})
    assert rows.is_tensor_sequence() and rows.data_type() == "seq(tensor(float))"


def test_on_each_device(python, device):
    """In a process of its own, since the driver is chosen when a process starts."""
    python(Path(__file__).with_name("bound_on_device.py"), device.kind, environment=device.environment)
