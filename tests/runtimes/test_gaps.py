"""Where interpreted frames are hard to find or to place, they are right or marked."""

import platform
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.harness import wait_until
from support.interpreters import (
    ALL,
    DEBIAN,
    DEBIAN_PYTHON,
    GAP,
    LOOPS,
    SHORT_SCRIPTS,
    assert_no_silent_gap,
    interpreted,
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


def holds(python, condition):
    question = f"import sys; sys.exit(not ({condition}))"
    return subprocess.run([python.path, "-c", question], capture_output=True).returncode == 0


def has_jit(python):
    """3.13 tells only by the flags that it was built with."""
    flags = "__import__('sysconfig').get_config_var('PY_CORE_CFLAGS')"
    return holds(python, f"'-D_Py_JIT' in {flags} or sys._jit.is_available()")


def is_since(python, minor):
    return holds(python, f"sys.version_info >= (3, {minor})")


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


@pytest.mark.parametrize("start", ["directly", "by env"])
@each_of(DEBIAN)
def test_a_command_has_its_frames_from_its_first_sample(harness, interpreter, start):
    """Ruby's interpreter is in a library. No sample has led to its file before the script runs."""
    script = harness.directory / "script"
    first_line = f"#!/usr/bin/env -S LANG=C {interpreter.path.name}"
    script.write_text(f"{first_line}\n{SHORT_SCRIPTS[interpreter.language][1]}")
    script.chmod(0o755)
    command = [script] if start == "by env" else [interpreter.path, script]
    profile = harness.snapshot("-F", 4999, "--", *command, before=["env", "PATH=/usr/bin"])
    looping = profile.where(lambda sample: interpreted(sample) or GAP in sample.user)
    looping.assert_share(lambda sample: GAP not in sample.user, 0.98)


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
    if platform.machine() == "x86_64":
        burning.assert_share(lambda sample: sample.is_whole, 0.99)


@each_of([python for python in PYTHONS if has_jit(python)] or [DEBIAN_PYTHON])
def test_stacks_through_long_compiled_traces_are_whole(harness, interpreter):
    """Such a trace goes on for too long to show where it returns to."""
    script = f"""{BURN}
import pprint
def outer():
    burn(0)
    while time.process_time() < 0.8: pprint.pformat([{{i: [0] * (i % 30)}} for i in range(500)])
outer()
"""
    profile = harness.snapshot("--", "env", "PYTHON_JIT=1", interpreter.path, "-c", script)
    (traceback,) = last_tracebacks(profile.stdout).values()
    inside = profile.through("[jit]" if has_jit(interpreter) else "pformat").through("outer")
    inside.assert_share(lambda s: s.is_whole and names(s)[:2] == traceback[:2], 0.99, 50)


@each_of([python for python in PYTHONS if is_since(python, 12)] or [DEBIAN_PYTHON])
def test_frames_between_the_trampolines_for_perf(harness, interpreter):
    script = f"{BURN}def warm_up(): burn(0.1)\ndef outer(): burn(0.2)\nwarm_up()\nouter()"
    profile = harness.snapshot("--", interpreter.path, "-X", "perf", "-c", script)
    (pid,) = last_tracebacks(profile.stdout)
    Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    assert_own_frames(profile, profile.stdout, 1)
    assert profile.through("py::outer:<string>") or not is_since(interpreter, 12)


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


@each_of([python for python in PYTHONS if python.name != "python-3.9"])
def test_a_sub_interpreter_stands_under_the_code_that_called_it(harness, build, interpreter):
    """Each interpreter's traceback has only its own half of the stack."""
    inner = f"{BURN}def inner(): burn(0.2)\ninner()"
    script = f"""{BURN}
import ctypes, sys
def outer(): burn(0); ctypes.PyDLL(sys.argv[1]).nest({inner.encode()!r})
outer()
os._exit(0)
"""
    library = build("lender", "-shared", "-fPIC")
    profile = harness.snapshot("--", interpreter.path, "-c", script, library)
    outside, inside = (line.split()[2:] for line in profile.stdout.splitlines())
    told = [*outside[:-1], "nest", *inside]
    profile.through("inner").where(lambda sample: names(sample)[-1] == "burn").assert_share(
        lambda s: s.is_whole and [name for name in s.user if name in (*told, GAP)] == told, 0.99, 50
    )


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
