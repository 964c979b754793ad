"""The Python code of the README and of docs/guide/python.md runs."""

import re
import shutil

from harness import ROOT


def test_the_code_blocks_run_in_order(python, tmp_path):
    shutil.copytree(ROOT / "examples" / "digits", tmp_path, dirs_exist_ok=True)
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / "guide" / "python.md").read_text(), re.DOTALL
    )
    printed = python(code="\n".join(blocks), environment={"TILEWRIGHT_DEVICE": "cpu"})
    assert "cpu [0 1 2 3 4 5 6 7]" in printed
    assert "CPUExecutionProvider" in printed
    assert (tmp_path / "ir" / "02-dce.mlir").read_text().count("arith.addf") == 1


def test_the_readme_runs(python, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert "[0 1 2 3 4 5 6 7]" in python(code=code, environment={"TILEWRIGHT_DEVICE": "cpu"})
