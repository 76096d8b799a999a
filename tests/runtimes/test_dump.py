"""lsprofd dump, judged by gdb, jcmd, Python's own frames, and with PEERS by py-spy."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.dumps import Dump, assert_native_locks, functions, java_classes, start
from support.harness import children, wait_until
from support.interpreters import ALL, DEBIAN_PYTHON, DEBIAN_RUBY
from support.java import JVMS, MACHINES_JVM
from support.node import MACHINES_NODE
from support.php import MACHINES_PHP

PEERS = os.environ.get("PEERS")
PYTHONS = [each for each in ALL if each.language == "python"]
UNICODE_NAME = "naïve 名前 🧵"
# How a JVM stores references, classes and the owners of monitors, and since which version.
JAVA_MODES = {
    "-XX:-UseCompressedOops": 8,
    "-XX:+UseZGC": 17,
    "-XX:+UseCompactObjectHeaders": 25,
    "-XX:LockingMode=1": 25,
}


def run(harness, *arguments):
    done = harness.run(LSPROFD, "dump", *arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def take(harness, *arguments):
    return Dump(run(harness, *arguments, "--json"))


def switches(pid):
    statuses = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sorted(re.findall(r"^Pid.*|.*ctxt_switches.*", "".join(statuses), re.M))


def place(file, line):
    return f"{Path(file).name}:{line}"


def test_native_locks_and_frames_are_as_gdb_says(harness, build):
    program = build("locks", "-g")
    began = time.monotonic()
    process = start(harness, program)
    wait_until(lambda: "(sleeping)" in Path(f"/proc/{process.pid}/status").read_text())
    ready, before = time.monotonic(), switches(process.pid)
    dump = take(harness, process.pid)
    assert switches(process.pid) == before, "a thread was woken"
    assert_native_locks(dump, process.told)
    # The scheduler's clock is read to within a tick.
    at = time.monotonic() - (time.time() - dump.document["time"])
    asleep = dump.named["keeper"]["asleep_seconds"]
    assert at - ready - 0.05 < asleep < time.monotonic() - began + 0.05

    commands = ["-iex", "set debuginfod enabled off", "-ex", "thread apply all bt"]
    text = harness.run("gdb", "-nx", "-batch", *commands, "-p", process.pid).stdout
    stacks = re.findall(r'^Thread .*LWP (\d+)\) "(.*)"\):\n((?:#.*\n)+)', text, re.M)
    assert {int(tid) for tid, *_ in stacks} == set(dump.threads)
    for tid, name, stack in stacks:
        thread = dump.threads[int(tid)]
        theirs = [place(*found) for found in re.findall(r" at (\S+):(\d+)$", stack, re.M)]
        ours = [place(frame["file"], frame["line"]) for frame in thread["frames"] if frame["file"]]
        # gdb stops at main, makes up frames for tail calls in the C library, and gives the line
        # after a system call.
        ours = ours[:-2] if int(tid) == process.pid else ours
        ours = [each for each in ours if not each.startswith(("futex-internal.c", "syscall.S"))]
        assert thread["name"] == name
        assert [each for each in theirs if each in ours or "locks.c" in each] == ours


def test_a_static_program_in_a_pid_namespace(harness, build):
    process = start(harness, "unshare", "-pf", "--mount-proc", build("locks", "-static"))
    (pid,) = children(process.pid)
    dump = take(harness, "-p", pid)
    assert set(dump.threads) == set(map(int, os.listdir(f"/proc/{pid}/task")))
    assert_native_locks(dump, process.told)

    waiter, keeper = dump.named["on_plain"]["tid"], dump.named["keeper"]["tid"]
    (alone,) = take(harness, "--tid", waiter).threads.values()
    assert alone["lock"]["holder_tid"] == keeper


def test_busy_threads_have_stacks_and_no_deadlock(harness, build):
    process = start(harness, build("locks", "-g"), "busy")
    dump = take(harness, process.pid)
    dump.assert_whole()
    assert len(dump.threads) == 6
    for thread in dump.threads.values():
        assert thread["name"] == "locks" or thread["name"] in functions(thread)
    assert dump.named["spinner"]["state"] in ("running", "runnable")
    assert dump.named["spinner"]["asleep_seconds"] is None
    assert not dump.deadlocks


def test_a_stopped_crowd_is_one_group(harness, build):
    process = start(harness, build("locks", "-g"), "crowd", 2500)
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    text = run(harness, process.pid)
    groups = re.findall(r"^(\d+) threads?, (\w+)", text, re.M)
    assert sorted(groups) == [("1", "stopped"), ("1", "stopped"), ("2500", "stopped")]
    assert "and 2490 more" in text
    assert len(re.findall(r"^ +on_plain \(.*locks.c:\d+\)$", text, re.M)) == 1


def python_frames(thread):
    frames = (frame for frame in thread["frames"] if frame["language"] == "python")
    return [[frame["function"].rpartition(".")[2], frame["line"]] for frame in frames]


@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.name)
def test_python(harness, python):
    process = start(harness, *python.command, WORKLOADS / "locks.py", 200)
    dump = take(harness, process.pid)
    dump.assert_whole()
    for name, told in json.loads(process.told).items():
        thread = dump.threads[told["tid"]]
        assert thread["name"] == name.replace("\x1b", "\ufffd")
        assert python_frames(thread) == told["frames"]
    assert dump.threads[process.pid]["name"] == "MainThread"
    for number in range(200):
        assert "idle" in functions(dump.named[f"idle worker number {number}"])
    assert dump.locks == {
        "forward": ("Python RLock", "backward"),
        "backward": ("Python RLock", "forward"),
        "on RLock": ("Python RLock", "keeper of both locks"),
        "on Lock": ("Python Lock", "unrecorded"),
    }
    assert dump.deadlocks == [["backward", "forward"]]
    if PEERS and python is DEBIAN_PYTHON:
        done = harness.run(Path(PEERS) / "py-spy", "dump", "--json", "--pid", process.pid)
        theirs = json.loads(done.stdout)
        assert len(theirs) == len(dump.threads)
        for told in theirs:
            thread = dump.threads[told["os_thread_id"]]
            assert thread["name"] == told["thread_name"].replace("\x1b", "\ufffd")
            assert python_frames(thread) == [[f["name"], f["line"]] for f in told["frames"]]


def test_the_text_of_a_python_program_that_runs(harness):
    process = start(harness, DEBIAN_PYTHON.path, WORKLOADS / "locks.py", "busy")
    told = json.loads(process.told)
    forward, backward = told["forward"]["tid"], told["backward"]["tid"]
    text = run(harness, process.pid, "--language", "python")
    assert text.startswith(f"Deadlock of 2 threads in process {process.pid}:\n")
    assert re.search(
        rf'{forward} "forward" waits for Python RLock 0x\w+, held by {backward} ', text
    )
    assert re.search(r'"on Lock", asleep for .* Python Lock 0x\w+, which records no holder', text)
    assert re.search(r'"spinner".*\n +spin \(.*locks.py:\d+\)\n +Thread.run ', text)
    assert UNICODE_NAME in text
    assert "\x1b" not in text
    assert ".c:" not in text


def java_cases():
    """`make test-runtimes` tries each mode in each version."""
    yield from ((jvm, "-Xshare:auto") for jvm in JVMS)
    for mode, since in JAVA_MODES.items():
        fitting = [jvm for jvm in JVMS if jvm.version >= since]
        yield from ((jvm, mode) for jvm in fitting if PEERS)


def jcmd_threads(harness, jvm, pid):
    """By tid: each Java thread's name and frames."""
    options = ["-J-XX:TieredStopAtLevel=1", "-J-Dfile.encoding=UTF-8", "-J-Dstdout.encoding=UTF-8"]
    jcmd = jvm.path.resolve().with_name("jcmd")
    text = harness.run(jcmd, *options, pid, "Thread.print", errors="replace").stdout
    assert "Found one Java-level deadlock" in text
    blocks = re.findall(r'^"(.*)" #.* nid=(\w+).*\n((?:[ \t].*\n)*)', text, re.M)
    return {
        int(tid, 0): (name, re.findall(r"\tat (\S+)\((?:\S+/)?([^:)]+)(?::(\d+))?\)", stack))
        for name, tid, stack in blocks
    }


@pytest.mark.parametrize(
    ("jvm", "mode"), java_cases(), ids=lambda each: getattr(each, "name", each)
)
def test_java_is_as_jcmd_says(harness, build, jvm, mode):
    busy = ["busy"] * (jvm is MACHINES_JVM)
    process = start(harness, jvm.path, mode, "-Xmx64m", "-cp", java_classes(build), "Locks", *busy)
    dump = take(harness, process.pid)
    locks, keeper = "java.util.concurrent.locks.", "keeper of a monitor and a lock"
    assert dump.locks == {
        "forward": (locks + "ReentrantLock$NonfairSync", "backward"),
        "backward": ("Locks$Account monitor", "forward"),
        "on monitor": ("java.lang.Object monitor", keeper),
        "on read lock": (locks + "ReentrantReadWriteLock$NonfairSync", keeper),
    }
    assert dump.deadlocks == [["backward", "forward"]]
    assert "Locks.idle" in functions(dump.named[UNICODE_NAME])
    assert not busy or "Locks.spin" in functions(dump.named["spinner"])

    compared = set()
    for tid, (name, frames) in jcmd_threads(harness, jvm, process.pid).items():
        thread = dump.threads.get(tid)
        # jcmd prints a character outside the basic plane as two.
        if not thread or thread["name"] in (UNICODE_NAME, "spinner", "main"):
            continue
        assert thread["name"] == name
        ours = [f for f in thread["frames"] if f["language"] == "java"]
        assert [(f["function"], f["line"]) for f in ours if "$$Lambda" not in f["function"]] == [
            (function, int(line) if line else None)
            for function, _, line in frames
            if "$$Lambda" not in function
        ]
        compared.add(name)
    assert compared > {*dump.locks, keeper, "Reference Handler"}


def test_other_runtimes_in_one_dump(harness):
    scripts = {
        "ruby": "def nap; puts :ready; $stdout.flush; sleep; end; nap",
        "javascript": "function nap() { fs.writeSync(1, 'ready\\n');"
        " Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0) }; nap()",
        "php": "function nap() { echo 'ready', PHP_EOL; sleep(9999); } nap();",
    }
    commands = {
        "ruby": [DEBIAN_RUBY.path, "-e"],
        "javascript": [MACHINES_NODE.path, "-e"],
        "php": [*MACHINES_PHP.command(), "-r"],
    }
    pids = {}
    for language, script in scripts.items():
        process = harness.start(*commands[language], script)
        assert process.stdout.readline() == "ready\n"
        pids[language] = process.pid
    dump = take(harness, *pids.values())
    for language, pid in pids.items():
        assert any(name.endswith("nap") for name in functions(dump.threads[pid], language))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "dump needs a process"),
        (["nginx"], 2, "bad --pid 'nginx'"),
        (["4194303"], 1, "no process has the id 4194303"),
        (["--", "true"], 125, "dump runs no command"),
        (["1", "--profile", "heap"], 2, "--profile does not apply to dump"),
    ],
)
def test_bad_input(harness, arguments, status, message):
    done = harness.run(LSPROFD, "dump", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_a_selection_that_is_excluded(harness):
    process = harness.start("sleep", "999")
    done = harness.run(LSPROFD, "dump", process.pid, "--exclude-comm", "sleep")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no thread is selected" in done.stderr
