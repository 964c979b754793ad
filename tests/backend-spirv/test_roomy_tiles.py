"""A large f32 product has a variant whose threads hold twice the sums, which only NVIDIA's GPUs take."""

import numpy as np
import pytest
import stream_graphs
from harness import Graph, small_integers
from harness.arrays import codes
from harness.deep_products import product
from harness.vulkan_drivers import IMITATION, Imitation

VENDORS = {"nvidia": 0x10DE, "amd": 0x1002, "intel": 0x8086}
FULL = pytest.mark.full


class OpenCLCard:
    def __init__(self, driver, form):
        self.driver, self.form = driver, form

    def compile(self, g, *flags):
        return self.driver.compiler.compile(g, "--target", "opencl:plain", *flags)

    def under(self, module, vendor, kind="gpu"):
        settings = {"IMITATE_VENDOR": str(VENDORS[vendor]), "TILEWRIGHT_OPENCL_FORM": self.form}
        return self.driver.under(module, IMITATE=kind, **settings)

    def ran_roomy(self):
        return any("_roomy" in name for name in self.driver.calls("launch"))


class VulkanCard(Imitation):
    def compile(self, g, *flags):
        return self.compiler.compile(g, "--target", "vulkan:plain", *flags)

    def ran_roomy(self):
        return bool(self.calls("roomy"))


@pytest.fixture
def card(request, compiler):
    if compiler.device.kind == "opencl":
        return OpenCLCard(request.getfixturevalue("driver"), "source")  # as NVIDIA's driver needs
    if not (IMITATION / "libvulkan.so.1").exists():
        pytest.skip("the imitation is not built: it needs libvulkan1 and -DTW_TESTS=ON")
    return VulkanCard(compiler)


on_both = pytest.mark.parametrize("device", ["opencl", "vulkan"], indirect=True)


def takes_roomy(card, module, g, vendor="nvidia", feeds=None, atol=0):
    feeds = feeds or g.feeds
    card.under(module, vendor).check(feeds, g.reference(feeds), rtol=0, atol=atol)
    return card.ran_roomy()


@on_both
@pytest.mark.parametrize("vendor", ["nvidia", "amd", pytest.param("intel", marks=FULL)])
def test_only_nvidia_takes_it(card, vendor):
    g = product(41, 1021, 1020)
    assert takes_roomy(card, card.compile(g), g, vendor) == (vendor == "nvidia")


@FULL
def test_its_spirv_for_opencl_is_right_too(spirv_driver):
    card, g = OpenCLCard(spirv_driver, "auto"), product(48, 1021, 1020)
    assert takes_roomy(card, card.compile(g), g)


@FULL
def test_a_processor_of_nvidias_does_not_take_it(driver):
    if ", a GPU" in driver.listing():
        pytest.skip("there is a real OpenCL GPU")
    card, g = OpenCLCard(driver, "source"), product(32, 1024, 1024)
    card.under(card.compile(g), "nvidia", kind="").check(g.feeds, g.reference(g.feeds))
    assert not card.ran_roomy()


def of_bytes():
    g, left, right = Graph(), codes(1021, 80), codes(80, 1024, dtype=np.int8)
    g.expect(g.op("MatMulInteger", g.given(left), right), left.astype(np.int32) @ right.astype(np.int32))
    return g


def convolution():
    """The second layer reads channels that lie side by side."""
    g = Graph()
    hidden = g.op("Conv", g.given(small_integers(2, 2, 64, 64)), small_integers(16, 2, 1, 1))
    g.output(g.op("Conv", g.op("Relu", hidden), small_integers(128, 16, 2, 3), pads=[1, 1, 0, 1]))
    return g


def batched():
    g = Graph()
    g.output(g.op("MatMul", g.given(small_integers(64, 127, 36)), g.given(small_integers(64, 36, 124))))
    return g


GRAPHS = {
    "two-steps": lambda: product(32, 1024, 1024),
    "left-transposed": lambda: product(49, 1020, 1020, "a"),
    "right-transposed": lambda: product(100, 1021, 1021, "b"),
    "tall": lambda: product(48, 16380, 64),
    "stored-in-f16": lambda: product(72, 1024, 1016, dtype=np.float16),
    "bytes": of_bytes,
    "convolution": convolution,
    "batched": batched,
}


@FULL
@on_both
@pytest.mark.parametrize("name", GRAPHS)
def test_results_are_exact(card, name):
    g = GRAPHS[name]()
    assert takes_roomy(card, card.compile(g), g)


@FULL
@on_both
def test_packed_weights(card):
    g = stream_graphs.blocked(1021, 96, 1024, np.float32, zeros=True)
    g.expected = {name: result.astype(np.float32) for name, result in g.expected.items()}
    assert takes_roomy(card, card.compile(g), g, atol=1e-4)


@FULL
@on_both
def test_it_serves_only_enough_rows_to_keep_a_card_busy(card):
    g = product(48, 1, 1024, shapes=(["rows", 48], None))
    module = card.compile(g)
    for rows in 768, 769:
        feeds = g.feeds | {"input0": small_integers(rows, 48)}
        assert takes_roomy(card, module, g, feeds=feeds) == (rows == 769)
