"""Precompiled models, whose EPContext nodes stand for modules."""

import numpy as np
import onnx
import pytest
from harness import Graph, normal, tilewright
from harness.provider import assert_same, onnxruntime, open_session, session_options

NATIVE = {"targets": "cpu:native"}
FEED = {"x": normal(5, 64), "y": normal(64)}
ONLY_LOAD = {"session.disable_model_compile": 1}


@pytest.fixture
def source(tmp_path):
    """Two parts, around a node of ONNX Runtime's."""
    g = Graph()
    first = g.op("MatMul", g.input("x", ["rows", 64]), normal(64, 64))
    scaled = g.op("Scaler", first, domain="ai.onnx.ml", offset=[1.0], scale=[0.5])
    g.output(g.op("Sub", g.op("Mul", g.input("y", [64]), scaled), first), first)
    model = g.model()
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    onnx.save(model, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def precompile(source, embeds, options=NATIVE):
    open_session(source, options, {"ep.context_enable": 1, "ep.context_embed_mode": int(embeds)})
    return source.with_name("model_ctx.onnx")


def check_like(source, compiled, entries=None):
    session = open_session(compiled, entries=ONLY_LOAD | (entries or {}))
    assert_same(session.run(None, FEED), open_session(source, False).run(None, FEED))


def edit_context(path, name, value):
    model = onnx.load(path)
    [attribute] = [each for each in model.graph.node[0].attribute if each.name == name]
    attribute.s = value(attribute.s)
    onnx.save(model, path)


def test_an_embedded_model_stands_alone(source):
    compiled = precompile(source, embeds=True)
    model = onnx.load(compiled)
    assert [node.op_type for node in model.graph.node] == ["EPContext", "Scaler", "EPContext"]
    assert not model.graph.initializer and not list(source.parent.glob("*.twm"))
    check_like(source, compiled.read_bytes())


def test_modules_lie_beside_the_model_and_move_with_it(source):
    precompile(source, embeds=False)
    moved = source.parent / "moved"
    moved.mkdir()
    names = sorted(each.rename(moved / each.name).name for each in list(source.parent.glob("model_ctx*")))
    assert names == ["model_ctx.onnx", "model_ctx_tilewright_0.twm", "model_ctx_tilewright_1.twm"]
    compiled = moved / names[0]
    check_like(source, compiled)
    check_like(source, compiled.read_bytes(), {"ep.context_file_path": compiled})
    with pytest.raises(Exception, match="a model in memory has no folder"):
        open_session(compiled.read_bytes())


def test_by_default_it_is_for_any_processor(source):
    precompile(source, embeds=False, options={})
    told = tilewright("inspect", source.with_name("model_ctx_tilewright_1.twm")).stdout
    assert "cpu:sse2" in told or "cpu:neon" in told


@pytest.mark.parametrize("embeds", [False, True])
def test_the_compile_api(source, embeds):
    compiler = onnxruntime.ModelCompiler(
        session_options(NATIVE), source, embed_compiled_data_into_model=embeds
    )
    compiler.compile_to_file(str(source.with_name("out.onnx")))
    assert source.with_name("out_tilewright_0.twm").exists() != embeds
    check_like(source, source.with_name("out.onnx"))


def test_a_model_may_be_compiled_for_a_device_that_is_absent(source):
    compiled = precompile(source, embeds=True, options={"targets": "opencl"})
    with pytest.raises(Exception, match="the module has no code for it"):
        open_session(compiled)


def test_a_session_that_may_not_compile_refuses_the_source(source):
    with pytest.raises(Exception, match="needs to compile"):
        open_session(source, entries=ONLY_LOAD)


def test_a_module_that_cannot_be_written_fails_the_session(source):
    source.with_name("model_ctx_tilewright_1.twm").mkdir()
    with pytest.raises(Exception, match=r"Tilewright: .*_1\.twm: cannot write"):
        precompile(source, embeds=False)
    assert not source.with_name("model_ctx_tilewright_0.twm").exists()


def test_a_damaged_module_is_refused(source):
    compiled = precompile(source, embeds=True)
    edit_context(compiled, "ep_cache_context", lambda module: module[:-100])
    with pytest.raises(Exception, match=r"Tilewright: .*truncated"):
        open_session(compiled)


def test_a_module_must_be_there_and_fit_its_node(source):
    compiled = precompile(source, embeds=False)
    edit_context(compiled, "ep_cache_context", lambda name: name.replace(b"_0", b"_1"))
    with pytest.raises(Exception, match="the node has 1 inputs and 1 outputs, but its module has 3 and 1"):
        open_session(compiled)
    source.with_name("model_ctx_tilewright_1.twm").unlink()
    with pytest.raises(Exception, match=r"model_ctx_tilewright_1\.twm: cannot open"):
        open_session(compiled)


def test_a_module_outside_the_folder_is_refused(source):
    compiled = precompile(source, embeds=False)
    edit_context(compiled, "ep_cache_context", lambda name: b"../" + name)
    (source.parent / "inner").mkdir()
    with pytest.raises(Exception, match="outside"):
        open_session(compiled.rename(source.parent / "inner" / compiled.name))


def test_a_loop_is_precompiled(tmp_path):
    g = Graph()
    body = g.subgraph(lambda h, _, on, x: (on, h.op("Cos", x)), np.int64, np.bool_, np.float32, scalars=2)
    g.output(g.op("Add", g.op("Loop", 3, True, g.input("x", ["rows", 64]), body=body), g.input("y", [64])))
    onnx.save(g.model(), tmp_path / "model.onnx")
    check_like(tmp_path / "model.onnx", precompile(tmp_path / "model.onnx", embeds=True))
