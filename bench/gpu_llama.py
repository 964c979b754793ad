"""A worker of gpu_check.py: a Llama with random weights, in the graph that ONNX Runtime GenAI writes for a GPU."""

import ctypes
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from bindings import COMMAND, compile_module, execute
from gpu_jobs import OURS, Job
from models import relative_error
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from worker import Reply, serve

BLOCK, POSITIONS, SEEN_TOKENS = 32, 2048, 70
LIMIT = 2e-2  # every tensor of every layer is rounded to f16, after sums in another order
MEMORY_KILOHERTZ, MEMORY_BUS_BITS = 36, 37  # a card's attributes


@dataclass(frozen=True)
class Size:
    """Llama 3.2's of 1B parameters."""

    layers: int = 16
    width: int = 2048
    inner: int = 8192
    heads: int = 32
    cache_heads: int = 8
    vocabulary: int = 128256

    @property
    def head_width(self) -> int:
        return self.width // self.heads


TINY = Size(layers=1, width=128, inner=256, heads=4, cache_heads=2, vocabulary=320)


class Llama:
    def __init__(self, size: Size, is_int4: bool) -> None:
        self.size, self.is_int4, self.random = size, is_int4, np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.matrix_bytes = 0  # which each token reads

    def constant(self, array: NDArray[Any]) -> str:
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return str(self.weights[-1].name)

    def op(self, kind: str, *inputs: str, outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        outputs = outputs or (f"{kind}{len(self.nodes)}",)
        self.nodes.append(helper.make_node(kind, inputs, outputs, **attributes))
        return outputs[0]

    def matrix(self, rows: int, columns: int, spread: float) -> NDArray[np.float16]:
        levels = np.linspace(-spread, spread, 256).astype(np.float16)
        return levels[self.random.integers(256, size=(rows, columns), dtype=np.uint8)]

    def linear(self, x: str, depth: int, columns: int, name: str = "") -> str:
        outputs, blocks = (name,) if name else (), depth // BLOCK
        if not self.is_int4:
            self.matrix_bytes += 2 * depth * columns
            return self.op(
                "MatMul", x, self.constant(self.matrix(depth, columns, depth**-0.5)), outputs=outputs
            )
        values = self.random.integers(256, size=(columns, blocks, BLOCK // 2), dtype=np.uint8)
        scales = self.matrix(columns, blocks, depth**-0.5 / 4)
        self.matrix_bytes += values.nbytes + scales.nbytes
        settings = {"K": depth, "N": columns, "bits": 4, "block_size": BLOCK, "domain": "com.microsoft"}
        return self.op(
            "MatMulNBits", x, self.constant(values), self.constant(scales), outputs=outputs, **settings
        )

    def gains(self) -> str:
        return self.constant(1 + self.matrix(1, self.size.width, 0.1)[0])

    def add_and_normalize(self, x: str, change: str) -> tuple[str, str]:
        outputs = f"{change}.normal", "", "", f"{change}.sum"
        kind = "SkipSimplifiedLayerNormalization"
        self.op(kind, x, change, self.gains(), outputs=outputs, epsilon=1e-5, domain="com.microsoft")
        return outputs[3], outputs[0]

    def attend(self, normal: str, layer: int, shared: tuple[str, ...]) -> str:
        size = self.size
        packed = self.linear(normal, size.width, size.width + 2 * size.cache_heads * size.head_width)
        past, present = (
            [f"{end}.{layer}.{kind}" for kind in ("key", "value")] for end in ("past_key_values", "present")
        )
        settings = {
            "num_heads": size.heads,
            "kv_num_heads": size.cache_heads,
            "do_rotary": 1,
            "domain": "com.microsoft",
        }
        outputs = f"mixed{layer}", *present
        mixed = self.op("GroupQueryAttention", packed, "", "", *past, *shared, outputs=outputs, **settings)
        return self.linear(mixed, size.width, size.width)

    def model(self) -> onnx.ModelProto:
        size, one = self.size, self.constant(np.array([1]))
        seen = self.op("Sub", self.op("ReduceSum", "attention_mask", one), one)
        total = self.op("Gather", self.op("Shape", "attention_mask"), self.constant(np.array(1)))
        angles = np.outer(
            np.arange(POSITIONS), 5e5 ** -np.linspace(0, 1, size.head_width // 2, endpoint=False)
        )
        shared = (
            *(self.op("Cast", each, to=TensorProto.INT32) for each in (seen, total)),
            *(self.constant(each(angles).astype(np.float16)) for each in (np.cos, np.sin)),
        )
        x = self.op("Gather", self.constant(self.matrix(size.vocabulary, size.width, 1)), "input_ids")
        normal = self.op("SimplifiedLayerNormalization", x, self.gains(), epsilon=1e-5, axis=-1, stash_type=1)
        for layer in range(size.layers):
            x, normal = self.add_and_normalize(x, self.attend(normal, layer, shared))
            gate, up = (self.linear(normal, size.width, size.inner) for _ in range(2))
            inner = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
            x, normal = self.add_and_normalize(x, self.linear(inner, size.inner, size.width))
        self.linear(normal, size.width, size.vocabulary, "logits")

        def caches(end: str, length: str) -> list[onnx.ValueInfoProto]:
            shape = "batch", size.cache_heads, length, size.head_width
            return [
                helper.make_tensor_value_info(f"{end}.{name}", TensorProto.FLOAT16, shape)
                for name in cache_names(size)
            ]

        inputs = [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", length])
            for name, length in (("input_ids", "fresh"), ("attention_mask", "total"))
        ]
        logits = helper.make_tensor_value_info(
            "logits", TensorProto.FLOAT16, ["batch", "fresh", size.vocabulary]
        )
        ports = inputs + caches("past_key_values", "past"), [logits, *caches("present", "total")]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(helper.make_graph(self.nodes, "llama", *ports), opset_imports=opsets)
        model.graph.initializer.extend(self.weights)
        return model


def cache_names(size: Size) -> list[str]:
    return [f"{layer}.{kind}" for layer in range(size.layers) for kind in ("key", "value")]


def logits_of(module: Path, device: str, size: Size, fresh: int) -> NDArray[Any]:
    random, inputs, outputs = (
        np.random.default_rng(1),
        module.with_name("in.npz"),
        module.with_name("out.npz"),
    )
    shape = 1, size.cache_heads, SEEN_TOKENS, size.head_width
    feeds: dict[str, Any] = {
        f"past_key_values.{name}": random.standard_normal(shape).astype(np.float16)
        for name in cache_names(size)
    }
    feeds["input_ids"] = random.integers(size.vocabulary, size=(1, fresh))
    np.savez(inputs, attention_mask=np.ones((1, SEEN_TOKENS + fresh), np.int64), **feeds)
    execute(COMMAND, "run", module, "--device", device, "--input", inputs, "--output", outputs)
    with np.load(outputs) as arrays:
        return np.array(arrays["logits"])


def card_bandwidth() -> float:
    """In bytes a second, by the memory's clock and width."""
    driver, clock, bits = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
    driver.cuInit(0)
    driver.cuDeviceGetAttribute(ctypes.byref(clock), MEMORY_KILOHERTZ, 0)
    driver.cuDeviceGetAttribute(ctypes.byref(bits), MEMORY_BUS_BITS, 0)
    return 2e3 * clock.value * bits.value / 8


def main() -> None:
    job, source = Job(**json.loads(sys.argv[1])), Path(sys.argv[2], "llama.onnx")
    llama = Llama(TINY if job.tiny else Size(), job.name == "int4")
    onnx.save(llama.model(), source, save_as_external_data=True)
    targets = ",".join({job.target, "cpu:native"})
    module = compile_module(source, source.with_suffix(".twm"), targets, "--keep-last", "logits")
    errors = (
        relative_error(*(logits_of(module, device, llama.size, fresh) for device in (job.device, "cpu")))
        for fresh in (1, 5, 40)
    )

    def take_turn(_: float) -> Reply:
        tokens = ",".join(map(str, job.sizes))
        rates = json.loads(
            execute(COMMAND, "bench", module, "--device", job.device, "--tokens", tokens, "--json")
        )
        prompt, generation = (rates[key]["tokens_per_second"] for key in ("prompt", "generation"))
        read = llama.matrix_bytes * generation
        share = {"share": read / card_bandwidth()} if job.device == "cuda" else {}
        return {OURS: 1e3 / generation, "prompt": prompt, "gigabytes": read / 1e9} | share

    serve({f"{OURS} error": max(errors), f"{OURS} limit": LIMIT}, take_turn, turns=int(job.timed))


if __name__ == "__main__":
    main()
