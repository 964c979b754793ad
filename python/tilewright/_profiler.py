"""A session's trace, in the form of ONNX Runtime's, which Perfetto opens."""

import itertools
import json
import os
import threading
import time
import weakref
from typing import Any

from . import _native
from ._error import Error, Status

MAX_EVENTS = 1_000_000


class Profiler:
    """A kernel stands for all the nodes that were fused into it."""

    def __init__(self, prefix: str) -> None:
        self.start_ns, self.origin = time.time_ns(), time.perf_counter_ns()
        self.stem = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns // 10**6 % 1000:03}"
        self.absolute_stem, self.process = os.path.abspath(self.stem), os.getpid()
        self.provider = ""
        self.events: list[dict[str, Any]] = []
        self.runners: weakref.WeakKeyDictionary[object, _native.Runner] = weakref.WeakKeyDictionary()
        self.has_ended = False

    def now(self) -> float:
        """In microseconds."""
        return (time.perf_counter_ns() - self.origin) / 1e3

    def watch(self, runner: _native.Runner, owner: object) -> None:
        if not self.has_ended:
            self.runners[owner] = runner
            runner.report_to(self.add_dispatches)

    def add(self, category: str, name: str, start: float, end: float, **details: Any) -> None:
        if len(self.events) < MAX_EVENTS and not self.has_ended:
            where = {"pid": os.getpid(), "tid": threading.get_native_id()}
            when = {"ts": int(start), "dur": int(end) - int(start)}
            self.events.append({"cat": category, "name": name, "ph": "X", **where, **when, "args": details})

    def add_dispatches(self, dispatches: "list[_native.Dispatch]") -> None:
        """Devices report how long each took and not when, so they are laid end to end, up to now."""
        start = self.now() - 1e3 * sum(each[2] for each in dispatches)
        for kernel, nodes, milliseconds, flops, size in dispatches:
            end = start + 1e3 * milliseconds
            details = {"op_name": kernel, "provider": self.provider, "flops": flops, "bytes": size}
            self.add("Node", f"{nodes or kernel}_kernel_time", start, end, **details)
            start = end

    def end(self) -> str:
        """Writes the file, the first time, and returns its name."""
        if self.has_ended or os.getpid() != self.process:
            return ""
        path = self.write()
        self.has_ended, self.events = True, []
        for runner in list(self.runners.values()):
            runner.report_to(None)
        return path

    def write(self) -> str:
        """Sessions that opened in the same millisecond get files of their own."""
        text = "[\n" + ",\n".join(map(json.dumps, self.events.copy())) + "\n]\n"
        for number in itertools.count(1):
            ending = f"_{number}.json" if number > 1 else ".json"
            try:
                with open(self.absolute_stem + ending, "x") as file:
                    file.write(text)
                break
            except FileExistsError:
                continue
            except OSError as error:
                raise Error(f"cannot write {self.stem}{ending}: {error.strerror}", Status.IO_ERROR) from error
        return self.stem + ending
