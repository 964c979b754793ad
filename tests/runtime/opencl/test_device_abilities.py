"""What the runtime makes of a device's extensions and limits, and how little it asks of the host."""

import re

import numpy as np
import pytest
from harness import Graph, normal, small_integers, tilewright
from harness.opencl_drivers import two_kernels


def reductions():
    g = Graph()
    g.output(g.op("Softmax", g.given(normal(5, 300))))
    q, k, v = (g.given(x) for x in normal(3, 2, 19, 16))
    g.output(g.op("MatMul", g.op("Softmax", g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1]))), v))
    return g


@pytest.mark.parametrize(
    ("settings", "shuffles"),
    [
        ({}, True),
        ({"TILEWRIGHT_OPENCL_FORM": "source"}, True),
        ({"IMITATE": "no-subgroups"}, False),
        ({"IMITATE": "narrow-subgroups"}, False),
    ],
    ids=["spirv", "source", "none", "narrow"],
)
def test_subgroups_are_used_only_where_they_are_wide_enough(driver, settings, shuffles):
    if "Intel(R) OpenCL" not in driver.listing():
        pytest.skip("this needs a driver that is known to have subgroups")
    g = reductions()
    driver.check(driver.compiler.compile(g), g, **settings)
    assert ["_subgroups" in name for name in driver.calls("launch")] == [shuffles] * 2


@pytest.mark.parametrize("form", ["auto", "source"])
def test_f16_halves_the_weights_and_needs_no_extension(driver, form):
    g = Graph()
    g.output(
        g.op("MatMul", g.op("Relu", g.op("MatMul", g.given(normal(40, 64)), normal(64, 96))), normal(96, 32))
    )
    full, half = (driver.compiler.compile(g, "--precision", precision) for precision in ("f32", "f16"))
    (wide,), (narrow,) = (module.descriptor()["targets"] for module in (full, half))
    assert (narrow["precision"], 2 * narrow["weight_bytes"]) == ("f16", wide["weight_bytes"])
    assert narrow["arena_bytes"] < wide["arena_bytes"]
    (actual,) = driver.under(half, IMITATE="no-subgroups", TILEWRIGHT_OPENCL_FORM=form).run(g.feeds).values()
    (expected,) = g.reference(g.feeds).values()
    assert 1e-5 < np.linalg.norm(actual - expected) / np.linalg.norm(expected) < 1e-3


def test_auto_takes_an_opencl_gpu_but_not_an_opencl_cpu(driver):
    if ", a GPU" in driver.listing():
        pytest.skip("there is a real OpenCL GPU")
    path = driver.compiler.compile(two_kernels(), "--target", "cpu:native,opencl").path
    for trait, chosen in ("", "cpu"), ("gpu", "opencl:0"):
        environment = driver.device.environment | {"IMITATE": trait, "TILEWRIGHT_DEVICE": "auto"}
        assert f"device: {chosen} " in tilewright("bench", path, environment=environment).stderr


def test_weights_are_split_at_the_largest_allocation(driver):
    g = Graph()
    rows = g.given(np.int64([0, 49, 17]))
    for seed in range(5):
        g.output(g.op("Gather", small_integers(50, 256, seed=seed), rows))
    driver.check(driver.compiler.compile(g), g, IMITATE_ALLOCATION="110000")
    assert sum(int(size) > 50000 for size in driver.calls("buffer")) == 3


def many_live_tensors(is_sized_by_data):
    """Products of three widths, each of which is read again at the end. A row of them takes 1,536 bytes."""
    g = Graph()
    x = g.given(small_integers(100, 8), ["rows", 8])
    if is_sized_by_data:
        x = g.op("Compress", x, g.given(np.arange(100) % 10 > 0, ["rows"]), axis=0)
    hidden = [g.op("MatMul", x, small_integers(8, width, seed=i)) for i, width in enumerate([32, 64, 96] * 2)]
    g.output(g.op("MatMul", g.op("Concat", *hidden[::2], axis=1), small_integers(192, 2)))
    g.output(g.op("ReduceMax", g.op("Concat", *hidden, axis=1), [1]))
    return g


@pytest.mark.parametrize("is_sized_by_data", [False, True])
def test_the_arena_is_split_at_the_largest_allocation(driver, is_sized_by_data):
    g = many_live_tensors(is_sized_by_data)
    module = driver.compiler.compile(g)
    driver.check(module, g)
    whole = max(map(int, driver.calls("buffer")))
    for limit in whole - 1, 77000:
        assert limit < whole
        driver.check(module, g, IMITATE_ALLOCATION=str(limit))
    message = driver.under(module, IMITATE_ALLOCATION="20000").error(g.feeds)
    assert re.search(r"\d+ bytes are over the device's largest allocation, 20000", message)


def test_kernels_fit_the_smallest_limit_on_arguments(driver):
    g = Graph()
    g.output(g.op("Sum", *(g.given(small_integers(3, seed=i), [f"size{i % 2}"]) for i in range(100))))
    module = driver.compiler.compile(g)
    driver.check(module, g, IMITATE_ARGUMENTS="1024")
    assert "bytes of arguments, and the device allows 256" in driver.under(
        module, IMITATE_ARGUMENTS="256"
    ).error(g.feeds)


def test_weights_go_up_once_and_each_run_waits_once(driver):
    g = Graph()
    g.output(
        g.op("Relu", g.op("Gather", normal(50, 32), g.given(np.int64([1, 2, 3])))),
        g.op("Exp", g.given(normal(5))),
    )
    module = driver.under(driver.compiler.compile(g))
    tilewright("bench", module.path, "--device", "opencl", environment=module.device.environment)
    runs = len(driver.calls("launch")) // module.dispatches()
    assert runs > 1
    assert driver.calls("write").count(str(50 * 32 * 4)) == 1
    assert len(driver.calls("wait")) == 1 + runs
    assert len(driver.calls("buffer")) < 10
