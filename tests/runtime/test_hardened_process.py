"""CPU code in a process whose memory may never become executable."""

import subprocess
import sys

import numpy as np
import pytest
from harness import BUILD, Graph, coordinates, tilewright

HARDENED = """
import ctypes, os, sys
if ctypes.CDLL(None).prctl(65, *map(ctypes.c_ulong, (1, 0, 0, 0))):  # PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN
    sys.exit(77)
if sys.argv[1].endswith(".so"):
    library = ctypes.CDLL(sys.argv[1])
    library.model_error.restype = ctypes.c_char_p
    sys.exit(library.model_error() if library.model_init(None) else 0)
os.execv(sys.argv[1], sys.argv[1:])
"""


def run_hardened(*command):
    result = subprocess.run([sys.executable, "-c", HARDENED, *command], capture_output=True, check=False)
    if result.returncode == 77:
        pytest.skip("PR_SET_MDWE needs Linux 6.3")
    assert result.returncode == 0, result.stderr


def test_a_model_and_a_library_load(tmp_path):
    g = Graph()
    g.output(g.op("Neg", g.input("x", ["n"])))
    model, library = tmp_path / "model.onnx", tmp_path / "libneg.so"
    model.write_bytes(g.model().SerializeToString())
    np.save(tmp_path / "x.npy", coordinates(50))
    tilewright("compile", model, "-o", library, "--target", "cpu:native")
    for source in (model, library):
        files = ["--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy"]
        run_hardened(BUILD / "bin" / "tilewright", "run", source, "--device", "cpu", *files)
        np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), -coordinates(50))
    run_hardened(library)
