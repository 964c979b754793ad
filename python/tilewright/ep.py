"""Tilewright as a plugin execution provider of ONNX Runtime 1.23 or later.

onnxruntime.register_execution_provider_library("tilewright", tilewright.ep.library_path())
devices = [each for each in onnxruntime.get_ep_devices() if each.ep_name == tilewright.ep.NAME]
options = onnxruntime.SessionOptions()
options.add_provider_for_devices(devices, {})
"""

from pathlib import Path

from ._error import Error, Status

NAME = "TilewrightExecutionProvider"


def library_path() -> str:
    """The plugin, for `register_execution_provider_library`."""
    path = Path(__file__).absolute().with_name("libtilewright_ep.so")
    if not path.exists():
        raise Error(f"{path} is missing: the provider comes with the full wheel, tilewright", Status.IO_ERROR)
    return str(path)
