"""Writes frontend/onnx/generated from the installed onnx package: function bodies, and GGUF's codebooks."""

import itertools
import re
import struct
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from onnx import helper
from onnx.defs import OpSchema
from onnx.reference.ops._gguf_codebooks import CODEBOOKS

FOLDER = Path(__file__).resolve().parents[1] / "frontend" / "onnx"
ROW = re.compile(r"^ONNX_OP\((\w+), (\d+), \w+, \w+, definition,", re.MULTILINE)
HEADING = "/* Written by scripts/generate_from_onnx.py. Do not edit it.\n *\n * {} */\n"


def element_types(schema: OpSchema, constraint: str) -> list[int]:
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    names = allowed.get(constraint, [constraint])
    return sorted(onnx.TensorProto.DataType.Value(name[len("tensor(") : -1].upper()) for name in names)


def body_for(schema: OpSchema, types: Sequence[int], flags: dict[str, int]) -> onnx.FunctionProto:
    """A type is 0 where that input is left out. Every attribute that the body refers to gets its default."""
    if schema.has_context_dependent_function:  # type: ignore[attr-defined]
        inputs = [each.name if dtype else "" for each, dtype in zip(schema.inputs, types, strict=True)]
        call = helper.make_node(schema.name, inputs, [each.name for each in schema.outputs])
        call.attribute.extend(helper.make_attribute(name, number) for name, number in flags.items())
        typed = [helper.make_tensor_type_proto(dtype, None).SerializeToString() for dtype in types]
        expand = schema.get_context_dependent_function  # type: ignore[attr-defined]
        body = onnx.FunctionProto.FromString(expand(call.SerializeToString(), typed))
    else:
        body = schema.function_body
    referred = sorted({each.ref_attr_name for node in body.node for each in node.attribute} - {""})
    defaults = [schema.attributes[name].default_value for name in referred]
    assert all(each.type for each in defaults), f"{schema.name} needs an importer: a default is missing"
    return onnx.FunctionProto(
        input=body.input,
        output=body.output,
        node=body.node,
        opset_import=body.opset_import,
        attribute_proto=defaults,
    )


def typings(schema: OpSchema) -> Iterator[list[int]]:
    """The types of the inputs in every valid call."""
    constraints = sorted({each.type_str for each in schema.inputs})
    optional = OpSchema.FormalParameterOption.Optional
    presences = [(True, False) if each.option == optional else (True,) for each in schema.inputs]
    for chosen in itertools.product(*(element_types(schema, each) for each in constraints)):
        for given in itertools.product(*presences):
            inputs = zip(schema.inputs, given, strict=True)
            yield [chosen[constraints.index(each.type_str)] * is_given for each, is_given in inputs]


def variants(schema: OpSchema) -> Iterator[tuple[int, int, list[str], int, bytes]]:
    """A body may vary with the first input's type, with the inputs that are given, and with flags, which are
    integer attributes that are either 0 or not. An op whose body varies in any other way needs an importer.
    """
    referred = {each.name for each in body_for(schema, next(typings(schema)), {}).attribute_proto}
    flags = sorted(set(schema.attributes) - referred)
    problem = f"{schema.name} needs an importer: its body varies too much"
    assert all(schema.attributes[name].default_value == helper.make_attribute(name, 0) for name in flags), (
        problem
    )
    bodies: dict[tuple[int, int, int], bytes] = {}
    for types, raised, number in itertools.product(typings(schema), range(2 ** len(flags)), (1, 2, -1)):
        settings = {name: number * (raised >> i & 1) for i, name in enumerate(flags)}
        body = body_for(schema, types, settings).SerializeToString()
        given = sum(bool(dtype) << i for i, dtype in enumerate(types))
        assert bodies.setdefault((given, raised, types[0]), body) == body, problem
    dtypes: dict[tuple[int, int, bytes], int] = {}
    for (given, raised, dtype), body in sorted(bodies.items()):
        dtypes[given, raised, body] = dtypes.get((given, raised, body), 0) | 1 << dtype
    for (given, raised, body), mask in dtypes.items():
        yield mask, given, flags, raised, body


def string_literal(data: bytes) -> str:
    spelled = [chr(byte) if re.fullmatch(rb"\w", bytes([byte])) else f"\\{byte:03o}" for byte in data]
    return "\n".join('  "' + "".join(spelled[at : at + 44]) + '"' for at in range(0, len(spelled), 44))


def render_definitions() -> str:
    text = HEADING.format("These are ONNX's function bodies, without their doc strings. See licenses/onnx.")
    for name, first in ROW.findall((FOLDER / "ops.def").read_text()):
        schemas = [
            each
            for each in onnx.defs.get_all_schemas_with_history()
            if (each.domain, each.name) == ("", name)
        ]
        for schema in sorted(schemas, key=lambda each: -each.since_version):
            for dtypes, given, flags, raised, body in (
                variants(schema) if schema.since_version >= int(first) else ()
            ):
                names = "".join(f'"{flag}", ' for flag in flags)
                text += f"DEFINITION({name}, {schema.since_version}, {dtypes:#x}, {given:#x}, {raised:#x},\n"
                text += f"{string_literal(body)},\n  {names}NULL)\n"
    return text


def render_codebooks() -> str:
    text = HEADING.format("These are the codebooks that DequantizePacked specifies. See licenses/ggml.")
    for name, (width, levels, bits, digits) in CODEBOOKS.items():
        assert width * bits == 16
        entries = ", ".join(f"{entry:#06x}" for (entry,) in struct.iter_unpack("<H", bytes.fromhex(digits)))
        text += f"CODEBOOK({name}, {width}, {levels},\n"
        text += textwrap.fill(entries, 110, initial_indent="  ", subsequent_indent="  ") + ")\n"
    return text


FILES = {
    FOLDER / "generated" / "definitions.def": render_definitions,
    FOLDER / "generated" / "codebooks.def": render_codebooks,
}

if __name__ == "__main__":
    for path, render in FILES.items():
        path.write_text(render())
