"""Buffers on a Vulkan device. A session takes only other sessions' outputs there, so a model that copies makes them."""

from ctypes import c_void_p
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from bindings import Session, Tensor, compile_module, describe
from numpy.typing import NDArray

COPY = '<ir_version: 8, opset_import: ["" : 17]> copy (uint8[n] x) => (uint8[n] y) { y = Identity(x) }'


def as_bytes(data: object, size: int, on_device: bool = False) -> Tensor:
    return describe(data, "uint8", [size], size, on_device)


class Buffers:
    """Each lasts as long as the process, with the session that made it."""

    def __init__(self, device: str, folder: Path) -> None:
        onnx.save(onnx.parser.parse_model(COPY), folder / "copy.onnx")
        self.device, self.module = device, compile_module(folder / "copy.onnx", folder / "copy.twm", "vulkan")

    def copy(self, source: Tensor, destination: Tensor) -> c_void_p:
        return c_void_p(Session(self.module, self.device).bind([source], [destination])()[0].data)

    def upload(self, array: NDArray[Any]) -> c_void_p:
        dense = np.ascontiguousarray(array)
        return self.copy(as_bytes(dense.ctypes.data, dense.nbytes), Tensor(memory=True))

    def download(self, buffer: c_void_p, like: NDArray[Any]) -> NDArray[Any]:
        array = np.empty(like.shape, like.dtype)
        self.copy(as_bytes(buffer, array.nbytes, True), as_bytes(array.ctypes.data, array.nbytes))
        return array
