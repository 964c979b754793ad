"""Runs the .mlir files below this folder. By hand: lit -v tests/midend [--param build=DIR]."""

# ruff: noqa: F821  (lit defines config and lit_config)
import os
import shutil
from pathlib import Path

import lit.formats

source = Path(__file__).resolve().parent
build = Path(lit_config.params.get("build", source.parents[1] / "build")).resolve()
filecheck = lit_config.params.get("filecheck") or shutil.which("FileCheck-19") or shutil.which("FileCheck")
if not filecheck:
    lit_config.fatal("FileCheck is not installed")

config.name = "tilewright"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "tests" / "lit")

# FileCheck's own folder also holds not, split-file and, where it is installed, mlir-opt.
llvm_tools = Path(filecheck).resolve().parent
config.environment["PATH"] = os.pathsep.join([str(build / "bin"), str(llvm_tools), os.environ["PATH"]])
if (llvm_tools / "mlir-opt").exists():
    config.available_features.add("mlir-opt")
config.environment["XDG_CACHE_HOME"] = str(build / "tests" / "cache")
