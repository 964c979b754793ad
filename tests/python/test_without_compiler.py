"""The package as the tilewright-runtime wheel has it."""

import pytest
from harness import BUILD, ROOT, tilewright

PACKAGE = BUILD / "without-COMPILER" / "python"
CALLER = """
import sys, numpy as np, pytest, tilewright as tw, tilewright.ir
model, samples = sys.argv[1:]
assert tw.InferenceSession("digits.twm", device="cpu").run(None, {"images": np.load(samples)})[0].tolist() == [*range(8)]
for call in (
    lambda: tw.InferenceSession(model),
    lambda: tw.compile(model, "other.twm"),
    lambda: tw.verify(model),
    lambda: tw.profile("digits.twm"),
    lambda: tw.ir.Module.parse(""),
    tw.ep.library_path,
):
    with pytest.raises(tw.Error, match="the full wheel, tilewright"):
        call()
"""


@pytest.mark.skipif(not PACKAGE.exists(), reason="scripts/test makes the build without the compiler")
def test_it_runs_modules_and_names_the_wheel_that_compiles(python, tmp_path):
    model, samples = (ROOT / "examples" / "digits" / name for name in ("digits.onnx", "samples.npy"))
    tilewright("compile", model, "-o", tmp_path / "digits.twm", "--target", "cpu:native")
    python(model, samples, code=CALLER, environment={"PYTHONPATH": str(PACKAGE)})
