"""Lists and None as inputs and outputs: in sessions, the tools, the command and a model's library."""

import subprocess

import numpy as np
import onnx
import pytest
import tilewright as tw
from harness import ROOT, Graph, normal, tilewright
from harness.command import save_arrays
from harness.sequences import assert_same_value, choose, declare, optional, pack, sequence, tensor
from onnx import TensorProto, helper, numpy_helper
from tilewright import backend

ITEMS = [normal(2, 3), normal(0, 3), normal(1, 3)]
ROW = normal(1, 3) + 1


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Appends `extra` to `items` if it is there, and hands it on."""
    g = Graph()
    items, extra = declare(g, "items", sequence(["n", 3])), declare(g, "extra", optional(tensor(["n", 3])))
    longer = choose(
        g,
        g.op("OptionalHasElement", extra),
        lambda b: b.op("SequenceInsert", items, b.op("OptionalGetElement", extra)),
        lambda _: items,
    )
    g.output(g.op("Identity", longer, name="longer"), g.op("Identity", extra, name="same"))
    g.output(g.op("ConcatFromSequence", longer, axis=0, name="joined"))
    path = tmp_path_factory.mktemp("sequences") / "model.onnx"
    onnx.save(g.model(), path)
    tw.compile(path, path.with_suffix(".twm"), targets=["cpu:native"])
    return path


def session_of(g):
    return tw.InferenceSession(g.model(), device="cpu")


def identity(declared):
    g = Graph()
    g.output(g.op("Identity", declare(g, "x", declared)))
    return g


@pytest.mark.parametrize("suffix", [".onnx", ".twm"])
def test_a_session_takes_and_gives_lists_and_none(model, suffix):
    session = tw.InferenceSession(model.with_suffix(suffix), device="cpu")
    assert [each.type for each in session.get_inputs()] == ["seq(tensor(float))", "optional(tensor(float))"]
    assert [each.type[:3] for each in session.get_outputs()] == ["seq", "opt", "ten"]
    for feed, longer in [
        ({"items": ITEMS, "extra": ROW}, [*ITEMS, ROW]),
        ({"items": [], "extra": ROW}, [ROW]),
        ({"items": tuple(ITEMS), "extra": None}, ITEMS),
        ({"items": [ROW, ROW]}, [ROW, ROW]),
    ]:
        expected = longer, feed.get("extra"), np.concatenate(longer)
        for pair in zip(session.run(None, feed), expected, strict=True):
            assert_same_value(*pair, "output")


@pytest.mark.parametrize(
    ("feed", "words"),
    [
        ({"items": ROW}, "takes a list of arrays, not ndarray"),
        ({"items": None}, "takes a list of arrays"),
        ({"items": [normal(3)]}, "has an item of rank 1"),
        ({"items": [normal(1, 4)]}, r"has an item whose shape is not \[\?, 3\]"),
        ({"items": [ROW.astype(float)]}, r"'items\[0\]' has dtype float64"),
        ({"items": ITEMS, "extra": normal(3)}, "'extra' has rank 1, but the model takes rank 2"),
        ({"extra": ROW}, "no value was given for the input 'items'"),
    ],
)
def test_bad_values_are_named(model, feed, words):
    with pytest.raises(tw.Error, match=words):
        tw.InferenceSession(model, device="cpu").run(None, feed)


def test_an_empty_list_differs_from_none():
    session = session_of(identity(optional(sequence(None, TensorProto.INT8))))
    for value in (None, [], [np.int8(5)[...], np.ones((2, 0, 2), np.int8), np.int8([1, 2])]):
        assert_same_value(session.run(None, {"x": value})[0], value, "output")


def test_the_run_gives_a_rank_that_is_not_declared(cpu_compiler):
    g = Graph()
    g.output(g.op("SequenceAt", declare(g, "x", sequence()), -1))
    assert "--shape" in cpu_compiler.error(g)
    session = session_of(g)
    for items in (ITEMS, [normal(4), normal(2)]):
        assert_same_value(session.run(None, {"x": items})[0], items[-1], "output")


def test_run_node_takes_lists():
    (length,) = backend.run_node(helper.make_node("SequenceLength", ["x"], ["y"]), [ITEMS])
    assert length == 3


@pytest.mark.parametrize(
    "declared",
    [helper.make_map_type_proto(TensorProto.INT64, tensor()), helper.make_sequence_type_proto(sequence())],
)
def test_maps_and_nested_sequences_are_refused(declared):
    with pytest.raises(tw.Error, match=r"input 'x' .* maps, sparse tensors and nested") as refusal:
        session_of(identity(declared))
    assert refusal.value.status == tw.Status.UNSUPPORTED


def test_the_shapes_get_a_name_of_their_own():
    g = identity(sequence([2]))
    g.output(g.op("Neg", g.input("x.shapes", [1])))
    items, negated = session_of(g).run(None, {"x": [normal(2)], "x.shapes": [3.0]})
    assert (len(items), negated) == (1, -3)


def test_the_tools_take_lists_or_make_them_up(model):
    assert tw.verify(model, device="cpu")["passed"]
    inputs = {"items": ITEMS, "extra": None}
    assert tw.verify(model, device="cpu", inputs=inputs, expected={"longer": ITEMS, "same": None})["passed"]
    assert not tw.verify(model, device="cpu", inputs=inputs, expected={"longer": ITEMS[::-1]})["passed"]


def test_the_command_takes_an_array_for_each_item(model, tmp_path):
    np.savez(tmp_path / "items.npz", *ITEMS)
    np.save(tmp_path / "row.npy", ROW)
    flags = "--device", "cpu", "--input", f"items={tmp_path}/items.npz", "--output", tmp_path / "out.npz"
    for more, longer in [((), ITEMS), (("--input", f"extra={tmp_path}/row.npy"), [*ITEMS, ROW])]:
        tilewright("run", model.with_suffix(".twm"), *flags, *more)
        with np.load(tmp_path / "out.npz") as outputs:
            for name, array in pack("longer", longer).items():
                np.testing.assert_array_equal(outputs[name], array)
    assert "the shapes of a sequence" in tilewright("inspect", model.with_suffix(".twm")).stdout


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([[2, 3], [2, 3]], "does not have as many elements"),
        ([[2**62, 3]] * 4 + [[3, 3]], "does not have as many elements"),
        ([[4, 3], [-1, 3]], "has an item whose shape is not"),
    ],
)
def test_shapes_that_do_not_fit_the_elements_fail_the_run(model, tmp_path, shapes, words):
    save_arrays(tmp_path / "in.npz", {"items": normal(9), "items.shapes": np.int64(shapes)})
    flags = "--device", "cpu", "--input", tmp_path / "in.npz"
    assert words in tilewright("run", model.with_suffix(".twm"), *flags, status=1).stderr


def test_verify_reads_onnx_test_data(model, tmp_path):
    files = {
        "input_0": numpy_helper.from_list(ITEMS, "items"),
        "input_1": numpy_helper.from_optional(ROW, "extra"),
        "output_0": numpy_helper.from_list([*ITEMS, ROW], "longer"),
        "output_1": numpy_helper.from_optional(ROW, "same"),
    }
    for name, message in files.items():
        (tmp_path / f"{name}.pb").write_bytes(message.SerializeToString())
    tilewright("verify", model, "--device", "cpu", "--data", tmp_path)
    (tmp_path / "input_1.pb").write_bytes(numpy_helper.from_optional(None, "extra").SerializeToString())
    assert "wrong" in tilewright("verify", model, "--device", "cpu", "--data", tmp_path, status=1).stderr


CALLER = r"""
#include "liblists.h"
#include <stdio.h>

int main(void) {
  float elements[9] = {0, 1, 2, 3, 4, 5, 6, 7, 8};
  int64_t shapes[2][2] = {{2, 3}, {1, 3}};
  tw_tensor inputs[] = {{.data = elements, .dtype = TW_FLOAT32, .rank = 1, .shape = {9}},
                        {.data = shapes, .dtype = TW_INT64, .rank = 2, .shape = {2, 2}},
                        {.dtype = TW_FLOAT32, .rank = 3, .shape = {0, 0, 3}}};
  tw_tensor outputs[4] = {0};
  if (lists_infer(inputs, 3, outputs, 4)) return puts(lists_error()), 1;
  printf("%d %d %g", (int)outputs[1].shape[0], (int)outputs[2].shape[0], ((float *)outputs[3].data)[8]);
}
"""


def test_a_c_program_passes_the_tensors(model, tmp_path):
    tilewright("compile", model, "-o", tmp_path / "liblists.so", "--target", "cpu:native")
    assert "shapes of a sequence" in (tmp_path / "liblists.h").read_text()
    (tmp_path / "caller.c").write_text(CALLER)
    build = ["cc", "-I", ROOT / "include", "caller.c", "-L.", "-llists", "-Wl,-rpath,$ORIGIN"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"], text=True) == "2 0 8"
