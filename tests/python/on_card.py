"""The cases of test_dlpack.py that need an NVIDIA card or the simulator."""

import ctypes
import gc
import sys

import numpy as np
import tilewright as tw
from harness import Graph, coordinates

driver = ctypes.CDLL("libcuda.so.1")


def open_decoder():
    g = Graph()
    present = g.op("Concat", g.input("past", ["length", 4]), g.input("token", [1, 4]), axis=0)
    g.output(g.op("ReduceSum", present, [0], keepdims=0), present)
    return tw.InferenceSession(g.model(), providers=["CUDAExecutionProvider"])


def count_calls():
    """Only the simulator counts."""
    names = ["cuMemAlloc_v2", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"]
    is_simulated = hasattr(driver, "cuda_sim_call_count")
    return np.array([driver.cuda_sim_call_count(name.encode()) for name in names]) if is_simulated else None


def cache_stays_on_the_card():
    session, tokens = open_decoder(), coordinates(60, 4)
    assert session.get_providers() == ["CUDAExecutionProvider", "CPUExecutionProvider"]
    past = tokens[:0]
    for step, token in enumerate(tokens):
        if step == 40:
            before = count_calls()
        total, past = session.run(None, {"past": past, "token": token[None]}, output_device="cuda")
        np.testing.assert_array_equal(total.numpy(), tokens[: step + 1].sum(0))
        if step == 2:
            early = past
    if before is not None:
        allocations, uploads, downloads = count_calls() - before
        assert (uploads, downloads) == (20, 20), "only the token and the total cross the bus"
        assert allocations <= 4, "the buffers only grow, and in few steps"
    np.testing.assert_array_equal(session.run(None, {"past": early, "token": tokens[3:4]})[1], tokens[:4])
    del session
    gc.collect()
    np.testing.assert_array_equal(np.asarray(past), tokens, strict=True)
    np.testing.assert_array_equal(early.numpy(), tokens[:3], strict=True)


def sizes_depend_on_data():
    g = Graph()
    g.output(g.op("NonZero", g.input("x", [50])))
    session, counts = tw.InferenceSession(g.model(), device="cuda"), (2, 0, 50, 7)
    feeds = [{"x": (np.arange(50) < count).astype(np.float32)} for count in counts]
    for place in ("cuda", "cpu", "cuda"):
        results = [session.run(None, feed, output_device=place)[0] for feed in feeds]
        assert [np.asarray(each).tolist() for each in results] == [[[*range(count)]] for count in counts]


def runs_follow_the_callers_stream():
    """As torch.compile's do. The simulator runs a stream's work only when something waits for that stream."""
    session, tokens = open_decoder(), coordinates(3, 4)
    context, streams = ctypes.c_void_p(), [ctypes.c_void_p(), ctypes.c_void_p()]
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.POINTER(ManagedTensor)
    pasts = [
        session.run(None, {"past": tokens[:1] * step, "token": tokens[1:2]}, output_device="cuda")[1]
        for step in range(5)
    ]
    capsules = [each.__dlpack__() for each in pasts]
    tensors = [
        ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(each), b"dltensor") for each in capsules
    ]
    addresses = [ctypes.c_uint64(each.contents.data) for each in tensors]
    for stream in streams:
        assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0  # it ignores the default stream
    for step in range(1, 5):
        stream = streams[step % 2]
        assert driver.cuMemcpyDtoDAsync_v2(addresses[0], addresses[step], ctypes.c_size_t(32), stream) == 0
        total, _ = session._model.whole.program.run_ready([capsules[0], tokens[2:]], True, None, stream.value)
        np.testing.assert_array_equal(total.numpy(), tokens[0] * step + tokens[1] + tokens[2])


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
    ]


def consumer_owns_an_export():
    """Does what DLPack asks of a consumer such as PyTorch."""
    session, tokens = open_decoder(), coordinates(3, 4)
    _, present = session.run(None, {"past": tokens[:2], "token": tokens[2:]}, output_device="cuda")
    assert present.__dlpack_device__() == (2, 0)
    capsule, used = ctypes.py_object(present.__dlpack__(stream=1, max_version=(1, 0))), b"used_dltensor"
    ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.POINTER(ManagedTensor)
    tensor = ctypes.pythonapi.PyCapsule_GetPointer(capsule, b"dltensor").contents
    ctypes.pythonapi.PyCapsule_SetName(capsule, used)
    del present, capsule
    for _ in range(3):
        session.run(None, {"past": -tokens[:2], "token": -tokens[2:]}, output_device="cuda")
    del session
    gc.collect()
    assert (tensor.device[:], tensor.rank, tensor.dtype[:]) == ([2, 0], 2, [2, 32, 1, 0])
    assert (tensor.shape[:2], tensor.strides[:2]) == ([3, 4], [4, 1])
    context, copy = ctypes.c_void_p(), np.empty_like(tokens)
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    address = ctypes.c_uint64(tensor.data + tensor.byte_offset)
    assert (
        driver.cuMemcpyDtoH_v2(ctypes.c_void_p(copy.ctypes.data), address, ctypes.c_size_t(copy.nbytes)) == 0
    )
    np.testing.assert_array_equal(copy, tokens)
    tensor.deleter(ctypes.addressof(tensor))  # ctypes releases the GIL, as a consumer's thread would lack it


if __name__ == "__main__":
    globals()[sys.argv[1]]()
