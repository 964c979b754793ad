"""Ctrl-C and RunOptions.terminate end work that would otherwise take hours."""

import shutil

import pytest
from harness import BUILD
from harness.endless import KERNELS, LOOPS, save_endless

SETUP = """
import faulthandler, os, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import pytest
import tilewright as tw
from harness import Graph
from harness.endless import FOREVER

faulthandler.dump_traceback_later(120, exit=True)
signal.signal(signal.SIGINT, signal.default_int_handler)

def press_control_c(after=0.1):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
"""

SESSION = """
session = tw.InferenceSession(sys.argv[1], device=sys.argv[2])

def run(count, options=None):
    return session.run(None, {"arg0": np.array(count)}, options)[0]

assert run(0) == 0
"""

STOP_RUNS = """
for _ in range(2):
    with pytest.raises(KeyboardInterrupt):
        press_control_c()
        run(FOREVER)
    assert run(0) == 0
    signal.signal(signal.SIGINT, signal.default_int_handler)  # as a notebook does between its cells
    time.sleep(0.02)

options = tw.RunOptions()
with ThreadPoolExecutor(1) as pool:
    other = pool.submit(run, FOREVER, options)
    threading.Timer(0.1, setattr, (options, "terminate", True)).start()
    for attempt in (lambda: run(FOREVER, options), other.result, lambda: run(0, options)):
        with pytest.raises(tw.Error, match="cancelled") as caught:
            attempt()
        assert caught.value.status == tw.Status.CANCELLED
options.terminate = False
assert run(0, options) == 0
"""

QUIET_HANDLER = """
options, seen = tw.RunOptions(), []

def note(*_):
    seen.append(run(0))
    if len(seen) < 3:
        press_control_c()
    else:
        options.terminate = True

signal.signal(signal.SIGINT, note)
press_control_c()
with pytest.raises(tw.Error, match="cancelled"):
    run(FOREVER, options)
assert seen == [0, 0, 0]
"""

STOP_COMPILES = """
import pathlib, shutil

# A code generator that never answers, in place of a model that takes long.
helper = pathlib.Path(tw.__file__).with_name("bin") / "tilewright-codegen"
assert helper.is_relative_to(os.getcwd())
helper.rename("real-helper")
helper.write_text("#!/bin/sh\\nexec sleep 600\\n")
helper.chmod(0o755)
g = Graph()
g.output(g.op("Neg", g.input("x", None)))
session, options, feed = tw.InferenceSession(g.model(), device="cpu"), tw.RunOptions(), {"x": np.ones(3, np.float32)}
with pytest.raises(KeyboardInterrupt):
    press_control_c()
    tw.compile(g.model(), "model.twm", shapes={"x": [3]})
threading.Timer(0.1, setattr, (options, "terminate", True)).start()
with pytest.raises(tw.Error, match="cancelled"):
    session.run(None, feed, options)
with pytest.raises(ChildProcessError):
    os.wait()
assert not os.path.exists("model.twm")
shutil.move("real-helper", helper)
assert session.run(None, feed)[0].sum() == -3
"""


@pytest.mark.parametrize("kind", LOOPS)
def test_a_loop_is_stopped(python, device, tmp_path, kind):
    python(
        save_endless(tmp_path, kind),
        device.name,
        code=SETUP + SESSION + STOP_RUNS,
        environment=device.environment,
    )


@pytest.mark.parametrize("kind", KERNELS)
def test_one_long_kernel_is_stopped(python, tmp_path, kind):
    python(save_endless(tmp_path, kind), "cpu", code=SETUP + SESSION + STOP_RUNS)


def test_a_handler_that_raises_nothing_lets_the_run_go_on(python, tmp_path):
    python(save_endless(tmp_path, "counted loop"), "cpu", code=SETUP + SESSION + QUIET_HANDLER)


def test_a_compilation_is_stopped(python, tmp_path):
    shutil.copytree(
        BUILD / "python" / "tilewright", tmp_path / "tilewright", ignore=shutil.ignore_patterns("bin")
    )
    (tmp_path / "tilewright" / "bin").mkdir()
    shutil.copy(BUILD / "bin" / "tilewright-codegen", tmp_path / "tilewright" / "bin")
    python(code=SETUP + STOP_COMPILES, environment={"PYTHONSAFEPATH": ""})
