"""Models as ONNX Runtime's optimizer and quantizers write them, each made once into the models' cache."""

import logging
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import onnx
import onnx.version_converter
from models import IMAGE_SIZE, UnavailableError, cached, fetch
from zoo import Arrays, seeded_inputs

ACCURACY_LEVELS = {"int4": None, "int4-level4": 4}  # level 4 lets an engine round activations to int8
BLOCK_SIZE = 32
CALIBRATION_IMAGES = 4
FIRST_INT4_OPSET = 21


def quantize(source: Path, path: Path, form: str, calibration: Iterable[Arrays] = ()) -> None:
    """`form` is static, qoperator or fp8, which alone read `calibration`, dynamic, int4-qdq or in ACCURACY_LEVELS."""
    from onnxruntime import quantization

    model = onnx.load(source)
    # The quantizer transposes a Gemm's weights, and its shape inference then rejects their recorded shapes.
    del model.graph.value_info[:]
    layouts = quantization.QuantFormat
    if form in ("static", "qoperator", "fp8"):
        batches = iter(calibration)
        types, is_fp8 = quantization.QuantType, form == "fp8"
        # ONNX Runtime is fastest with unsigned activations and signed weights.
        quantization.quantize_static(
            onnx.version_converter.convert_version(model, FIRST_INT4_OPSET) if is_fp8 else model,
            path,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            quant_format=layouts.QOperator if form == "qoperator" else layouts.QDQ,
            per_channel=not is_fp8,
            activation_type=types.QFLOAT8E4M3FN if is_fp8 else types.QUInt8,
            weight_type=types.QFLOAT8E4M3FN if is_fp8 else types.QInt8,
            calibrate_method=quantization.CalibrationMethod["Distribution" if is_fp8 else "MinMax"],
        )
    elif form == "dynamic":
        # ONNX's shape inference cannot type the results of the optimizer's ops.
        quantization.quantize_dynamic(
            model, path, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
        )
    else:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        if form == "int4-qdq":  # the quantizer would raise the opset and leave the nodes as they are
            model = onnx.version_converter.convert_version(model, FIRST_INT4_OPSET)
        quantizer = MatMulNBitsQuantizer(
            model,
            block_size=BLOCK_SIZE,
            accuracy_level=ACCURACY_LEVELS.get(form),
            quant_format=layouts.QDQ if form == "int4-qdq" else layouts.QOperator,
        )
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))


def optimize(source: Path, path: Path) -> None:
    """For an encoder like BERT."""
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(source), "bert").save_model_to_file(str(path))


def fetch_quantized(name: str, form: str) -> Path:
    """`form` is one that `quantize` takes, or optimized, or the two in turn, as in optimized-dynamic.

    A static model is calibrated on seeded images, of the kind that it is timed on.
    """
    last_step = form.removeprefix("optimized-")
    source = fetch(name) if last_step == form else fetch_quantized(name, "optimized")

    def make(path: Path) -> None:
        images = seeded_inputs({"x": (CALIBRATION_IMAGES, 1, 3, IMAGE_SIZE, IMAGE_SIZE)}, seed=1)["x"]
        logging.disable(logging.WARNING)  # the quantizers report on every node
        try:
            if form == "optimized":
                optimize(source, path)
            else:
                quantize(source, path, last_step, ({"x": image} for image in images))
        except ImportError as error:
            raise UnavailableError(f"cannot quantize {name}: {error}") from error
        finally:
            logging.disable(logging.NOTSET)

    return cached(f"{name}-{form}", make)
