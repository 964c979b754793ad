"""The cases of test_binding.py that run on each device."""

import ctypes
import gc
import sys

import numpy as np
import tilewright as tw
from harness import Graph, coordinates

KIND = sys.argv[1]
X = coordinates(3, 4)


def count_calls():
    """Allocations, and copies in each direction. Only the CUDA simulator counts."""
    driver = ctypes.CDLL("libcuda.so.1") if KIND == "cuda" else None
    names = [b"cuMemAlloc_v2", b"cuMemcpyHtoDAsync_v2", b"cuMemcpyDtoHAsync_v2", b"cuMemcpyDtoDAsync_v2"]
    return (
        [driver.cuda_sim_call_count(name) for name in names] if hasattr(driver, "cuda_sim_call_count") else []
    )


def negation():
    g = Graph()
    g.output(g.op("Neg", g.input("x", ["rows", 4]), name="y"))
    return g.model()


def values_live_on_the_device():
    value = tw.OrtValue.ortvalue_from_numpy(X.T.copy(), KIND, 0)  # before any session
    other = tw.OrtValue.ortvalue_from_shape_and_type([3, 4], np.float32, KIND)
    assert (value.device_name(), value.shape(), value.tensor_size_in_bytes()) == (KIND, [4, 3], 48)
    value.update_inplace(X)
    other.update_inplace(value)
    np.testing.assert_array_equal(np.asarray(other), X, strict=True)
    for array in (X[:0], np.array(5), X.astype(np.float16)[:, ::2]):
        np.testing.assert_array_equal(
            tw.OrtValue.ortvalue_from_numpy(array, KIND).numpy(), array, strict=True
        )
    if KIND == "cuda":
        shared, address = tw.OrtValue.from_dlpack(other.__dlpack__()), other.data_ptr()
        del other
        gc.collect()
        assert (shared.data_ptr(), shared.__dlpack_device__()) == (address, (2, 0))
        other = shared
    np.testing.assert_array_equal(tw.InferenceSession(negation(), device=KIND).run(None, {"x": other})[0], -X)


def bound_runs_copy_nothing():
    session = tw.InferenceSession(negation(), device=KIND)
    x, y = (tw.OrtValue.ortvalue_from_numpy(each, KIND) for each in (X.copy(), 0 * X))
    binding = session.io_binding()
    binding.bind_input("x", KIND, 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("y", KIND, 0, np.float32, y.shape(), y.data_ptr())
    session.run_with_iobinding(binding)
    x.update_inplace(2 * X)
    before = count_calls()
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert count_calls() == before
    np.testing.assert_array_equal(y.numpy(), -2 * X)
    for place in (KIND, "cpu"):
        binding.bind_output("y", place)
        session.run_with_iobinding(binding)
        assert binding.get_outputs()[0].device_name() == place
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], -2 * X)
        (held,) = binding.get_outputs()
        for scale in (3, 2):
            x.update_inplace(scale * X)
            session.run_with_iobinding(binding)
            np.testing.assert_array_equal(held.numpy(), -scale * X)


def a_bound_cache_grows():
    g = Graph()
    g.output(
        g.op(
            "Concat",
            g.input("past", [1, 2, "length", 4]),
            g.input("token", [1, 2, 1, 4]),
            axis=2,
            name="present",
        )
    )
    session, tokens = tw.InferenceSession(g.model(), device=KIND), coordinates(1, 2, 6, 4)
    binding, pasts = session.io_binding(), [tw.OrtValue.ortvalue_from_numpy(tokens[:, :, :0], KIND)]
    binding.bind_output("present", KIND)
    for step in range(6):
        binding.bind_ortvalue_input("past", pasts[-1])
        binding.bind_cpu_input("token", tokens[:, :, step : step + 1])
        session.run_with_iobinding(binding)
        pasts += binding.get_outputs()
    for length, past in enumerate(pasts):
        np.testing.assert_array_equal(past.numpy(), tokens[:, :, :length])
    binding.bind_input(
        "past", KIND, 0, np.float32, pasts[5].shape(), pasts[5].data_ptr()
    )  # so it must be dense
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], tokens)
    binding.bind_ortvalue_input("past", tw.OrtValue.ortvalue_from_numpy(-tokens[:, :, :5], KIND))
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(pasts[6].numpy()[:, :, :5], -tokens[:, :, :5])
    np.testing.assert_array_equal(pasts[4].numpy(), tokens[:, :, :4])


def one_buffer_is_past_and_present():
    g = Graph(24)
    cache, row, place = (
        g.input("past", [1, 2, 6, 4]),
        g.input("row", [1, 2, 1, 4]),
        g.input("place", [1], "int64"),
    )
    g.output(g.op("TensorScatter", cache, row, place, name="present"))
    session, rows = tw.InferenceSession(g.model(), device=KIND), coordinates(1, 2, 6, 4)
    binding, value = session.io_binding(), tw.OrtValue.ortvalue_from_numpy(0 * rows, KIND)
    binding.bind_ortvalue_input("past", value)
    binding.bind_ortvalue_output("present", value)
    before = count_calls()
    for step in range(6):
        binding.bind_cpu_input("row", rows[:, :, step : step + 1])
        binding.bind_cpu_input("place", np.array([step]))
        session.run_with_iobinding(binding)
    assert count_calls()[3:] == before[3:]
    np.testing.assert_array_equal(value.numpy(), rows)


def providers_change():
    session = tw.InferenceSession(negation(), device=KIND)
    (kept,) = session.run(None, {"x": X}, output_device=KIND)
    session.set_providers(["CPUExecutionProvider"])
    assert (session.device, session.get_providers()) == ("cpu", ["CPUExecutionProvider"])
    np.testing.assert_array_equal(session.run(None, {"x": np.asarray(kept)})[0], X)
    if KIND != "cuda":
        return
    driver, context, stream = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert (
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == driver.cuCtxPushCurrent_v2(context) == 0
    )
    assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0  # it ignores the default stream
    session.set_providers(["CUDAExecutionProvider"], [{"user_compute_stream": str(stream.value)}])
    assert session.get_provider_options()["CUDAExecutionProvider"]["device_id"] == "0"
    x = tw.OrtValue.ortvalue_from_numpy(0 * X, KIND)
    addresses = (ctypes.c_uint64(each.data_ptr()) for each in (x, tw.OrtValue.from_dlpack(kept)))
    assert driver.cuMemcpyDtoDAsync_v2(*addresses, ctypes.c_size_t(X.nbytes), stream) == 0
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], X)


if __name__ == "__main__":
    values_live_on_the_device()
    bound_runs_copy_nothing()
    a_bound_cache_grows()
    one_buffer_is_past_and_present()
    providers_change()
