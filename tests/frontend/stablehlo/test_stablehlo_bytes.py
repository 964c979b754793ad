"""A program that is given to Python as bytes."""

import numpy as np
import pytest
from stablehlo_text import program

tw = pytest.importorskip("tilewright")

VECTOR = "tensor<4xf32>"


def test_python_takes_it_as_bytes(tmp_path):
    text = (
        b"#loc = loc(unknown)\n"
        + program("%r0 = stablehlo.negate %a : tensor<4xf32>", [VECTOR], [VECTOR]).encode()
    )
    tw.compile(text, tmp_path / "model.twm", targets="cpu:native")
    for model in (text, tmp_path / "model.twm"):
        (y,) = tw.InferenceSession(model, device="cpu").run(None, {"arg0": np.float32([1, 2, 3, 4])})
        assert list(y) == [-1, -2, -3, -4]
    assert tw.verify(text, device="cpu")["passed"]


@pytest.mark.parametrize(("start", "line_end"), [("\ufeff", "\r\n"), ("", "\r")])
def test_text_as_editors_save_it(start, line_end):
    text = "// a comment\n" + program("%r0 = stablehlo.negate %a : tensor<4xf32>", [VECTOR], [VECTOR])
    session = tw.InferenceSession((start + text.replace("\n", line_end)).encode(), device="cpu")
    assert list(session.run(None, {"arg0": np.float32([1, 2, 3, 4])})[0]) == [-1, -2, -3, -4]


def test_the_other_forms_of_a_program_are_named():
    jax = pytest.importorskip("jax")
    function = jax.jit(jax.numpy.sin)
    exported = jax.export.export(function)(1.0)
    forms = {
        r"Exported\.mlir_module": exported.mlir_module_serialized,
        r"export\.deserialize": bytes(exported.serialize()),
        r"XLA's HLO.*as_text": function.lower(1.0).as_text("hlo").encode(),
        "tosa-translate": b"\x10\0\0\0TOSA" + bytes(32),
    }
    for advice, data in forms.items():
        with pytest.raises(tw.Error, match=advice):
            tw.InferenceSession(data, device="cpu")
