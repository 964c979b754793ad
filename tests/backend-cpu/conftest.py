from pathlib import Path

import pytest
from harness import ROOT
from harness.toolchain import find_tool, run
from variant_runs import VariantRuns


@pytest.fixture(scope="session")
def arm_runner(tmp_path_factory):
    """The command that runs a module on the runtime built for AArch64."""
    emulator, compiler, cmake = map(find_tool, ["qemu-aarch64", "aarch64-linux-gnu-gcc", "cmake"])
    folder = tmp_path_factory.mktemp("aarch64")
    settings = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=aarch64", f"C_COMPILER={compiler}", "BUILD_TYPE=Debug"]
    run(cmake, "-S", ROOT, "-B", folder, "-DTW_COMPILER=OFF", *(f"-DCMAKE_{each}" for each in settings))
    run(cmake, "--build", folder, "--target", "runtime")
    sources = (
        Path(__file__).with_name("run_module.c"),
        *(folder / layer / f"lib{layer}.a" for layer in ("runtime", "support")),
    )
    run(
        compiler,
        "-static",
        "-pthread",
        "-I",
        ROOT / "include",
        *sources,
        "-ldl",
        "-lm",
        "-o",
        folder / "run_module",
    )
    return emulator, folder / "run_module"


@pytest.fixture
def variants(cpu_compiler, request):
    return VariantRuns(cpu_compiler, lambda: request.getfixturevalue("arm_runner"))
