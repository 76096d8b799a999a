"""Short processes whose records are lost in a flood of mprotect calls."""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest

from support.harness import wait_for_sampling, wait_until

UNKNOWN = "[truncated: mappings unknown]"


class Run:
    """lsprofd on tests/workloads/flood.c, which stays on one CPU and so fills one buffer."""

    def __init__(self, harness, program):
        pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
        # The shell keeps lsprofd running when the program has gone.
        script = ["sh", "-c", 'read go; "$@"; echo done; read go', "sh"]
        self.harness = harness
        self.lsprofd = harness.start_snapshot("-F", 499, "--", *script, *pinned, program)
        wait_for_sampling(self.lsprofd.pid)
        self.do("go", "native 0.03")

    def do(self, *commands):
        for command in commands:
            print(command, file=self.lsprofd.stdin, flush=True)
            assert self.lsprofd.stdout.readline() == "done\n"

    @contextlib.contextmanager
    def gap(self):
        self.lsprofd.send_signal(signal.SIGSTOP)
        wait_until(lambda: ") T " in Path(f"/proc/{self.lsprofd.pid}/stat").read_text())
        self.do("flip 5000")
        yield
        self.lsprofd.send_signal(signal.SIGCONT)

    def await_scan(self):
        """lsprofd shows no sign of a scan. This is well short of the second between two."""
        wait_for_sampling(self.lsprofd.pid)
        time.sleep(0.3)

    def finish(self, gaps=1):
        print(file=self.lsprofd.stdin, flush=True)
        profile = self.harness.finish_snapshot(self.lsprofd)
        assert profile.counters["process_event_gaps"] >= gaps
        return profile


def assert_mostly(samples, chain, at_least_samples):
    """A stack that is cut short may have lost its leaf's name, so each of those is judged too."""
    judged = samples.where(lambda s: chain[-1] in s.user or not s.is_whole)
    judged.assert_share(
        lambda s: s.is_whole and s.after(chain[0])[: len(chain)] == chain, 0.97, at_least_samples
    )


def test_a_young_process_keeps_its_stacks_within_a_gap(harness, build):
    run = Run(harness, build("flood"))
    with run.gap():
        run.do("native 0.2")
    run.await_scan()
    run.do("exit 0")
    assert_mostly(run.finish(), ["main", "native", "leaf"], 70)


def test_generated_code_keeps_its_stacks_through_gaps_in_a_row(harness, build):
    run = Run(harness, build("flood"))
    for _ in range(2):
        with run.gap():
            run.do("generated 0.1")
        run.await_scan()
    run.do("exit 0")
    profile = run.finish(gaps=2).where(lambda sample: "native" not in sample.user)
    assert_mostly(profile, ["main", "generated", "[jit]", "leaf"], 60)


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_a_process_that_exits_within_a_gap_keeps_its_stacks(harness, build, flags):
    run = Run(harness, build("flood", *flags))
    with run.gap():
        run.do("native 0.2", "exit 0")
    assert_mostly(run.finish(), ["main", "native", "leaf"], 70)


@pytest.mark.parametrize("survives", [False, True], ids=["exits", "survives"])
def test_a_library_that_is_swapped_within_a_gap_gets_no_wrong_name(harness, build, survives):
    first, second = build.library("first"), build.library("second")
    run = Run(harness, build("flood"))
    run.do(f"load {first}")
    with run.gap():
        run.do(f"load {second}", "library 0.2", f"load {first}" if survives else "exit 0")
    if survives:
        run.await_scan()
        run.do("exit 0")
    profile = run.finish()
    assert not profile.through("first") and profile.through(UNKNOWN).total > 50


def test_an_exec_within_a_gap_gives_no_wrong_name(harness, build):
    """Both programs have the same name and the same addresses."""
    run = Run(harness, build("flood", "-static"))
    with run.gap():
        run.do(f"exec {build('flood', '-static', '-DLEAF=other')}", "native 0.2", "exit 0")
    profile = run.finish()
    assert profile.through("leaf").seconds < 0.1 and profile.through(UNKNOWN).total > 50
