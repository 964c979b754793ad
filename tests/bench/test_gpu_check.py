"""bench/gpu_check.py, as far as it runs without a card."""

import importlib.util
import os
import re
import subprocess
import sys

import pytest
from harness import ROOT, SIMULATOR

SCRIPT = ROOT / "bench" / "gpu_check.py"
pytestmark = pytest.mark.skipif(
    not (SIMULATOR / "libcuda.so.1").exists(),
    reason="the simulator is not built: configure with -DTW_TESTS=ON",
)
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")


SLOW_PARTS = [("models", 4), ("quantized", 3), ("rows", 3), ("f32", 2), ("start-up", 1)]


def gpu_check(folder, *flags, **settings):
    environment = os.environ | {"LD_LIBRARY_PATH": str(SIMULATOR)} | settings
    environment["OCL_ICD_VENDORS"] = environment["VK_DRIVER_FILES"] = str(
        folder
    )  # so that no other GPU is found
    command = [sys.executable, SCRIPT, "--output", folder, *flags]
    return subprocess.run(command, capture_output=True, text=True, env=environment, check=False)


def write_tests(folder, body):
    (folder / "conftest.py").write_text("def pytest_addoption(parser): parser.addoption('--devices')\n")
    (folder / "test_some.py").write_text(body)
    return folder / "test_some.py"


def test_failed_tests_are_named(tmp_path):
    tests = write_tests(tmp_path, "def test_good(): pass\ndef test_bad(): assert False\n")
    result = gpu_check(tmp_path, "--parts", "tests", "--tests", tests)
    assert result.returncode == 1
    assert re.search(r"1 passed, 1 failed\.\n- failed: .*::test_bad", result.stdout)
    assert (tmp_path / "report.md").read_text() == result.stdout


def test_parts_that_overrun_are_stopped_and_reported(tmp_path):
    tests = write_tests(tmp_path, "import threading\ndef test_hangs(): threading.Event().wait()\n")
    (tmp_path / "torch.py").write_text(
        "import threading\nthreading.Event().wait()\n"
    )  # so every worker hangs
    result = gpu_check(tmp_path, "--seconds", "0.5", "--tests", tests, PYTHONPATH=str(tmp_path))
    assert result.returncode == 1
    assert "- out of time: test_some.py" in result.stdout
    assert "| GPT-2 | 2 | out of time | - | - |" in result.stdout


def test_no_card(tmp_path):
    result = gpu_check(tmp_path, CUDA_SIM_DEVICES="0")
    assert result.returncode == 1
    assert "there is no cuda device" in result.stderr


@needs_torch
@pytest.mark.parametrize(
    ("part", "rows"), [("chat", 2), *(pytest.param(*each, marks=pytest.mark.full) for each in SLOW_PARTS)]
)
def test_simulator_checks_results_and_gives_no_times(tmp_path, part, rows):
    result = gpu_check(tmp_path, "--parts", part)
    assert result.returncode == 0, result.stdout
    assert (
        len(re.findall(r"\| ok( \| (?:\S+e-0\d|0\.0e\+00))+( \| -)? \|$", result.stdout, re.MULTILINE))
        == rows
    )
    assert "there are no times" in result.stdout
    assert not re.search(r"\bms\b", result.stdout)


@needs_torch
@pytest.mark.full
def test_hopper_has_columns_for_both_paths(tmp_path):
    counts = tmp_path / "counts.jsonl"
    flags = ["--parts", "matmul", "attention", "models", "--models", "BERT-base"]
    result = gpu_check(tmp_path, *flags, CUDA_SIM_CAPABILITY="9.0", CUDA_SIM_COUNTS=str(counts))
    assert result.returncode == 0, result.stdout
    assert result.stdout.count("| sm_80 error |") == 3
    assert len(re.findall(r"\| ok( \| \S+e-0\d){2,3} \|$", result.stdout, re.MULTILINE)) == 5
    kernels = re.findall(r'"(contract|attention)_\d+_(crew|)', counts.read_text())
    assert set(kernels) == {(op, path) for op in ("contract", "attention") for path in ("crew", "")}


@needs_torch
@pytest.mark.full
def test_rehearsal_on_the_cpu_fills_every_column(tmp_path):
    result = gpu_check(
        tmp_path, "--device", "cpu", "--tiny", "--parts", "attention", "models", "chat", "--models", "GPT-2"
    )
    assert result.returncode == 0, result.stdout
    assert re.search(
        r"\| causal attention \| 1 x 2 x 40 x 32 \| ok( \| [-+.e\d]+){3} \| \d+% \|", result.stdout
    )
    assert re.search(r"\| GPT-2 \| 2 \| ok( \| [-+.e\d]+){8} \|", result.stdout)
    assert re.search(r"\| int4 \| 8 x 2 \| ok( \| [-+.e\d]+){3} \| - \| \d+ \|", result.stdout)
