"""Tensors as people save them give the same result as the plain file."""

import zipfile

import numpy as np
import pytest
from harness import Graph, coordinates, tilewright
from onnx import numpy_helper

X = coordinates(2, 3, 5)
NAME = "a=b/ç:0"


def compile_graph(graph, folder):
    (folder / "m.onnx").write_bytes(graph.model().SerializeToString())
    tilewright("compile", folder / "m.onnx", "-o", folder / "m.twm", "--target", "cpu:native")
    return folder / "m.twm"


@pytest.fixture(scope="module")
def negate(tmp_path_factory):
    g = Graph()
    g.output(g.op("Neg", g.input(NAME, ["n", 3, 5]), name="out/ü:0"))
    return compile_graph(g, tmp_path_factory.mktemp("negate"))


def check(module, folder, argument, x=X):
    result = tilewright("run", module, "--device", "cpu", "--input", argument, "--output", folder / "out.npz")
    with np.load(folder / "out.npz") as outputs:
        assert list(outputs) == ["out/ü:0"]
        np.testing.assert_array_equal(outputs["out/ü:0"], -x, strict=True)
    return result


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
def test_npy(negate, tmp_path, version, order, dtype):
    path = tmp_path / "it's x=é.NPY"
    with path.open("wb") as file:
        np.lib.format.write_array(file, X.astype(dtype, order=order), version)
    result = check(negate, tmp_path, f"{NAME}={path}")
    assert ("converted from float64 to float32" in result.stderr) == (dtype == ">f8")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(negate, tmp_path, save):
    save(tmp_path / "x=1.npz", **{NAME: X})
    check(negate, tmp_path, tmp_path / "x=1.npz")
    check(negate, tmp_path, f"{NAME}={tmp_path}/x=1.npz")


def test_zip64(negate, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 16)
        np.savez_compressed(tmp_path / "x.npz", **{NAME: X})
    assert b"PK\x06\x06" in (tmp_path / "x.npz").read_bytes()
    check(negate, tmp_path, tmp_path / "x.npz")


def test_tensor_proto(negate, tmp_path):
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_array(X, NAME).SerializeToString())
    check(negate, tmp_path, tmp_path / "x.pb")
    check(negate, tmp_path, f"{NAME}={tmp_path}/x.pb")


def test_empty_tensor_for_the_only_input(negate, tmp_path):
    np.save(tmp_path / "x.npy", X[:0])
    check(negate, tmp_path, tmp_path / "x.npy", X[:0])


def test_an_output_is_read_back_as_an_input(negate, tmp_path):
    np.save(tmp_path / "x.npy", -X)
    for name in ["y.npz", "y.npy"]:
        tilewright(
            "run", negate, "--device", "cpu", "--input", tmp_path / "x.npy", "--output", tmp_path / name
        )
        check(negate, tmp_path, f"{NAME}={tmp_path / name}")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), X, strict=True)


def test_every_type_and_a_scalar(cpu_compiler):
    g = Graph()
    for dtype in ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]:
        g.output(g.op("Transpose", g.given(coordinates(2, 3, dtype=dtype))))
    g.output(g.op("Neg", g.given(np.int64(-(2**31)), name="count")))
    module = cpu_compiler.check(g)
    assert "converted from int32 to int64" in module.launch(g.feeds | {"count": np.int32(-(2**31))}).stderr
    module.check(g.feeds | {"count": np.int32(-(2**31))}, g.reference(g.feeds))


def test_an_output_that_is_listed_twice_is_saved_once_and_equal_runs_give_equal_files(tmp_path):
    g = Graph()
    y = g.op("Neg", g.input("x", [2, 3, 5]), name="y")
    g.output(y, y)
    module = compile_graph(g, tmp_path)
    np.save(tmp_path / "x.npy", X)
    for name, zone in ("a.npz", "UTC"), ("b.npz", "XYZ-9"):
        flags = "--device", "cpu", "--input", tmp_path / "x.npy", "--output", tmp_path / name
        tilewright("run", module, *flags, environment={"TZ": zone})
    assert zipfile.ZipFile(tmp_path / "a.npz").namelist() == ["y.npy"]
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_a_name_that_numpy_would_misread_is_refused(tmp_path):
    g = Graph()
    g.output(g.op("Neg", g.input("x", [2, 3, 5]), name="\x01é"))
    np.save(tmp_path / "x.npy", X)
    flags = "--device", "cpu", "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npz"
    assert "control characters" in tilewright("run", compile_graph(g, tmp_path), *flags, status=1).stderr
