"""How long lsprofd dump takes, for a few threads and for thousands."""

import os
import signal
import time

from bench.meter import row, spread
from support.builder import LSPROFD, WORKLOADS
from support.dumps import Dump, java_classes, start
from support.interpreters import DEBIAN_PYTHON
from support.java import MACHINES_JVM

ROUNDS = 5


def seconds_for(harness, pid):
    began = time.monotonic()
    done = harness.run(LSPROFD, "dump", pid, "--json")
    seconds = time.monotonic() - began
    Dump(done.stdout).assert_whole()
    return seconds


def dump(harness, build, *_):
    """The targets are 1 s, and 3 s for 5,000 threads."""
    commands = {
        "C": [build("locks", "-g")],
        "Python": [DEBIAN_PYTHON.path, WORKLOADS / "locks.py"],
        "Java": [MACHINES_JVM.path, "-cp", java_classes(build), "Locks"],
    }
    row("seconds", "median", "quartiles", width=16)
    for name, command in commands.items():
        crowd = ["crowd"] * (name == "C") + [5000]
        for case, arguments in {"waiting": [], "running": ["busy"], "5,000": crowd}.items():
            process = start(harness, *command, *arguments)
            times = [seconds_for(harness, process.pid) for _ in range(ROUNDS)]
            row(f"{name}, {case}", *spread(times, 2), width=16)
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
