"""Each bad input gives one clear error and exit status 1, and leaves an existing output as it was."""

import io
import zipfile

import numpy as np
import pytest
from harness import Graph, coordinates, tilewright

X = coordinates(2, 3)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    g = Graph()
    g.output(g.op("Add", g.input("image", ["rows", 3]), g.input("bias", ["rows", 3])))
    (folder / "add.onnx").write_bytes(g.model().SerializeToString())
    tilewright("compile", folder / "add.onnx", "-o", folder / "add.twm", "--target", "cpu:native")
    np.save(folder / "x.npy", X)
    return folder


def refusal(folder, *arguments):
    """The error of a command whose last argument is the flag that names its output."""
    output = folder / "kept" / "output"
    output.parent.mkdir(exist_ok=True)
    output.write_bytes(b"precious")
    result = tilewright(*arguments, output, status=1)
    assert (output.read_bytes(), list(output.parent.iterdir()), result.stdout) == (b"precious", [output], "")
    assert result.stderr.count("error:") == 1
    return result.stderr.partition("error:")[2]


def run_refusal(built, folder, *inputs, module=None):
    flags = [part for each in inputs for part in ("--input", each)]
    return refusal(folder, "run", module or built / "add.twm", "--device", "cpu", *flags, "--output")


@pytest.mark.parametrize("name", ["absent.onnx", "absent.mlir"])
def test_missing_model(tmp_path, name):
    assert f"{name}: cannot open" in refusal(tmp_path, "compile", tmp_path / name, "-o")


@pytest.mark.parametrize("kept", [0, 0.3, 0.9])
def test_truncated_model(built, tmp_path, kept):
    whole = (built / "add.onnx").read_bytes()
    (tmp_path / "cut.onnx").write_bytes(whole[: int(len(whole) * kept)])
    assert "cut.onnx" in refusal(tmp_path, "compile", tmp_path / "cut.onnx", "-o")


def test_unsupported_op(tmp_path):
    g = Graph()
    g.output(g.op("Levitate", g.input("x", [2]), name="trick"))
    (tmp_path / "odd.onnx").write_bytes(g.model().SerializeToString())
    message = refusal(tmp_path, "compile", tmp_path / "odd.onnx", "-o")
    assert "Levitate" in message
    assert "trick" in message


@pytest.mark.parametrize(
    ("flag", "value", "listed"),
    [
        ("--target", "gpu", "opencl"),
        ("--dim", "cols=3", "rows"),
        ("--disable-pass", "fuse", "fuse-epilogues"),
    ],
)
def test_unknown_name_lists_the_known_ones(built, tmp_path, flag, value, listed):
    assert listed in refusal(tmp_path, "compile", built / "add.onnx", flag, value, "-o")


@pytest.mark.parametrize("kept", [None, 0, 0.5, 0.999])
def test_missing_or_truncated_module(built, tmp_path, kept):
    whole, cut = (built / "add.twm").read_bytes(), tmp_path / "cut.twm"
    if kept is not None:
        cut.write_bytes(whole[: int(len(whole) * kept)])
    assert "cut.twm" in run_refusal(built, tmp_path, module=cut)
    assert "cut.twm" in tilewright("inspect", cut, status=1).stderr


def test_wrong_input_name(built, tmp_path):
    message = run_refusal(built, tmp_path, f"imgae={built}/x.npy")
    assert "no input 'imgae' (it takes 'image', 'bias'); did you mean 'image'?" in message


def test_missing_and_repeated_inputs(built, tmp_path):
    image = f"image={built}/x.npy"
    assert "missing input 'bias'" in run_refusal(built, tmp_path, image)
    assert "'image' is given twice" in run_refusal(built, tmp_path, image, image)
    assert "say which input" in run_refusal(built, tmp_path, built / "x.npy")


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (X.astype(np.int32), ["'bias' must be float32", "holds int32"]),
        (X.astype(np.float16), ["'bias' must be float32", "holds float16"]),
        (X.astype(np.complex64), ["bad.npy", "<c8"]),
        (np.zeros(2, dtype=[("a", "f4")]), ["bad.npy", "records"]),
        (coordinates(6), ["bias"]),
        (coordinates(2, 4), ["bias"]),
        (coordinates(5, 3), ["bias", "rows"]),
    ],
)
def test_wrong_type_or_shape(built, tmp_path, array, words):
    np.save(tmp_path / "bad.npy", array)
    message = run_refusal(built, tmp_path, f"image={built}/x.npy", f"bias={tmp_path}/bad.npy")
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize("compression", [None, zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_truncated_tensor_file(built, tmp_path, compression):
    whole = (built / "x.npy").read_bytes()
    if compression is not None:
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", compression) as archive:
            archive.writestr("image.npy", whole)
        whole = packed.getvalue()
    for size in [*range(0, len(whole), 13), len(whole) - 1]:
        (tmp_path / "cut").write_bytes(whole[:size])
        assert "cut: " in run_refusal(built, tmp_path, f"image={tmp_path}/cut", f"bias={built}/x.npy")


def test_changed_byte_in_an_archive(built, tmp_path):
    np.savez(tmp_path / "in.npz", image=X, bias=X)
    changed = (tmp_path / "in.npz").read_bytes().replace(X.tobytes(), (X + 1).tobytes(), 1)
    (tmp_path / "in.npz").write_bytes(changed)
    assert "checksum" in run_refusal(built, tmp_path, tmp_path / "in.npz")


def test_output_in_a_missing_folder(built, tmp_path):
    result = tilewright("compile", built / "add.onnx", "-o", tmp_path / "absent" / "add.twm", status=1)
    assert "absent" in result.stderr
