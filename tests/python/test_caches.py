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
