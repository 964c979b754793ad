"""The programs that read and run generated code. A test that needs a missing one is skipped."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .command import BUILD, tilewright

CPU_VARIANTS = ("cpu:avx512", "cpu:avx2", "cpu:sse2", "cpu:neon")
# Those with further instructions for narrow products, and the plain ones, best first.
ALL_CPU_VARIANTS = (
    "cpu:avx512_bf16",
    "cpu:avx512_vnni",
    "cpu:avx512",
    "cpu:avx_vnni",
    "cpu:avx2",
    "cpu:sse2",
)
ALL_CPU_VARIANTS += ("cpu:neon_i8mm", "cpu:neon_dotprod", "cpu:neon")


def run(*command, status=0, **options):
    options.setdefault("text", True)
    result = subprocess.run([str(part) for part in command], capture_output=True, check=False, **options)
    assert result.returncode == status, f"{command[0]} exited with {result.returncode}:\n{result.stderr}"
    return result


def find_tool(name, folders=()):
    path = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]))
    return path or pytest.skip(f"{name} is not installed")


def llvm_tool(name):
    return find_tool(name, [f"/usr/lib/llvm-{version}/bin" for version in range(19, 23)])


def built_program(name):
    path = BUILD / "tests" / name
    return path if path.exists() else pytest.skip(f"{name} is not built: configure with -DTW_TESTS=ON")


def assemble(path):
    """Runs ptxas on a PTX file, for the architecture that the file names. Returns its report."""
    wheels = ("nvidia/cu*/bin", "triton/backends/nvidia/bin")
    folders = [found for root in sys.path for wheel in wheels for found in Path(root).glob(wheel)]
    ptxas = shutil.which("ptxas") or find_tool("ptxas", ["/usr/local/cuda/bin", *folders])
    architecture = re.search(r"^\.target (\w+)", path.read_text(), re.MULTILINE)[1]
    return run(ptxas, "-v", "-arch", architecture, path, "-o", path.with_suffix(".cubin")).stderr


def disassemble(path):
    """Each function's (address, instruction) pairs."""
    listing = run(llvm_tool("llvm-objdump"), "-d", "--no-show-raw-insn", path).stdout
    return {
        name: [
            (int(at, 16), re.sub(r"(# |//).*", "", code).strip())
            for at, code in re.findall(r"^ *(\w+):\s+(.+)", body, re.MULTILINE)
        ]
        for name, body in re.findall(r"^\w+ <(.+)>:\n((?:.+\n)*)", listing, re.MULTILINE)
    }


def extract(module, extension):
    folder = module.path.with_suffix(".code")
    tilewright("inspect", module.path, "--extract", folder)
    paths = sorted(folder.glob(f"*.{extension}"))
    assert paths
    return paths


@functools.cache
def host_variants(among=CPU_VARIANTS):
    """From the kernel's list of features, so that the product's own detection is tested against it."""
    description = Path("/proc/cpuinfo").read_text()
    flags = set(re.search(r"^(flags|Features).*", description, re.MULTILINE)[0].split())
    avx2 = {"avx2", "fma", "f16c"}
    avx512 = avx2 | {"avx512f", "avx512vl", "avx512bw", "avx512dq"}
    if re.search(r"AuthenticAMD\ncpu family\s*: (2[6-9]|[3-9]\d)", description):
        flags.add("zen5")
    needs = {
        "cpu:zen5": avx512 | {"avx512_vnni", "avx512_bf16", "zen5"},
        "cpu:avx512_bf16": avx512 | {"avx512_vnni", "avx512_bf16"},
        "cpu:avx512_vnni": avx512 | {"avx512_vnni"},
        "cpu:avx512": avx512,
        "cpu:avx_vnni": avx2 | {"avx_vnni"},
        "cpu:avx2": avx2,
        "cpu:sse2": {"sse2"},
        "cpu:neon_i8mm": {"asimddp", "i8mm", "bf16"},
        "cpu:neon_dotprod": {"asimddp"},
        "cpu:neon": {"asimd"},
    }
    return [variant for variant in among if needs[variant] <= flags]


def require_host(variant):
    if variant not in host_variants():
        pytest.skip(f"this processor cannot run {variant}")
