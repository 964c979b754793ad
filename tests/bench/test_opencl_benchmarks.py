"""The scripts that measure an OpenCL device."""

import ctypes.util
import importlib.util
import os
import re
import subprocess
import sys

import pytest
from harness import ROOT
from harness.emulated_gpus import chip_settings


def run_script(driver, name, *flags, **settings):
    environment = os.environ | driver.device.environment | settings
    command = [sys.executable, ROOT / "bench" / name, *flags]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_gpu_check_finds_an_opencl_gpu_and_runs_the_tests_on_it(driver, tmp_path):
    tests = ROOT / "tests" / "backend-spirv" / "test_driver_workarounds.py"
    flags = ["--output", tmp_path, "--parts", "tests", "--tests", tests]
    report = run_script(driver, "gpu_check.py", *flags, IMITATE="gpu")
    assert re.search(r"# Tilewright on opencl:0 .*, a GPU,", report)
    assert re.search(r"^[1-9]\d* passed\.$", report, re.MULTILINE)
    assert driver.calls("launch")


@pytest.mark.full
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_gpu_check_times_an_opencl_device(driver, tmp_path):
    flags = ["--output", tmp_path, "--device", "opencl:0", "--tiny", "--parts", "matmul", "models"]
    report = run_script(driver, "gpu_check.py", *flags, "--models", "GPT-2")
    assert len(re.findall(r"\| ok \| \S+ \| \d+\.\d+ \|$", report, re.MULTILINE)) == 2


@pytest.mark.full
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_gpu_check_compiles_for_the_limits_of_the_device(intel_driver, tmp_path):
    small = chip_settings("gfx1100", tmp_path) | {"IMITATE_ITEMS": "64", "IMITATE_UNITS": "2"}
    flags = ["--output", tmp_path, "--device", "opencl:0", "--tiny", "--parts", "matmul"]
    report = run_script(intel_driver, "gpu_check.py", *flags, **small)
    assert "--target opencl:rdna3+threads=64+units=2" in report
    assert report.count("running opencl:rdna3") == 2
    assert "| opencl:plain ms |" in report


@pytest.mark.full
@pytest.mark.skipif(not ctypes.util.find_library("clblast"), reason="CLBlast is not installed")
def test_the_comparison_with_clblast_fills_its_table(driver):
    report = run_script(driver, "gpu_clblast.py", "--sizes", "64", "--rounds", "1")
    assert re.search(r"\| 64( \| \d+\.\d+){3} \|", report)
