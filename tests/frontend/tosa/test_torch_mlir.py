"""Models as torch-mlir lowers them to TOSA, against PyTorch."""

import pytest
from harness import tilewright
from harness.mlir_tools import mlir_opt, saved

pytestmark = pytest.mark.full


def mobilenet(torch):
    blocks = [[1, 8, 1, 1], [4, 16, 2, 2], [4, 24, 2, 2]]
    model = pytest.importorskip("torchvision").models.MobileNetV2(10, inverted_residual_setting=blocks)
    torch.optim.swa_utils.update_bn([torch.randn(8, 3, 64, 64)], model)  # or the signal would fade away
    return model, torch.randn(2, 3, 64, 64)


def resnet(torch):
    resnets = pytest.importorskip("torchvision").models.resnet
    return resnets.ResNet(resnets.BasicBlock, [1, 1, 1, 1], num_classes=10), torch.randn(1, 3, 64, 64)


def bert(torch):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=99, return_dict=False, **sizes), False)
    for module in model.modules():
        module._non_persistent_buffers_set.clear()  # torch-mlir finds only persistent buffers
    return model, torch.randint(99, (2, 24))


@pytest.mark.parametrize("make", [mobilenet, resnet, bert])
def test_models(make, cpu_compiler, tmp_path):
    torch, fx = pytest.importorskip("torch"), pytest.importorskip("torch_mlir.fx")
    torch.manual_seed(0)
    with torch.no_grad():
        model, x = make(torch)
        result = model.eval()(x)
        path = saved(tmp_path, str(fx.export_and_import(model, x, output_type="tosa")))
    feeds, expected = {"arg0": x.numpy()}, {"result0": (result[0] if make is bert else result).numpy()}
    module = cpu_compiler.compile(path)
    module.check(feeds, expected)
    assert sum("attention" in each["kernel"] for each in module.profile(feeds)) == 2 * (make is bert)
    converted = mlir_opt(tilewright("opt", path, "--convert-tosa-to-linalg").stdout)
    cpu_compiler.compile(saved(tmp_path, converted)).check(feeds, expected)
