"""Products of whole numbers that are deep enough to fill two stages of shared memory in turn."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

from .arrays import codes, small_integers
from .graph import Graph


def product(depth, rows=40, columns=24, transposed="", shapes=(None, None), dtype=np.float32):
    g = Graph()
    left = small_integers(*(rows, depth)[:: -1 if "a" in transposed else 1], dtype=dtype)
    right = small_integers(*(depth, columns)[:: -1 if "b" in transposed else 1], dtype=dtype)
    operands = (g.given(x, shape) for x, shape in zip((left, right), shapes, strict=True))
    flags = {"transA": int("a" in transposed), "transB": int("b" in transposed)}
    g.output(g.op("Gemm", *operands, small_integers(1, dtype=dtype), **flags))
    return g


def of_bytes(depth):
    g, left, right = Graph(), codes(40, depth), codes(depth, 24, dtype=np.int8)
    g.expect(g.op("MatMulInteger", g.given(left), right), left.astype(np.int32) @ right.astype(np.int32))
    return g


def convolution(channels):
    g, weights = Graph(), small_integers(24, channels, 3, 3)
    g.output(g.op("Conv", g.given(small_integers(1, channels, 7, 7)), weights, pads=[1] * 4))
    return g


def of_any_size():
    return product(64, shapes=(["m", "k"], ["k", "n"]))


def of_any_blocks():
    """Its depth is a multiple of two steps."""
    g = Graph()
    left = g.given(small_integers(40, 1, 64), [40, "blocks", 64])
    right = g.given(small_integers(24, 1, 64), [24, "blocks", 64])
    g.output(g.op("Einsum", left, right, equation="mbk,nbk->mn"))
    return g


def runs_with(*shapes):
    return [{f"input{i}": small_integers(*shape) for i, shape in enumerate(run)} for run in shapes]


@dataclass
class Case:
    graph: Callable[[], Graph]
    ahead: int  # the steps that are held in registers, with mma.sync's shapes
    is_slow: bool = True
    flags: tuple[str, ...] = ()
    runs: list[dict[str, np.ndarray]] = field(default_factory=list)


CASES = {
    "two-steps": Case(lambda: product(64), 1),
    "four-steps": Case(lambda: product(128), 2, is_slow=False),
    "five-steps": Case(lambda: product(160, transposed="a"), 1),
    "nine-steps": Case(lambda: product(288, transposed="b", dtype=np.float16), 3),
    "long-steps": Case(lambda: product(384, dtype=np.float16), 2),
    "ragged-three-steps": Case(lambda: product(65), 1),
    "ragged-four-steps": Case(lambda: product(101, 33, 31, "ab"), 2),
    "ragged-nine-steps": Case(lambda: product(264), 3, is_slow=False),
    "bytes-three-steps": Case(lambda: of_bytes(130), 1),
    "bytes-four-steps": Case(lambda: of_bytes(256), 2),
    "bytes-nine-steps": Case(lambda: of_bytes(528), 3),
    "windows": Case(lambda: convolution(32), 3),
    "straddled-windows": Case(lambda: convolution(20), 2),
    "any-size": Case(
        of_any_size,
        1,
        flags=("--dim", "k=64..999", "--dim", "m=17..99", "--dim", "n=17..99"),
        runs=runs_with(*(((m, k), (k, n)) for m, k, n in [(17, 64, 33), (65, 65, 17), (33, 199, 40)])),
    ),
    "any-blocks": Case(
        of_any_blocks,
        2,
        flags=("--dim", "blocks=1..3"),
        runs=runs_with(*(((40, blocks, 64), (24, blocks, 64)) for blocks in (1, 2, 3))),
    ),
}
each_case = pytest.mark.parametrize(
    "case",
    [pytest.param(case, id=name, marks=[pytest.mark.full] * case.is_slow) for name, case in CASES.items()],
)


def best_target(module):
    """It is a plainer one than was asked for where both would have the same code."""
    return module.descriptor()["targets"][0]["name"]


def check_exactly(compiler, case, *flags):
    """Returns the module, and the steps in a turn of each product's loop. That is 0 unless it alternates."""
    folder = compiler.folder / "ir"
    flags += ("--precision", "f16", "--dump-ir", folder, *case.flags)
    module = compiler.check(case.graph(), *case.runs, flags=flags, rtol=0, atol=0)
    (dump,) = folder.glob(f"*-{best_target(module).replace(':', '-')}-generate-kernels.mlir")
    loops = re.findall(
        r"gpu\.func @contract.*?^( +)%\S+ = scf\.for(.*?)^\1}", dump.read_text(), re.DOTALL | re.MULTILINE
    )
    return module, {body.count("gpu.barrier") for _, body in loops}
