"""What is refused, and in what words."""

import re

import numpy as np
import pytest
from harness import ROOT, tilewright
from harness.mlir_tools import saved
from stablehlo_text import program

VECTOR = "tensor<4xf32>"


def refusal(compiler, body, inputs=(VECTOR,), results=(VECTOR,), more=""):
    return compiler.error(saved(compiler.folder, program(body, inputs, results) + more))


def test_one_message_names_all_that_is_not_supported(cpu_compiler):
    body = """
    %z = stablehlo.complex %a, %a : tensor<4xcomplex<f32>>
    %f = stablehlo.fft %z, type = FFT, length = [4] : (tensor<4xcomplex<f32>>) -> tensor<4xcomplex<f32>>
    %g = "stablehlo.all_gather"(%a) {all_gather_dim = 0 : i64} : (tensor<4xf32>) -> tensor<4xf32>
    %r0 = call @helper(%g) : (tensor<4xf32>) -> tensor<4xf32>"""
    more = """
    func.func private @helper(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = stablehlo.custom_call @lapack_spotrf_ffi(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32>
    }
    func.func private @unused(%x: !stablehlo.token) {
      %y = "stablehlo.infeed"(%x) : (!stablehlo.token) -> !stablehlo.token
      return
    }"""
    message = refusal(cpu_compiler, body, more=more)
    assert message.count("\n") == 1
    for name in (
        "type complex",
        "stablehlo.complex",
        "stablehlo.fft",
        "all_gather",
        "custom call @lapack_spotrf_ffi",
    ):
        assert name in message
    assert "infeed" not in message


WRONG = {
    "%r0 = stablehlo.popcnt %a : tensor<4xf32>": "2:7: stablehlo.popcnt: it does not take float32",
    "%r0 = stablehlo.reverse %a, dims = [1] : tensor<4xf32>": "axis 1 is out of range for rank 1",
    "%r0 = stablehlo.slice %a [1:5] : (tensor<4xf32>) -> tensor<4xf32>": "a slice ends past its axis",
    "%r0 = stablehlo.slice %a [1:4] : (tensor<4xf32>) -> tensor<4xf32>": "is float32[3], but its type says float32[4]",
    "%r0 = stablehlo.add %a, %missing : tensor<4xf32>": "'%missing' is not defined",
    "%r0 = stablehlo.add %a : tensor<4xf32>": "it has 1 operands, and takes at least 2",
    "%r0 = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>": "left out when the text was printed",
    "%r0 = stablehlo.constant dense<[1.0, 2.0]> : tensor<4xf32>": "this list has 2 items, but the type says 4",
    '%r0 = stablehlo.composite "my.op" %a {decomposition = @gone} : (tensor<4xf32>) -> tensor<4xf32>': "'gone' is not defined",
    """%r0 = "stablehlo.map"(%a) ({ ^bb0(%x: tensor<f32>):
      %y = stablehlo.transpose %x, dims = [] : (tensor<f32>) -> tensor<f32>
      stablehlo.return %y : tensor<f32> }) : (tensor<4xf32>) -> tensor<4xf32>""": "3:12: stablehlo.transpose: it is not supported in a body",
}


@pytest.mark.parametrize("body", WRONG, ids=WRONG.values())
def test_a_wrong_program_is_told_where_and_why(cpu_compiler, body):
    assert WRONG[body] in refusal(cpu_compiler, body)


def doubling_calls(depth):
    call = "%{} = call @f{}(%{}) : (tensor<4xf32>) -> tensor<4xf32>\n"
    bodies = [call.format("y", i + 1, "a") + call.format("r0", i + 1, "y") for i in range(depth)]
    bodies.append("%r0 = stablehlo.optimization_barrier %a : tensor<4xf32>")
    return "".join(
        program(body, [VECTOR], [VECTOR]).replace("@main", f"private @f{i}") for i, body in enumerate(bodies)
    )


CALL = "%r0 = call @{}(%a) : (tensor<4xf32>) -> tensor<4xf32>\n%t = stablehlo.abs %a : tensor<4xf32>"
LIMITS = {
    "regions": ('"stablehlo.case"(%a) ({' * 100000, "", "deeper than the limit"),
    "tuples": ("%r0 = stablehlo.tuple %a : " + "tuple<" * 100000, "", "deeper than the limit"),
    "recursion": (CALL.format("main"), "", "nested deeper than the limit"),
    "doubling": (CALL.format("f0"), doubling_calls(60), "more ops than the limit"),
    "rank": ("%r0 = stablehlo.iota dim = 0 : tensor<" + "1x" * 13 + "f32>", "", "over the limit of 12"),
    "size": ("%r0 = stablehlo.iota dim = 0 : tensor<4294967296x4294967296xf32>", "", "does not fit 64 bits"),
    "list": (
        "%r0 = stablehlo.reverse %a, dims = [" + "0, " * 100000 + "0] : tensor<4xf32>",
        "",
        "longer than the limit",
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits(cpu_compiler, name):
    body, more, message = LIMITS[name]
    assert message in refusal(cpu_compiler, body, more=more)


def test_the_other_commands_take_it(tmp_path):
    path = saved(tmp_path, program("%r0 = stablehlo.logistic %a : tensor<4xf32>", [VECTOR], [VECTOR]))
    assert "tw.map" in tilewright("opt", path, "--cse").stdout
    np.save(tmp_path / "x.npy", np.zeros(4, np.float32))
    for command, *flags in (["run", "--input", tmp_path / "x.npy"], ["bench", "--runs", 1], ["verify"]):
        tilewright(command, path, "--device", "cpu", *flags)


def test_the_reference_page_lists_every_op():
    table = (ROOT / "frontend/stablehlo/ops.def").read_text()
    names = set(re.findall(r'"(?:stablehlo|chlo)(?:\.|", ")(\w+)"', table))
    assert len(names) > 120
    assert not names - set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/stablehlo.md").read_text()))
