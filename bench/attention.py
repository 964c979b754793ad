"""Times attention alone on one CPU thread, and gives its share of the FMA peak.

Only the two products count as work, and under a causal mask only the half of them that is seen.
"""

import argparse
import itertools
import math
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from bindings import compile_module, execute
from cpu import build_peak_program, counts, list_of
from engines import open_tilewright
from models import relative_error
from sweep_case import Array, Case

HEADS, LINE_BYTES, TOLERANCE = 12, 64, 2e-6
MASKS = {
    "none": "no mask",
    "keys": "a number for each key",
    "full": "a number for each query and key",
    "causal": "causal",
}


def attention_case(length: int, depth: int, mask: str) -> Case:
    """The heads lie side by side in each token's row, as projections leave them."""
    case = Case(np.random.default_rng(0), "float32", is_large=True, is_dynamic=False)
    query, key, value = (case.input((1, length, HEADS * depth), -1, 1) for _ in range(3))
    shapes = {"keys": (1, 1, 1, length), "full": (1, 1, length, length)}
    added = [case.input(shapes[mask])] if mask in shapes else []
    heads = {"q_num_heads": HEADS, "kv_num_heads": HEADS}
    case.op("Attention", query, key, value, *added, is_causal=int(mask == "causal"), **heads)
    return case


def aligned(array: Array) -> Array:
    """To a cache line, as a tensor inside a model is."""
    memory = np.empty(array.nbytes + LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def first_head(case: Case, depth: int, mask: str) -> Array:
    query, key, value, *added = (each.astype(np.float64) for each in case.feeds.values())
    scores = query[0, :, :depth] @ key[0, :, :depth].T / math.sqrt(depth) + sum(each[0, 0] for each in added)
    weights = np.tril(np.exp(scores)) if mask == "causal" else np.exp(scores)
    return np.asarray(weights / weights.sum(1, keepdims=True) @ value[0, :, :depth])


def best_seconds(length: int, depth: int, mask: str, options: argparse.Namespace, folder: Path) -> float:
    case = attention_case(length, depth, mask)
    onnx.save(case.model(), folder / "model.onnx")
    module = compile_module(folder / "model.onnx", folder / f"{length}-{depth}-{mask}.twm", options.target)
    run = open_tilewright(module, 1, {})({name: aligned(each) for name, each in case.feeds.items()})
    if (error := relative_error(run()[0][0, :, :depth], first_head(case, depth, mask))) > TOLERANCE:
        raise SystemExit(f"error: wrong outputs: the relative error is {error:.2e}")
    best, end = math.inf, time.thread_time() + options.seconds
    while (start := time.thread_time()) < end:
        run()
        best = min(best, time.thread_time() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--lengths", type=counts, default="128,197,512,1500", help="of the queries and the keys")
    add("--depths", type=counts, default="32,64", help="of a head")
    add(
        "--masks", type=list_of(MASKS), default=",".join(MASKS), help="; ".join(map(": ".join, MASKS.items()))
    )
    add("--target", default="cpu:native", help="one variant")
    add("--peak", type=float, help="in GFLOP/s, for a variant with narrower vectors than the processor has")
    add("--seconds", type=float, default=0.5, help="for each case, whose best run counts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        peak_program = build_peak_program(Path(folder))
        titles = ["Head", "Length", "Peak, GFLOP/s", *(MASKS[mask].capitalize() for mask in options.masks)]
        print("|", " | ".join(titles), "|")
        print("| ---: " * len(titles) + "|")
        for depth, length in itertools.product(options.depths, options.lengths):
            peak = options.peak or float(execute(peak_program, 1))  # the clock drifts
            cells = [f"{peak:.0f}"]
            for mask in options.masks:
                scores = HEADS * length * ((length + 1) / 2 if mask == "causal" else length)
                seconds = best_seconds(length, depth, mask, options, Path(folder))
                cells.append(f"{4e-9 * scores * depth / seconds / peak:.0%}")
            print(f"| {depth} | {length} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
