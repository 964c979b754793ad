"""What a step of generation asks of the CUDA driver, as the simulator counts it."""

import json
from pathlib import Path

import pytest
from harness import BUILD, ROOT

SIMULATOR = BUILD / "simulator"
FULL = pytest.mark.full


@pytest.fixture
def generate(python):
    """Returns the counts of the prompt, and then of each token."""
    pytest.importorskip("onnxruntime")
    if not (SIMULATOR / "libcuda.so.1").exists():
        pytest.skip("the simulator is not built: configure with -DTW_TESTS=ON")

    def run(form, place, prompt, steps, **settings):
        environment = {"LD_LIBRARY_PATH": str(SIMULATOR), **settings}
        script = Path(__file__).with_name("stepping.py")
        return json.loads(python(script, form, place, prompt, steps, environment=environment))

    return run


def total(steps, name):
    return sum(step[name] for step in steps)


@pytest.mark.parametrize(
    ("form", "place", "capability"),
    [
        ("grouped", "host", "9.0"),
        ("model", "host", "8.0"),
        pytest.param("grouped", "cuda", "7.5", marks=FULL),
        pytest.param("attention", "host", "8.0", marks=FULL),
        pytest.param("concat", "cuda", "9.0", marks=FULL),
        pytest.param("merged", "host", "8.0", marks=FULL),
    ],
)
def test_one_graph_serves_every_step(generate, form, place, capability):
    """The cache outgrows its room once on the way."""
    steps = generate(form, place, 20, 145, CUDA_SIM_CAPABILITY=capability)
    assert (total(steps, "captures"), total(steps, "instantiations")) == (0, 1)
    later = steps[3:]
    for step in later:
        assert (step["graphs"], step["launches"], step["early launches"], step["copies"]) == (1, 0, 0, 0)
        assert step["waits"] == 1, "only at the end"
        assert step["downloads"] == (place == "host"), "only the result"
        assert step["bytes"] < 4096, "the tokens, the mask, the scalars and the result"
    assert 1 <= sum(step["frees"] > 0 for step in later) <= 4
    # A result that stays on the card takes turns between two addresses.
    steady = [step for step in later if step["updates"] <= (place == "cuda")]
    assert len(steady) >= len(later) - 12
    assert max(step["calls"] for step in steady) <= 50


@FULL
def test_more_parts_for_a_longer_cache_need_no_new_graph(generate):
    steps = generate("grouped", "host", 1016, 16)
    assert total(steps, "instantiations") == 1
    assert [step["updates"] > 0 for step in steps[3:]].count(True) == 1


def test_without_managed_memory_an_array_is_copied(generate):
    steps = generate("concat", "host", 5, 4, CUDA_SIM_DRIVER_VERSION="11040")
    assert [step["downloads"] for step in steps] == [3] * 5


@pytest.mark.usefixtures("generate")
@pytest.mark.parametrize(
    ("case", "number"),
    [
        ("wander", 30),
        ("refuse", 7),
        pytest.param("wander", 400, marks=FULL),
        pytest.param("refuse", 1, marks=FULL),
        pytest.param("outlive", 0, marks=FULL),
        pytest.param("cross", 10, marks=FULL),
    ],
)
def test_arrays_on_the_card_are_as_good_as_any(python, case, number):
    environment = {"LD_LIBRARY_PATH": str(SIMULATOR), "CUDA_SIM_CAPABILITY": "9.0"}
    python(Path(__file__).with_name("wandering.py"), case, number, environment=environment)


LLAMA = """
import json, pathlib
import numpy as np
import tilewright as tw
from gpu_llama import Llama, Size, cache_names

launches, counts = [], pathlib.Path("counts.jsonl")
for layers in (1, 3):
    size = Size(layers=layers, width=256, inner=256, heads=8, cache_heads=2, vocabulary=64)
    session = tw.InferenceSession(Llama(size, False).model(), device="cuda")
    names = [f"past_key_values.{name}" for name in cache_names(size)]
    past = [np.zeros((1, 2, 0, 32), np.float16)] * len(names)
    for total in (1, 2):
        counts.write_text("")
        tokens = {"input_ids": np.int64([[5]]), "attention_mask": np.ones((1, total), np.int64)}
        _, *past = session.run(None, tokens | dict(zip(names, past)))
    launches.append(len(counts.read_text().splitlines()))
print(json.dumps(launches))
"""


@FULL
@pytest.mark.usefixtures("generate")
def test_a_layer_of_a_llama_takes_seven_launches(python):
    environment = {"LD_LIBRARY_PATH": str(SIMULATOR), "CUDA_SIM_COUNTS": "counts.jsonl"}
    code = f"import sys; sys.path.append({str(ROOT / 'bench')!r})" + LLAMA
    one, three = json.loads(python(code=code, environment=environment))
    assert three - one == 2 * 7


COUNTED = """
import ctypes
import numpy as np
import tilewright as tw
from harness import Graph

g = Graph()
sums = g.op("ReduceSum", g.input("mask", ["batch", "length"], np.int64), [1], keepdims=0)
least = g.op("ReduceMin", g.op("Cast", g.op("Sub", sums, 1), to=6), keepdims=1)
g.output(g.op("ConstantOfShape", g.op("Cast", least, to=7)))
session = tw.InferenceSession(g.model(), device="cuda")
count = ctypes.CDLL("libcuda.so.1").cuda_sim_call_count
ragged = np.int64([[1, 1, 1, 1], [1, 1, 1, 0]])
for mask, end, waits in [
    (ragged, 2, 1),
    (ragged[:, ::-1], 2, 2),
    (ragged + [3, 0, -2, 0], 3, 2),
    (ragged + [[2**32, 0, 0, 0], [5, 0, 0, 0]], 3, 2),
]:
    session.run(None, {"mask": mask})
    before = count(b"cuStreamSynchronize")
    assert session.run(None, {"mask": mask})[0].shape == (end,)
    assert count(b"cuStreamSynchronize") - before == waits, mask
"""


@pytest.mark.usefixtures("generate")
def test_the_host_counts_a_mask_only_where_it_must_agree_with_the_card(python):
    python(code=COUNTED, environment={"LD_LIBRARY_PATH": str(SIMULATOR)})
