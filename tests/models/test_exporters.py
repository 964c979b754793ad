"""Small transformers with random weights, as each of PyTorch's exporters writes them."""

import pytest
from export import TRANSFORMERS, write_onnx
from models import EXPORTERS, example_inputs, relative_error

LAYERS = 2
ENCODER = {"num_hidden_layers": LAYERS, "hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 96}
SETTINGS = {"bert": ENCODER, "vit": ENCODER, "gpt2": {"n_layer": LAYERS, "n_embd": 64, "n_head": 4}}


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")  # the exporters' own
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", SETTINGS)
def test_one_attention_dispatch_per_layer(cpu_compiler, tmp_path, name, exporter):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    onnxruntime = pytest.importorskip("onnxruntime")
    torch.manual_seed(0)
    network = getattr(transformers, TRANSFORMERS[name])
    # With the usual small weights, attention is nearly uniform and an error in the scores would not show.
    config = network.config_class(**SETTINGS[name], initializer_range=0.2)
    feeds, path = example_inputs(name, batch=2, length=19), tmp_path / "exported.onnx"
    write_onnx(network(config), feeds, path, exporter)

    module = cpu_compiler.compile(path)
    (expected,) = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feeds)
    assert relative_error(module.run(feeds)["y"], expected) <= 1e-4
    assert sum(dispatch["kernel"].startswith("attention_") for dispatch in module.profile(feeds)) == LAYERS
