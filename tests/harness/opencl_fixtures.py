"""Fixtures that give a test an OpenCL driver whose calls it can watch. Every folder has them."""

import shutil
from pathlib import Path

import pytest

from .command import find_device
from .emulated_gpus import CHIPS, build_layer
from .opencl_drivers import Watched, debian_pocl


@pytest.fixture(scope="session")
def layer(tmp_path_factory):
    if not (shutil.which("cc") and Path("/usr/include/CL/cl_layer.h").exists()):
        pytest.skip("there is no C compiler, or opencl-c-headers is not installed")
    return build_layer(tmp_path_factory.mktemp("layer"))


@pytest.fixture
def watch(pytestconfig, layer, tmp_path):
    if "opencl" not in pytestconfig.getoption("--devices").split(","):
        pytest.skip("--devices leaves out opencl")
    return lambda device: Watched(device, layer, tmp_path)


@pytest.fixture
def driver(watch):
    """The tests' usual driver."""
    device = find_device("opencl")
    return pytest.skip(device.missing) if device.missing else watch(device)


@pytest.fixture
def spirv_driver(driver):
    if "kernels as SPIR-V" not in driver.listing():
        pytest.skip("the OpenCL driver takes no SPIR-V")
    return driver


@pytest.fixture
def intel_driver(driver):
    if "Intel(R) OpenCL" not in driver.listing():
        pytest.skip("the emulation needs the subgroups of Intel's runtime")
    return driver


@pytest.fixture(params=CHIPS)
def asked_chip(request, driver):
    """Each emulated chip that --chips names."""
    if request.param not in request.config.getoption("--chips").split(","):
        pytest.skip("--chips leaves it out")
    return request.param


@pytest.fixture
def pocl(watch, tmp_path):
    return watch(debian_pocl(tmp_path))
