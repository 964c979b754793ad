"""Runs the commands in the README and the docs. docs/internals/development.md has the rules."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from harness import BUILD, ROOT, Graph, find_device, normal, tilewright

MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, *sorted(ROOT.glob("examples/**/README.md"))]
BLOCK = re.compile(r"^(?:<!-- (.*) -->\n+)?```(\w*)\n((?s:.*?))^```", re.MULTILINE)
SYNOPSIS = re.compile(r"tilewright .*(\[-|\[compile|\binfo\|clear|\bMODEL\b)")

LEFT_OUT = {
    r"(\S*/)?(pip|sudo|apt|apt-get|micromamba|git)\b|python3? -m (pip|venv)\b": "changes the machine",
    r"scripts/(test|lint|demo|wheel)\b|bash -c 'source scripts/setup": "sets up or tests this checkout",
    r"cmake -B build |ninja -C build\b|python3? scripts/": "builds or rewrites this checkout",
    r"scripts/bundle\b|tar -xf tilewright|bin/tilewright|\./test\b": "test_bundle.py runs the bundle",
    r"python3? bench/": "a benchmark, of which only the flags are checked",
}
LONG = re.compile(r"(cpack|ctest|lit|pytest)\b|cmake .*build-runtime|python3? examples/")


def blocks_of(page):
    """Each block's comment, language and text. A block of commands gets the language sh."""
    for comment, language, text in BLOCK.findall(page.read_text()):
        first = (text.split() or [""])[0]
        is_program = first == "tilewright" or "/" in first or "=" in first or shutil.which(first)
        yield comment, "sh" if language == "bash" or (not language and is_program) else language, text


def commands_of(page):
    for comment, language, text in blocks_of(page):
        if language == "sh" and not comment.startswith("not run: "):
            yield from text.replace("\\\n", " ").splitlines()


def with_commands():
    pages = [page for page in PAGES if any(commands_of(page))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def is_left_out(command):
    return any(re.match(rf"(\w+=\S+ )*({pattern})", command) for pattern in LEFT_OUT)


def stand_in_model():
    g = Graph()
    x = g.given(normal(2, 8, 16), ["batch", "seq", 16], "x")
    g.output(g.op("Softmax", g.op("Relu", g.op("MatMul", x, normal(16, 32))), name="y"))
    return g


def prepare(folder, page, script):
    """A stand-in for the checkout, and for each of the reader's own files that the page names."""
    for entry in ROOT.iterdir():
        if entry.name == "examples":
            shutil.copytree(entry, folder / entry.name, ignore=shutil.ignore_patterns("build"))
        elif not entry.name.startswith((".", "build", "dist")) and (
            entry.is_dir() or entry.suffix in (".txt", ".toml")
        ):
            (folder / entry.name).symlink_to(entry)
    (folder / "build").symlink_to(BUILD)
    for comment, _, text in blocks_of(page):
        if comment.startswith("file: "):
            (folder / comment.removeprefix("file: ")).write_text(text)
    g = stand_in_model()
    writers = {
        ".onnx": lambda path: onnx.save(g.model(), path),
        ".twm": lambda path: tilewright(
            "compile", folder / "model.onnx", "-o", path, "--target", "cpu,cuda,opencl,vulkan"
        ),
        ".mlir": lambda path: shutil.copy(ROOT / "examples" / "plugin" / "loops.mlir", path),
        ".npy": lambda path: np.save(path, g.feeds["x"]),
        ".npz": lambda path: np.savez(path, **g.feeds),
    }
    written = set(re.findall(r"(?:-o|--output) (\S+)", script))
    for name in ["model.onnx", *re.findall(r"(?<=[ =])[\w-]+\.\w+\b", script)]:
        path = folder / name
        if path.suffix in writers and name not in written and not path.exists():
            writers[path.suffix](path)


def environment_for(script, home):
    """The simulator may stand in for a card, so a command gets a GPU only by naming one."""
    variables = os.environ | {"HOME": str(home), "TILEWRIGHT_DEVICE": "cpu", "TILEWRIGHT_BUILD": str(BUILD)}
    variables["PATH"] = os.pathsep.join(
        [str(BUILD / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]
    )
    variables["PYTHONPATH"] = str(BUILD / "python")
    variables["XDG_CACHE_HOME"] = str(home / ".cache")
    for kind in ("cuda", "opencl", "vulkan"):
        if re.search(rf"(--device |TILEWRIGHT_DEVICE=){kind}", script):
            device = find_device(kind)
            if device.missing:
                pytest.skip(device.missing)
            variables |= device.environment
    return variables


@with_commands()
def test_the_commands_succeed(page, tmp_path, request):
    commands = [
        command
        for command in commands_of(page)
        if not (is_left_out(command) or SYNOPSIS.match(command))
        and (request.config.getoption("--full") or not LONG.match(command))
    ]
    if not commands:
        pytest.skip("its commands are synopses, long, or left out")
    # A driver for CPUs stands in for a GPU's.
    script = re.sub(r"(--device (opencl|vulkan)):gpu", r"\1", "\n".join(commands))
    folder, home = tmp_path / "checkout", tmp_path / "home"
    folder.mkdir()
    home.mkdir()
    prepare(folder, page, script)
    result = subprocess.run(
        ["bash", "-exo", "pipefail", "-c", script],
        cwd=folder,
        env=environment_for(script, home),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stdout[-3000:]


@with_commands()
def test_commands_that_are_not_run_name_real_flags_and_files(page):
    for command in commands_of(page):
        words = command.split(" #")[0].split()
        flags = set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", " ".join(words)))
        if SYNOPSIS.match(command):
            known = tilewright(words[1], "--help").stdout
        elif is_left_out(command):
            paths = [ROOT / word.rstrip(";") for word in words if word.startswith(("scripts/", "bench/"))]
            assert all(path.exists() for path in paths), command
            if not paths or words[0] == "pip":
                continue
            known = paths[0].read_text()
        else:
            continue
        assert flags <= set(re.findall(r"--[a-z][a-z0-9-]*", known)), command


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def links_of(page):
    """Each link's file, and its anchor or ""."""
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", prose_of(page)):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    for page in PAGES:
        for target, anchor in links_of(page):
            assert target.exists(), f"{page.name}: {target}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {target.name}#{anchor}"


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    assert set(MANUAL) - {target for target, _ in links_of(index)} == {index}


def test_the_source_files_that_pages_name_exist():
    layers = [path.parent.name for path in ROOT.glob("*/CMakeLists.txt")]
    folders = "|".join([*layers, "bench", "cmake", "docs", "examples", "scripts"])
    for page in [ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/internals/*.md")]:
        for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", prose_of(page)):
            assert (ROOT / path).exists(), f"{page.name}: {path}"
