"""What callers do to the caches that stay on a card, and what its driver may refuse. See test_steps.py."""

import ctypes
import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import tilewright as tw
from harness import Graph, contrib, normal

CASE, NUMBER = sys.argv[1], int(sys.argv[2])
WIDTH, INVALID_VALUE, OUT_OF_MEMORY = 16, 1, 2
NAMES = [f"{kind}{layer}" for layer in range(2) for kind in "kv"]


def two_layers():
    g = Graph()
    x = g.input("x", ["batch", "new", 2 * WIDTH])
    shared = (
        g.input("lasts", ["batch"], np.int32),
        g.input("total", [], np.int32),
        *normal(2, 1200, WIDTH // 2),
    )
    presents = []
    for names in (NAMES[:2], NAMES[2:]):
        pasts = [g.input(name, ["batch", 2, "past", WIDTH]) for name in names]
        operands = x, g.op("Tanh", x), x, *pasts, *shared
        x, *own = contrib(
            g, "GroupQueryAttention", *operands, num_heads=2, kv_num_heads=2, do_rotary=1, outputs=3
        )
        presents += own
    g.output(x, *presents)
    return g.model()


options = onnxruntime.SessionOptions()
options.log_severity_level, options.intra_op_num_threads = 3, 1
peer = onnxruntime.InferenceSession(two_layers().SerializeToString(), options)
session = tw.InferenceSession(two_layers(), device="cuda")
driver, seeds = ctypes.CDLL("libcuda.so.1"), itertools.count()


def filled(batch, length):
    return [normal(batch, 2, length, WIDTH, seed=next(seeds)) for _ in NAMES]


def step(past, new=1, on=None, **place):
    batch, _, length, _ = past[0].shape
    feeds = dict(zip(NAMES, past, strict=True)) | {
        "x": normal(batch, new, 2 * WIDTH, seed=next(seeds)),
        "lasts": np.full(batch, length + new - 1, np.int32),
        "total": np.array(length + new, np.int32),
    }
    expected = peer.run(None, {name: np.array(each) for name, each in feeds.items()})
    outputs = (on or session).run(None, feeds, **place)
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(np.asarray(actual), wanted, rtol=1e-3, atol=2e-4, strict=True)
    return outputs[1:]


def wander():
    """Each run goes on from one of the latest caches, and none may change."""
    random, other = np.random.default_rng(0), tw.InferenceSession(two_layers(), device="cuda")

    def edited(past):
        for each in past:
            if isinstance(each, np.ndarray):
                each[:, :, -1] *= 2
        held[:] = [(each, [np.array(x) for x in each]) for each, _ in held]
        return past

    def changed(change):
        return lambda past: step([change(np.asarray(each)) for each in past])

    def in_threads(past):
        with ThreadPoolExecutor(3) as pool:
            return list(pool.map(lambda _: step(step(past)), range(3)))[-1]

    moves = [
        *[lambda past: step(step(past))] * 4,
        lambda past: step(past, output_device="cuda"),
        lambda past: step(past, 3 if past[0].shape[0] == 1 else 1),
        lambda past: step(step(past, on=other), on=other),
        lambda past: step(edited(past)),
        lambda past: step([past[0], past[0], past[3], past[2]]),
        lambda past: step([np.array(past[0]), *past[1:]]),
        lambda _: step(filled(random.integers(1, 4), 0), random.integers(1, 20)),
        changed(lambda x: x[[0, 0, -1]]),
        changed(lambda x: x[:1]),
        changed(lambda x: x[-1:]),
        changed(lambda x: x[:, :, :-1]),
        changed(lambda x: x[:, ::-1]),
        in_threads,
    ]
    held, past = [], step(filled(2, 0), 5)
    for number in range(NUMBER):
        held[:] = [*held[-3:], (past, [np.array(each) for each in past])]
        start = held[random.integers(len(held))][0] if random.random() < 0.3 else past
        past = moves[number if number < len(moves) else random.integers(len(moves))](start)
        for tensors, copies in held:
            for tensor, copy in zip(tensors, copies, strict=True):
                np.testing.assert_array_equal(np.asarray(tensor), copy)


def outlive():
    before = driver.cuda_sim_live_objects()
    own = tw.InferenceSession(two_layers(), device="cuda")
    past = step(step(filled(2, 0), 5, on=own), on=own)
    copies = [np.array(each) for each in past]
    del own
    gc.collect()
    np.testing.assert_array_equal(past, copies)
    del past
    assert driver.cuda_sim_live_objects() == before


def refuse():
    """Every NUMBERth call in turn, of steps that allocate caches, build a graph, and update it for another batch."""

    def converse(on):
        for batch in (1, 2):
            past = filled(batch, 0)
            for _ in range(3):
                try:
                    past = step(past, on=on)
                except tw.Error:
                    return False
        return True

    survived = 0
    for nth in itertools.count(1, NUMBER):
        own = tw.InferenceSession(two_layers(), device="cuda")
        driver.cuda_sim_fail_call(ctypes.c_uint64(nth), INVALID_VALUE if nth % 2 else OUT_OF_MEMORY)
        survived += converse(own)
        if driver.cuda_sim_fail_call(ctypes.c_uint64(0), 0):
            break
        assert converse(own)
    assert survived > 1


def cross():
    past = filled(1, 1024 - NUMBER // 2)
    for _ in range(NUMBER):
        past = step(past)


globals()[CASE]()
