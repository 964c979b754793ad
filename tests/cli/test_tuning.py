"""Tuning files, `tune` and `bench --ablate`."""

import json
import os
import signal
import subprocess
import time

import pytest
from harness import BUILD, Graph, find_device, normal, tilewright


def network():
    graph = Graph()
    x = graph.input("x", normal((1, 16, 12, 12)))
    y = graph.op("Conv", x, graph.constant(normal((24, 16, 3, 3)) / 12), pads=[1, 1, 1, 1])
    rows = graph.op("Reshape", graph.op("Relu", y), graph.constant([2, 12, 144]))
    scores = graph.op("MatMul", rows, graph.op("Transpose", rows, perm=[0, 2, 1]))
    mixed = graph.op("MatMul", graph.op("Softmax", graph.op("Mul", scores, graph.constant(0.01))), rows)
    graph.output(graph.op("MatMul", mixed, graph.constant(normal((144, 70)) / 12)))
    return graph
