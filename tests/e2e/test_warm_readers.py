"""Readers and descriptors that stay for the next window's addresses."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from support import history
from support.harness import family, wait_until
from support.service import Service

HALVES = [{f"place_{tens}{ones}" for tens in half for ones in range(4)} for half in ("12", "34")]


def readers_of(service, name):
    found = set()
    for pid in family(service.pid):
        with contextlib.suppress(OSError):
            found |= {pid} if name in Path(f"/proc/{pid}/maps").read_text() else set()
    return found


def places_with_lines(service):
    frames = (f for window in history.read_windows(service.state) for s in window for f in s.frames)
    return {frame.name for frame in frames if frame.line}


@pytest.fixture
def path(harness, build):
    """An old file of over 2 MiB has no backup."""
    copy = shutil.copy(build("wanderer", "-g"), harness.directory / "wanderer")
    os.truncate(copy, 3 << 20)
    os.utime(copy, (1e9, 1e9))
    return copy


@pytest.mark.parametrize("event", ["nothing", "killed", "touched"])
def test_a_reader_serves_until_it_dies_or_its_file_changes(harness, path, event):
    program = harness.start(path, 0.15)
    service = Service(harness, "--no-kernel", "-p", program.pid)

    def run_half(places):
        print(file=program.stdin, flush=True)
        wait_until(lambda: places <= places_with_lines(service))
        service.wait_for_windows(2)
        return readers_of(service, "wanderer")

    (first,) = run_half(HALVES[0])
    if event == "killed":
        os.kill(first, signal.SIGKILL)
    if event == "touched":
        path.chmod(0o750)
    (second,) = run_half(HALVES[1])
    assert (second == first) == (event == "nothing")
    assert "cannot" not in service.stop() and not service.counters["names_without_dwarf"]


def test_a_running_program_that_is_deleted_at_its_end_keeps_its_last_names(harness, path):
    """The daemon stands still meanwhile, so it cannot open the file in time."""
    program = harness.start(path, 0.1)
    service = Service(harness, "--no-kernel", "-p", program.pid)
    print(file=program.stdin, flush=True)
    wait_until(lambda: HALVES[0] <= places_with_lines(service))
    service.wait_for_windows(3)
    service.process.send_signal(signal.SIGSTOP)
    print("\n", file=program.stdin, flush=True)
    program.wait()
    path.unlink()
    service.process.send_signal(signal.SIGCONT)
    service.stop()
    assert HALVES[1] <= places_with_lines(service)
