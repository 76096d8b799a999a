"""How much a daemon that takes memory profiles slows a parallel build."""

import os
import statistics
import sys

from bench.meter import Watch, confidence, row
from support.builder import LSPROFD, WORKLOADS
from support.harness import counters, wait_for_sampling

ROUNDS = int(os.environ.get("ROUNDS", 41))
BUILD = [["g++", "-O2", "-c", WORKLOADS / "lifecycle.cc", "-o", os.devnull]] * os.cpu_count()
# The least time of a fault is its time without noise. The pages are freed in that time too.
FAULTS = """
import mmap, time
def fault_time(pages=64):
    started = time.thread_time_ns()
    with mmap.mmap(-1, pages * 4096, mmap.MAP_PRIVATE) as block:
        block[::4096] = bytes(pages)
    return (time.thread_time_ns() - started) / pages
print(sorted(fault_time() for _ in range(1000))[100])
"""


def build_once(harness):
    """The CPU seconds and page faults of one compiler on each CPU."""
    seconds = faults = 0
    for process in [
        harness.start(*command, stdin=None, stdout=None, stderr=None) for command in BUILD
    ]:
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        seconds, faults = seconds + usage.ru_utime + usage.ru_stime, faults + usage.ru_minflt
    return seconds, faults


def daemon_start(harness):
    options = ["--profile", "memory", "--stats", "--state-dir", harness.directory / "state"]
    watch = Watch(harness, [LSPROFD, *options, "--cpu-limit", "off", "--listen", "127.0.0.1:0"])
    wait_for_sampling(watch.pid)
    return watch


def hooks_measure(harness):
    """Rounds with the daemon, against those on either side: the build in %, and a fault in ns."""

    def measure():
        return build_once(harness)[0], float(harness.run(sys.executable, "-c", FAULTS).stdout)

    builds, faults, before = [], [], measure()
    for _ in range(ROUNDS):
        watch = daemon_start(harness)
        watched = measure()
        watch.stop()
        after = measure()
        builds.append(100 * (watched[0] / statistics.mean([before[0], after[0]]) - 1))
        faults.append(watched[1] - statistics.mean([before[1], after[1]]))
        before = after
    return builds, faults


def build_for(harness, length):
    seconds = faults = 0
    while seconds < length * len(BUILD):
        more = build_once(harness)
        seconds, faults = seconds + more[0], faults + more[1]
    return seconds, faults


def memory(harness, _, length):
    """A build that fills the CPUs is slowed by all the CPU time that is added to it."""
    watch = daemon_start(harness)
    warm_up = build_for(harness, length)[0]
    started = watch.cpu_seconds()
    seconds, faults = build_for(harness, 3 * length)
    daemon = 100 * (watch.cpu_seconds() - started) / seconds
    watch.stop()
    stacks = counters(watch.log.read_text())["kernel_nanoseconds"] / 1e7 / (warm_up + seconds)
    builds, fault_costs = hooks_measure(harness)
    hooks = statistics.median(fault_costs) * faults / seconds / 1e7

    row(f"{faults / seconds:,.0f} faults a CPU second", "median", "95% within", width=18)
    row("added to a fault, ns", *confidence(fault_costs), width=18)
    row("the build's own time, %", *confidence(builds), width=18)
    row("% of the build's time", "faults", "stacks", "daemon", "together")
    row("", *(f"{part:.2f}" for part in (hooks, stacks, daemon, hooks + stacks + daemon)))
