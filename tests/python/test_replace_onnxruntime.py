"""replace_onnxruntime(), with and without the real package. Each case has a process of its own."""

import os
import textwrap

import numpy as np
import onnx
import pytest
from harness import BUILD, Graph, normal
from harness.packages import packages_but
from onnx import TensorProto, helper

START = "import tilewright as tw; tw.replace_onnxruntime()\n"
SURFACE = """
    import importlib.metadata, importlib.resources, importlib.util, pickle, sys
    import onnxruntime as ort
    from onnxruntime.capi._pybind_state import Fail, get_available_providers
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
    from onnxruntime.capi import build_and_package_info
    import onnxruntime.backend

    assert ort.InferenceSession is InferenceSession and issubclass(InvalidArgument, tw.Error)
    assert ort.capi.onnxruntime_pybind11_state.Fail is Fail and ort.__file__
    assert importlib.util.find_spec("onnxruntime") and not hasattr(ort, "nothing")
    assert importlib.metadata.version("onnxruntime") == ort.__version__ == build_and_package_info.__version__
    assert [each.name for each in importlib.metadata.distributions()].count("onnxruntime") == 1
    session = ort.InferenceSession("m.onnx", providers=["CPUExecutionProvider"], root="a library's own keyword")
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg(0, -1, -1, -1))
    x = [[1.0] * 64]
    assert (pickle.loads(pickle.dumps(session)).run(None, {"x": x})[0] == ort.backend.run("m.onnx", [x])[0]).all()
    tw.replace_onnxruntime()
    assert sys.modules["onnxruntime"] is ort
    print(ort.__version__, "onnxruntime_pybind11" in open("/proc/self/maps").read())
"""


@pytest.fixture
def replaced(python, tmp_path):
    g = Graph()
    g.output(g.op("MatMul", g.input("x", [1, 64]), normal(64, 32), name="y"))
    model = g.model()
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 32]))
    onnx.save(model, tmp_path / "m.onnx")

    def run(code, has_real=True, start=START):
        code = start + textwrap.dedent(code)
        if has_real:
            return python(code=code, environment={"TILEWRIGHT_DEVICE": "cpu"})
        path = os.pathsep.join(
            map(str, [BUILD / "python", packages_but("onnxruntime", tmp_path / "packages")])
        )
        return python("-S", "-c", code, environment={"PYTHONPATH": path, "TILEWRIGHT_DEVICE": "cpu"})

    return run


@pytest.mark.parametrize("has_real", [True, False])
def test_libraries_find_it_and_the_real_one_is_not_loaded(replaced, has_real):
    import onnxruntime

    assert replaced(SURFACE, has_real) == f"{onnxruntime.__version__} False\n"


def test_without_the_real_package_its_tools_are_named(replaced):
    code = """
        from onnxruntime.transformers.io_binding_helper import TypeHelper
        print(TypeHelper.ort_type_to_numpy_type("tensor(float16)"))
        try:
            import onnxruntime.quantization
        except ModuleNotFoundError as error:
            print(error)
    """
    printed = replaced(code, has_real=False)
    assert "numpy.float16" in printed and "install onnxruntime beside Tilewright" in printed


def test_the_real_packages_quantizers_work(replaced, tmp_path):
    """Calibration runs on Tilewright. The optimizer and the packing of 4-bit weights are the real package's."""
    code = """
        import numpy as np, onnx, onnxruntime as ort
        from onnxruntime import quantization
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        x = np.linspace(-1, 1, 64, dtype=np.float32)[None]

        class Reader(quantization.CalibrationDataReader):
            feeds = [None, {"x": x}]
            get_next = feeds.pop

        quantization.quant_pre_process("m.onnx", "prepared.onnx", skip_symbolic_shape=True)
        quantization.quantize_static("prepared.onnx", "static.onnx", Reader())
        packer = MatMulNBitsQuantizer(onnx.load("m.onnx"), block_size=32)
        packer.process()
        onnx.save(packer.model.model, "packed.onnx")
        sessions = [ort.InferenceSession(f"{name}.onnx") for name in ("m", "static", "packed")]
        assert all(isinstance(each, tw.InferenceSession) for each in sessions)
        np.save("results.npy", [each.run(None, {"x": x})[0] for each in sessions])
    """
    replaced(code)
    exact, *quantized = np.load(tmp_path / "results.npy")
    assert all(0 < np.linalg.norm(each - exact) < 0.2 * np.linalg.norm(exact) for each in quantized)


def test_a_model_that_cannot_be_compiled_goes_to_the_real_package(replaced, tmp_path):
    text = [helper.make_tensor_value_info(name, TensorProto.STRING, ["n"]) for name in "xy"]
    graph = helper.make_graph(
        [helper.make_node("StringConcat", ["x", "x"], ["y"])], "twice", text[:1], text[1:]
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10),
        tmp_path / "s.onnx",
    )
    code = """
        import numpy as np, onnxruntime as ort, pickle, pytest, shutil
        kinds = ort.capi.onnxruntime_pybind11_state
        with pytest.warns(UserWarning, match="ONNX Runtime runs this model.*StringConcat"):
            session = ort.InferenceSession("s.onnx")
        print(session.get_inputs()[0].type, session.run(["y"], {"x": np.array(["ab"])})[0])
        with pytest.raises(kinds.InvalidArgument):
            session.run(None, {"x": np.ones(2)})
        pickled = pickle.dumps(session)
        shutil.move("s.onnx", "kept.onnx"), shutil.copy("m.onnx", "s.onnx")
        with pytest.warns(UserWarning, match="ONNX Runtime runs this model"):
            assert pickle.loads(pickled).get_inputs()[0].type == "tensor(string)"
        shutil.move("kept.onnx", "s.onnx")
        options, zeros = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(np.zeros((64, 32), "f"))
        options.add_initializer("another model's", zeros)
        options.optimized_model_filepath = "absent/m.ort"
        with pytest.raises(tw.Error):
            ort.InferenceSession("m.onnx", options)
        options.optimized_model_filepath = "m.ort"
        expected = ort.InferenceSession("m.onnx", options).run(None, {"x": np.ones((1, 64), "f")})[0]
        with pytest.warns(UserWarning, match="ONNX Runtime runs this model"):
            binding = (session := ort.InferenceSession("m.ort")).io_binding()
        binding.bind_cpu_input("x", np.ones((1, 64), "f"))
        binding.bind_ortvalue_output("y", y := ort.OrtValue.ortvalue_from_shape_and_type([1, 32], 1))
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(y.numpy(), expected, atol=1e-4)
        with pytest.raises(kinds.InvalidProtobuf):
            ort.InferenceSession(b"garbage")
        tw.replace_onnxruntime(fallback=False)
        with pytest.raises(kinds.NotImplemented):
            ort.InferenceSession("s.onnx")
    """
    assert replaced(code) == "tensor(string) ['abab']\n"


def test_a_late_call_warns(replaced):
    code = """
        import onnxruntime as real, pytest, tilewright as tw
        with pytest.warns(UserWarning, match="already imported"):
            tw.replace_onnxruntime()
        import onnxruntime
        print([isinstance(each.InferenceSession("m.onnx"), tw.InferenceSession) for each in (real, onnxruntime)])
    """
    assert replaced(code, start="") == "[False, True]\n"


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_with_a_card_the_gpu_build_seems_installed(python, device):
    """Ultralytics would otherwise have pip install it."""
    code = START + "import importlib.metadata; print(importlib.metadata.distribution('onnxruntime-gpu').name)"
    assert python(code=code, environment=device.environment) == "onnxruntime-gpu\n"
