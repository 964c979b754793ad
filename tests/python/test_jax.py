"""tilewright.jax.jit"""

import gc
import re
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from harness import ROOT, assert_matches, normal

jax = pytest.importorskip("jax")
jnp = jax.numpy

import tilewright.jax  # noqa: E402
from tilewright.jax import jit  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error:Tilewright leaves")


@pytest.fixture
def programs(monkeypatch):
    """Each program that is compiled."""
    made, original = [], tilewright.jax.Lowered.compile
    monkeypatch.setattr(
        tilewright.jax.Lowered, "compile", lambda *given: made.append(original(*given)) or made[-1]
    )
    return made


def assert_trees_match(actual, expected, **tolerance):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert isinstance(ours, jax.Array)
        assert_matches(np.asarray(ours), theirs, **tolerance)


def layer(weights, x):
    return jnp.tanh(x @ weights["kernel"] + weights["bias"])


def some_weights(seed=0):
    return {"kernel": jnp.asarray(normal(17, 33, seed=seed)), "bias": jnp.asarray(normal(33, seed=seed))}


class Pair(NamedTuple):
    first: object
    second: object


def test_arguments_and_results_are_pytrees():
    def function(pair, unused, *, scale):
        return {"sum": pair.first + pair.second[0] * scale, "rest": Pair(None, (pair.second[1], 3))}

    pair = Pair(normal(5, 3).T, [jnp.ones((3, 5), jnp.bfloat16), np.arange(4)])
    assert_trees_match(jit(function)(pair, 1, scale=0.5), jax.jit(function)(pair, 1, scale=0.5))
    assert jit(lambda: None)() is None


def test_it_compiles_once_for_each_shape_type_and_static_value(programs):
    @jit(static_argnums=1)
    def power(x, exponent):
        return x**exponent if exponent else -x

    for x, exponent in [
        (normal(3), 2),
        (normal(3, seed=1), 2),
        (normal(4), 2),
        (normal(3), 0),
        (np.int32([1, 2, 3]), 2),
    ]:
        assert_trees_match(power(x, exponent), power.__wrapped__(jnp.asarray(x), exponent))
    assert len(programs) == 4
    assert_trees_match(power(normal(3), exponent=0), -normal(3))


def test_weights_and_captured_arrays_are_compiled_in(programs):
    weights, x = some_weights(), normal(5, 17)
    for function, arguments in (
        (layer, (weights, x)),
        (lambda y: jax.jit(lambda: layer(weights, y))(), (x,)),
    ):
        compiled = jit(function)
        for _ in range(2):
            assert_trees_match(compiled(*arguments), layer(weights, x))
    assert [len(each.inputs) for each in programs] == [1, 1]
    jit(layer, weight_argnums=())(weights, x)
    assert len(programs[-1].inputs) == 3


def test_weights_that_keep_changing_become_inputs(programs):
    compiled, weights, x = jit(layer), some_weights(), normal(5, 17)
    for step in range(8):
        weights = weights | {"bias": weights["bias"] + 1} if step < 4 else some_weights(step)
        assert_trees_match(compiled(weights, x), layer(weights, x))
    assert [len(each.inputs) for each in programs] == [1, 2, 3]


def test_weights_that_are_replaced_after_long_use_are_compiled_in_again_and_not_kept_alive(programs):
    compiled, x = jit(layer), normal(5, 17)
    for seed in range(2):
        weights = some_weights(seed)
        results = [compiled(weights, x) for _ in range(tilewright.jax.CALLS_WORTH_COMPILING)]
        assert_trees_match(results[-1], layer(weights, x))
        kernel = weakref.ref(weights.pop("kernel"))
        gc.collect()
        assert kernel() is None
    assert [len(each.inputs) for each in programs] == [1, 1]


def test_numpy_weights_may_change_in_place():
    compiled, weights, x = jit(layer, weight_argnums=0), some_weights(), normal(5, 17)
    weights["bias"] = normal(33)
    first = compiled(weights, x)
    kept = np.array(first)
    weights["bias"] += 1
    assert_trees_match(compiled(weights, x), layer(weights, x))
    assert_trees_match(first, kept)


def test_a_result_does_not_share_a_numpy_argument():
    x = normal(64)
    y = jit(lambda same: same)(x)
    x[:] = 0
    assert_trees_match(y, normal(64))


def test_random_keys_go_in_and_out():
    def draw(key):
        key, used = jax.random.split(key)
        return key, jax.random.uniform(used, (7,))

    (key, numbers), (wanted_key, wanted) = jit(draw)(jax.random.key(3)), draw(jax.random.key(3))
    assert key == wanted_key
    assert_trees_match(numbers, wanted, rtol=0, atol=0)


def test_transformations_inside_and_outside():
    weights, x = some_weights(), normal(5, 17) / 4
    loss = lambda w, y: layer(w, y).sum()  # noqa: E731
    expected = jax.grad(loss)(weights, x)
    assert_trees_match(jit(jax.grad(loss))(weights, x), expected)
    assert_trees_match(jax.grad(jit(loss))(weights, x), expected)
    assert_trees_match(jax.grad(lambda w: jit(lambda y: loss(w, y))(x))(weights), expected)


def test_concrete_arguments_within_a_transformation():
    key, split = jax.random.key(0), jit(jax.random.split, static_argnums=1)
    assert (jax.jit(lambda: split(key, num=3))() == jax.random.split(key, 3)).all()
    put = jit(lambda array, number: array.at[0].set(number))
    filled = jax.vmap(lambda number: put(np.zeros(2, np.float32), number))(jnp.arange(2.0))
    assert_trees_match(filled, np.float32([[0, 0], [1, 0]]))


def test_results_have_the_types_that_jax_gives():
    assert (jit(lambda scale: scale * 2)(1.5) * jnp.ones(2, jnp.bfloat16)).dtype == jnp.bfloat16
    gradient = jit(jax.grad(lambda count: count * 2.0, allow_int=True))(jnp.int32(2))
    assert gradient.dtype == jax.dtypes.float0
    with jax.enable_x64():
        doubles = jnp.ones(2)
    assert_trees_match(jit(lambda x: x / 4)(doubles), np.float32([0.25, 0.25]))


def test_the_settings_of_jax_hold():
    key, draw = jax.random.key(1), jit(lambda key: jax.random.bits(key, (5,)))
    for is_partitionable in (True, False):
        with jax.threefry_partitionable(is_partitionable):
            assert_trees_match(draw(key), jax.random.bits(key, (5,)))
    with jax.disable_jit():
        assert jit(lambda x: x if x > 0 else -x)(jnp.float32(-2)) == 2


def test_references_are_left_to_jax():
    total = jax.new_ref(jnp.zeros(3))
    add, read = jit(lambda reference, x: jax.ref.addupdate(reference, ..., x)), jit(lambda: total[...] * 2)
    with pytest.warns(match="jax.Ref"):
        for step in (1, 2):
            add(total, jnp.ones(3))
            assert_trees_match(read(), np.full(3, 2 * step, np.float32))


def test_linear_algebra_needs_no_lapack():
    a = normal(6, 6) + 5 * np.eye(6, dtype=np.float32)
    function = lambda m: (jnp.linalg.inv(m), jnp.linalg.cholesky(m @ m.T), jnp.linalg.slogdet(m)[1])  # noqa: E731
    assert_trees_match(jit(function)(a), function(a))


def test_doubles():
    with jax.enable_x64():
        assert_trees_match(
            jit(jnp.exp)(normal(5, dtype=np.float64)), np.exp(normal(5, dtype=np.float64)), rtol=1e-14, atol=0
        )


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: abs(jnp.fft.fft(x)), "stablehlo.fft"),
        (lambda x: jnp.linalg.eigvalsh(x), "eigh"),
        (lambda x: jax.pure_callback(np.sin, x, x), "allback"),
    ],
)
def test_what_is_not_supported_runs_in_jax_with_one_warning(function, reason):
    compiled, x = jit(function), normal(4, 4)
    with pytest.warns(match=f"Tilewright leaves .*{reason}") as warned:
        results = [compiled(x), compiled(x)]
    assert len(warned) == 1
    assert_trees_match(results[1], jax.jit(function)(x))


def test_mistakes_are_errors():
    with pytest.raises(TypeError, match="no option 'donate_argnums'"):
        jit(jnp.sin, donate_argnums=0)
    with pytest.raises(TypeError):
        jit(jnp.sin)("text")
    with pytest.raises(tilewright.Error, match="quantum"):
        jit(jnp.sin, device="quantum")(1.0)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("resnet50", {"size": 32, "depths": (2, 1), "width": 8}),
        ("vit", {"size": 48, "layers": 2, "width": 32, "heads": 2}),
        ("gpt2", {"size": 9, "layers": 2, "width": 32, "heads": 2, "vocabulary": 101}),
    ],
)
def test_small_flax_networks(tmp_path, name, sizes):
    pytest.importorskip("flax")
    import jax_networks

    network = jax_networks.load(name, **sizes)
    arguments = network.weights, network.example
    assert_trees_match(
        jit(network.apply, dump_ir=tmp_path)(*arguments), jax.jit(network.apply)(*arguments), atol=1e-4
    )
    (fused,) = tmp_path.rglob("*fuse-attention.mlir")
    assert fused.read_text().count("tw.attention") == sizes.get("layers", 0)


def test_the_guide_runs(python, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guide/jax.md").read_text(), re.DOTALL)
    assert python(code="\n".join(blocks), environment={"PYTHONWARNINGS": "error:Tilewright"}) == "(8, 10)\n"
    (scores,) = tilewright.InferenceSession(tmp_path / "model.mlir", device="cpu").run(
        None, {"arg0": normal(3, 64)}
    )
    assert_matches(scores, np.full((3, 10), 0.1, np.float32))


def test_an_nnx_module_is_an_argument_like_any_other():
    nnx = pytest.importorskip("flax.nnx")
    model, x = nnx.Linear(17, 5, rngs=nnx.Rngs(0)), normal(3, 17)
    assert_trees_match(jit(lambda module, y: module(y))(model, x), model(x))
