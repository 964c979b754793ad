"""The Driver API: limits, contexts, lazy streams, events and graphs."""

import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cuda_simulator import DriverError, Simulator
from harness import ROOT
from small_kernels import kernel

NON_BLOCKING, THREAD_LOCAL = 1, 1
INCREMENT = kernel("ld.global.u32 %r0, [%in]; add.u32 %r0, %r0, 1; st.global.u32 [%out], %r0;", 75)


def pinned(gpu, value):
    array = np.ctypeslib.as_array((ctypes.c_uint32 * 32).from_address(gpu.create("cuMemAllocHost_v2", 128)))
    array[:] = value
    return array


def increment(gpu, array, stream):
    gpu.launch(gpu.load(INCREMENT, "probe"), (1,), (32,), [array.ctypes.data] * 2, stream=stream)


def test_name_says_simulator(gpu):
    name = ctypes.create_string_buffer(64)
    gpu.call("cuDeviceGetName", name, 64, 0)
    assert b"simulator" in name.value


def test_error_numbers_and_symbols_are_those_of_cuda_h(gpu):
    header = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include", "cuda.h")
    if not header.exists():
        pytest.skip("the CUDA toolkit is not installed")
    theirs, ours = header.read_text(), (ROOT / "simulator" / "driver" / "api.h").read_text()
    errors = re.findall(r"X\((CUDA_\w+), (\d+),", ours)
    assert len(errors) > 20
    assert set(errors) <= set(re.findall(r"(CUDA_\w+) += (\d+)", theirs))
    symbols = re.findall(r"CUresult (cu\w+)\(", ours)
    assert set(symbols) <= set(re.findall(r"\bcu\w+", theirs))
    assert all(hasattr(gpu.library, symbol) for symbol in symbols)


def test_call_with_no_current_context(gpu, capfd):
    with ThreadPoolExecutor(1) as other_thread, pytest.raises(DriverError, match="INVALID_CONTEXT"):
        other_thread.submit(gpu.allocate, 4).result()
    gpu.call("cuCtxPopCurrent_v2", None)
    with pytest.raises(DriverError, match="INVALID_CONTEXT"):
        gpu.synchronize()
    assert "cuCtxSynchronize: no current context" in capfd.readouterr().err
    gpu.call("cuCtxSetCurrent", gpu.context)
    assert gpu.create("cuCtxGetCurrent") == gpu.context


@pytest.mark.parametrize(
    ("grid", "block", "shared"),
    [
        ((0,), (32,), 0),
        ((1, 65536), (32,), 0),
        ((2**31,), (32,), 0),
        ((1,), (1025,), 0),
        ((1,), (33, 32), 0),
        ((1,), (1, 1, 65), 0),
        ((1,), (32,), 44 * 1024 + 1),
    ],
)
def test_launch_past_the_limits(gpu, grid, block, shared):
    function = gpu.load(kernel(""), "probe")
    gpu.launch(function, (1,), (16, 1, 64), [0, 0], 44 * 1024)
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        gpu.launch(function, grid, block, [0, 0], shared)
    gpu.synchronize()


@pytest.mark.parametrize(("directive", "threads"), [(".maxntid 64", 65), (".reqntid 64", 32)])
def test_launch_against_the_kernels_own_bound(gpu, directive, threads):
    function = gpu.load(kernel("").replace(") {", f") {directive} {{"), "probe")
    gpu.launch(function, (1,), (64,), [0, 0])
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        gpu.launch(function, (1,), (threads,), [0, 0])


@pytest.mark.parametrize(("capability", "kibibytes"), [(75, 64), (80, 163)])
def test_shared_memory_limit_follows_the_card(capability, kibibytes):
    with Simulator(capability) as gpu:
        function, most = gpu.load(INCREMENT, "probe"), 1024 * kibibytes - 4096
        assert gpu.create("cuDeviceGetAttribute", 97, 0) == 1024 * kibibytes
        gpu.allow_shared(function, most)
        gpu.launch(function, (1,), (32,), [0, 0], most)
        with pytest.raises(DriverError, match="INVALID_VALUE"):
            gpu.allow_shared(function, most + 1)


@pytest.mark.parametrize(
    ("settings", "error"), [({"capability": 75}, "INVALID_PTX"), ({"driver_version": 11070}, "PTX_VERSION")]
)
def test_module_too_new(settings, error):
    with Simulator(**settings) as gpu, pytest.raises(DriverError, match=error):
        gpu.load(kernel(""), "probe")


def test_memory_runs_out_and_is_counted():
    with Simulator(memory=1000) as gpu:
        calls, pointer = gpu.call_count("cuMemAlloc_v2"), gpu.allocate(600)
        with pytest.raises(DriverError, match="OUT_OF_MEMORY"):
            gpu.allocate(401)
        assert gpu.library.cuda_sim_live_objects() == 1
        gpu.free(pointer)
        gpu.allocate(1000)
        assert gpu.call_count("cuMemAlloc_v2") == calls + 3
        with pytest.raises(DriverError, match="INVALID_VALUE"):
            gpu.free(pointer)


def test_copy_past_an_allocation(gpu):
    with pytest.raises(DriverError, match="INVALID_VALUE"):
        gpu.download(gpu.upload(np.zeros(4, np.uint8)), 5, np.uint8)


def test_work_happens_only_when_something_waits(gpu):
    stream, other = (gpu.create("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    source, target, device = pinned(gpu, 1), pinned(gpu, 0), gpu.allocate(128)
    gpu.call("cuMemcpyHtoDAsync_v2", device, source, 128, stream)
    gpu.call("cuMemcpyDtoHAsync_v2", target, device, 128, stream)
    increment(gpu, target, stream)
    source[:] = 5
    gpu.call("cuStreamSynchronize", other)
    gpu.call("cuStreamSynchronize", 0)
    assert not target.any()
    gpu.call("cuStreamSynchronize", stream)
    assert (target == 6).all()


def test_pageable_source_is_staged_at_once(gpu):
    source = np.ones(8, np.uint32)
    device = gpu.upload(source)
    source[:] = 2
    gpu.call("cuMemsetD32Async", device, 0x01020304, 2, 0)
    assert gpu.download(device, 3, np.uint32).tolist() == [0x01020304, 0x01020304, 1]


def test_blocking_streams_are_ordered_with_the_default_stream(gpu):
    stream, array = gpu.create("cuStreamCreate", 0), pinned(gpu, 0)
    for each in (stream, 0, stream):
        increment(gpu, array, each)
    gpu.call("cuStreamSynchronize", stream)
    assert (array == 3).all()


def test_event_releases_only_the_work_before_it(gpu):
    first, second = (gpu.create("cuStreamCreate", NON_BLOCKING) for _ in range(2))
    event, array, elapsed = gpu.create("cuEventCreate", 0), pinned(gpu, 0), np.ones(1, np.float32)
    increment(gpu, array, first)
    gpu.call("cuEventRecord", event, first)
    increment(gpu, array, first)
    with pytest.raises(DriverError, match="NOT_READY"):
        gpu.call("cuEventElapsedTime", elapsed, event, event)
    gpu.call("cuStreamWaitEvent", second, event, 0)
    gpu.call("cuStreamSynchronize", second)
    assert (array == 1).all()
    gpu.call("cuEventElapsedTime", elapsed, event, event)
    assert elapsed == 0
    with pytest.raises(DriverError, match="NOT_READY"):
        gpu.call("cuStreamQuery", first)
    gpu.call("cuStreamQuery", first)
    assert (array == 2).all()


def test_graph_replays_what_was_captured(gpu):
    stream, array, graph = gpu.create("cuStreamCreate", NON_BLOCKING), pinned(gpu, 0), ctypes.c_uint64()
    gpu.call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
    increment(gpu, array, stream)
    increment(gpu, array, stream)
    gpu.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    executable = gpu.create("cuGraphInstantiateWithFlags", graph, 0)
    gpu.call("cuGraphDestroy", graph)
    gpu.synchronize()
    launches = gpu.call_count("cuGraphLaunch")
    for _ in range(3):
        gpu.call("cuGraphLaunch", executable, stream)
    assert not array.any()
    gpu.synchronize()
    assert (array == 6).all()
    assert gpu.call_count("cuGraphLaunch") == launches + 3


@pytest.mark.parametrize("action", ["allocate", "wait"])
def test_capture_is_invalidated(gpu, action):
    stream = gpu.create("cuStreamCreate", NON_BLOCKING)
    gpu.call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
    with pytest.raises(DriverError, match="CAPTURE_UNSUPPORTED"):
        gpu.allocate(4) if action == "allocate" else gpu.call("cuStreamSynchronize", stream)
    with pytest.raises(DriverError, match="CAPTURE_INVALIDATED"):
        gpu.call("cuStreamEndCapture", stream, ctypes.byref(ctypes.c_uint64()))


def test_module_unloaded_before_its_kernel_runs(gpu, capfd):
    module = gpu.create("cuModuleLoadData", kernel("").encode())
    gpu.launch(gpu.create("cuModuleGetFunction", module, b"probe"), (1,), (32,), [0, 0])
    gpu.call("cuModuleUnload", module)
    with pytest.raises(DriverError, match="LAUNCH_FAILED"):
        gpu.synchronize()
    assert "unloaded" in capfd.readouterr().err
