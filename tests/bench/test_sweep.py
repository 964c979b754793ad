"""bench/sweep.py: its cases cover the ops, come back with their seed, and are checked."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import sweep
from harness import ROOT, SIMULATOR

MOVE_NO_DATA = "Constant MelWeightMatrix Optional OptionalGetElement OptionalHasElement SequenceEmpty"
# ONNX Runtime has no kernel for these on a CPU.
WITHOUT_PEER = """BiasAdd BiasSplitGelu DequantizePacked Expm1 FlexAttention GeGLU GemmFastGelu GroupNorm GroupedMatMul
Log1p LogCumSumExp NhwcConv NhwcFusedConv Pack QLinearReduceMean SequenceMap SkipGroupNorm SwiGLU Unpack"""


def run(*flags):
    command = [sys.executable, ROOT / "bench" / "sweep.py", *map(str, flags)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_every_op_has_a_case():
    cases = [case for seed in range(6) for _, case in sweep.draw_cases(seed, "", "small", 1)]
    timed = {node.op_type for case in cases for node in case.nodes}
    imported = re.findall(r"^\w+_OP\((\w+),", (ROOT / "frontend/onnx/ops.def").read_text(), re.MULTILINE)
    assert sorted(set(imported) - timed) == sorted(MOVE_NO_DATA.split() + WITHOUT_PEER.split())


def test_a_case_depends_on_the_seed_alone():
    def model(seed, pattern):
        return {row.name: case for row, case in sweep.draw_cases(seed, pattern, "small fixed", 1)}[
            "Tile"
        ].model()

    assert model(3, "Tile") == model(3, "^T") != model(4, "Tile")


def test_a_wrong_result_is_noticed():
    _, case = next(sweep.draw_cases(0, "^Relu", "", 1))
    right = np.arange(6, dtype=np.float32)
    assert sweep.difference(case, [right], [right]) == ""
    for wrong in (right + np.float32(0.01), right * np.nan, right[:5], right.astype(np.float64)):
        assert sweep.difference(case, [wrong], [right]).startswith("output 0 is")


def test_timings(tmp_path):
    printed = run("--only", "^Conv 1x1", "--draws", 1, "--seed", 5, "--output", tmp_path / "rows")
    rows = [json.loads(line) for line in (tmp_path / "rows").read_text().splitlines()]
    assert [(row["name"], row["threads"], row["problem"]) for row in rows] == [
        ("Conv 1x1", n, "") for n in (1, 2)
    ]
    assert "The seed was 5.\nOf 2 timings" in printed


@pytest.mark.skipif(not (SIMULATOR / "cuda-sim").exists(), reason="the simulator is not built")
def test_counts():
    printed = run("--counts", "--only", "^Relu", "--variants", "small fixed", "--seed", 0)
    assert 1 <= float(re.search(r"\| Relu .* \| (\S+) \|", printed)[1]) < 1.1


@pytest.mark.full
def test_small_cases_agree_with_onnx_runtime():
    assert "Wrong" not in run("--variants", "small", "--draws", 1, "--seed", 0, "--threads", 2)
