"""The runtime's own declarations of Vulkan, against Khronos' headers."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

OURS = ROOT / "runtime" / "vulkan" / "types.h"


@pytest.fixture
def headers():
    folder = Path(os.environ.get("VULKAN_SDK", "/usr")) / "include"
    core = folder / "vulkan" / "vulkan_core.h"
    if not core.exists() or "VK_KHR_cooperative_matrix" not in core.read_text():
        pytest.skip("VULKAN_SDK names no folder with recent headers")
    return folder


def facts():
    """An expression for each constant, and for the size and place of each struct and member."""
    text = OURS.read_text()
    found = re.findall(r"^  (VK_\w+) =", text, re.MULTILINE)
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.DOTALL):
        found.append(f"sizeof({name})")
        for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body.replace("CHAINED", "sType, pNext")):
            if not member.startswith("unused"):
                found += [f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"]
    return found


def test_every_size_offset_and_value(headers, tmp_path):
    def evaluate(header):
        lines = (f'printf("%s %ld\\n", "{each}", (long)({each}));' for each in facts())
        source = f"#include <stddef.h>\n#include <stdio.h>\n#include {header}\nint main(void) {{ {' '.join(lines)} }}"
        command = ["cc", "-I", headers, "-x", "c", "-", "-o", tmp_path / "facts"]
        subprocess.run(command, input=source, text=True, check=True)
        return subprocess.run(
            tmp_path / "facts", capture_output=True, text=True, check=True
        ).stdout.splitlines()

    assert len(facts()) > 400
    assert evaluate(f'"{OURS}"') == evaluate("<vulkan/vulkan_core.h>")


def test_every_call(headers):
    source = """#include <vulkan/vulkan_core.h>
        #define VULKAN_CALL(result, name, ...) \\
          _Static_assert(__builtin_types_compatible_p(PFN_vk##name, result (*)(__VA_ARGS__)), #name);
        #include "runtime/vulkan/api.def"
    """
    command = ["cc", "-fsyntax-only", "-I", headers, "-I", ROOT, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)
