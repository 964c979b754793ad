"""A module's file is overwritten in place, as by cp, while sessions have it open."""

import pytest

SETUP = """
import os, shutil, subprocess, sys, threading
import numpy as np
import tilewright as tw
from harness import Graph

size = int(sys.argv[1])
for weight in (1, 2):
    g = Graph()
    g.output(g.op("Add", g.input("x", [1]), np.arange(size, dtype=np.float32) + weight))
    tw.compile(g.model(), f"{weight}.twm", targets="cpu:native", no_cache=True)

def is_old(session):
    y = session.run(None, {"x": np.zeros(1, np.float32)})[0]
    return np.array_equal(y, np.arange(size, dtype=np.float32) + 1)

def is_mapped():
    with open("/proc/self/maps") as maps:
        return "/1.twm" in maps.read()
"""

OVERWRITE = """
writer = open("1.twm", "r+b") if sys.argv[2] == "no lease" else None
session = tw.InferenceSession("1.twm", device="cpu")
assert not (writer and is_mapped())
answers, started, done = [], threading.Event(), threading.Event()

def serve():
    while not done.is_set():
        answers.append(is_old(session))
        started.set()

server = threading.Thread(target=serve, daemon=True)
server.start()
assert started.wait(60)
if sys.argv[2] == "new time":
    os.utime("1.twm", (1, 1))
if sys.argv[2] == "touched":
    subprocess.run(["touch", "1.twm"], check=True)
    assert is_old(session)
subprocess.run(["cp", "2.twm", "1.twm"], check=True)
assert is_old(session) and not is_old(tw.InferenceSession("1.twm", device="cpu"))
os.truncate("1.twm", 0)
assert is_old(session) and server.is_alive()
done.set()
server.join()
assert all(answers)
"""

FORK = """
session = tw.InferenceSession("1.twm", device="cpu")
was_mapped = is_mapped()
os.utime("1.twm", (1, 1))

def start_child(runs_first):
    (from_child, to_parent), (from_parent, to_child) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.close(to_child)
        os.write(to_parent, bytes([runs_first and is_old(session)]))
        os.read(from_parent, 1)
        try:
            os._exit(0 if is_old(session) else 1)
        except tw.Error as error:
            os._exit(2 if "1.twm: the file has been written into" in str(error) else 1)
    os.close(to_parent)
    os.read(from_child, 1)
    return child, to_child

children = [start_child(True), start_child(False)]
shutil.copyfile("2.twm", "1.twm")
assert is_old(session)
for (child, pipe), expected in zip(children, (0, 2 if was_mapped else 0)):
    os.write(pipe, b"x")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == expected
"""


@pytest.mark.parametrize(
    ("size", "lease"), [(5000, ""), *((1 << 21, how) for how in ("", "no lease", "new time", "touched"))]
)
def test_runs_keep_the_old_answer(python, size, lease):
    python(size, lease, code=SETUP + OVERWRITE)


def test_a_forked_child_keeps_it_or_names_the_cause(python):
    python(1 << 21, code=SETUP + FORK)
