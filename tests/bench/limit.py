"""Whether the daemon keeps to its CPU limit in every minute of a storm, and what that costs."""

import json
import os
import shutil
import time
from collections import Counter

from bench.meter import Watch, row
from support import history
from support.builder import LSPROFD
from support.profiles import Samples
from support.storm import Storm

BINARIES = 2000
CASES = {
    "no limit, 97 Hz": ["-F", 97, "--cpu-limit", "off"],
    "defaults": [],
    "97 Hz": ["-F", 97],
    "997 Hz, with wall time": ["-F", 997, "--profile", "cpu,wall"],
}


def worst_minute(costs):
    """`costs` has times, each with the CPU time so far. The daemon began at the first."""
    return max(
        late - min(early for began, early in costs if began >= ended - 60) for ended, late in costs
    )


def storm_run(harness, build, seconds, options):
    state = harness.directory / "state"
    shutil.rmtree(state, ignore_errors=True)
    storm, costs, rates = Storm(harness, build, seconds, BINARIES), [(time.monotonic(), 0)], []
    watch = Watch(
        harness, [LSPROFD, "--no-config", "--state-dir", state, "-p", storm.pid, *options]
    )

    def look():
        """The processes' time is the kernel's account, and only the BPF time is the daemon's."""
        time.sleep(2)
        status = json.loads(harness.run(LSPROFD, "status", "--json", "--state-dir", state).stdout)
        costs.append((time.monotonic(), watch.cpu_seconds() + status["cost"]["cpu_seconds"]["bpf"]))
        rates.append(status["sampling"]["actual_frequency_hz"])
        return rates[-1] == status["sampling"]["frequency_hz"]

    look()
    storm.start()
    while not storm.has_ended():
        look()
    calm_at, mean_rate = time.monotonic(), sum(rates) / len(rates)
    while not look():
        pass
    recovery = time.monotonic() - calm_at
    watch.stop()
    windows = [window for window in history.read_windows(state) if window.default_type == "cpu"]
    samples = Samples([sample for window in windows for sample in window])
    stacks = samples.where(lambda sample: sample.user)
    cut = Counter()
    for sample in stacks.where(lambda sample: not sample.is_whole):
        cut[sample.user[0]] += sample.values["samples"]
    print("  cut:", dict(cut) or "none")
    return (
        f"{100 * worst_minute(costs) / 60 / os.cpu_count():.2f}",
        f"{samples.seconds / storm.seconds:.3f}",
        f"{100 * stacks.where(lambda sample: sample.is_whole).total / stacks.total:.1f}",
        f"{mean_rate:.1f}",
        f"{recovery:.0f}",
    )


def cpu_limit(harness, build, seconds):
    """The targets are 1% in the worst minute, and a total within 5% of getrusage()."""
    row("", "worst minute %", "of getrusage", "whole %", "mean Hz", "recovery s", width=16)
    for title in os.environ.get("CASES", ";".join(CASES)).split(";"):
        row(title, *storm_run(harness, build, max(seconds, 70), CASES[title]), width=16)
