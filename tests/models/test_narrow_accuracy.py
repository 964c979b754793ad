"""Narrow numbers on pretrained models, with the photographs and prose that installed packages carry.

Each test prints its figures, which `pytest -rP` shows.
"""

from pydoc_data.topics import topics

import numpy as np
import pytest
from engines import open_onnxruntime, open_tilewright
from fetched import model_path
from harness import tilewright
from models import (
    IMAGE_SIZE,
    UnavailableError,
    download,
    has_random_weights,
    model_bytes,
    origin,
    relative_error,
)
from quantized import quantize
from zoo import zoo_inputs

pytest.importorskip("onnxruntime")

from suites import QUANTIZED_MARGIN

pytestmark = pytest.mark.full
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
TOPICS = ("objects", "exceptions", "naming", "truth")
TOKENS = 128


def crops(count, seed):
    """Squares from two photographs, of several sizes and places, and every other pair mirrored."""
    image = pytest.importorskip("PIL.Image")
    photographs = pytest.importorskip("sklearn.datasets").load_sample_images().images
    generator, feeds = np.random.default_rng(seed), []
    for index in range(count):
        photograph = photographs[index % 2][:, :: -1 if index // 2 % 2 else 1]
        side = generator.integers(IMAGE_SIZE, min(photograph.shape[:2]))
        top, left = (generator.integers(size - side) for size in photograph.shape[:2])
        square = image.fromarray(photograph[top : top + side, left : left + side]).resize((IMAGE_SIZE,) * 2)
        pixels = (np.asarray(square) / 255 - MEAN) / DEVIATION
        feeds.append({"x": np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)})
    return feeds


def passages(name, folder):
    """The beginnings of some topics of Python's manual, as the model's tokens."""
    tokenizers, path = pytest.importorskip("tokenizers"), folder / "tokenizer.json"
    try:
        download(origin(name)[0], path.name, path)
    except UnavailableError as error:
        pytest.skip(str(error))
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    tokenizer.no_padding()
    tokenizer.enable_truncation(TOKENS)
    return [np.array([tokenizer.encode(" ".join(topics[topic].split())).ids]) for topic in TOPICS]


def sentence_feeds(folder):
    return [
        {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        for ids in passages("minilm", folder)
    ]


def results(open_engine, path, feeds):
    """The rows of the first output, of all the runs together."""
    bind = open_engine(path, 1, {})
    outputs = (bind(each)()[0].copy() for each in feeds)
    return np.concatenate([output.reshape(-1, output.shape[-1]) for output in outputs])


@pytest.fixture(scope="module")
def resnet50():
    """The model, some crops, and its scores for them."""
    path, feeds = model_path("resnet50"), crops(24, seed=0)
    if has_random_weights(path):
        pytest.skip("the pretrained weights of resnet50 could not be fetched")
    return path, feeds, results(open_onnxruntime, path, feeds)


@pytest.fixture(scope="module")
def int8_resnet50(resnet50, tmp_path_factory):
    path = tmp_path_factory.mktemp("quantized") / "resnet50.onnx"
    quantize(resnet50[0], path, "static", crops(8, seed=1))
    return path


def assert_as_close_as_onnxruntime(compiler, path, feeds, expected):
    ours = relative_error(results(open_tilewright, compiler.compile(path).path, feeds), expected)
    theirs = relative_error(results(open_onnxruntime, path, feeds), expected)
    print(f"{path.name}: the error against f32 is {ours:.4f}, and ONNX Runtime's is {theirs:.4f}")
    assert ours <= QUANTIZED_MARGIN * theirs
    assert ours < 0.5  # or the quantized model itself is broken, and the comparison says nothing


def test_int8_resnet50_is_as_close_to_f32_as_onnxruntime(cpu_compiler, resnet50, int8_resnet50):
    assert_as_close_as_onnxruntime(cpu_compiler, int8_resnet50, *resnet50[1:])


@pytest.mark.parametrize("model", [("minilm", "dynamic"), ("minilm-int8",)], ids=["dynamic", "published"])
def test_int8_minilm_is_as_close_to_f32_as_onnxruntime(cpu_compiler, tmp_path, model):
    feeds = sentence_feeds(tmp_path)
    expected = results(open_onnxruntime, model_path("minilm"), feeds)
    assert_as_close_as_onnxruntime(cpu_compiler, model_path(*model), feeds, expected)


def int16_results(compiler, path, feeds):
    module = compiler.compile(path, "--precision", "int16")
    (target,) = module.descriptor()["targets"]
    if reason := target.get("unused_precisions", {}).get("int16"):
        pytest.skip(f"int16 went unused: {reason}")
    found = results(open_tilewright, module.path, feeds)
    module.path.unlink()
    return found


def test_int16_keeps_the_classes_of_resnet50(cpu_compiler, resnet50):
    path, feeds, expected = resnet50
    scores = int16_results(cpu_compiler, path, feeds)
    classes, wanted = scores.argmax(1), expected.argmax(1)
    print(
        f"{(classes == wanted).sum()} of {len(feeds)} crops keep their class, of {len(set(wanted))} classes, "
        f"and the error is {relative_error(scores, expected):.1e}"
    )
    assert classes.tolist() == wanted.tolist()
    assert len(set(wanted)) > 1


def perplexity(logits, texts):
    """The last row of each text predicts nothing."""
    surprises = []
    for rows, (ids,) in zip(
        np.split(logits, np.cumsum([ids.size for ids in texts])[:-1]), texts, strict=True
    ):
        shifted = rows[:-1] - rows[:-1].max(1, keepdims=True)
        totals = np.exp(shifted).sum(1, dtype=np.float64)
        surprises.append(np.log(totals) - shifted[np.arange(len(shifted)), ids[1:]])
    return np.exp(np.concatenate(surprises).mean())


def test_int16_keeps_the_perplexity_of_distilgpt2(cpu_compiler, tmp_path):
    path, texts = model_path("distilgpt2"), passages("distilgpt2", tmp_path)
    feeds = [zoo_inputs("distilgpt2", (*ids.shape, 0)) | {"input_ids": ids} for ids in texts]
    ours = perplexity(int16_results(cpu_compiler, path, feeds), texts)
    expected = perplexity(results(open_onnxruntime, path, feeds), texts)
    print(f"the perplexity is {ours:.4f}, and {expected:.4f} in f32: a change of {ours / expected - 1:+.4%}")
    assert ours == pytest.approx(expected, rel=1e-3)
    assert expected < 200  # as for prose, and not for random tokens


@pytest.mark.parametrize("form", ["static", "dynamic", "int4-level4"])
def test_a_quantized_module_is_hardly_larger_than_its_model(cpu_compiler, request, tmp_path, form):
    path = request.getfixturevalue("int8_resnet50") if form == "static" else model_path("minilm", form)
    fixed = () if form == "static" else ("--dim", "batch_size=1", "--dim", f"sequence_length={TOKENS}")
    module = cpu_compiler.compile(path, "--target", "cpu", *fixed)
    tilewright("inspect", module.path, "--extract", tmp_path / "code")
    code = sum(file.stat().st_size for file in (tmp_path / "code").iterdir())
    ratio = (module.path.stat().st_size - code) / model_bytes(path)
    print(f"{path.name}: the module is {ratio:.3f} times the model, and {code / 2**20:.1f} MiB of code")
    assert ratio <= 1.1
