"""What a session and its outputs hold follows what they need."""

import pytest

SETUP = """
import os, sys
import numpy as np
import tilewright as tw
from harness import Graph

def resident_mib():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * os.sysconf("SC_PAGESIZE") >> 20
"""

KEPT_OUTPUTS = """
g = Graph()
g.output(g.op("Neg", g.input("x", ["n"])))
session = tw.InferenceSession(g.model(), device="cpu")
large, kept, addresses = np.ones(1 << 20, np.float32), [], set()
before = resident_mib()
for i in range(100):
    addresses.add(session.run(None, {"x": large})[0].ctypes.data)
    kept += session.run(None, {"x": np.full(4, i, np.float32)})
assert resident_mib() < before + 40
assert len(addresses) == 1
assert [y[3] for y in kept] == [-i for i in range(100)]
"""

SCRATCH = """
g = Graph()
x = g.input("x", ["n", 1])
rows = g.op("NonZero", g.op("Squeeze", x, [1])) if sys.argv[1] == "from data" else g.op("Transpose", x)
square = g.op("Mul", x, g.op("Cast", rows, to=1))
g.output(g.op("ReduceMax", g.op("CumSum", square, 1), keepdims=0))
session = tw.InferenceSession(g.model(), device="cpu", dims={"n": (0, 5000 if sys.argv[1] == "bounded" else None)})

def run(n):
    return session.run(None, {"x": np.ones((n, 1), np.float32)})[0]

expected, before = run(5), resident_mib()
run(4000)
assert resident_mib() > before + 50
assert all(run(5) == expected for _ in range(8))
assert resident_mib() < before + 15
"""

GENERATION = """
g = Graph()
token, names = g.input("token", [1, 4, "new", 64]), [f"past{i}" for i in range(48)]
g.output(*(g.op("Concat", g.input(name, [1, 4, "past", 64]), token, axis=2) for name in names))
session = tw.InferenceSession(g.model(), device="cpu", threads=1)
feed = {name: np.zeros((1, 4, 0, 64), np.float32) for name in names} | {"token": np.ones((1, 4, 4, 64), np.float32)}
before = resident_mib()
for _ in range(500):
    present = session.run(None, feed)
    assert resident_mib() - before < 1.15 * sum(each.nbytes for each in present) / 2**20 + 5
    feed.update(zip(names, present))
del feed, present
assert resident_mib() < before + 5
"""


def test_a_growing_cache_takes_little_more_than_its_size(python):
    python(code=SETUP + GENERATION)


def test_a_small_output_does_not_keep_a_large_buffer(python):
    python(code=SETUP + KEPT_OUTPUTS)


@pytest.mark.parametrize("sizes", ["unbounded", "bounded", "from data"])
def test_scratch_shrinks(python, sizes):
    python(sizes, code=SETUP + SCRATCH)
