import os
import subprocess
import sys
import textwrap

import pytest
from harness import BUILD, ROOT


def pytest_pycollect_makemodule():
    if not (BUILD / "python" / "tilewright").exists():
        pytest.skip("the Python package is not built: it needs Python's headers")


@pytest.fixture
def python(tmp_path):
    """Runs Python in a process and a folder of its own, with the built package and the harness."""

    def run(*arguments, code=None, environment=None, launcher=(), typed=None):
        path = os.pathsep.join(map(str, [BUILD / "python", ROOT / "tests"]))
        command = [
            *launcher,
            sys.executable,
            *(["-c", textwrap.dedent(code)] if code else []),
            *map(str, arguments),
        ]
        variables = os.environ | {"PYTHONPATH": path} | (environment or {})
        result = subprocess.run(
            command,
            input=typed,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=variables,
            timeout=900,
            check=False,
        )
        assert result.returncode == 0, result.stderr[-6000:]
        return result.stdout

    return run
