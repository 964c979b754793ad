"""Oclgrind runs the source, and reports each race and each access out of bounds. It has no subgroups, so the
variants that shuffle are left to the CUDA simulator, which checks the same generators."""

import re

import pytest
from harness import assert_matches, normal, tilewright
from harness.opencl_drivers import oclgrind
from kernel_kinds import KINDS, one_op, product

SLOW_KINDS = ["product-largest-tile", "product-split", "rows-split"]


@pytest.fixture
def checker(watch, tmp_path):
    return watch(oclgrind(tmp_path))


def findings(checker, module, graph, **settings):
    report = module.path.with_suffix(".findings")
    report.write_text("")
    module = checker.under(module, OCLGRIND_LOG=str(report), TILEWRIGHT_CACHE_SIZE="0", **settings)
    return module.run(graph.feeds), report.read_text()


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.full] * (k in SLOW_KINDS)) for k in KINDS]
)
def test_no_race_and_no_bad_access(checker, kind):
    pattern, make, *flags = KINDS[kind]
    graph = make()
    # Planned together, the tensors would share a buffer, and an access past one would land in the next.
    module = checker.compiler.compile(graph, "--disable-pass", "plan-memory", *flags)
    results, report = findings(checker, module, graph)
    assert report == ""
    assert any(re.match(pattern, name) for name in checker.calls("launch")), checker.calls("launch")
    for name, expected in graph.reference(graph.feeds).items():
        assert_matches(results[name], expected, name, rtol=1e-3 if expected.dtype == "float16" else 1e-4)


@pytest.mark.parametrize(
    "graph",
    [product(8, 8, 20), one_op("Softmax", normal(1, 128)), KINDS["transposed"][1]()],
    ids=["product", "rows", "transposed"],
)
def test_each_barrier_is_missed_when_it_is_removed(checker, graph, tmp_path):
    module = checker.compiler.compile(graph)
    tilewright("inspect", module.path, "--extract", tmp_path / "code")
    sources = [path.read_text() for path in (tmp_path / "code").glob("*.cl")]
    (baseline,) = (source for source in sources if "_subgroups" not in source)
    assert "barrier(" in baseline
    for barrier in range(baseline.count("barrier(")):
        _, report = findings(
            checker, module, graph, IMITATE_LOST_BARRIER=str(barrier), OCLGRIND_MAX_ERRORS="3"
        )
        assert "data race at local memory" in report, barrier
