"""Lavapipe, behind tests/runtime/vulkan/imitation_loader.c."""

import collections
import dataclasses
import os
import subprocess
import sys

import numpy as np

from .command import BUILD, ROOT

IMITATION = BUILD / "tests" / "vulkan"


def imitating(words):
    """The variables with which it acts as those words say."""
    folders = [str(IMITATION), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)), "IMITATE": words}


class Imitation:
    def __init__(self, compiler):
        self.compiler, self.log = compiler, compiler.folder / "calls.log"

    def environment(self, words):
        self.log.write_text("")
        return self.compiler.device.environment | {
            **imitating(words),
            "IMITATE_LOG": str(self.log),
            "XDG_CACHE_HOME": str(self.compiler.folder / "cache"),
        }

    def under(self, module, words):
        return dataclasses.replace(
            module, device=dataclasses.replace(module.device, environment=self.environment(words))
        )

    def check(self, g, words, *flags, **tolerance):
        module = self.under(self.compiler.compile(g, *flags), words)
        module.check(g.feeds, g.reference(g.feeds), **tolerance)
        return module

    def calls(self, name):
        lines = (line.split() for line in self.log.read_text().splitlines())
        return [int(detail) for call, detail in lines if call == name]

    def sequence(self):
        """A d for each dispatch, and a bar for each barrier between two."""
        marks = {"dispatch": "d", "barrier": "|"}
        return "".join(marks.get(line.split()[0], "") for line in self.log.read_text().splitlines()).strip(
            "|"
        )

    def submissions(self):
        """For each, the calls since the one before, as lists of their details by name."""
        found, calls = [], collections.defaultdict(list)
        for call, detail in map(str.split, self.log.read_text().splitlines()):
            calls[call].append(int(detail))
            if call == "submit":
                found.append(calls)
                calls = collections.defaultdict(list)
        return found

    def in_python(self, g, words, script):
        """What the script prints, given `path`, `feed` and a `session` on the default device."""
        path = self.compiler.folder / "model.onnx"
        path.write_bytes(g.model().SerializeToString())
        np.savez(path.with_suffix(".npz"), **g.feeds)
        start = """
import os, signal, sys, numpy, tilewright
path, feed = sys.argv[1], dict(numpy.load(sys.argv[2]))
session = tilewright.InferenceSession(path)
"""
        settings = {
            "PYTHONPATH": f"{BUILD / 'python'}{os.pathsep}{ROOT / 'tests'}",
            "TILEWRIGHT_DEVICE": "vulkan:gpu,cpu",
        }
        result = subprocess.run(
            [sys.executable, "-c", start + script, path, path.with_suffix(".npz")],
            env=os.environ | self.environment(words) | settings,
            capture_output=True,
            text=True,
            check=False,
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.splitlines()
