"""A decoder's cache grows in place, and every tensor that a caller holds keeps its value."""

from pathlib import Path

import pytest
from harness.cache_layers import APPENDING, OVERWRITING


@pytest.mark.parametrize("form", APPENDING + OVERWRITING)
def test_loops(python, request, device, form):
    """In a process of its own, since the driver is chosen when a process starts."""
    pytest.importorskip("onnxruntime")
    if device.name != "cpu" and form != "grouped" and not request.config.getoption("--full"):
        pytest.skip("a long test: run with --full")
    python(Path(__file__).with_name("cache_loops.py"), device.name, form, environment=device.environment)


FILLED_TAIL = """
import numpy as np
import tilewright as tw
from harness import Graph, normal

g = Graph()
kept, x = g.op("Slice", g.input("past", [2, "rows", 4]), [0], [2], [1]), g.input("x", [2, "new", 4])
g.output(g.op("Concat", kept, x, g.op("Expand", 7.0, g.op("Shape", x)), axis=1))
session = tw.InferenceSession(g.model(), device="cpu", overwrite_past=True)
past = normal(2, 0, 4)
for new in (9, 8, 7, 6):
    feeds = {"past": past, "x": normal(2, new, 4, seed=new)}
    (expected,) = g.reference(feeds).values()
    (past,) = session.run(None, feeds)
    np.testing.assert_array_equal(past, expected)
"""


def test_a_constant_after_the_new_rows_overwrites_the_old_ones(python):
    python(code=FILLED_TAIL)
