"""The library, as a C program sees it."""

import os
from pathlib import Path

import pytest
from harness import BUILD, ROOT
from harness.toolchain import find_tool, run

LIBRARY = BUILD / "lib" / "libtilewright_ep.so"


@pytest.fixture
def headers():
    found = sorted(
        Path(os.environ.get("ONNXRUNTIME_ROOT", "/usr/local"), "include").rglob("onnxruntime_ep_c_api.h")
    )
    return found[0].parent if found else pytest.skip("ONNX Runtime's headers are not under ONNXRUNTIME_ROOT")


def test_the_declarations_match_the_headers(headers):
    source = Path(__file__).with_name("declarations.c")
    run(find_tool("cc"), "-fsyntax-only", "-Werror", "-isystem", headers, "-I", ROOT, source)


def test_it_exports_only_its_entry_points():
    listing = run(find_tool("nm"), "-D", "--defined-only", "--format=just-symbols", LIBRARY).stdout
    assert sorted(listing.split()) == ["CreateEpFactories", "ReleaseEpFactory"]


def test_the_example(headers, tmp_path):
    """It links to the library that the Python package carries."""
    package = Path(pytest.importorskip("onnxruntime").__file__).parent
    [onnxruntime] = package.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(onnxruntime)
    source, program = ROOT / "examples" / "c" / "through_onnxruntime.c", tmp_path / "program"
    flags = "-Wall", "-Wextra", "-Werror", "-isystem", headers, f"-Wl,-rpath,{tmp_path}"
    run(find_tool("cc"), *flags, source, onnxruntime, "-o", program)
    assert run(program, LIBRARY, ROOT / "examples" / "digits" / "digits.onnx").stdout == "it is a 7\n"
