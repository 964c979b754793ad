"""Models as ONNX Runtime's quantizers write them, each made once into the models' cache."""

import logging
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import onnx
from models import IMAGE_SIZE, UnavailableError, cached, fetch
from zoo import Arrays, seeded_inputs

ACCURACY_LEVELS = {"int4": None, "int4-level4": 4}  # level 4 lets an engine round activations to int8
BLOCK_SIZE = 32
CALIBRATION_IMAGES = 4


def quantize(source: Path, path: Path, form: str, calibration: Iterable[Arrays] = ()) -> None:
    """`form` is static, which alone reads `calibration`, dynamic, or one of ACCURACY_LEVELS."""
    from onnxruntime import quantization

    model = onnx.load(source)
    # The quantizer transposes a Gemm's weights, and its shape inference then rejects their recorded shapes.
    del model.graph.value_info[:]
    if form == "static":
        batches = iter(calibration)
        # ONNX Runtime is fastest with unsigned activations and signed weights.
        quantization.quantize_static(
            model,
            path,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            quant_format=quantization.QuantFormat.QDQ,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
    elif form == "dynamic":
        quantization.quantize_dynamic(model, path)
    else:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        quantizer = MatMulNBitsQuantizer(model, block_size=BLOCK_SIZE, accuracy_level=ACCURACY_LEVELS[form])
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))


def fetch_quantized(name: str, form: str) -> Path:
    """A static model is calibrated on seeded images, of the kind that it is timed on."""
    source = fetch(name)

    def make(path: Path) -> None:
        images = seeded_inputs({"x": (CALIBRATION_IMAGES, 1, 3, IMAGE_SIZE, IMAGE_SIZE)}, seed=1)["x"]
        logging.disable(logging.WARNING)  # the quantizers report on every node
        try:
            quantize(source, path, form, ({"x": image} for image in images))
        except ImportError as error:
            raise UnavailableError(f"cannot quantize {name}: {error}") from error
        finally:
            logging.disable(logging.NOTSET)

    return cached(f"{name}-{form}", make)
