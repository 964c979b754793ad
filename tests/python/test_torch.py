"""torch.compile with Tilewright as its backend."""

import copy
import gc
import os
import re
import tomllib
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ROOT

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("error:Tilewright")]


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    import tilewright.torch  # noqa: F401

    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield torch


@pytest.fixture
def programs(torch, monkeypatch):
    """Weak references to the programs that have been compiled."""
    from tilewright.torch import _stage

    made, original = [], _stage.Program

    def record(*arguments):
        program = original(*arguments)
        made.append(weakref.ref(program))
        return program

    monkeypatch.setattr(_stage, "Program", record)
    return made


@pytest.fixture
def check(torch):
    def compare(compiled, function, *arguments):
        actual, expected = compiled(*arguments), function(*arguments)
        torch.testing.assert_close(actual, expected, check_stride=True, equal_nan=True)
        return actual

    return compare


@pytest.fixture
def compile(torch):
    return lambda function, **keywords: torch.compile(function, backend="tilewright", **keywords)


def perceptron(torch):
    return torch.nn.Sequential(torch.nn.Linear(7, 19), torch.nn.GELU(), torch.nn.Linear(19, 5)).eval()


def convolutions(torch):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)).eval()


def test_new_sizes_compile_nothing(torch, compile, check, programs):
    model = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()

    def encode(x):
        return model(x + torch.arange(x.shape[1])[:, None] / x.shape[1] ** 0.5).flatten(1)

    compiled = compile(encode, dynamic=True)
    for batch, length in [(3, 5), (2, 11), (7, 7)]:
        check(compiled, encode, torch.randn(batch, length, 16))
    assert len(programs) == 1


@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_fused_layers(torch, compile, check, norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = torch.nn.TransformerEncoderLayer(
        8, 2, 16, 0, activation, batch_first=True, norm_first=norm_first
    ).eval()

    def function(x, padding, causal):
        masks = [(None, padding), (causal, None), (causal, padding)]
        attended = [layer.self_attn(x, x, x, padding, average_attn_weights=each) for each in (False, True)]
        return [layer(x, *each) for each in masks], attended, layer.self_attn(x, x, x, need_weights=False)[0]

    padding = torch.arange(5) >= torch.tensor([[5], [2], [3]])
    check(compile(function), function, torch.randn(3, 5, 8), padding, torch.ones(5, 5).triu(1).bool())


def test_images_of_any_size(torch, compile, check, programs):
    model = convolutions(torch)
    compiled = compile(model, dynamic=True)
    for shape in [(2, 3, 17, 20), (4, 3, 33, 12)]:
        check(compiled, model, torch.randn(shape))
    assert len(programs) == 1


def test_numbers_that_vary(torch, compile, check):
    def function(x, count, scale):
        return x.repeat(-(-count // 4), 1) * scale + (3 - count) // 2, x.shape[0] * 2, None

    compiled = compile(function, dynamic=True)
    for count, scale in [(6, 0.5), (9, 1.5), (16, -2.25)]:
        check(compiled, function, torch.randn(count, 3), count, scale)


def test_weights_are_constants_and_tensors_are_shared(torch, compile, check, programs, monkeypatch):
    model, x = perceptron(torch), torch.randn(4, 7)
    compiled = compile(model)
    first = check(compiled, model, x)
    program = programs[0]()
    assert len(program.inputs) == 1
    outputs, run = [], program.run_ready

    def record(inputs, *others):
        assert torch.from_dlpack(inputs[0]).data_ptr() == x.data_ptr()
        outputs.extend(run([torch.to_dlpack(x)], *others))
        return outputs

    monkeypatch.setattr(program, "run_ready", record)
    assert compiled(x).data_ptr() == outputs[0].ctypes.data != first.data_ptr()


def test_results_keep_their_values_and_are_independent(torch, compile):
    def function(past, token):
        return torch.cat([past, token], 1), past.clone(), past + 0, past + 0

    compiled, past, kept = compile(function, dynamic=True), torch.zeros(2, 3, 4), []
    for step in range(4):
        results = compiled(past, torch.full((2, 1, 4), step + 1.0))
        assert len({each.data_ptr() for each in (past, *results)}) == 5
        past = results[0]
        kept.append((past, past.clone()))
    assert all(torch.equal(*pair) and pair[0].is_contiguous() for pair in kept)


def test_strides_are_pytorchs(torch, compile, check):
    model = convolutions(torch).to(memory_format=torch.channels_last)
    check(compile(model), model, torch.randn(2, 3, 9, 12).to(memory_format=torch.channels_last))

    def function(x):
        y = x.sin()
        return y, y.T[1:], y[:, ::2], (x + 1)[0].expand(3, -1), x[1:], x.T * 2

    for x in (torch.randn(4, 6), torch.randn(6, 4).T, torch.randn(9, 12)[1:5, ::2]):
        results = check(compile(function, dynamic=False), function, x)
        assert results[1].untyped_storage() is results[0].untyped_storage()
        assert results[4].data_ptr() == x[1:].data_ptr()


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float64", "int32", "uint8", "bool"])
def test_element_types(torch, compile, check, name):
    weight = torch.nn.Parameter((torch.rand(5) * 4).to(getattr(torch, name)), requires_grad=False)

    def function(x):
        return x * weight, x + 1.5, x > 1, x[:0] * weight, x.sum()

    check(compile(function), function, torch.arange(10).view(2, 5).to(weight.dtype))


CHANGES = {
    "in place": lambda torch, model: model[0].weight[3, 2].add_(1),
    "load_state_dict": lambda torch, model: model.load_state_dict(perceptron(torch).state_dict()),
    "assign": lambda torch, model: model.load_state_dict(perceptron(torch).state_dict(), assign=True),
    "replaced": lambda torch, model: setattr(model[2], "bias", torch.nn.Parameter(torch.randn(5))),
    "data replaced": lambda torch, model: setattr(model[0].weight, "data", torch.randn(19, 7)),
    "data doubled": lambda torch, model: model[2].weight.data.mul_(2),
    "numpy": lambda torch, model: model[0].bias.detach().numpy().__iadd__(1),
    "one element through data": lambda torch, model: model[0].weight.data[3, 1].add_(1),
    "one element through numpy": lambda torch, model: np.add.at(model[0].weight.detach().numpy(), (3, 1), 1),
    "through a state_dict": lambda torch, model: model.state_dict()["0.weight"].data[3, 1].add_(1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_weights_are_noticed(torch, compile, check, programs, change):
    model, x = perceptron(torch), torch.randn(4, 7)
    compiled = compile(model)
    for _ in range(5):
        check(compiled, model, x)
        CHANGES[change](torch, model)
    assert len(programs) == 3, "weights that keep changing become inputs"


def test_weights_that_change_rarely_stay_constants(torch, compile, check, programs):
    model, x = perceptron(torch), torch.randn(4, 7)
    compiled = compile(model)
    for _ in range(4):
        model[0].weight.mul_(1.5)
        for _ in range(20):
            check(compiled, model, x)
    gc.collect()
    assert [len(each().inputs) if each() else None for each in programs] == [None, None, None, 1]


def test_weights_as_inputs(torch, compile, check, programs):
    model, x = perceptron(torch), torch.randn(4, 7)
    compiled = compile(model, options={"freeze": False})
    for row in range(3):
        check(compiled, model, x)
        model[0].weight.data[row, 1] = 9
    assert len(programs) == 1


def test_weights_that_were_made_in_inference_mode(torch, compile, check, programs):
    with torch.inference_mode():
        model, x = perceptron(torch), torch.randn(4, 7)
        compiled = compile(model)
        for row in range(2):
            check(compiled, model, x)
            assert len(programs[-1]().inputs) == 1
            model[0].weight[row, 1] = 9


def table_and_rows(torch):
    return torch.nn.Embedding(999, 8).requires_grad_(False), torch.arange(999)


def lend(torch, table, how):
    if how == "from_numpy":
        array = table.weight.numpy().copy()
        table.weight.data = torch.from_numpy(array)
        return array
    return table.weight.numpy() if how == "numpy" else np.from_dlpack(table.weight)


@pytest.mark.parametrize(
    ("how", "calls_before"), [("numpy", 0), ("numpy", 1), ("dlpack", 0), ("dlpack", 1), ("from_numpy", 0)]
)
def test_a_weight_that_an_array_shares_is_an_input(torch, compile, check, how, calls_before):
    table, rows = table_and_rows(torch)
    compiled = compile(table)
    for _ in range(calls_before):
        check(compiled, table, rows)
    array = lend(torch, table, how)
    with pytest.warns(UserWarning, match="share memory") as warned:
        for row in range(3):
            check(compiled, table, rows)
            array[row, 1] = 9
    assert len(warned) == 1


def test_each_graph_notices_a_write(torch, compile, check):
    table, rows = table_and_rows(torch)
    functions = lambda i: table(i) + 1, lambda i: table(i) * 2, lambda i: i + 1
    compiled = [*map(compile, functions)]
    for row in range(2):
        for pair in zip(compiled, functions, strict=True):
            check(*pair, rows)
        table.weight.data[row, 1] = 9


def test_weights_that_are_only_read_stay_compiled_in(torch, compile, check, programs, tmp_path):
    model, x = perceptron(torch), torch.randn(4, 7)
    compiled = compile(model)
    check(compiled, model, x)
    torch.save(model.state_dict(), tmp_path / "model.pt")
    check(compiled, model, x)
    kept = model.state_dict()
    check(compiled, model, x)
    assert len(programs) == 1
    del kept
    for _ in range(20):  # now reading it each time would cost more than taking it as an input
        model[2].bias.data_ptr()
        check(compiled, model, x)
    assert (len(programs), len(programs[-1]().inputs)) == (2, 2)


def test_weights_in_a_mapped_checkpoint(torch, compile, check, programs, tmp_path):
    if not os.access("/proc/self/pagemap", os.R_OK):
        pytest.skip("the kernel does not tell which pages were written")
    table, rows = table_and_rows(torch)
    torch.save(table.state_dict(), tmp_path / "table.pt")
    table.load_state_dict(torch.load(tmp_path / "table.pt", mmap=True), assign=True)
    compiled, array = compile(table), table.weight.numpy()
    for _ in range(2):
        check(compiled, table, rows)
    assert [len(each().inputs) for each in programs] == [1]
    with pytest.warns(UserWarning, match="share memory"):
        for row in range(500, 503):
            array[row, 1] = 9
            check(compiled, table, rows)


def test_instances_of_a_class_have_their_own_programs(torch, compile, check, programs):
    models, x = [perceptron(torch) for _ in range(4)], torch.randn(4, 7)
    for index in [*range(4)] * 2:
        check(compile(models[index]), models[index], x)
    assert [len(each().inputs) for each in programs] == [1] * 4
    del models[2]
    gc.collect()
    assert [each() is None for each in programs] == [False, False, True, False]


def test_mutated_inputs_and_buffers(torch, compile, check):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))
            self.norm = torch.nn.BatchNorm1d(3)

        def forward(self, x):
            x[1:].mul_(2)
            self.total += x.sum(0)
            return self.norm(x + self.total), x

    model = Counter()
    twin, compiled = copy.deepcopy(model), compile(model)
    for _ in range(3):
        x = torch.randn(4, 3)
        y = x.clone()
        actual = compiled(x)
        torch.testing.assert_close((actual, model.state_dict()), (twin(y), twin.state_dict()))
        assert actual[1] is x


def test_gradients_are_left_to_pytorch(torch, compile, check, programs):
    model, x = perceptron(torch), torch.randn(4, 7)
    compiled = compile(model)
    with torch.enable_grad():
        with pytest.warns(UserWarning, match="needs gradients"):
            (actual,) = torch.autograd.grad(compiled(x).sum(), model[0].weight)
        torch.testing.assert_close(actual, *torch.autograd.grad(model(x).sum(), model[0].weight))
        assert not programs
        check(compile(torch.no_grad()(lambda x: model(x))), lambda x: model(x).detach(), x)
    with torch.inference_mode():
        check(compiled, model, x)
    assert len(programs) == 2


def test_one_warning_names_what_pytorch_runs(torch, compile, programs):
    @torch.library.custom_op("tilewright_test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)

    def function(x):
        y = twice(x.sin().T) + torch.rand(1) + torch.fft.fft(x.cos()).abs().T
        return y.exp().view(-1, 1, y.shape[1]), torch.nn.functional.dropout(x, 0.5)

    compiled, x = compile(function, dynamic=True), torch.randn(4, 6)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            results = []
            for each in (compiled, function):
                torch.manual_seed(1)
                results.append(each(x))
            torch.testing.assert_close(*results)
    (message,) = [str(each.message) for each in caught if "Tilewright" in str(each.message)]
    assert all(name in message for name in ("tilewright_test.twice", "aten.rand", "fft"))
    assert len(programs) == 2


def test_what_the_compiler_refuses_runs_in_pytorch(torch, compile, check, programs):
    def function(x):
        return (x.sin().view([1] * 40 + [-1]) * 2).view(-1).cos()

    with pytest.warns(UserWarning, match=r"aten\.mul.*rank"):
        check(compile(function), function, torch.randn(9))
    assert programs


def test_ops_that_the_exporter_would_get_wrong(torch, compile, check):
    functional = torch.nn.functional

    def function(x, index):
        return (
            torch.baddbmm(x[0] / 0 * 0, x[0], x[1], beta=0),
            torch.addbmm(x[0, 0] / 0 * 0, x[0], x[1], beta=0),
            functional.batch_norm(x, None, None, training=True),
            functional.avg_pool2d(x, 2, divisor_override=3),
            functional.interpolate(x, scale_factor=0.7, mode="bilinear", antialias=True),
            x.logit(0.6),
            x.scatter_reduce(3, index, x, "mean"),
            (x.mT * 2).as_strided((3, 3), (1, 2), 1) + 1,
            x[[1, 0], :, [2, 3]],
        )

    with pytest.warns(UserWarning, match=r"addbmm.*avg_pool2d.*bilinear2d_aa.*scatter_reduce"):
        check(compile(function), function, torch.rand(2, 3, 6, 6), torch.randint(6, (2, 3, 6, 6)))


def test_sizes_that_depend_on_data(torch, compile, check):
    def function(x):
        return x[x.sin() > 0] * 2, (x > 0).nonzero().shape[0]

    compiled = compile(function, fullgraph=True)
    for x in (torch.randn(9), -torch.ones(9)):
        check(compiled, function, x)


def test_a_bad_index_raises_pytorchs_error(torch, compile, check):
    table = torch.nn.Embedding(5, 3)
    compiled = compile(table)
    check(compiled, table, torch.tensor([1, 4]))
    for index in (5, -1):
        with pytest.raises(IndexError):
            compiled(torch.tensor([1, index]))


def test_a_query_that_sees_no_key_gives_zeros(torch, compile, check, tmp_path):
    def function(x, mask):
        masks = mask, torch.zeros(mask.shape).masked_fill(~mask, -torch.inf)
        return [
            torch.nn.functional.scaled_dot_product_attention(y, y, y, each)
            for y, each in zip(x, masks, strict=True)
        ]

    compiled = compile(function, options={"dump_ir": tmp_path})
    check(compiled, function, torch.randn(2, 3, 2, 7, 8), torch.ones(7, 7).tril(-2).bool())
    (fused,) = tmp_path.rglob("*fuse-attention.mlir")
    assert fused.read_text().count("tw.attention") == 2


def test_numbers_at_the_edges(torch, compile, check):
    def function(half, scale, integers, x):
        quotients = [
            integers.div(by, rounding_mode=mode)
            for by in (-3, integers % 5 + 1)
            for mode in ("trunc", "floor")
        ]
        return half * 1e5, half / 1e5, half * 1e-8 * 1e4, half * scale, quotients, x.sign()

    integers, x = torch.tensor([7, -7, 0, 2**40 + 1, -(2**60) - 1]), torch.tensor([-2, torch.nan, 0, 3])
    check(compile(function), function, torch.rand(9).half() / 2, torch.tensor(1e5), integers, x)


def test_formulas_keep_their_digits(torch, compile):
    def function(x, y):
        compiled = x.log1p(), x.expm1(), torch.nn.functional.logsigmoid(x), x.logaddexp(y), x % 0.1, x // 0.1
        return (
            compiled,
            x % y,
            x // y,
            x.div(y, rounding_mode="floor"),
            x.atan2(y),
            x.erfc(),
            x.signbit(),
            x[:-2].logcumsumexp(0),
        )

    x = torch.tensor([1e-9, -1e-6, 0.4, 1, 5, -0.0, -30, -200, 200, torch.inf, torch.nan])
    y = torch.tensor([3, -0.0, -7, torch.inf, -torch.inf, -1, 7, -200, 0.3, torch.inf, 1])
    with pytest.warns(UserWarning, match="atan2"):
        actual = compile(function)(x, y)
    torch.testing.assert_close(actual, function(x, y), rtol=2e-6, atol=1e-30, equal_nan=True)


def test_an_input_that_is_negated_lazily(torch, compile, check):
    with pytest.warns(UserWarning, match="negated"):
        check(compile(lambda x: x * 2), lambda x: x * 2, torch.randn(4, dtype=torch.cfloat).conj().imag)


def test_threads_share_a_model(torch, compile, check):
    model = perceptron(torch)
    compiled = compile(model)
    check(compiled, model, torch.randn(4, 7))
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                torch.no_grad()(lambda x: check(compiled, model, x)), map(torch.clone, torch.randn(40, 4, 7))
            )
        )


def test_options(torch, compile, tmp_path):
    x = torch.randn(4, 7)
    compile(perceptron(torch), options={"dump_ir": tmp_path}, mode=None)(x)
    assert list(tmp_path.rglob("*.mlir"))
    with pytest.raises(Exception, match="no option 'max_autotune'"):
        compile(perceptron(torch), options={"max_autotune": True})(x)
    with pytest.raises(Exception, match="f17"):
        compile(perceptron(torch), options={"precision": "f17"})(x)


PROGRAM = """
    import sys, torch, tilewright.torch
    torch.manual_seed(0)
    model, x = torch.nn.Linear(7, 5), torch.randn(4, 7)
    with torch.no_grad():
        compiled = torch.compile(model, backend="tilewright", dynamic=True, options={"device": sys.argv[1]})
        torch.testing.assert_close(compiled(x), model(x))
"""


def test_another_process_finds_the_module_in_the_cache(torch, python, tmp_path):
    for _ in range(2):
        python("cpu", code=PROGRAM, environment={"XDG_CACHE_HOME": str(tmp_path / "cache")})
        assert len([each for each in (tmp_path / "cache").glob("**/modules/**/*") if each.is_file()]) == 1


@pytest.mark.parametrize("device", ["cuda", "opencl"], indirect=True)
def test_host_tensors_on_another_device(torch, python, device):
    python(device.name, code=PROGRAM, environment=device.environment)


def test_the_guide_runs(torch, python):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/guide/pytorch.md").read_text(), re.DOTALL)[1]
    assert "[2, 25, 64]" in python(code=code, environment={"PYTHONWARNINGS": "error:Tilewright"})


def test_the_entry_point_needs_no_import(torch, python, tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    (folder := tmp_path / "tilewright-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: tilewright\nVersion: 0\n")
    (folder / "entry_points.txt").write_text(
        f"[torch_dynamo_backends]\ntilewright = {declared['torch_dynamo_backends']['tilewright']}\n"
    )
    python("cpu", code=PROGRAM.replace(", tilewright.torch", ""))
