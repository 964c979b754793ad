"""Mesa's drivers for AMD's and Intel's GPUs build the shaders, for cards that are not there. Nothing runs."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import stream_graphs
from harness import BUILD, ROOT, Compiler, Device, Graph, normal, small_integers, tilewright
from harness.deep_products import product
from kernel_kinds import KINDS

pytestmark = pytest.mark.full
MESA = Path(os.environ.get("TILEWRIGHT_TEST_MESA", "/missing"))


@dataclass(frozen=True)
class Chip:
    driver: str
    model: str  # RADV's name for it, or its PCI device number
    target: str


CHIPS = {
    "rdna3": Chip("radeon", "navi31", "vulkan:rdna3"),
    "rdna2": Chip("radeon", "navi21", "vulkan:plain"),
    "polaris": Chip("radeon", "polaris10", "vulkan:plain"),
    "alchemist": Chip("intel", "56a0", "vulkan:xmx8"),
    "battlemage": Chip("intel", "e20b", "vulkan:xmx16"),
    "tiger-lake": Chip("intel", "9a49", "vulkan:plain"),
}


@pytest.fixture(scope="session")
def absent_intel_gpu(tmp_path_factory):
    if not (MESA.exists() and Path("/usr/include/xf86drm.h").exists()):
        pytest.skip(
            "TILEWRIGHT_TEST_MESA names no folder with Mesa's drivers, or libdrm-dev is not installed"
        )
    library, source = (
        tmp_path_factory.mktemp("intel") / "absent.so",
        ROOT / "tests/runtime/vulkan/absent_intel_gpu.c",
    )
    subprocess.run(["cc", "-shared", "-fPIC", "-I/usr/include/libdrm", source, "-o", library], check=True)
    return library


class Card:
    def __init__(self, chip, preloaded, folder):
        self.chip, self.compiler = chip, Compiler(Device("vulkan", chip.target), folder)
        self.environment = {
            "VK_DRIVER_FILES": str(MESA / "share/vulkan/icd.d" / f"{chip.driver}_icd.json"),
            "LD_LIBRARY_PATH": str(next(MESA.glob("lib/*-linux-gnu"))),
            "MESA_SHADER_CACHE_DISABLE": "true",
            "TILEWRIGHT_CACHE_SIZE": "0",
        }
        if chip.driver == "radeon":
            self.environment |= {"RADV_FORCE_FAMILY": chip.model, "RADV_DEBUG": "cs,asm,shaderstats"}
        else:
            self.environment |= {"ABSENT_GPU": chip.model, "LD_PRELOAD": str(preloaded), "INTEL_DEBUG": "cs"}

    def build(self, model, *flags):
        """What the driver prints of each kernel, by name."""
        command = [
            BUILD / "tests" / "runtime-vulkan_build_pipelines",
            self.compiler.compile(model, *flags).path,
        ]
        result = subprocess.run(
            command, env=os.environ | self.environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stderr[-2000:]
        return dict(
            re.findall(r"^building (\w+) (.*?)(?=^building|\Z)", result.stderr, re.DOTALL | re.MULTILINE)
        )


@pytest.fixture(params=CHIPS)
def card(request, absent_intel_gpu, tmp_path):
    return Card(CHIPS[request.param], absent_intel_gpu, tmp_path)


def spills(listing):
    """Of the last width that was compiled, which is the one that Intel's driver keeps."""
    return int(re.findall(r"(?:Spilled VGPRs: |cycles\. )(\d+)", listing)[-1])


def test_the_card_gets_its_variant(card):
    assert (
        f"(--target {card.chip.target}), a GPU" in tilewright("devices", environment=card.environment).stdout
    )


@pytest.mark.parametrize("card", ["rdna3", "alchemist"], indirect=True)
def test_every_kind_of_kernel_builds(card):
    for _, graph, *flags in KINDS.values():
        assert card.build(graph(), *flags)


def large_product():
    g = Graph()
    g.output(
        g.op(
            "Relu", g.op("Gemm", g.given(small_integers(2048, 512)), small_integers(512, 1024), normal(1024))
        )
    )
    return g


def product_of_bytes(rows=2048, columns=1024, depth=512):
    g = Graph()
    g.output(
        g.op(
            "MatMulInteger",
            g.given(np.ones((rows, depth), np.uint8)),
            small_integers(depth, columns).astype(np.int8),
        )
    )
    return g


def attention(dtype=np.float32, **attributes):
    g = Graph(opset=23)
    g.output(
        g.op("Attention", *(g.given(normal(4, 12, 512, 64, dtype=dtype)) for _ in range(3)), **attributes)
    )
    return g


@pytest.mark.parametrize(
    ("graph", "precision"),
    [(large_product, "f32"), (large_product, "f16"), (product_of_bytes, "f32"), (attention, "f16")],
)
def test_products_use_the_matrix_unit(card, graph, precision):
    kernels = card.build(graph(), "--precision", precision)
    products = {
        name: listing for name, listing in kernels.items() if name.startswith(("contract", "attention"))
    }
    assert products
    with_matrices = {name for name, listing in products.items() if re.search("v_wmma|dpas", listing)}
    is_narrow = precision == "f16" or graph is product_of_bytes
    # A head of 64 takes too many registers for the matrices of subgroups of 8.
    is_too_wide = graph is attention and card.chip.target == "vulkan:xmx8"
    expects_them = is_narrow and card.chip.target != "vulkan:plain" and not is_too_wide
    assert with_matrices == (set(products) if expects_them else set())
    assert not {name for name, listing in products.items() if spills(listing)}


def convolutions():
    g = Graph()
    x = g.given(np.zeros((8, 3, 56, 56), np.float32))
    for weights in normal(64, 3, 3, 3), normal(64, 64, 3, 3), normal(64, 64, 1, 1):
        x = g.op("Relu", g.op("Conv", x, weights, auto_pad="SAME_UPPER"))
    g.output(x)
    return g


OTHER_SHAPES = {
    "few-tiles": lambda: product(384, 128, 384, dtype=np.float16),
    "more-tiles": lambda: product(384, 512, 384, dtype=np.float16),
    "ragged": lambda: product(517, 1001, 1003, dtype=np.float16),
    "few-tiles-of-bytes": lambda: product_of_bytes(128, 384, 768),
    "packed": lambda: stream_graphs.blocked(512, 512, 1024),
    "convolutions": convolutions,
    "causal": lambda: attention(np.float16, is_causal=1),
}


@pytest.mark.parametrize("card", ["rdna3", "alchemist", "battlemage"], indirect=True)
@pytest.mark.parametrize("shape", OTHER_SHAPES)
def test_other_shapes_do_not_spill(card, shape):
    kernels = card.build(OTHER_SHAPES[shape](), "--precision", "f16")
    assert kernels
    assert not {name for name, listing in kernels.items() if spills(listing)}
