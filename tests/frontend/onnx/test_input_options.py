"""--dim, --shape and --const."""

import numpy as np
from harness import Graph, coordinates


def two_inputs():
    g = Graph()
    g.output(g.op("Concat", g.input("past.0", ["batch", "seq"]), g.input("past.1", ["batch", "seq"]), axis=1))
    return g


def shapes(module):
    return [entry["shape"] for entry in module.descriptor()["inputs"]]


def test_dim_fixes_or_bounds(cpu_compiler):
    module = cpu_compiler.compile(two_inputs(), "--dim", "batch=2", "--dim", "seq=0..8")
    assert shapes(module) == [[2, "seq"], [2, "seq"]]
    assert module.descriptor()["dims"] == {"seq": {"min": 0, "max": 8}}


def test_shape_renames_and_separates(cpu_compiler):
    flags = ("--shape", "past.*=3,?", "--shape", "past.1=?,new", "--dim", "new=1..4")
    module = cpu_compiler.check(
        two_inputs(), {"past.0": coordinates(3, 5), "past.1": coordinates(3, 1)}, flags=flags
    )
    assert shapes(module) == [[3, "seq"], [3, "new"]]


def test_unknown_names_list_the_models_own(cpu_compiler):
    assert "'batch', 'seq'" in cpu_compiler.error(two_inputs(), "--dim", "length=2")
    assert "'past.0', 'past.1'" in cpu_compiler.error(two_inputs(), "--shape", "x=1,2")
    assert "rank 2" in cpu_compiler.error(two_inputs(), "--shape", "past.0=1,2,3")


def test_an_input_without_a_rank_needs_shape(cpu_compiler):
    g = Graph()
    g.output(g.op("Neg", g.input("x", None)))
    assert "--shape x=" in cpu_compiler.error(g)
    cpu_compiler.check(g, {"x": coordinates(4, 2)}, flags=("--shape", "x=n,2"))


def test_values_that_decide_a_rank_need_const(cpu_compiler, tmp_path):
    g = Graph()
    g.output(g.op("Unsqueeze", g.input("x", [6]), g.op("Abs", g.input("axes", [2], np.int64)), name="y"))
    assert "--const axes=" in cpu_compiler.error(g)
    path = tmp_path / "axes.npy"
    np.save(path, np.int64([0, -2]))
    cpu_compiler.compile(g, "--const", f"axes={path}").check(
        {"x": coordinates(6)}, {"y": coordinates(1, 6, 1)}
    )
    np.save(path, np.int64([1, 2, 3]))
    assert "has size 2, not 3" in cpu_compiler.error(g, "--const", f"axes={path}")
