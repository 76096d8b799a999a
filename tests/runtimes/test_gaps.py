"""Where interpreted frames are hard to find or to place, they are right or marked."""

import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import wait_until
from support.interpreters import (
    ALL,
    DEBIAN,
    DEBIAN_PYTHON,
    GAP,
    LOOPS,
    assert_no_silent_gap,
    names,
)

PYTHONS = [each for each in ALL if each.language == "python"]

# burn() prints the thread and its traceback, and then takes that much of the thread's CPU time.
BURN = """
import os, threading, time, traceback
def burn(seconds):
    called = " ".join(frame.name for frame in traceback.extract_stack())
    os.write(1, f"traceback {threading.get_native_id()} {called}\\n".encode())
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        total = 0
        for i in range(20000):
            total += i * i % 7
"""


def has_jit(python):
    question = "import sys; sys.exit(not sys._jit.is_available())"
    return subprocess.run([python.path, "-c", question], capture_output=True).returncode == 0


def each_of(interpreters):
    return pytest.mark.parametrize("interpreter", interpreters, ids=lambda each: each.name)


def last_tracebacks(text):
    return {
        int(tid): rest.split() for tid, rest in re.findall(r"^traceback (\d+) (.*)", text, re.M)
    }


def assert_own_frames(profile, text, threads):
    tracebacks = last_tracebacks(text)
    assert len(tracebacks) == threads
    for tid, traceback in tracebacks.items():
        thread = profile.where(tid=tid)
        assert_no_silent_gap(thread)
        burning = thread.where(lambda s: names(s)[-1:] == ["burn"] and "warm_up" not in names(s))
        burning.assert_share(lambda s, told=traceback: s.is_whole and names(s) == told, 0.99, 50)


@each_of(DEBIAN)
def test_a_scripts_first_moments_are_marked_and_counted(harness, interpreter):
    """At this rate, the interpreter runs for some samples before its file has been read."""
    profile = harness.snapshot("-F", 4999, "--", *interpreter.short_scripts(1))
    assert_no_silent_gap(profile)
    marked = profile.through(GAP)
    assert profile.counters["interpreted_gaps"] == marked.total > 0
    assert all(sample.after(GAP)[1] in LOOPS or interpreter.language == "ruby" for sample in marked)


@each_of([python for python in PYTHONS if has_jit(python)] or [DEBIAN_PYTHON])
def test_frames_under_pythons_jit_never_call_their_callers(harness, interpreter):
    script = f"{BURN}def outer(): burn(0.3)\nwhile time.process_time() < 0.6: pass\nouter()"
    profile = harness.snapshot("--", "env", "PYTHON_JIT=1", interpreter.path, "-c", script)
    (traceback,) = last_tracebacks(profile.stdout).values()
    burning = profile.where(lambda sample: names(sample)[-1:] == ["burn"])
    burning.assert_share(lambda sample: names(sample) == traceback, 1)
    callers = {"_start", "Py_RunMain", "PyEval_EvalCode"}
    burning.assert_share(lambda sample: not callers & set(sample.after("burn")), 1)
    burning.assert_share(lambda sample: sample.is_whole or sample.user[1:4] == traceback, 1)
    assert burning.through("[jit]") or not has_jit(interpreter)


@each_of(PYTHONS)
def test_a_state_that_one_thread_made_for_another(harness, build, interpreter):
    script = f"""{BURN}
import ctypes, sys
def warm_up(): burn(0.6)
def lender(): burn(0.2)
def borrower(): burn(0.2); done.release()
done = threading.Semaphore(0)
warm_up()
ctypes.PyDLL(sys.argv[1]).lend(source := b"borrower()")
lender()
done.acquire()
os._exit(0)
"""
    library = build("lender", "-shared", "-fPIC")
    profile = harness.snapshot("--", interpreter.path, "-c", script, library)
    if interpreter.name != "python-3.9":
        assert_own_frames(profile, profile.stdout, 2)
        return
    # Nothing in that version's state says which thread is using it.
    assert_no_silent_gap(profile)
    assert profile.through(GAP).seconds > 0.3
    assert not profile.where(lambda sample: {"lender", "borrower"} & set(sample.user))


def request(address):
    with socket.socket(socket.AF_UNIX) as client:
        wait_until(lambda: client.connect_ex(address) == 0)
        client.settimeout(60)
        client.sendall(b"GET /b HTTP/1.0\r\n\r\n")
        return client.makefile("rb").read()


def test_uwsgi_threads_in_a_sub_interpreter(harness):
    (harness.directory / "app.py").write_text(f"""{BURN}
together = threading.Barrier(4)
def warm_up(): burn(0.3)
def on_first_thread(): burn(0.15)
def on_other_thread(): burn(0.15)
def application(environ, start):
    together.wait(60)
    (on_first_thread if threading.get_native_id() == os.getpid() else on_other_thread)()
    start("200 OK", [])
    return [b"ok"]
warm_up()
""")
    server = ["uwsgi_python3", "--threads", 4, "--http-socket", "./socket", "--die-on-term"]
    server += ["--manage-script-name", "--mount", "/a=app.py", "--mount", "/b=app.py"]
    script = '"$@" >log 2>&1 & read line; kill $!; wait'
    snapshot = harness.start_snapshot("--", "sh", "-c", script, "sh", *server)
    address = str(harness.directory / "socket")
    with ThreadPoolExecutor(4) as pool:
        assert all(answer.endswith(b"ok") for answer in pool.map(request, [address] * 4))
    profile = harness.finish_snapshot(snapshot)
    assert_own_frames(profile, (harness.directory / "log").read_text(), 4)
