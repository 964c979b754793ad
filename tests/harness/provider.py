"""ONNX Runtime's sessions, with Tilewright as their plugin provider."""

import functools
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from tilewright import ep

onnxruntime = pytest.importorskip("onnxruntime", minversion="1.23")
VERSION = tuple(map(int, onnxruntime.__version__.split(".")[:2]))


@functools.cache
def provider_devices():
    onnxruntime.register_execution_provider_library("tilewright", ep.library_path())
    return [each for each in onnxruntime.get_ep_devices() if each.ep_name == ep.NAME]


def session_options(provider=None, entries=None, **settings):
    """With `provider` as False, ONNX Runtime is alone."""
    options = onnxruntime.SessionOptions()
    for name, setting in ({"log_severity_level": 3, "intra_op_num_threads": 1} | settings).items():
        setattr(options, name, setting)
    for key, setting in (entries or {}).items():
        options.add_session_config_entry(key, str(setting))
    if provider is not False:
        options.add_provider_for_devices(provider_devices(), provider or {})
    return options


def open_session(model, provider=None, entries=None, **settings):
    """Python would otherwise answer a failure by trying again without the provider."""
    source = model if isinstance(model, bytes | Path) else model.SerializeToString()
    options = session_options(provider, entries, **settings)
    return onnxruntime.InferenceSession(source, options, enable_fallback=False)


def run_divided(model, feeds, provider=None, entries=None, **settings):
    """The outputs for each feed, how many of our parts ran, and the ops that ONNX Runtime ran."""
    with tempfile.TemporaryDirectory() as folder:
        settings |= {"enable_profiling": True, "profile_file_prefix": f"{folder}/trace"}
        session = open_session(model, provider, entries, **settings)
        results = [session.run(None, feed) for feed in feeds]
        events = json.loads(Path(session.end_profiling()).read_text())
    ran = {each["name"]: each["args"] for each in events if each["name"].endswith("_kernel_time")}
    theirs = {each["op_name"] for each in ran.values() if each["provider"] != ep.NAME}
    return results, sum(each["provider"] == ep.NAME for each in ran.values()), theirs


def assert_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        if isinstance(wanted, list):
            assert_same(got, wanted)
        elif isinstance(wanted, dict):
            assert got == pytest.approx(wanted, abs=1e-5)
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)


def check_division(model, *feeds, **options):
    """Compares with ONNX Runtime alone. Returns the count of our parts, and the ops that it ran."""
    results, parts, theirs = run_divided(model, feeds, **options)
    alone = open_session(model, False)
    for feed, actual in zip(feeds, results, strict=True):
        assert_same(actual, alone.run(None, feed))
    return parts, theirs
