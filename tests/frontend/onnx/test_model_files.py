"""Models as people save them, and files that are no model."""

import numpy as np
import onnx
import pytest
from harness import Graph, coordinates
from onnx import TensorProto, helper

X = coordinates(2, 3)
WEIGHTS = coordinates(3, 5)
RESULT = {"y": np.maximum(X @ WEIGHTS - 40, 0)}


def layer():
    g = Graph()
    g.output(g.op("Relu", g.op("Sub", g.op("MatMul", g.input("x", ["n", 3]), WEIGHTS), 40.0), name="y"))
    return g.model()


def test_typed_fields(cpu_compiler):
    g = Graph()
    for dtype in (
        "float16",
        "float32",
        "float64",
        "int8",
        "uint8",
        "int16",
        "int32",
        "uint32",
        "int64",
        "uint64",
        "bool",
    ):
        array = np.array([[0, 1, -3], [100, -100, 7]]).astype(dtype)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        g.initializers.append(helper.make_tensor(dtype, element, array.shape, array.flatten()))
        assert not g.initializers[-1].raw_data
        g.expect(dtype, array)
    cpu_compiler.check(g)


def test_unsorted_nodes_listed_initializers_and_stale_shapes(cpu_compiler):
    model = layer()
    nodes = list(reversed(model.graph.node))
    del model.graph.node[:]
    model.graph.node.extend([*nodes, helper.make_node("NoSuchOp", ["x"], ["unused"])])
    model.graph.input.append(helper.make_tensor_value_info("constant0", TensorProto.FLOAT, [3, 5]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 9]))
    module = cpu_compiler.compile(model)
    module.check({"x": X}, RESULT)
    assert [entry["name"] for entry in module.descriptor()["inputs"]] == ["x"]


def test_unnamed_and_negative_dimensions_are_independent(cpu_compiler):
    g = Graph()
    g.output(g.op("Transpose", g.given(coordinates(2, 3, 4, 5, 6), [None, -1, "?", "?", "x_0"], name="x")))
    assert len(cpu_compiler.check(g).descriptor()["dims"]) == 5


def test_names_are_opaque(cpu_compiler):
    g = Graph()
    names = ["a.b", "a/b", "a_b", "a b", 'q"\\%s', "größe", "0", "a:0"]
    parts = [g.given(coordinates(2) * i, ["past + 1"], name=name) for i, name in enumerate(names)]
    g.output(g.op("Concat", *parts, axis=0, name="out/*put"), g.op("Neg", parts[1], name="out_*put"))
    descriptor = cpu_compiler.check(g).descriptor()
    assert [entry["name"] for entry in descriptor["inputs"]] == names
    assert list(descriptor["dims"]) == ["past + 1"]


def save_with_external_data(folder):
    folder.mkdir()
    onnx.save(
        layer(), folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0
    )
    return folder / "model.onnx"


def test_external_data_behind_the_links_of_a_cache(cpu_compiler, tmp_path):
    save_with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights"):
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / f"hash-of-{name}")
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/hash-of-{name}")
    cpu_compiler.compile(tmp_path / "snapshot" / "model.onnx").check({"x": X}, RESULT)


def test_external_data_stays_in_the_folder(cpu_compiler, tmp_path):
    path = save_with_external_data(tmp_path / "model")
    model = onnx.load(path, load_external_data=False)
    for location in ("../model/weights", str(path.with_name("weights")), "sub/../../model/weights"):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        assert "outside the model's folder" in cpu_compiler.error(path)


@pytest.mark.parametrize("link", ["weights", "sub"])
def test_a_link_cannot_lead_out_of_the_folder(cpu_compiler, tmp_path, link):
    path = save_with_external_data(tmp_path / "model")
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = "weights" if link == "weights" else "sub/weights"
    path.write_bytes(model.SerializeToString())
    store = path.parent / "store"
    store.mkdir()
    path.with_name("weights").rename(store / "weights")
    path.with_name(link).symlink_to(store / "weights" if link == "weights" else store)
    cpu_compiler.compile(path).check({"x": X}, RESULT)
    store.symlink_to(store.rename(tmp_path / "model-private"))
    assert "leads outside the model's folder" in cpu_compiler.error(path)


def test_nor_can_a_link_among_the_constants_of_a_dump(cpu_compiler, tmp_path):
    g = Graph()
    g.output(g.op("Add", g.input("x", [300]), coordinates(300)))
    cpu_compiler.compile(g, "--dump-ir", tmp_path / "ir")
    for constant in list((tmp_path / "ir" / "constants").iterdir()):
        constant.symlink_to(constant.rename(tmp_path / constant.name))
    assert "leads outside the model's folder" in cpu_compiler.error(min((tmp_path / "ir").glob("*.mlir")))


def test_external_data_that_is_short_or_missing(cpu_compiler, tmp_path):
    path = save_with_external_data(tmp_path / "model")
    path.with_name("weights").write_bytes(b"short")
    assert "'weights' is truncated" in cpu_compiler.error(path)
    path.with_name("weights").write_bytes(b"version https://git-lfs.github.com/spec/v1\n" * 3)
    assert "Git LFS" in cpu_compiler.error(path)
    path.with_name("weights").unlink()
    assert "weights: cannot open" in cpu_compiler.error(path)


@pytest.mark.parametrize(
    ("content", "description"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html>", "HTML"),
        (b"PK\x03\x04archive/data.pkl", "PyTorch"),
        (b"\x80\x02\x8a\x0a", "PyTorch"),
        (b'\x10\0\0\0\0\0\0\0{"weight":{}}', "safetensors"),
        (b"\x14\0\0\0ORTM\0\0\0\0", ".ort format (use the .onnx file"),
    ],
    ids=["empty", "lfs", "html", "zip", "pickle", "safetensors", "ort"],
)
def test_other_files_are_named(cpu_compiler, content, description):
    message = cpu_compiler.error(content)
    assert "model1.onnx" in message
    assert description in message.split("model1.onnx")[1]


def test_truncation_is_named(cpu_compiler):
    data = layer().SerializeToString()
    for length in [*range(1, len(data), 17), len(data) - 1]:
        assert "is truncated" in cpu_compiler.error(data[:length]), length


@pytest.mark.full
def test_no_damaged_byte_crashes(cpu_compiler):
    data = layer().SerializeToString()
    for position in range(len(data)):
        damaged = bytearray(data)
        damaged[position] ^= 1 << position % 8
        result = cpu_compiler.launch(bytes(damaged), status=None)[1]
        assert result.returncode in (0, 1), position
        assert "internal error" not in result.stderr, position


def sparse_sum(indices):
    """Adds a sparse initializer to a sparse constant."""
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "weights")
    sparse = helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(np.int64(indices)), [2, 3])
    g = Graph()
    g.output(g.op("Add", "weights", g.op("Constant", sparse_value=sparse), name="y"))
    model = g.model()
    model.graph.sparse_initializer.append(sparse)
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(cpu_compiler, indices):
    cpu_compiler.compile(sparse_sum(indices)).check({}, {"y": np.float32([[0, 10, 0], [0, 0, 14]])})


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 0]], [1], [[0], [1]]])
def test_sparse_indices_that_do_not_fit(cpu_compiler, indices):
    assert "sparse" in cpu_compiler.error(sparse_sum(indices)).partition("tensor 'weights': ")[2]
