"""What the specification allows a driver to do, and the tests' usual one does not."""

import numpy as np
import pytest
from harness import Graph, normal, small_integers
from harness.opencl_drivers import two_kernels

INFINITIES, NEAREST = 2, 4
EMBEDDED = {"IMITATE_PROFILE": "EMBEDDED_PROFILE", "IMITATE_EXTENSIONS": "cles_khr_int64"}


@pytest.fixture
def shuffling_driver(driver):
    if "Intel(R) OpenCL" not in driver.listing():
        pytest.skip("this needs a driver that is known to have subgroups")
    return driver


def softmax():
    g = Graph()
    g.output(g.op("Softmax", g.given(normal(5, 300))))
    return g


def launched_subgroups(driver):
    (name,) = driver.calls("launch")
    return "_subgroups" in name


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"IMITATE_VERSION": "OpenCL 1.1 Mesa 22.3"}, "it does not support OpenCL 1.2"),
        (EMBEDDED | {"IMITATE_EXTENSIONS": ""}, "it lacks 64-bit integers"),
        (EMBEDDED | {"IMITATE_FLOATS": str(NEAREST)}, "its floats have no infinities"),
        (EMBEDDED | {"IMITATE_FLOATS": str(INFINITIES)}, "its floats do not round to the nearest"),
    ],
    ids=["old", "integers", "infinities", "rounding"],
)
def test_a_device_that_would_compute_otherwise_is_refused(driver, settings, reason):
    g = two_kernels()
    assert reason in driver.under(driver.compiler.compile(g), **settings).error(g.feeds)
    assert not driver.calls("extension")


def test_an_embedded_device_that_has_all_of_it_is_used(driver):
    g = two_kernels()
    driver.check(driver.compiler.compile(g), g, IMITATE_FLOATS=str(INFINITIES | NEAREST), **EMBEDDED)


@pytest.mark.parametrize(
    ("version", "extensions", "language", "asks_for_address"),
    [
        ("3.0 (was OpenCL 2.1)", "cl_khr_subgroup_shuffle", "-cl-std=CL3.0", False),
        ("2.0", "cl_khr_subgroups  cl_khr_subgroup_shuffle ", "-cl-std=CL2.0", True),
        ("1.2", "cl_intel_subgroups cl_khr_il_program", "plain", True),
    ],
    ids=["3.0", "2.0", "intel"],
)
def test_shuffles_are_built_from_source(shuffling_driver, version, extensions, language, asks_for_address):
    driver, g = shuffling_driver, softmax()
    settings = {"IMITATE_VERSION": f"OpenCL {version}", "IMITATE_EXTENSIONS": extensions}
    driver.check(driver.compiler.compile(g), g, **settings)
    assert launched_subgroups(driver)
    assert (driver.programs(), driver.calls("build")) == ((0, 1, 0), [language])
    assert ("clGetKernelSubGroupInfoKHR" in driver.calls("extension")) == asks_for_address


def test_an_extension_is_known_by_its_whole_name(shuffling_driver):
    driver, g = shuffling_driver, softmax()
    driver.check(driver.compiler.compile(g), g, IMITATE_EXTENSIONS="cl_khr_subgroup_shuffle_relative")
    assert not launched_subgroups(driver)


def test_a_passing_lack_of_memory_chooses_no_other_variant(shuffling_driver):
    driver, g = shuffling_driver, softmax()
    driver.check(driver.compiler.compile(g), g, IMITATE="scarce-memory", TILEWRIGHT_OPENCL_FORM="source")
    assert launched_subgroups(driver)


def tall_product():
    """Its largest tile takes 256 threads, and its last 64."""
    g = Graph()
    g.output(g.op("MatMul", g.given(small_integers(8192, 64), ["rows", 64]), small_integers(64, 40)))
    return g


@pytest.mark.parametrize(
    ("settings", "tile"),
    [
        ({}, "128x64"),
        ({"IMITATE_ITEMS": "128"}, "32x32"),
        ({"IMITATE_THREADS": "128"}, "32x32"),
        ({"IMITATE_HOARDER": "128x64"}, "32x32"),
    ],
    ids=["none", "first-dimension", "registers", "local-memory"],
)
def test_a_variant_past_a_limit_gives_way_to_the_next(driver, settings, tile):
    g = tall_product()
    driver.check(driver.compiler.compile(g), g, **settings)
    (name,) = driver.calls("launch")
    assert tile in name


def test_a_limit_that_no_variant_meets_is_named(driver):
    g = tall_product()
    module = driver.compiler.compile(g)
    for variable, limit in ("IMITATE_ITEMS", "device allows"), ("IMITATE_THREADS", "driver allows it"):
        message = driver.under(module, **{variable: "16"}).error(g.feeds)
        assert f"it needs 64 threads in a workgroup, and the {limit} 16" in message


@pytest.mark.parametrize("launch", [0, 1])
def test_a_command_that_fails_as_it_runs_fails_the_run(driver, launch):
    g = two_kernels()
    message = driver.under(driver.compiler.compile(g), IMITATE_ABORTED=str(launch)).error(g.feeds)
    assert "a command on the device failed with CL_MEM_OBJECT_ALLOCATION_FAILURE" in message


def test_no_failure_is_lost_among_thousands_of_commands(driver):
    g, turns = Graph(), 5000
    body = g.subgraph(
        lambda b, _, goes_on, x: (goes_on, b.op("Add", x, 1.0)), np.int64, bool, "f4", scalars=2
    )
    x = small_integers(3)
    g.expect(g.op("Loop", g.given(np.int64(turns)), None, g.given(x), body=body), x + turns)
    module = driver.compiler.compile(g)
    driver.check(module, g)
    assert len(driver.calls("launch")) >= turns
    for launch in 10, turns - 10:
        assert "a command on the device" in driver.under(module, IMITATE_ABORTED=str(launch)).error(g.feeds)
