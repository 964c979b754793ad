"""docs/internals/tutorial.md shows what its commands give."""

import re
import subprocess

from harness import BUILD, ROOT, normal

PAGE = (ROOT / "docs" / "internals" / "tutorial.md").read_text()
PROGRAM = re.search(r"```mlir\n(.*?)```", PAGE, re.DOTALL)[1]


def squeezed(text):
    """Without locations, layout, or the numbers of results."""
    return " ".join(re.sub(r" loc\(.*\)$|(?<=%)\d+", "", text, flags=re.MULTILINE).split())


def test_each_excerpt_is_in_its_file(tmp_path):
    (tmp_path / "program.mlir").write_text(PROGRAM)
    for line in re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines():
        name, *arguments = line.split()
        subprocess.run([BUILD / "bin" / name, *arguments], cwd=tmp_path, check=True)
    excerpts = re.findall(r"`([^`\n]+)`:\n\n```\w+\n(.*?)```", PAGE, re.DOTALL)
    assert len(excerpts) == PAGE.count("```") // 2 - 2
    for pattern, excerpt in excerpts:
        rest = squeezed(min(tmp_path.glob(pattern)).read_text())
        for part in map(squeezed, excerpt.split("...")):
            assert part in rest, pattern
            rest = rest[rest.index(part) + len(part) :]


def test_the_program_computes_what_the_page_says(compiler, tmp_path):
    (tmp_path / "program.mlir").write_text(PROGRAM)
    x, y = normal(4096), normal(4096, seed=1)
    compiler.compile(tmp_path / "program.mlir").check({"arg0": x, "arg1": y}, {"result0": (x + y).clip(0)})
