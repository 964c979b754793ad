"""Writes docs/reference/operators.md from the frontend's table of ops."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference" / "operators.md"
ENTRY = re.compile(r'^/\* ([\w ,.]+) \*/$|^\w+_OP\((\w+), (\d+), \w+, (\w+), \w+,\s+(".*")\)$', re.MULTILINE)
TYPES = {"ANY": "any", "NUMBER": "numbers", "FLOAT": "floats", "INTEGER": "integers", "BOOL": "bool"}
TYPES |= {f"{name}_OR_NARROW": f"{words}, narrow" for name, words in TYPES.items()}

INTRODUCTION = """\
# ONNX operators

Tilewright imports the {count} ops below, and inlines model-local functions. An `ai.onnx` op is taken from its
first listed opset up to opset {newest}. The last table has the `com.microsoft` ops that ONNX Runtime's quantizers
write. `python scripts/generate_operators.py` writes this page from
`frontend/onnx/ops.def`.

Anything else is refused when compiling, in one message that lists each missing op with a count and an example
node. The list looks into subgraphs and functions. It covers the ops on strings, sequences and optionals,
`ImageDecoder`, most ops that are new since opset 27, the rest of `com.microsoft`, and other domains such as
`ai.onnx.ml` and the training ops. An unknown attribute or mode is refused too, and so is a function that calls itself.

**Element types** are float16, bfloat16, float32, float64, bool, and integers of 8 to 64 bits with or without
sign. The tables give the types of each op's first input. A tensor has at most 12 axes.

**Narrow types** are int4, uint4, int2, uint2, float4_e2m1fn and the five 8-bit floats. Initializers, constants and
intermediate tensors may have them, but the model's inputs and outputs may not. The ops marked "narrow" move or convert
them, and any other op refuses them. QuantizeLinear saturates. A Cast to a narrow integer keeps the low bits of an
integer, and gives 0 for a float that is out of range, as ONNX's node tests expect. float4_e2m1fn has no NaN, and takes -0 for one.

**Shapes** are inferred from the inputs; those declared on outputs and intermediates are ignored.

| Case | What happens |
|---|---|
| An input's axis has no size and no name | It is dynamic, and named `INPUT_AXIS`, such as `x_0`. |
| A shape is computed from dimensions and constants | It stays dynamic. |
| A size or a scale depends on a tensor's values | The run reads it back. On a GPU that is a wait. |
| A rank or an axis depends on an input's values | `compile` asks for `--const INPUT=FILE`. |
| A dynamic size turns out to be 1 | It broadcasts. |
| Sizes cannot be proved to fit | Each run checks them, and a failure names the node. |
| A fixed table, such as 512 position ids, is sliced to an input's length | A longer input is an error. |

**Control flow** runs on the host, between kernels, on every device. Subgraphs nest at most 32 deep.

| Case | What happens |
|---|---|
| A condition or a count is a constant, or follows from `--dim` | `If` is replaced by its branch. |
| It depends on dimensions and loop counters alone | The host tests it without reading anything back. |
| Branches give different shapes, or a carried value grows | The shape follows the run. The rank must not change. |
| A branch cannot take the shapes at hand | The run fails only if that branch is taken. |
| Branches differ in rank, as PyTorch exports `squeeze` | Refused unless the condition is known: fix or bound the size with `--dim`. |
| A `Loop` has a count and no condition input | The body's condition is ignored, as the specification says. |
| No iteration runs | Scan outputs are empty. A size that only the body would have found is 0. |
| A body cannot take the shapes at hand | Refused, unless it only indexes an empty axis, or never runs and has no scan outputs. |
| A recurrent op is given a sequence of length 0 in `sequence_lens` | Its last states are 0, as in ONNX Runtime. |

**Reshape** copies the input's size for a 0, also for one that is computed from dimensions. Three such cases fail the
run unless `--dim` fixes the sizes: a 0 that would copy a positive size of an empty input, a 0 among sizes that cut
an axis into blocks, and a computed -1.

**Indices** that are out of range fail the run with the node's name, and never reach memory. A node that no
output needs is not run, so its indices are not checked; nor are those of a node whose result only gives its
shape. A scatter applies its updates in row-major order: of repeated indices the last one stays, and a sum has
the same bits in every run.

**Random ops** with a `seed` attribute draw the same numbers in every run. The others draw afresh, unless the session
has a [seed](../guide/runtime.md#random-numbers). The numbers differ between the iterations of a loop.

**External data** must lie in the model's folder or below it, once symbolic links are followed. It may also lie in the
folder that the model file itself resolves to, as it does in a Hugging Face cache.

**ONNX's node tests** run through `tilewright.backend`, at ONNX's tolerances, with
`pytest --full tests/conformance`. In onnx 1.24, 1,890 of them are in the default domain, need no missing op
newer than opset 26, and take and give tensors of the types above. All pass but those in three lists in that
folder:

| List | Cases | Why |
|---|---|---|
| `refused.txt` | {refused} | They decode images, use optionals or scatter a mean. |
| `random.txt` | {random} | They expect NumPy's random numbers. |
| `disputed.txt` | {disputed} | Their data is not what their graph specifies, so they are compared with that. The list gives each reason. |
"""


def render() -> str:
    source = ROOT / "frontend" / "onnx"
    newest = re.findall(r"NEWEST_OPSET = (\d+)", (source / "op_table.h").read_text())[0]
    lines, count = [], 0
    for family, name, first, takes, limits in ENTRY.findall((source / "ops.def").read_text()):
        if family:
            lines += ["", f"## {family}", "", "| Op | First opset | Types | Notes |", "|---|---|---|---|"]
        else:
            lines.append(f"| {name} | {first} | {TYPES[takes]} | {json.loads(limits)} |")
            count += 1
    lists = (ROOT / "tests" / "conformance").glob("*.txt")
    cases = {path.stem: len(re.findall(r"^test_", path.read_text(), re.MULTILINE)) for path in lists}
    return INTRODUCTION.format(count=count, newest=newest, **cases) + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
