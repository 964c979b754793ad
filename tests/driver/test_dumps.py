"""Every --dump-ir file prints back the same, and compiles onward to the same module."""

import re

import pytest
from harness import Graph, normal, opt_beside, tilewright
from models import UnavailableError, fetch

FAMILIES = [("cpu:avx2", "f32"), ("cuda:sm_80", "f16"), ("opencl", "f32")]


def convolution_and_attention():
    g = Graph()
    x = g.given(normal(1, 8, 4, 4), ["batch", 8, 4, 4])
    features = g.op("Relu", g.op("Conv", x, normal(16, 8, 3, 3), normal(16), pads=[1] * 4))
    keys = g.op("Reshape", features, [0, 16, 16])
    tokens = g.op("Transpose", keys, perm=[0, 2, 1])
    g.output(g.op("MatMul", g.op("Softmax", g.op("MatMul", tokens, keys)), tokens))
    return g


def dump(compiler, model, *flags):
    module = compiler.compile(model, *flags, "--dump-ir", compiler.folder / "ir")
    return module.path.read_bytes(), sorted((compiler.folder / "ir").glob("*.mlir"))


def assert_compiles_to(expected, path, *flags):
    tilewright("compile", path, "-o", path.with_name("onward.twm"), *flags)
    is_same = path.with_name("onward.twm").read_bytes() == expected
    assert is_same, path.name


def assert_each_leads_to_the_next(dumps):
    """So by induction every dump leads to the last, without generating code for each."""
    texts = [path.read_text() for path in dumps]
    for path, text, following in zip(dumps, texts, texts[1:], strict=False):
        name = re.search(r'tw.next_pass = "([^"#]+)', text)[1]
        # Starting on a target also copies the module, which opt does not.
        if "tw.targets" in text and "tw.targets" not in following:
            continue
        is_same = opt_beside(path, f"--{name}") == following
        assert is_same, f"{path.name} and {name}"


@pytest.mark.parametrize(("target", "precision"), FAMILIES)
def test_each_pass_depends_on_its_input_text_alone(cpu_compiler, target, precision):
    module, dumps = dump(
        cpu_compiler, convolution_and_attention(), "--target", target, "--precision", precision
    )
    assert "tw.attention" in "".join(path.read_text() for path in dumps)
    assert_each_leads_to_the_next(dumps)
    for path in [*dumps[::15], dumps[-1]]:
        assert_compiles_to(module, path)


@pytest.mark.full
@pytest.mark.parametrize(("target", "precision"), FAMILIES)
def test_every_dump_compiles_onward(cpu_compiler, target, precision):
    module, dumps = dump(
        cpu_compiler, convolution_and_attention(), "--target", target, "--precision", precision
    )
    for path in dumps:
        assert_compiles_to(module, path)


@pytest.mark.full
@pytest.mark.parametrize(("target", "precision"), FAMILIES)
@pytest.mark.parametrize("name", ["minilm", "resnet18"])
def test_the_dumps_of_a_real_model(cpu_compiler, name, target, precision):
    try:
        model = fetch(name)
    except UnavailableError as error:
        pytest.skip(str(error))
    module, dumps = dump(cpu_compiler, model, "--target", target, "--precision", precision)
    for path in dumps:
        is_same = opt_beside(path) == path.read_text()
        assert is_same, path.name
    assert_each_leads_to_the_next(dumps)
    for path in [*dumps[::15], dumps[-1]]:
        assert_compiles_to(module, path)


def scaled():
    g = Graph()
    g.output(g.op("Relu", g.op("MatMul", g.input("x", [4, 8]), normal(8, 8), name="kept")))
    return g


def test_an_early_dump_keeps_the_options(cpu_compiler):
    flags = ("--precision", "f16", "--keep-f32", "kept", "--disable-pass", "pack-weights")
    module, dumps = dump(cpu_compiler, scaled(), "--target", "cuda:sm_75,opencl", *flags)
    assert_compiles_to(module, dumps[3])
    (only,) = cpu_compiler.compile(dumps[3], "--target", "cpu:sse2").descriptor()["targets"]
    assert only["name"] == "cpu:sse2"


def test_a_late_dump_keeps_its_target_and_precision(cpu_compiler):
    module, dumps = dump(cpu_compiler, scaled(), "--target", "cuda:sm_80")
    assert_compiles_to(module, dumps[-1], "--target", "cuda")
    assert "lowered for cuda:sm_80" in cpu_compiler.error(dumps[-1], "--target", "cpu")
    assert "precision f32" in cpu_compiler.error(dumps[-1], "--target", "cuda", "--precision", "f16")
    dumps[-1].write_text(dumps[-1].read_text().replace('"codegen"', '"nowhere"'))
    assert "'nowhere', which is no step" in cpu_compiler.error(dumps[-1], "--target", "cuda")


def test_an_edited_dump_computes_what_it_says(cpu_compiler):
    g = Graph()
    x = normal(5)
    g.output(g.op("Add", g.given(x, name="x"), g.op("Abs", "x"), name="y"))
    path = next(path for path in dump(cpu_compiler, g)[1] if path.stem.endswith("generate-kernels"))
    path.write_text(path.read_text().replace("arith.addf", "arith.subf"))
    cpu_compiler.compile(path).check(g.feeds, {"y": x - abs(x)})


def test_one_variant_of_many_compiles_onward_to_its_own_code(cpu_compiler, tmp_path):
    both = cpu_compiler.compile(
        convolution_and_attention(), "--target", "cuda:sm_80,opencl", "--dump-ir", tmp_path / "ir"
    )
    alone = cpu_compiler.compile(min((tmp_path / "ir").glob("*-opencl-*.mlir")), "--target", "cuda,opencl")
    assert alone.descriptor()["targets"] == both.descriptor()["targets"][1:]
    code = []
    for module in (both, alone):
        tilewright("inspect", module.path, "--extract", module.path.with_suffix(""))
        code.append({path.name: path.read_bytes() for path in module.path.with_suffix("").glob("*.spv")})
    assert code[0]
    assert code[0] == code[1]
