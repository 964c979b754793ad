"""The `tilewright` command, which a wheel keeps inside the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores these, and a program that it executes would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "tilewright", ["tilewright", *sys.argv[1:]])


if __name__ == "__main__":
    main()
