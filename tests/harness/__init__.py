"""Builds ONNX models and drives the `tilewright` command. Needs only numpy and onnx."""

from .arrays import assert_matches, codes, coordinates, normal, scales, small_integers
from .command import (
    BUILD,
    DEVICE_KINDS,
    ROOT,
    SIMULATOR,
    Compiler,
    Device,
    Module,
    find_device,
    opt_beside,
    optional_passes,
    tilewright,
)
from .devices import gpus_when_full
from .graph import Graph, PeerGraph, contrib

__all__ = [
    "BUILD",
    "DEVICE_KINDS",
    "ROOT",
    "SIMULATOR",
    "Compiler",
    "Device",
    "Graph",
    "Module",
    "PeerGraph",
    "assert_matches",
    "codes",
    "contrib",
    "coordinates",
    "find_device",
    "gpus_when_full",
    "normal",
    "opt_beside",
    "optional_passes",
    "scales",
    "small_integers",
    "tilewright",
]
