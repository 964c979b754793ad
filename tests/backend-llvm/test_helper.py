"""The program that holds LLVM: finding it, failing with it, and running several at once."""

import os
import shutil

import pytest
from harness import BUILD, Graph, normal
from harness.toolchain import extract, run
from harness.workloads import dense_layer, weights

HELPER = "tilewright-codegen"


@pytest.fixture
def moved_tree(tmp_path):
    """A copy of the command without its helper, beside a model."""
    tree = tmp_path / "a tree; 'moved' $HOME"
    (tree / "bin").mkdir(parents=True)
    shutil.copy(BUILD / "bin" / "tilewright", tree / "bin")
    (tree / "model.onnx").write_bytes(dense_layer()[0].model().SerializeToString())
    return tree


def compile_in(tree, status=0, **options):
    arguments = tree / "model.onnx", "-o", tree / "model.twm", "--target", "cpu:sse2", "--no-cache"
    return run(tree / "bin" / "tilewright", "compile", *arguments, status=status, **options)


@pytest.mark.parametrize("place", ["bin", "libexec"])
def test_a_moved_tree_finds_its_helper(moved_tree, place):
    (moved_tree / place).mkdir(exist_ok=True)
    (moved_tree / place / HELPER).symlink_to(BUILD / "bin" / HELPER)
    compile_in(moved_tree)
    assert (moved_tree / "model.twm").exists()


def test_a_missing_helper_is_not_sought_elsewhere(moved_tree):
    result = compile_in(
        moved_tree, status=1, cwd=BUILD / "bin", env=os.environ | {"PATH": str(BUILD / "bin")}
    )
    assert f"cannot find {HELPER}" in result.stderr


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo 'LLVM ERROR: out of luck' >&2; exit 1", "exited with status 1: LLVM ERROR: out of luck"),
        ("kill -KILL $$", "was ended by signal 9"),
        ("exit 0", "incomplete reply"),
        ('"$REAL_HELPER" "$@" | head -c 100', "incomplete reply"),
        ('shift; exec "$REAL_HELPER" 0.0.0 "$@"', "only that version"),
    ],
    ids=["fatal-error", "crash", "silence", "truncated", "other-version"],
)
def test_a_failing_helper_leaves_the_old_output(moved_tree, script, message):
    helper = moved_tree / "bin" / HELPER
    helper.write_text(f"#!/bin/sh\n{script}\n")
    helper.chmod(0o755)
    (moved_tree / "model.twm").write_text("old")
    result = compile_in(moved_tree, status=1, env=os.environ | {"REAL_HELPER": str(BUILD / "bin" / HELPER)})
    assert message in result.stderr
    assert (moved_tree / "model.twm").read_text() == "old"


def many_layers():
    g = Graph()
    x = g.given(normal(9, 40), ["rows", 40])
    for width in range(40, 56):
        x = g.op("Tanh", g.op("MatMul", x, weights(width, width + 1)))
    g.output(x)
    return g


def test_the_output_does_not_depend_on_the_number_of_cores(cpu_compiler):
    graph, cores = many_layers(), os.sched_getaffinity(0)
    flags = "--target", "cpu:native"
    on_every_core = cpu_compiler.check(graph, flags=flags, atol=1e-3)
    assert len(extract(on_every_core, "o")) > 1, "the model is too small to be split"
    os.sched_setaffinity(0, {min(cores)})
    try:
        on_one_core = cpu_compiler.compile(graph, *flags)
    finally:
        os.sched_setaffinity(0, cores)
    assert on_one_core.path.read_bytes() == on_every_core.path.read_bytes()
