"""A session that has to compile shows that on a terminal, and nowhere else."""

import os
import pty
import signal
import subprocess
import sys

from harness import BUILD, ROOT

CODE = f"import tilewright; tilewright.InferenceSession('{ROOT}/examples/digits/digits.onnx', device='cpu')"
# The signal may be ignored where the tests run, and may come when compiling has ended.
AWAITING = f"import signal, time; signal.signal(2, signal.default_int_handler); {CODE}; time.sleep(60)"


def open_session(cache, errors, code=CODE):
    variables = {"PYTHONPATH": str(BUILD / "python"), "XDG_CACHE_HOME": str(cache), "TERM": "xterm"}
    return subprocess.Popen([sys.executable, "-c", code], stderr=errors, env=os.environ | variables)


def shown_on_a_terminal(cache, interrupts=False):
    reader, writer = pty.openpty()
    shown = b""
    code = AWAITING if interrupts else CODE
    with open_session(cache, writer, code) as process, open(reader, "rb", buffering=0) as terminal:
        os.close(writer)
        try:
            while more := terminal.read(4096):
                if interrupts and not shown:
                    process.send_signal(signal.SIGINT)
                shown += more
        except OSError:  # a terminal's way to end
            pass
    assert process.returncode == (-signal.SIGINT if interrupts else 0), shown
    return shown


def test_only_the_first_session_shows_progress_and_erases_it(tmp_path):
    shown = shown_on_a_terminal(tmp_path)
    assert b"compiling digits.onnx [##" in shown and shown.endswith(b"\r\x1b[K") and b"\n" not in shown
    assert shown_on_a_terminal(tmp_path) == b""


def test_ctrl_c_erases_it_before_the_traceback(tmp_path):
    before, _, after = shown_on_a_terminal(tmp_path, interrupts=True).partition(b"Traceback")
    assert before.endswith(b"\r\x1b[K") and after.rstrip().endswith(b"KeyboardInterrupt")


def test_a_pipe_gets_nothing(tmp_path):
    with open_session(tmp_path, subprocess.PIPE) as process:
        assert process.communicate()[1] == b"" and process.returncode == 0
