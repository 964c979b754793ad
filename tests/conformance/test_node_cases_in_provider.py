"""ONNX's node tests, through ONNX Runtime with the provider.

A case counts if ONNX Runtime passes it when it is alone.
"""

import random

import pytest
from harness.provider import open_session, run_divided
from test_node_cases import DISPUTED, check_value, load, names_in, read_tensors

BATCHES = 60


def feed_of(model, inputs):
    return {
        each.name: value for each, value in zip(model.graph.input, inputs, strict=False) if value is not None
    }


def check_results(name, results):
    for actual, wanted in zip(results, read_tensors(name)[1], strict=True):
        check_value(name, actual, wanted)


def passes_alone(name, model, feed):
    try:
        check_results(name, open_session(model, False, log_severity_level=4).run(None, feed))
    except Exception:
        return False
    return True


@pytest.mark.parametrize("batch", [0, *(pytest.param(i, marks=pytest.mark.full) for i in range(1, BATCHES))])
def test_cases(batch):
    names = [name for name in names_in("eligible", "strings", "ml") if name not in DISPUTED]
    random.Random(0).shuffle(names)
    failures, tried, whole = [], 0, 0
    for name in names[batch::BATCHES]:
        model = load(name)
        feed = feed_of(model, read_tensors(name)[0])
        if not passes_alone(name, model, feed):
            continue
        tried += 1
        try:
            [results], _, theirs = run_divided(model, [feed])
            check_results(name, results)
            whole += not theirs
        except Exception as failure:
            failures.append(f"{name}: {' '.join(str(failure).split())}")
    assert not failures, "\n".join(failures)
    assert whole > tried / 2
