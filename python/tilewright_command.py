"""Starts the `tilewright` command, which a wheel keeps inside the package.

This file is outside the package, because importing that and NumPy takes as long as compiling a small model.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and a program that it executes would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "tilewright", "bin", "tilewright")
    os.execv(program, ["tilewright", *sys.argv[1:]])
