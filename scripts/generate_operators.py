"""Writes docs/reference/operators.md from the frontend's table of ops."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "reference" / "operators.md"
ENTRY = re.compile(r'^/\* ([\w ,.]+) \*/$|^\w+_OP\((\w+), (\d+), \w+, (\w+), \w+,\s+(".*")\)$', re.MULTILINE)
TYPES = {"ANY": "any", "NUMBER": "numbers", "FLOAT": "floats", "INTEGER": "integers", "BOOL": "bool"}
TYPES |= {f"{name}_OR_NARROW": f"{words}, narrow" for name, words in TYPES.items()}
TYPES["ANY_VALUE"] = "any, narrow, sequences, optionals"

INTRODUCTION = """\
# ONNX operators

Tilewright imports the {count} ops in the tables below, and inlines a model's own functions. Each op is
supported from the opset in its row up to opset {newest}. The last tables have the ops that ONNX Runtime's
optimizer, quantizers and model builder write, which are mostly in `com.microsoft`.

`compile` refuses any other op. One message lists all the missing ops, including those in subgraphs and
functions, each with a count and an example node. These are missing:

- the ops on strings and maps, and `ImageDecoder`;
- the rest of `com.microsoft`, and other domains such as `ai.onnx.ml` and the training ops.

An unknown attribute or mode is refused too, and so are a newer opset and a function that calls itself.

`python scripts/generate_operators.py` writes this page from `frontend/onnx/ops.def`.
[CONTRIBUTING.md](../../CONTRIBUTING.md#adding-an-onnx-op) shows how to add an op.

## Element types

A tensor can hold float16, bfloat16, float32, float64, bool, or integers of 8 to 64 bits with or without sign.
It can have at most 12 axes. The tables give the types of each op's first input.

The *narrow* types are int4, uint4, int2, uint2, and the eight floats of 4, 6 and 8 bits. Any tensor may
have them, and in a model's inputs and outputs an element takes a byte. The ops that are marked "narrow" can
move or convert them, and any other op refuses them. Strings and complex numbers are not supported.

QuantizeLinear saturates. A Cast to a narrow integer keeps the low bits of an integer, and gives 0 for a float
that is out of range, as ONNX's node tests expect. Floats of 4 and 6 bits have no NaN, so a NaN becomes -0.

## Shapes

Shapes are inferred from the inputs. Those that the model declares for intermediates are ignored, and those of its outputs
serve only to settle a rank.

| Case | What happens |
|---|---|
| An input's axis has no size and no name | It is dynamic, and named `INPUT_AXIS`, such as `x_0`. |
| A shape is computed from dimensions and constants | It stays dynamic. |
| A size or a scale depends on a tensor's values | The run reads it back. On a GPU that is a wait. |
| A rank or an axis depends on an input's values | `compile` asks for `--const INPUT=FILE`. |
| A dynamic size turns out to be 1 | It broadcasts. |
| Sizes cannot be proved to fit | Each run checks them, and a failure names the node. |
| A fixed table, such as 512 position ids, is sliced to an input's length | A longer input is an error. |
| Axes of the inputs share a name | They may differ, unless the graph needs them equal. A branch needs that only when it runs. |
| An empty input of Concat differs from the others beside the joined axis | That is an error, though ONNX Runtime skips such an input. |
| A rank depends on a size | The module assumes one rank, and each run checks it. |

### Assumptions

`compile` and `inspect` list what a module assumes. A run that breaks an assumption fails with an error, except in a Python
session that has the ONNX source, which [compiles again](python-api.md#when-a-run-compiles). That does not help where the
assumption is about an item of an input sequence whose items differ in shape.

**Ranks.** A Squeeze without axes drops the axes that are 1, and PyTorch exports `squeeze(dim)` as an If whose branches
differ in rank. Where a dynamic size decides these, the compiler takes the rank with which the later nodes and the declared
outputs make sense. If either rank does, a Squeeze keeps its dynamic axes, and an If gives the lower rank. The compiler tries
at most 128 combinations, beginning with those that treat the axes of one name alike.
`--dim` settles the question, for example with `batch=1`.

**Equal axes.** Two axes of one name are also taken to be equal in five cases where the graph would permit a difference,
because the kernels would otherwise be slower for every run:

- one of them stands in a reshape's list of sizes, and the other in the tensor that is reshaped;
- sizes that are computed from them, such as `past + length`, are broadcast together or with one mask;
- one is broadcast with a third size, and the result must equal the other, as with attention's keys, mask and values;
- they meet in a loop's body;
- they are among more than 32 axes that are broadcast together.

All the axes of each name are taken to be equal if the model does not compile otherwise.

To let such axes differ, give them separate names with `--shape`. Axes to which `--shape` gives one name are always equal.

## Branches and loops

On every device, the host runs the control flow, between kernels. Subgraphs can nest at most 32 deep.

| Case | What happens |
|---|---|
| A condition or a count is a constant, or follows from `--dim` | `If` is replaced by its branch. |
| It depends on dimensions and loop counters alone | The host tests it without reading anything back. |
| Branches give different shapes, or a carried value grows | The shape follows the run. The rank must not change. |
| A branch cannot take the shapes at hand | The run fails only if that branch is taken. |
| Branches differ in rank, as PyTorch exports `squeeze` | If sizes decide the condition, one branch is [assumed](#assumptions). If an input's values do, `compile` asks for `--const`. |
| A `Loop` has a count and no condition input | The body's condition is ignored, as the specification says. |
| No iteration runs | Scan outputs are empty. A size that only the body would have found is 0. |
| A body cannot take the shapes at hand | Refused, unless it only indexes an empty axis, or never runs and has no scan outputs. |
| A recurrent op is given a sequence of length 0 in `sequence_lens` | Its last states are 0, as in ONNX Runtime. |

## Sequences and optionals

Any value may be a sequence of tensors, or an optional tensor or sequence. That includes
[inputs and outputs](c-api.md#sequences-and-optionals). Maps and sequences of sequences are refused.

| Case | What happens |
|---|---|
| The length and the positions are known when compiling | Nothing of the sequence is left. The kernels are those of Split and Concat. |
| A sequence is cut from one tensor into equal parts, however many | An item is a view of that tensor, and so is their concatenation. |
| A position depends on a tensor's values | The run reads it back. So it does an item's sizes, where items may differ. |
| A loop only appends, with or without a condition, and reads any items | Time grows linearly with the number of items. |
| A loop replaces the items of a list of known length | Each item is carried as a tensor. |
| A loop changes a sequence in any other way | Each iteration copies the sequence. |
| A position is out of range, an optional that is read is absent, or ConcatFromSequence has no items | The run fails with the node's name, or `compile` does if every run would. |
| SplitToSequence has a `split` of 1 and `keepdims=0`, as PyTorch exports `unbind` | The axis is dropped, as in ONNX Runtime. The specification would keep it. |
| Items differ in rank | They can be stored, moved and returned. An op that picks among them or joins them is refused. |
| An input sequence declares a shape | Each item is checked against its sizes. A named axis may differ from item to item. `--shape` and `--dim` apply to the items. |
| An input sequence declares no shape | If the model reads an item, `compile` asks for `--shape`, and a Python session takes the rank from the run. |

## Zeros in Reshape

A 0 in the new shape copies the input's size, even if that 0 was computed from dimensions. Three cases of
computed sizes fail the run, unless `--dim` fixes the sizes:

- a 0 that would copy a positive size of an empty input;
- a 0 among sizes that cut an axis into blocks;
- a computed -1.

## Indices

An index that is out of range never reaches memory. It fails the run with the node's name, the index and its
bounds. A node is not run if no output needs it, or if only the shape of its result is needed, and its indices
are then not checked.

A scatter applies its updates in row-major order. So if an index is repeated, the last update stays, and a sum
has the same bits in every run.

## Seeds

A random op with a `seed` attribute draws the same numbers in every run. Any other draws new ones, unless the
session has a [seed](c-api.md#random-numbers). The numbers differ between the iterations of a loop.

## External data

The path of external data must be relative, and must not contain `..`. Once symbolic links are followed, the
file must lie in the model's folder or below it. It may also lie in the folder that the model file itself
resolves to, as it does in a Hugging Face cache.

## ONNX's node tests

`pytest --full tests/conformance` runs ONNX's own tests through `tilewright.backend`, at ONNX's tolerances. In
onnx 1.24, {eligible:,} of them apply, and {passed:,} of those ({share:.1%}) match their published data. The data
of the other {disputed} is not what their graph specifies, so they are compared with that. `disputed.txt` in that
folder gives each reason. These are left out of the count:

| Cases | They need | What happens |
|---|---|---|
| {strings} | strings | They are refused. |
| {images} | `ImageDecoder` | They are refused. |
| {training} | the training ops | They are refused. |
| {ml} | `ai.onnx.ml` | They are refused. |
| {random} | NumPy's random numbers | They run, and their shapes and types are checked. |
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
    conformance = ROOT / "tests" / "conformance"
    cases = json.loads(re.findall(r"COUNTS = (.*)", (conformance / "test_node_cases.py").read_text())[0])
    cases["disputed"] = (conformance / "disputed.txt").read_text().count("\ntest_")
    cases["passed"] = cases["eligible"] - cases["disputed"]
    cases["share"] = cases["passed"] / cases["eligible"]
    return INTRODUCTION.format(count=count, newest=newest, **cases) + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
