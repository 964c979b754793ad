"""One library on one engine, for bench/libraries.py. Nothing here imports onnxruntime before the library does."""

import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from library_uses import USES
from worker import serve, serve_or_fail, time_ms, time_runs


def limit_threads(threads: int) -> None:
    """Most of the libraries have no such option, so either engine's sessions get it as their default."""
    import onnxruntime

    open_session = onnxruntime.InferenceSession.__init__

    def open_limited(self: Any, model: Any, sess_options: Any = None, *rest: Any, **named: Any) -> None:
        sess_options = sess_options or onnxruntime.SessionOptions()
        sess_options.intra_op_num_threads = min(sess_options.intra_op_num_threads or threads, threads)
        open_session(self, model, sess_options, *rest, **named)

    onnxruntime.InferenceSession.__init__ = open_limited


def work(name: str, engine: str, files: str, results: str, threads: int, options: dict[str, Any]) -> None:
    """The time to load is that of the second load, so Tilewright's is from its cache. It includes a first run."""
    with contextlib.redirect_stdout(sys.stderr):
        if engine == "tilewright":
            import tilewright

            tilewright.replace_onnxruntime(fallback=False)
        if threads:
            limit_threads(threads)
        load = USES[name].prepare(Path(files), **options)
        run = load()
        np.savez(results, *run())
    if ("onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()) != (engine == "onnxruntime"):
        raise RuntimeError(f"{name} did not run on {engine} alone")
    clock = time.process_time if threads == 1 else time.perf_counter

    def take_turn(seconds: float) -> dict[str, Any]:
        with contextlib.redirect_stdout(sys.stderr):
            times = time_runs(run, seconds, 2, clock)[1:] if seconds else [time_ms(lambda: load()(), clock)]
        return {"times": times, "peak_mib": 0}

    serve({}, take_turn)


if __name__ == "__main__":
    serve_or_fail(lambda: work(*json.loads(sys.argv[1])))
