"""Options and fixtures that every pytest folder shares."""

import dataclasses
import os
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import BUILD, DEVICE_KINDS, Compiler, find_device  # noqa: E402
from harness.sampling import is_on_vulkan, left_out, left_out_on_vulkan  # noqa: E402
from harness.toolchain import require_host  # noqa: E402

sys.path.insert(0, str(BUILD / "python"))
pytest_plugins = ["harness.opencl_fixtures"]


def pytest_addoption(parser):
    parser.addoption(
        "--devices",
        help="the devices to test, between commas; Vulkan's shared tests are sampled unless it is named",
    )
    parser.addoption("--chips", default="", help="emulated GPUs to run whole models on, between commas")
    parser.addoption("--full", action="store_true", help="also run the long tests")
    parser.addoption("--sample", action="store_true", help="run only some cases of the tests of kernels")


def chosen_devices(config):
    return config.getoption("--devices").split(",")


def use_a_cache_of_our_own(config):
    """Compilations stay out of the user's cache, while downloads are still kept there."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    kept = {"TILEWRIGHT_MODELS": "tilewright/models", "HF_HOME": "huggingface", "PIP_CACHE_DIR": "pip"}
    kept |= {"CCACHE_DIR": "ccache", "TILEWRIGHT_LIBRARIES": "tilewright/libraries"}
    for name, folder in kept.items():
        os.environ.setdefault(name, str(users / folder))
    own = tempfile.TemporaryDirectory(prefix="tilewright-tests-", ignore_cleanup_errors=True)
    os.environ["XDG_CACHE_HOME"] = own.name
    config.add_cleanup(own.cleanup)


def pytest_configure(config):
    config.samples_vulkan = not config.option.devices
    config.option.devices = config.option.devices or ",".join(DEVICE_KINDS)
    use_a_cache_of_our_own(config)
    os.environ.setdefault("TILEWRIGHT_PTXAS", "")  # cubins are slow to make, and have tests of their own
    config.addinivalue_line("markers", "full: a long test, run only with --full")
    for kind in chosen_devices(config):
        if kind not in DEVICE_KINDS:
            raise pytest.UsageError(f"--devices: '{kind}' is not one of {', '.join(DEVICE_KINDS)}")


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    if "device" in metafunc.fixturenames and not any(mark.args[0] == "device" for mark in marks):
        metafunc.parametrize("device", chosen_devices(metafunc.config), indirect=True)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    dropped = set()
    if config.samples_vulkan:
        dropped |= set(left_out_on_vulkan(items, config.getoption("--full")))
    if config.getoption("--sample"):
        dropped |= set(left_out([item for item in items if not is_on_vulkan(item)]))
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        pytest.skip("a long test: run with --full")


def require_device(config, kind):
    if kind not in chosen_devices(config):
        pytest.skip(f"--devices leaves out {kind}")
    found = find_device(kind)
    if found.missing:
        pytest.skip(found.missing)
    return found


@pytest.fixture
def device(request):
    """Each chosen device in turn. Narrow it with parametrize("device", ["cuda"], indirect=True)."""
    return require_device(request.config, request.param)


@pytest.fixture
def compiler(device, tmp_path):
    """Compiles for, and runs on, each device."""
    return Compiler(device, tmp_path)


@pytest.fixture
def cpu_compiler(request, tmp_path):
    """For behaviour that does not depend on the device."""
    return Compiler(require_device(request.config, "cpu"), tmp_path)


@pytest.fixture(
    params=["cpu:native", *(pytest.param(each, marks=pytest.mark.full) for each in ("cpu:avx2", "cpu:sse2"))]
)
def vector_compiler(request, tmp_path):
    """For behaviour that depends on the width of a CPU's vectors."""
    if request.param != "cpu:native":
        require_host(request.param)
    return Compiler(
        dataclasses.replace(require_device(request.config, "cpu"), target=request.param), tmp_path
    )
