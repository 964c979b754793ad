"""Evaluates one node: with ONNX Runtime, but by the specification where that is known to stray from it."""

import functools

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator

from .case import declare, make_model

# The specification leaves these open, or its formula and its limit differ, or the order of a sum decides.
OPEN_FOR_NAN = {"ArgMax", "ArgMin", "QuantizeLinear", "TopK", "Unique"}
OPEN_FOR_INFINITY = {"Einsum", "Gelu", "HardSwish", "Mish", "Softsign"}
# Only this operand may hold either. Whether padding and masked keys are multiplied at all is open, for one.
ONLY_OPERAND = {"Attention": 3, "Conv": 0, "ConvTranspose": 0, "PRelu": 0}
ONLY_OPERAND |= {f"{kind}Normalization": 0 for kind in ("Batch", "Instance", "Layer", "RMS")}
# ONNX Runtime may drop a NaN from an extremum, or from a function whose argument it clamps.
EXTREMA = {"GlobalMaxPool": 1, "Max": 1, "MaxPool": 1, "ReduceMax": 1, "Min": -1, "ReduceMin": -1}
CLAMPING = set(
    "Clip Elu Erf Exp Gelu HardSigmoid HardSwish Mish Relu Selu Sigmoid Sign Softplus Tanh".split()  # noqa: SIM905
)


class Unfit(Exception):
    """The node is invalid, too large or ill-conditioned, or nothing settles its result."""


def require(condition):
    if not condition:
        raise Unfit


def is_float(array):
    return array is not None and array.dtype.kind == "f"


@functools.lru_cache(4096)
def evaluator_for(serialized_node, dtypes):
    """None if there is none. Making one takes longer than running it."""
    node = onnx.NodeProto.FromString(serialized_node)
    inputs = [declare(name, dtype) for name, dtype in zip(filter(None, node.input), dtypes, strict=True)]
    model = make_model([node], inputs, [helper.make_empty_tensor_value_info(name) for name in node.output])
    if node.op_type == "Attention":
        return ReferenceEvaluator(model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads, options.enable_cpu_mem_arena = 4, 1, False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:  # its exceptions have no common base
        return None


class Oracle:
    """An operand is an array, or None where it is left out."""

    def __init__(self, op_type, attributes, operands, output_count):
        self.op_type, self.attributes = op_type, attributes
        self.inputs = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        floats = {x.dtype.itemsize for x in operands if is_float(x)}
        self.is_half = 2 in floats and op_type != "Cast"
        require(not self.is_half or len(floats) == 1 or op_type == "Resize")
        node = helper.make_node(op_type, self.inputs, [f"y{i}" for i in range(output_count)], **attributes)
        dtypes = tuple(x.dtype for x in self.widened(operands) if x is not None)
        self.evaluator = evaluator_for(node.SerializeToString(), dtypes)
        require(self.evaluator)

    def widened(self, operands):
        return [x.astype(np.float32) if self.is_half and is_float(x) else x for x in operands]

    def evaluate(self, operands):
        """Arithmetic on float16 is done in float32, and rounded once."""
        operands = self.widened(operands)
        if self.op_type == "Shape" or all(np.isfinite(x).all() for x in operands if is_float(x)):
            results = self.run(operands)
        else:
            results = self.run_beyond_finite(operands)
        if not self.is_half:
            return results
        rounded = [y.astype(np.float16) if is_float(y) else y for y in results]
        require(all(np.isinf(y).sum() == np.isinf(z).sum() for y, z in zip(results, rounded, strict=True)))
        return rounded

    def run(self, operands):
        try:
            feeds = {name: x for name, x in zip(self.inputs, operands, strict=True) if name}
            return self.evaluator.run(None, feeds)
        except Exception as error:
            raise Unfit from error

    def require_settled(self, operands):
        op_type, attributes = self.op_type, self.attributes
        to_integer = op_type == "Cast" and helper.tensor_dtype_to_np_dtype(attributes["to"]).kind in "iu"
        for i, x in enumerate(operands):
            if is_float(x) and not np.isfinite(x).all():
                require(ONLY_OPERAND.get(op_type, i) == i and not to_integer)
                require(op_type not in OPEN_FOR_NAN or not np.isnan(x).any())
                require(op_type not in OPEN_FOR_INFINITY or not np.isinf(x).any())
        require(op_type != "Resize" or attributes["mode"] == "nearest")  # a weight of 0 may be left out
        # Winograd's transforms subtract an infinity from itself.
        require(op_type != "Conv" or (attributes["kernel_shape"], attributes["strides"]) != ([3, 3], [1, 1]))

    def run_beyond_finite(self, operands):
        self.require_settled(operands)
        op_type, x = self.op_type, operands[0]
        if op_type in ("Softmax", "LogSoftmax"):
            axis = self.attributes.get("axis", -1)
            shifted = np.float64(x) - x.max(axis, keepdims=True)
            logs = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
            return [(np.exp(logs) if op_type == "Softmax" else logs).astype(x.dtype)]
        if op_type == "ReduceLogSumExp":
            axes, keeps = tuple(operands[1]), bool(self.attributes["keepdims"])
            return [np.asarray(np.logaddexp.reduce(np.float64(x), axes, keepdims=keeps), x.dtype)]
        (result, *others) = self.run(operands)
        if op_type in CLAMPING:
            return [np.where(np.isnan(x), x, result)]
        if sign := EXTREMA.get(op_type) or {"max": 1, "min": -1}.get(self.attributes.get("reduction")):
            marks = [np.asarray(np.isnan(x) * sign, x.dtype) if is_float(x) else x for x in operands]
            return [np.where(self.run(marks)[0] == sign, result.dtype.type(np.nan), result)]
        return [result, *others]
