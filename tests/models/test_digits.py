"""The example that scripts/demo runs."""

import subprocess

import numpy as np
from harness import ROOT
from onnx.reference import ReferenceEvaluator

DIGITS = ROOT / "examples" / "digits"


def test_samples_are_recognized(compiler):
    feeds = {"images": np.load(DIGITS / "samples.npy")}
    _, confidence = ReferenceEvaluator(str(DIGITS / "digits.onnx")).run(None, feeds)
    compiler.compile(DIGITS / "digits.onnx").check(feeds, {"digits": np.arange(8), "confidence": confidence})


def test_demo_shows_the_predictions_of_each_device(tmp_path):
    command = [DIGITS / "run", tmp_path / "digits.twm"]
    shown = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert shown.count("0, 1, 2, 3, 4, 5, 6, 7\n") == shown.count("$ tilewright run") >= 1
