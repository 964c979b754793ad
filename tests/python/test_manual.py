"""The Python code of the README and of the Python guides runs."""

import re
import shutil

from harness import ROOT


def run_page(python, folder, page):
    shutil.copytree(ROOT / "examples" / "digits", folder, dirs_exist_ok=True)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "guide" / page).read_text(), re.DOTALL)
    return python(code="\n".join(blocks), environment={"TILEWRIGHT_DEVICE": "cpu"})


def test_the_code_blocks_run_in_order(python, tmp_path):
    assert "cpu [0 1 2 3 4 5 6 7]" in run_page(python, tmp_path, "python.md")
    assert (tmp_path / "ir" / "02-dce.mlir").read_text().count("arith.addf") == 1


def test_replacing_onnxruntime(python, tmp_path):
    first, providers, bound, trace = run_page(python, tmp_path, "onnxruntime.md").splitlines()
    assert (first, bound[:17]) == ("[0 1 2 3 4 5 6 7]", "[7 6 5 4 3 2 1 0]")
    assert "CPUExecutionProvider" in providers and (tmp_path / trace).exists()


def test_the_readme_runs(python, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert "[0 1 2 3 4 5 6 7]" in python(code=code, environment={"TILEWRIGHT_DEVICE": "cpu"})
