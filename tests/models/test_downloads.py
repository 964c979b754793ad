"""Files as ONNX Runtime's optimizer and quantizers write them, which must open with no flags."""

import pytest
from fetched import model_path
from models import example_inputs, relative_error

pytest.importorskip("onnxruntime")

from suites import DOWNLOADS, QUANTIZED_MARGIN, Case, reference

pytestmark = pytest.mark.full
TOLERANCE = 1e-4
FLOAT_FORMS = ("optimized", "int4", "int4-qdq")  # in which no activation is rounded


def peer_output(path, feeds):
    """Of the graph as it is written, since ONNX Runtime would round the activations of 4-bit QDQ."""
    return reference(Case(path.stem, path, feeds, []))[0][0]


@pytest.mark.parametrize(("name", "form"), [(name, form) for name in DOWNLOADS for form in DOWNLOADS[name]])
def test_a_file_matches_onnx_runtime(cpu_compiler, name, form):
    """Two right roundings differ, so where activations are rounded, both are measured against the f32 model."""
    path = model_path(name, form)
    module = cpu_compiler.compile(path)
    for shape in [(1, 128), (3, 17)] if name == "minilm" else [()]:
        feeds = example_inputs(name, *shape)
        actual, peer = next(iter(module.run(feeds).values())), peer_output(path, feeds)
        if form in FLOAT_FORMS:
            assert relative_error(actual, peer) <= TOLERANCE
        else:
            exact = peer_output(model_path(name), feeds)
            assert relative_error(actual, exact) <= QUANTIZED_MARGIN * relative_error(peer, exact)
    module.path.unlink()


@pytest.mark.parametrize("device", ["opencl"], indirect=True)
def test_optimized_minilm_on_opencl(compiler):
    path, feeds = model_path("minilm", "optimized"), example_inputs("minilm", 2, 19)
    (actual,) = compiler.compile(path).run(feeds).values()
    assert relative_error(actual, peer_output(path, feeds)) <= TOLERANCE


@pytest.mark.parametrize("name", ["minilm", "bert"])
def test_optimizing_adds_at_most_two_dispatches(cpu_compiler, name):
    """Those count each item's tokens, and make a mask of the counts again."""
    plain, optimized = (cpu_compiler.compile(model_path(name, form)) for form in (None, "optimized"))
    assert optimized.dispatches() <= plain.dispatches() + 2
    for module in (plain, optimized):
        module.path.unlink()
