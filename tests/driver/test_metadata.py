"""A module keeps what its model says about itself, as text."""

import ctypes
import json

import tilewright as tw
from harness import Graph, tilewright
from onnx import helper

ODD = '"}\\ */ </script> \0 \x1b[2J \x9b\n\u2028 é猫🐈'
PROPERTIES = {"names": "{0: 'person', 1: 'bicycle'}", ODD: ODD, "": "", "vocabulary": "word " * 1000}
METADATA = tw.ModelMetadata("pytorch", "main_graph", "A graph.", "org.example", ODD, 2**62 + 1, PROPERTIES)


def described_model():
    g = Graph()
    g.output(g.op("Relu", g.input("x", [4])))
    model = g.model()
    model.producer_name, model.domain = METADATA.producer_name, METADATA.domain
    model.doc_string, model.model_version = METADATA.description, METADATA.version
    model.graph.name, model.graph.doc_string = METADATA.graph_name, METADATA.graph_description
    helper.set_model_props(model, PROPERTIES)
    return model


def test_python_reads_the_same_from_the_model_and_the_module(cpu_compiler):
    module = cpu_compiler.compile(described_model()).path
    for path in (module, module.with_suffix(".onnx")):
        assert tw.InferenceSession(path, device="cpu").get_modelmeta() == METADATA


def test_a_library_has_it_in_its_descriptor(cpu_compiler, tmp_path):
    source = cpu_compiler.compile(described_model()).path.with_suffix(".onnx")
    tilewright("compile", source, "-o", tmp_path / "libdetector.so", "--target", "cpu:native")
    describe = ctypes.CDLL(str(tmp_path / "libdetector.so")).detector_descriptor
    describe.restype = ctypes.c_char_p
    assert json.loads(describe())["metadata"] == vars(METADATA)


def test_inspect_shows_each_item_on_one_harmless_line(cpu_compiler, tmp_path):
    model = described_model()
    model.doc_string = ODD.replace("\0", "")
    module = cpu_compiler.compile(model).path
    printed = tilewright("inspect", module, "--report", tmp_path / "report.html").stdout
    assert "  meta   names: {0: 'person', 1: 'bicycle'}\n" in printed
    assert "  meta   producer_name: pytorch\n" in printed
    assert "é猫🐈" in printed
    assert all(line.replace("\u2028", "").isprintable() and len(line) < 300 for line in printed.split("\n"))
    assert "*/ </script>" not in (tmp_path / "report.html").read_text()


def test_a_repeated_key_and_bytes_that_are_not_utf8(cpu_compiler):
    model = described_model()
    model.metadata_props.add(key="names", value="cafX")
    module = cpu_compiler.compile(model.SerializeToString().replace(b"cafX", b"caf\xe9"))
    assert module.descriptor()["metadata"]["custom_metadata_map"]["names"] == "café"
    assert "bicycle" not in tilewright("inspect", module.path).stdout
