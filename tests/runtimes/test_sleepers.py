"""The memory of a waiting thread is read from outside, in the sandbox."""

import os
import re
import signal
from pathlib import Path

import pytest

from support.harness import family, wait_until
from support.interpreters import DEBIAN_PYTHON, names
from support.service import Service

DEPTH = 1500

# For each line of input, the main thread goes to sleep anew, in a function of that name.
SLEEPER = f"""
import sys
sys.setrecursionlimit(9999)
def down(n, last): return across(n - 1, last) if n else last()
def across(n, last): return down(n - 1, last)
name = "first"
while name:
    exec(f"def {{name}}(): print(flush=True); return input()")
    name = down({DEPTH}, globals()[name])
"""


class Watched:
    def __init__(self, harness):
        self.process = harness.start(DEBIAN_PYTHON.path, "-c", SLEEPER)
        self.process.stdout.readline()
        self.service = Service(harness, "--profile", "wall", "-p", self.process.pid)
        self.first = self.wait_for("first")

    def wait_for(self, name, seconds=30):
        def find():
            samples = (sample for window in self.service.windows()[-2:] for sample in window)
            return next((sample for sample in samples if names(sample)[-1:] == [name]), None)

        return wait_until(find, seconds)

    def move_to(self, name):
        print(name, file=self.process.stdin, flush=True)
        self.process.stdout.readline()

    def helpers(self, *wanted):
        found = {pid: Path(f"/proc/{pid}") for pid in family(self.service.pid)}
        return [pid for pid, path in found.items() if comm_of(path) in wanted]


def comm_of(path):
    try:
        return (path / "comm").read_text().strip()
    except (FileNotFoundError, ProcessLookupError):
        return None


def field(pid, file, name):
    return re.search(rf"^{name}:\s+(\w+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)[1]


@pytest.fixture
def watched(harness):
    return Watched(harness)


def test_only_a_confined_process_follows_the_frames(watched):
    """The kernel counts each process's reads, and each frame takes at least one."""
    assert watched.first.is_whole
    assert names(watched.first)[1:-1] == ["down", "across"] * (DEPTH // 2) + ["down"]
    helpers = watched.helpers("lsprofd-opener", "lsprofd-peeker")
    (reader,) = [pid for pid in helpers if int(field(pid, "io", "syscr")) > DEPTH]
    assert field(reader, "status", "Seccomp") == "2"
    assert int(field(reader, "status", "CapPrm"), 16) == 0
    assert [link.name for link in Path(f"/proc/{reader}/fd").iterdir()] == ["0", "1", "2"]

    os.kill(reader, signal.SIGKILL)
    watched.move_to("second")
    assert watched.wait_for("second").is_whole


def test_a_read_that_timed_out_is_soon_tried_again(watched):
    stopped = watched.helpers("lsprofd-peeker") or watched.helpers("lsprofd-opener")
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    try:
        watched.move_to("second")
        assert watched.wait_for("second", seconds=20).is_whole
    finally:
        for pid in stopped:
            os.kill(pid, signal.SIGKILL)
    assert any(
        window.through("[truncated: stack unreadable]") for window in watched.service.windows()
    )
