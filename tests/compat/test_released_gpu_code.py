"""Released code that only some devices choose: Hopper's kernels, and OpenCL C."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from harness import SIMULATOR, Device, Module, assert_matches, normal, small_integers
from onnx.reference import ReferenceEvaluator

RELEASE = Path(__file__).with_name("format-1-gpu")


def check(device, folder, rows):
    """Returns what the command printed. The products are of small integers, and so exact."""
    module = Module(Path(shutil.copy(RELEASE / "model.twm", folder)), device)
    feeds = dict(zip("qkv", normal(3, 2, 45, 32, dtype=np.float16), strict=True))
    feeds["x"] = small_integers(rows, 64, dtype=np.float16)
    feeds["image"] = small_integers(1, 7, 7, 8, dtype=np.float16)
    actual = module.run(feeds)
    product, filtered = ReferenceEvaluator(onnx.load(RELEASE / "model.onnx")).run(
        ["product", "filtered"], feeds
    )
    assert_matches(actual["product"], product, rtol=0, atol=0)
    assert_matches(actual["filtered"], filtered, rtol=0, atol=0)
    q, k, v = (feeds[name].astype(float) for name in "qkv")
    weights = np.exp(q @ k.transpose(0, 2, 1))
    attended = weights / weights.sum(-1, keepdims=True) @ v
    assert np.linalg.norm(actual["attended"] - attended) < 1e-3 * np.linalg.norm(attended)
    return module.printed


@pytest.mark.parametrize(("rows", "variant"), [(1, "row_i32"), (70, "crew_64x64")])
def test_on_a_simulated_hopper(rows, variant, tmp_path):
    if not (SIMULATOR / "libcuda.so.1").exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")
    counts = tmp_path / "counts.jsonl"
    environment = {"LD_LIBRARY_PATH": SIMULATOR, "CUDA_SIM_CAPABILITY": "9.0", "CUDA_SIM_COUNTS": counts}
    assert "running cuda:sm_90a code" in check(Device("cuda", "cuda", environment), tmp_path, rows)
    launched = [json.loads(line)["kernel"] for line in counts.read_text().splitlines()]
    assert launched == [f"contract_0_{variant}", "attention_1_crew_64x64", "contract_2_crew_64x64"]


@pytest.mark.parametrize("device", ["opencl"], indirect=True)
@pytest.mark.parametrize("form", ["auto", "source"])
def test_on_opencl(device, form, tmp_path):
    device = dataclasses.replace(device, environment=device.environment | {"TILEWRIGHT_OPENCL_FORM": form})
    printed = check(device, tmp_path, 70)
    assert form == "auto" or "kernels: OpenCL C\n" in printed
