"""A fiber's stack is whole from where the fiber began, and a damaged stack stays marked."""

import contextlib
from pathlib import Path

import pytest

from support.fibers import BY_HAND, FIBERS, LOOKALIKES, assert_fibers
from support.harness import wait_until


@pytest.mark.parametrize(
    ("compiler", "mode"), [("gcc", "main"), ("gcc", "threads"), ("musl-gcc", "threads")]
)
def test_running_fibers(harness, build, compiler, mode):
    profile = harness.snapshot("--", build("fibers", compiler=compiler), mode, 0.06)
    assert_fibers(profile, FIBERS if compiler == "gcc" else BY_HAND)


def sleepers(pid):
    count = 0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += "nanosleep" in (thread / "wchan").read_text()
    return count


def test_sleeping_fibers(harness, build):
    """The daemon walks these stacks itself, from copies."""
    process = harness.start(build("fibers"), "threads", 600, "asleep")
    wait_until(lambda: sleepers(process.pid) == len(FIBERS + LOOKALIKES))
    assert_fibers(harness.snapshot("--profile", "wall", "-d", 0.5, "-p", process.pid))
