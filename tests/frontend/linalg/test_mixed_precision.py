"""A linalg product of narrow floats into f32 is a contraction."""

import numpy as np
import pytest
from harness import small_integers, tilewright


def matmul(path, left, right):
    a, b, c = f"tensor<37x48x{left}>", f"tensor<48x40x{right}>", "tensor<37x40xf32>"
    path.write_text(f"""func.func @main(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
      return %r : {c}
    }}""")
    return path


@pytest.mark.parametrize(("right", "dtype"), [("f16", np.float16), ("f32", np.float32)])
def test_narrow_operands_are_widened(compiler, tmp_path, right, dtype):
    a, b, c = (
        small_integers(37, 48, dtype=np.float16),
        small_integers(48, 40, dtype=dtype),
        small_integers(37, 40),
    )
    module = compiler.compile(matmul(tmp_path / "product.mlir", "f16", right))
    module.check(
        {"arg0": a, "arg1": b, "arg2": c}, {"result0": c + a.astype(np.float32) @ b.astype(np.float32)}
    )


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_they_reach_the_tensor_cores(cpu_compiler, tmp_path, element):
    module = cpu_compiler.compile(
        matmul(tmp_path / "product.mlir", element, element), "--target", "cuda:sm_80"
    )
    tilewright("inspect", module.path, "--extract", tmp_path / "code")
    assert f"f32.{element}.{element}.f32" in next((tmp_path / "code").glob("*.ptx")).read_text()
