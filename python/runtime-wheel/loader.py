"""The file `tilewright.py` of the tilewright-runtime wheel, which puts the package in its own place.

The two wheels share no file, so removing one leaves the other whole. Where both are installed, Python prefers
the full wheel's folder `tilewright` to this file.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.exit("error: tilewright-runtime has no command: install the full wheel, tilewright")

spec = importlib.util.spec_from_file_location(
    __name__, Path(__file__).with_name("_tilewright_runtime") / "__init__.py"
)
assert spec and spec.loader
sys.modules[__name__] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])
