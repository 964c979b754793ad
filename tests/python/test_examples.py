"""The examples of examples/python, with their pretrained models."""

import re
import shlex
import shutil
import subprocess
import tempfile

import models
import numpy as np
import pytest
from chat_models import fetch_chat
from harness import ROOT

EXAMPLES = ROOT / "examples" / "python"
MINILM = "Xenova/all-MiniLM-L6-v2"
ON_CPU = {"TILEWRIGHT_DEVICE": "cpu"}

pytestmark = pytest.mark.full


def fetch(name):
    try:
        path = models.fetch(name)
    except models.UnavailableError as error:
        pytest.skip(str(error))
    if models.has_random_weights(path):
        pytest.skip(f"the pretrained weights of {name} could not be fetched")
    return path


def documented(script, page="python.md"):
    """The manual's command for that script, without `python`."""
    line = re.search(
        rf"^python examples/python/{script}(.*)", (ROOT / "docs/guide" / page).read_text(), re.M
    )[1]
    exports = [
        re.fullmatch(r"\$\(python bench/models\.py (\w+)\)", word) or word for word in shlex.split(line)
    ]
    return [EXAMPLES / script, *(word if isinstance(word, str) else fetch(word[1]) for word in exports)]


def download(repository, *names):
    """The folder that holds the files."""
    from huggingface_hub import hf_hub_download

    try:
        paths = [hf_hub_download(repository, name) for name in names]
    except Exception as error:
        pytest.skip(f"cannot download {repository}: {error}")
    return paths[0].removesuffix(names[0])


def test_classify_a_photo(python, tmp_path):
    datasets = pytest.importorskip("sklearn.datasets")
    (photo,) = [path for path in datasets.load_sample_images().filenames if "china" in path]
    download("microsoft/resnet-50", "config.json")
    shutil.copy(photo, tmp_path / "photo.jpg")
    lines = python(*documented("classify_photo.py"), environment=ON_CPU).splitlines()
    assert len(lines) == 5
    assert "palace" in lines[0]


def test_search_sentences(python):
    download(MINILM, "tokenizer.json", "onnx/model.onnx")
    found = python(*documented("search_sentences.py"), environment=ON_CPU)
    assert "Knead the dough" in found.splitlines()[0]


def test_compile_with_torch(python):
    pytest.importorskip("transformers"), pytest.importorskip("onnxscript")
    download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    warnings = {"PYTHONWARNINGS": "error:Tilewright"}
    near, far = python(*documented("compile_with_torch.py", "pytorch.md"), environment=warnings).splitlines()
    assert "puppy" in near
    assert float(near.split()[0]) > 0.6 > 0.3 > float(far.split()[0])


def test_train_in_jax(python):
    pytest.importorskip("jax")
    printed = python(
        *documented("train_in_jax.py", "jax.md"), environment={"PYTHONWARNINGS": "error:Tilewright"}
    )
    assert float(printed.removeprefix("accuracy: ")) > 0.98


def test_generate_text(python):
    import onnxruntime

    tokenizers = pytest.importorskip("tokenizers")
    folder = download("distilbert/distilgpt2", "tokenizer.json")
    script, model, prompt = documented("generate_text.py")
    text = python(script, model, prompt, "--tokens", 12, environment=ON_CPU)

    # The reference reads the whole text again for each token, with an empty cache.
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    reference, ids = onnxruntime.InferenceSession(model), tokenizer.encode(prompt).ids
    empty = {each.name: np.zeros((1, 12, 0, 64), np.float32) for each in reference.get_inputs()}
    for _ in range(12):
        feed = {"input_ids": [ids], "attention_mask": [[1] * len(ids)], "position_ids": [[*range(len(ids))]]}
        ids.append(int(reference.run(["logits"], empty | feed)[0][0, -1].argmax()))
    assert text == tokenizer.decode(ids) + "\n"


def test_chat(python):
    pytest.importorskip("jinja2")
    try:
        folder = fetch_chat("smollm2-135m")
    except models.UnavailableError as error:
        pytest.skip(str(error))
    messages = "What is the capital of France?\nAnd of Italy?\n"
    flags = "--tokens", 24, "--temperature", 0.1, "--seed", 1
    first, _, second = python(
        EXAMPLES / "stream_chat.py", folder, *flags, environment=ON_CPU, typed=messages
    ).partition("\n")
    assert "Paris" in first
    assert "Rome" in second


def test_sampling_keeps_to_the_likeliest_tokens(python):
    pytest.importorskip("jinja2"), pytest.importorskip("tokenizers")
    code = """
        import runpy, sys, numpy as np
        sys.path.insert(0, sys.argv[1])
        sample = runpy.run_path(sys.argv[1] + "/stream_chat.py")["sample"]
        logits, random = 0.5 * np.log([0.05, 0.3, 0.15, 0.5]), np.random.default_rng(0)
        for top_p in 1, 0.7, 0.1:
            print(*np.bincount([sample(logits, 0.5, top_p, random) for _ in range(4000)], minlength=4) / 4000)
    """
    shares = np.loadtxt(python(EXAMPLES, code=code).splitlines())
    np.testing.assert_allclose(shares, [[0.05, 0.3, 0.15, 0.5], [0, 0.375, 0, 0.625], [0, 0, 0, 1]], rtol=0.2)


LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
ON_A_LOCAL_CLUSTER = """
    import os, runpy, sys, ray
    _, scratch, *sys.argv = sys.argv
    ray.init(address="local", num_cpus=4, num_gpus=0, include_dashboard=False, object_store_memory=200 << 20,
             _node_ip_address="127.0.0.1", _temp_dir=scratch)
    sys.path.insert(0, os.path.dirname(sys.argv[0]))
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_embed_with_ray(python, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    parquet = pytest.importorskip("pyarrow.parquet")
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"], check=False).returncode:
        pytest.skip("a network namespace, which keeps Ray on loopback, cannot be made here")
    folder = download(MINILM, "tokenizer.json", "onnx/model.onnx")
    sentences = (EXAMPLES / "sentences.txt").read_text().splitlines()
    texts = [f"{number}. {sentence}" for number in range(5) for sentence in sentences]
    (tmp_path / "texts.txt").write_text("\n".join(texts))
    # Without this file in its home, Ray asks cloud metadata services where it runs, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = ON_CPU | {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this makes the node's address loopback
    }
    with tempfile.TemporaryDirectory() as scratch:  # short enough for the paths of Ray's sockets
        arguments = scratch, *documented("embed_with_ray.py"), "--model", folder
        python(*arguments, code=ON_A_LOCAL_CLUSTER, environment=environment, launcher=LOOPBACK_ONLY)

    rows = parquet.read_table(tmp_path / "out" / "embeddings").to_pydict()
    assert sorted(rows["text"]) == sorted(texts)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("TILEWRIGHT_DEVICE", "cpu")
    from sentence_encoder import SentenceEncoder

    encoder = SentenceEncoder(str(tmp_path / "out" / "model.twm"), f"{folder}/tokenizer.json")
    np.testing.assert_allclose(np.array(rows["embedding"]), encoder.encode(rows["text"]), atol=1e-5)
