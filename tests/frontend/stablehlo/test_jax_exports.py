"""Functions as jax.export writes them, against JAX's own results."""

import functools

import numpy as np
import pytest
from harness import assert_matches, normal, small_integers
from harness.devices import gpus_when_full
from harness.mlir_tools import saved

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

NHWC = "NHWC", "HWIO", "NHWC"
IMAGES, MATRIX, INDICES = normal(4, 9, 7, 4), normal(7, 17), small_integers(11, dtype=np.int32) * 2
SQUARES = normal(2, 5, 5) + 4 * np.eye(5, dtype=np.float32)


def convolution(*kernel, strides=(1, 1), padding="SAME", **options):
    function = functools.partial(
        lax.conv_general_dilated, window_strides=strides, padding=padding, dimension_numbers=NHWC, **options
    )
    return function, IMAGES, normal(*kernel)


def gradient(function, *arguments):
    return jax.grad(lambda *all_: jnp.sin(function(*all_)).sum(), tuple(range(len(arguments)))), *arguments


def pool(x, initial=-np.inf, combine=lax.max, **options):
    return lax.reduce_window(
        x, initial, combine, (1, 3, 2, 1), (1, 2, 1, 1), ((0, 0), (1, 1), (0, 1), (0, 0)), **options
    )


def recurrent(weights, steps):
    return lax.scan(lambda h, x: (jnp.tanh(h @ weights + x), h.sum()), jnp.zeros(17), steps, reverse=True)


def collatz(n):
    def step(state):
        return lax.cond(state[0] % 2, lambda k: 3 * k + 1, lambda k: k // 2, state[0]), state[1] + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))


def switches(which, x):
    return [
        lax.switch(which[i], [jnp.sin, lambda y: y @ y.T @ y, jnp.negative], x) for i in range(len(which))
    ]


def two_scatters(x, indices, updates):
    return jax.jvp(lambda a, b: a.at[indices].max(b), (x, updates), (x * 0, updates))


def draws(seed):
    first, second = jax.random.split(jax.random.key(seed))
    return (
        jax.random.normal(first, (33,)),
        jax.random.randint(second, (9,), 0, 100),
        jax.random.permutation(first, 17),
    )


def grouped_attention(q, k, v):
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


FUNCTIONS = {
    "strided_dilated_convolution": convolution(3, 2, 4, 5, strides=(2, 1), rhs_dilation=(1, 2)),
    "cropping_convolution": convolution(2, 2, 4, 3, padding=((-1, 2), (1, -2))),
    "grouped_convolution": convolution(3, 3, 2, 6, feature_group_count=2),
    "convolution_with_batch_groups": convolution(3, 3, 4, 6, batch_group_count=2),
    "transposed_convolution": convolution(
        3, 4, 2, 6, padding=((4, -1), (0, 2)), lhs_dilation=(2, 3), feature_group_count=2
    ),
    "strided_transposed_convolution": convolution(
        3, 3, 4, 2, strides=(3, 1), padding=((1, 1), (2, 0)), lhs_dilation=(2, 2)
    ),
    "window_past_the_image": convolution(12, 3, 4, 2, padding="VALID"),
    "gradient_of_a_convolution": gradient(*convolution(3, 3, 2, 6, strides=(2, 2), feature_group_count=2)),
    "gradient_of_max_pooling": gradient(pool, IMAGES),
    "dilated_pooling": (
        lambda x: pool(x, 0.0, lax.add, base_dilation=(1, 2, 1, 1), window_dilation=(1, 1, 2, 1)),
        IMAGES,
    ),
    "running_totals": (
        lambda x: (x.cumsum(1), lax.cummax(x, 0, reverse=True), lax.cumlogsumexp(x, 1)),
        MATRIX,
    ),
    "products": (
        lambda a, b: (jnp.einsum("bhwc,bhxc->xbw", a, b), jnp.einsum("bhwc,dhwc", a, b)),
        IMAGES,
        IMAGES[::-1],
    ),
    "integer_product": (
        lambda a, b: lax.dot(a, b, preferred_element_type=np.int32),
        (small_integers(5, 67) * 31).astype(np.int8),
        (small_integers(67, 33) * 31).astype(np.int8),
    ),
    "product_of_halves": (
        lambda a: lax.dot(
            a.astype(jnp.bfloat16), a.T.astype(jnp.bfloat16), preferred_element_type=np.float32
        ),
        small_integers(17, 33),
    ),
    "grouped_attention": (
        grouped_attention,
        normal(2, 9, 4, 8),
        normal(2, 9, 2, 8),
        normal(2, 9, 2, 8, seed=1),
    ),
    "extrema": (lambda x: (x.argmax(1), x.argmin(), jnp.nanargmax(x, 0)), small_integers(7, 17)),
    "sorts": (
        lambda x: (jnp.argsort(x, 0), jnp.lexsort(x[:2]), lax.top_k(x, 3), jnp.median(x, 1)),
        small_integers(7, 17),
    ),
    "approximate_top_k": (lambda x: lax.approx_min_k(x, 4), MATRIX),
    "gathers": (
        lambda x, i: [x.at[i].get(mode=mode) for mode in ("clip", "fill")] + [x[i, i]],
        MATRIX,
        INDICES,
    ),
    "batched_gathers": (jax.vmap(lambda x, i: lax.dynamic_slice(x, (i,), (3,))), MATRIX, INDICES[:7] * 3),
    "scatters": (
        lambda x, i: (x.at[i].add(1.5), x.at[:, i].mul(2.0), jnp.bincount(abs(i), length=5)),
        MATRIX,
        INDICES,
    ),
    "batched_scatters": (
        jax.vmap(lambda x, i: lax.dynamic_update_slice(x, x[:4] * 2, (i,))),
        MATRIX,
        INDICES[:7] * 3,
    ),
    "gradient_of_a_gather": gradient(lambda x: x[INDICES, 2:9], MATRIX),
    "tangent_of_a_scatter": (two_scatters, MATRIX[0], abs(INDICES), normal(11)),
    "padding": (
        lambda x: (lax.pad(x, 2.0, ((-2, 1, 1), (3, -1, 2))), jnp.pad(x, 2, "reflect"), x[::-2, 1::3]),
        MATRIX,
    ),
    "scan": (recurrent, normal(17, 17) / 4, MATRIX),
    "while_and_cond": (collatz, np.int32(27)),
    "loop_with_run_time_bounds": (
        lambda a, b, x: lax.fori_loop(a, b, lambda i, y: y * 0.5 + i, x),
        np.int32(-2),
        np.int32(3),
        MATRIX,
    ),
    "switch": (switches, np.array([-3, 1, 2, 9], np.int32), MATRIX),
    "random_numbers": (draws, np.uint32(7)),
    "bits": (
        lambda x: (
            lax.clz(x),
            lax.population_count(x),
            x.view(np.uint8),
            x[1:].view(np.int16).view(np.float32),
        ),
        INDICES * 12345,
    ),
    "narrow_types": (
        lambda x: (
            (x.astype(jnp.float8_e4m3fn) * 3).astype(np.float32),
            (x * 2).astype(jnp.int4).astype(np.int8),
        ),
        MATRIX,
    ),
    "rounding": (
        lambda x: (lax.round(x), jnp.round(x), lax.reduce_precision(x * 1e4, 5, 4), jnp.nextafter(x, 0)),
        small_integers(33) * 1.5,
    ),
    "angles": (
        lambda y, x: (jnp.arctan2(y, x), jnp.cbrt(x), jnp.arcsinh(x), jnp.hypot(x, y)),
        small_integers(67),
        -small_integers(67, seed=1),
    ),
}
# JAX's CPU rules write LAPACK calls or other ops for these.
FOR_A_TPU = {
    "cholesky": (lambda a: jnp.linalg.cholesky(a @ a.mT), SQUARES),
    "triangular_systems": (
        lambda a, b: [
            lax.linalg.triangular_solve(a, b, left_side=left, lower=lower, transpose_a=flips)
            for left, lower, flips in (
                (True, True, False),
                (True, False, True),
                (False, True, False),
                (False, True, True),
            )
        ],
        SQUARES,
        normal(2, 5, 5, seed=1),
    ),
}


def exported(folder, function, arguments, **options):
    return saved(folder, jax.export.export(jax.jit(function), **options)(*arguments).mlir_module())


def check(module, function, arguments):
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    feeds = {f"arg{i}": x for i, x in enumerate(arguments)}
    module.check(feeds, {f"result{i}": np.asarray(y) for i, y in enumerate(expected)}, atol=1e-4)


@gpus_when_full
@pytest.mark.parametrize("name", FUNCTIONS | FOR_A_TPU)
def test_results(compiler, tmp_path, name):
    function, *arguments = (FUNCTIONS | FOR_A_TPU)[name]
    path = exported(tmp_path, function, arguments, platforms=["tpu" if name in FOR_A_TPU else "cpu"])
    check(compiler.compile(path), function, arguments)


def shaped(*specifications):
    scope = jax.export.SymbolicScope()
    return [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(each, scope=scope), np.float32)
        for each in specifications
    ]


def pooled_convolution(x, kernel):
    y = lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=NHWC)
    return y.reshape(y.shape[0], -1), pool(x), x.mean((1, 2))


def sequence_ops(x, y):
    joined = jnp.concatenate([x, y])
    return (
        x.cumsum(0),
        joined[1:-1],
        jnp.arange(joined.shape[0]),
        jnp.pad(x, ((0, y.shape[0]), (1, 0))),
        jnp.sort(y, 0),
    )


DYNAMIC = {
    "images": (
        pooled_convolution,
        ("b, h, w, 4", "3, 3, 4, 5"),
        [((2, 9, 6, 4), (3, 3, 4, 5)), ((1, 4, 7, 4), (3, 3, 4, 5))],
    ),
    "sequences": (sequence_ops, ("a, 3", "b, 3"), [((1, 3), (5, 3)), ((17, 3), (2, 3))]),
    "scan": (recurrent, ("17, 17", "n, 17"), [((17, 17), (1, 17)), ((17, 17), (3, 17))]),
    "halves": (
        lambda x: (x.reshape(2, -1), x[::2], lax.top_k(x, x.shape[0] // 2)),
        ("2 * n",),
        [((2,),), ((14,),)],
    ),
    "attention": (grouped_attention, ("b, n, 2, 8",) * 3, [((2, 9, 2, 8),) * 3, ((1, 1, 2, 8),) * 3]),
}


@gpus_when_full
@pytest.mark.parametrize("name", DYNAMIC)
def test_one_module_serves_every_shape(compiler, tmp_path, name):
    function, specifications, runs = DYNAMIC[name]
    module = compiler.compile(exported(tmp_path, function, shaped(*specifications)))
    for shapes in runs:
        check(module, function, [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)])
    if name == "attention" and compiler.device.kind == "cpu":
        assert module.dispatches() <= 2  # one finds the keys that the mask leaves


def test_sizes_that_jax_divides_equal_those_of_a_strided_convolution(cpu_compiler, tmp_path):
    def layers(x, kernel):
        for _ in range(6):
            x = jax.nn.relu(
                lax.conv_general_dilated(x, kernel, (2, 2), [(1, 1)] * 2, dimension_numbers=NHWC) + 1
            )
        return x

    path = exported(tmp_path, layers, shaped("1, h, w, 8", "3, 3, 8, 8"))
    module = cpu_compiler.compile(path, "--disable-pass", "stage-padding")
    check(module, layers, [normal(1, 67, 40, 8), normal(3, 3, 8, 8) / 8])
    assert module.dispatches() == 6


def test_shape_assertions_fail_the_run(cpu_compiler, tmp_path):
    module = cpu_compiler.compile(
        exported(tmp_path, lambda x, y: x.reshape(-1, 2) + y, shaped("2 * n", "n, 1"))
    )
    assert "Division had remainder" in module.error({"arg0": normal(5), "arg1": normal(2, 1)})
    assert "Found inconsistency between dimension size" in module.error(
        {"arg0": normal(4), "arg1": normal(3, 1)}
    )


def test_axes_that_must_be_equal_are_one_dimension(cpu_compiler, tmp_path):
    module = cpu_compiler.compile(exported(tmp_path, jnp.add, shaped("b, 3", "b, 3")))
    assert [each["shape"] for each in module.descriptor()["inputs"]] == [["arg0_0", 3]] * 2
    assert "arg1" in module.error({"arg0": normal(4, 3), "arg1": normal(5, 3)})


ATTENTIONS = {
    "heads_last": ("bqhd,bkhd->bhqk", "bhqk,bkhd->bqhd"),
    "keys_first": ("bqhd,bkhd->bqhk", "bqhk,bkhd->bqhd"),
    "transposed_scores": ("bqhd,bkhd->bhkq", "bhkq,bkhd->bqhd"),
}


@pytest.mark.parametrize("queries", [1, 9])
@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_is_fused_however_its_einsums_are_written(cpu_compiler, tmp_path, name, queries):
    scoring, mixing = ATTENTIONS[name]

    def attend(q, k, v):
        scores = jnp.einsum(scoring, q, k) / 4
        return jnp.einsum(mixing, jax.nn.softmax(scores, scoring[-4:].index("k")), v)

    arguments = normal(2, queries, 3, 16), normal(2, 17, 3, 16), normal(2, 17, 3, 16, seed=1)
    module = cpu_compiler.compile(exported(tmp_path, attend, arguments))
    check(module, attend, arguments)
    assert module.dispatches() == 1


@pytest.mark.parametrize("queries", [1, 9])
def test_attention_is_fused_where_query_heads_share_their_keys(cpu_compiler, tmp_path, queries):
    def attend(q, k, v):
        return jnp.einsum("bhgqk,bkhd->bqhgd", jax.nn.softmax(jnp.einsum("bqhgd,bkhd->bhgqk", q, k)), v)

    arguments = normal(2, queries, 3, 2, 16), normal(2, 17, 3, 16), normal(2, 17, 3, 16, seed=1)
    module = cpu_compiler.compile(exported(tmp_path, attend, arguments))
    check(module, attend, arguments)
    assert module.dispatches() == 1


def test_attention_in_16_bits_is_fused_around_its_softmax_in_32(cpu_compiler, tmp_path):
    def attend(*parts):
        return jax.nn.dot_product_attention(*(part.astype(jnp.bfloat16) for part in parts)).astype(np.float32)

    arguments = [normal(2, 17, 3, 16, seed=seed) for seed in range(3)]
    module = cpu_compiler.compile(exported(tmp_path, attend, arguments))
    module.check({f"arg{i}": x for i, x in enumerate(arguments)}, {"result0": attend(*arguments)}, atol=2**-6)
    assert module.dispatches() == 1


def test_the_generic_form_gives_the_same_results(cpu_compiler, tmp_path):
    chosen = [
        FUNCTIONS[name]
        for name in ("transposed_convolution", "products", "scan", "padding", "extrema", "rounding")
    ]
    for function, *arguments in chosen:
        text = (
            jax.jit(function)
            .lower(*arguments)
            .compiler_ir()
            .operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
        )
        check(cpu_compiler.compile(saved(tmp_path, text)), function, arguments)


def test_sharding_means_nothing_on_one_device(cpu_compiler, tmp_path):
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], ("x",)), jax.P("x"))
    function = lambda x: lax.with_sharding_constraint(x * 2, sharding) + 1  # noqa: E731
    check(cpu_compiler.compile(exported(tmp_path, function, [MATRIX])), function, [MATRIX])


def test_a_function_without_ops(cpu_compiler, tmp_path):
    assert_matches(
        cpu_compiler.compile(exported(tmp_path, lambda x: x, [INDICES])).run({"arg0": INDICES})["result0"],
        INDICES,
    )


def test_bytecode_is_named_with_the_way_to_get_text(cpu_compiler, tmp_path):
    path = tmp_path / "model.mlirbc"
    path.write_bytes(jax.export.export(jax.jit(jnp.sin))(MATRIX).mlir_module_serialized)
    message = cpu_compiler.error(path)
    assert "MLIR bytecode" in message
    assert "mlir_module()" in message
