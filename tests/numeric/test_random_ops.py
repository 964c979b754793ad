"""Random ops draw from the right distribution, afresh in each run unless there is a seed."""

import numpy as np
from harness import Graph, assert_matches, tilewright
from onnx import TensorProto, helper

COUNT = 20000
ERROR = 5 / COUNT**0.5  # five standard errors, for a deviation of 1


def test_distributions(compiler):
    g = Graph()
    x = g.input("x", ["n"])
    g.output(g.op("RandomUniformLike", x, name="uniform"), g.op("RandomUniformLike", x, name="other"))
    g.output(g.op("RandomUniform", shape=[COUNT], low=-3.0, high=-1.0, dtype=TensorProto.DOUBLE, name="wide"))
    g.output(
        g.op("RandomNormalLike", x, mean=2.0, scale=0.5, name="normal"), g.op("Bernoulli", x, name="coin")
    )
    scores = g.given(np.float32([[0, -np.inf, np.log(3)], [900, 900, -np.inf]]))
    g.output(g.op("Multinomial", scores, sample_size=COUNT, name="classes"))
    module, feeds = compiler.compile(g), g.feeds | {"x": np.full(COUNT, 0.3, np.float32)}
    y = module.run(feeds, "--seed", 0)
    for name, again in module.run(feeds, "--seed", 0).items():
        assert_matches(again, y[name], name, rtol=0, atol=0)
    for other, another in [(module.run(feeds, "--seed", 1), y), (module.run(feeds), module.run(feeds))]:
        assert not any(np.array_equal(other[name], another[name]) for name in y)
    assert [each["name"] for each in module.descriptor()["inputs"]] == ["x", scores]

    steps = np.linspace(0, 1, 11)
    assert 0 <= y["uniform"].min() < y["uniform"].max() < 1
    assert_matches(np.quantile(y["uniform"], steps), steps, atol=ERROR / 2)
    assert_matches(np.quantile(y["wide"], steps), 2 * steps - 3, atol=ERROR)
    assert abs(np.corrcoef(y["uniform"], y["other"])[0, 1]) < ERROR
    assert abs(np.corrcoef(y["uniform"][1:], y["uniform"][:-1])[0, 1]) < ERROR
    assert_matches(np.quantile(y["normal"], [0.1587, 0.5, 0.8413]), [1.5, 2, 2.5], atol=ERROR)
    assert set(y["coin"]) == {0, 1}
    assert abs(y["coin"].mean() - 0.3) < ERROR / 2
    assert y["classes"].dtype == np.int32
    assert [set(row) for row in y["classes"]] == [{0, 2}, {0, 1}]
    assert_matches((y["classes"] == 0).mean(1), [0.25, 0.5], atol=ERROR / 2)


def test_a_seed_decides_the_numbers(cpu_compiler):
    g = Graph()
    x = g.given(np.zeros((3, 5), np.float32))
    g.output(g.op("RandomNormal", shape=[3, 5], seed=1.0, name="folded"))
    g.output(*(g.op("RandomNormalLike", x, seed=seed, name=f"seed {seed}") for seed in (1.0, 1.5)))
    module = cpu_compiler.compile(g)
    y = module.run(g.feeds)
    module.check(g.feeds, y, rtol=0, atol=0)
    assert_matches(module.run(g.feeds, "--seed", 5)["folded"], y["folded"], rtol=0, atol=0)
    assert_matches(y["folded"], y["seed 1.0"])
    assert (y["seed 1.0"] != y["seed 1.5"]).all()


def test_dropout_trains_only_when_told_to(compiler):
    g = Graph()
    x = np.full(COUNT, 3, np.float32)
    g.output(*g.op("Dropout", g.given(x), 0.25, g.input("trains", [], bool), outputs=2, name="y"))
    module = compiler.compile(g)
    module.check(g.feeds | {"trains": np.array(False)}, {"y_0": x, "y_1": np.ones(COUNT, bool)})
    y = module.run(g.feeds | {"trains": np.array(True)}, "--seed", 1)
    assert abs(y["y_1"].mean() - 0.75) < ERROR / 2
    assert_matches(y["y_0"], y["y_1"] * np.float32(4))


def test_each_iteration_draws_its_own_numbers(compiler):
    inputs = [helper.make_empty_tensor_value_info(name) for name in ("i", "goes_on")]
    outputs = [helper.make_empty_tensor_value_info(name) for name in ("goes_on", "noise")]
    body = helper.make_graph(
        [helper.make_node("RandomUniform", [], ["noise"], shape=[3])], "body", inputs, outputs
    )
    g = Graph()
    g.output(g.op("Loop", 4, None, body=body, name="fixed"))
    g.output(g.op("Loop", g.given(np.array(4)), np.array(True), body=body, name="given"))
    for noise in compiler.compile(g).run(g.feeds, "--seed", 1).values():
        assert len(np.unique(noise)) == 12


def noisy_product():
    g = Graph()
    noise = g.op("Exp", g.op("RandomNormal", shape=[40, 24]))
    g.output(g.op("MatMul", g.op("RandomUniform", shape=[16, 40]), noise, name="y"))
    return g


def test_noise_that_needs_no_input_is_not_folded_and_verifies(compiler):
    module = compiler.compile(noisy_product())
    assert not np.array_equal(module.run({})["y"], module.run({})["y"])
    for flags in ([], ["--seed", 7, "--kernels"]):
        flags += ["--device", compiler.device.name]
        result = tilewright("verify", module.path, *flags, environment=compiler.device.environment)
        assert "WRONG" not in result.stdout


def test_a_dump_keeps_the_key(cpu_compiler, tmp_path):
    module = cpu_compiler.compile(noisy_product(), "--dump-ir", tmp_path / "ir")
    dumps = sorted((tmp_path / "ir").glob("*.mlir"))
    for dump in (dumps[0], dumps[-1]):
        assert_matches(cpu_compiler.compile(dump).run({}, "--seed", 3)["y"], module.run({}, "--seed", 3)["y"])
