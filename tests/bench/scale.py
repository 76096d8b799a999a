"""Ten times the usual load, and the sample rate of a large host."""

import contextlib
import json
import math
import os
import re
import shutil
import subprocess
import time

from bench.loads import LOADS, Load
from bench.meter import MIB, Watch, held_bytes, row
from support.builder import BUILD, LSPROFD
from support.harness import counters, family, kibibytes, shell

LARGE_HOST_RATE = 256 * 97
COLUMNS = "samples", "CPU s", "peak MiB", "whole %", "lost", "merged"
LEAST_MEBIBYTES = 32 + math.ceil(os.cpu_count() / 2)


def daemon_run(harness, rate, work, program=LSPROFD, options=()):
    """Returns the cells of a row. `work` takes the watch, and lasts as long as the load."""
    shutil.rmtree(harness.directory / "state", ignore_errors=True)
    command = [program, "--no-config", "--stats", "--state-dir", "state", "-F", rate, *options]
    watch = Watch(harness, [*command, "--cpu-limit", "off"])
    work(watch)
    cpu_seconds = watch.stop()
    log = watch.log.read_text()
    counted, whole = counters(log), re.search(r"([\d.]+)% whole", log)[1]
    return (
        counted["samples"],
        f"{cpu_seconds:.2f}",
        f"{watch.peak / MIB:.0f}",
        whole,
        counted["samples_lost"],
        counted["samples_merged"],
    )


def until_done(harness, *command):
    def work(watch):
        process = harness.start(*command)
        while process.poll() is None:
            watch.follow(0.5)
        assert process.returncode == 0, process.stderr.read()

    return work


class Limited:
    """Notes the most that the daemon holds without its helpers, and that one of them does."""

    def __init__(self, harness, command):
        self.harness, self.command, self.own, self.helper = harness, command, 0, 0

    def __call__(self, watch):
        process = self.harness.start(*self.command)
        while process.poll() is None:
            with contextlib.suppress(OSError):
                self.own = max(self.own, held_bytes(watch.pid, lambda pid: [pid]))
                sizes = (1024 * kibibytes(pid, "VmData") for pid in family(watch.pid)[1:])
                self.helper = max(self.helper, *sizes)
            watch.follow(0.02)


def limits(harness, build, _):
    """Loads that fit the default budget, and not the least one."""
    row("", *COLUMNS, "own MiB", "helper MiB")
    work = {
        "200,000 stacks": (19997, [build("many_stacks"), 10]),
        "compilers": (4999, ["timeout", 10, *LOADS["build"][0]]),
    }
    for limit in ("auto", f"{LEAST_MEBIBYTES}M"):
        for title, (rate, command) in work.items():
            limited = Limited(harness, command)
            cells = daemon_run(harness, rate, limited, options=["--memory-limit", limit])
            sizes = (f"{size / MIB:.0f}" for size in (limited.own, limited.helper))
            row(f"{title}, {limit}", *cells, *sizes)
            for line in (harness.directory / "log").read_text().splitlines():
                if "memory-limit" in line:
                    print(f"  {line}")


def scale(harness, build, _):
    row("", *COLUMNS)
    for number in range(2000):
        shutil.copy(build("spin"), harness.directory / f"p{number}")
    for count in (500, 5000):
        each = f"({shell(build('spin'), 0.002)}; exec sleep 600) & sleep 0.001"
        script = f"for i in $(seq {count}); do {each}; done; sleep 1; trap '' TERM; kill 0"
        row(
            f"{count} processes", *daemon_run(harness, 997, until_done(harness, "sh", "-c", script))
        )
    for count in (200, 2000):
        command = build("processes"), "run_many", 0.005, "./p", count, count
        row(f"{count} binaries", *daemon_run(harness, 997, until_done(harness, *command)))
    for count in (5000, 50000):
        command = build("many_stacks"), count / 4999
        row(f"{count} stacks", *daemon_run(harness, 4999, until_done(harness, *command)))


def throughput(harness, _, seconds):
    """Python and Ruby: a replay, and two CPUs that are sampled as fast as 256 would be."""
    row(f"{LARGE_HOST_RATE:,} samples a second", *COLUMNS, "a second", "% of a core")
    os.environ["REPLAY_RATE"] = str(LARGE_HOST_RATE)
    ways = {"replayed": (997, BUILD / "bench/replay"), "live": (LARGE_HOST_RATE // 2, LSPROFD)}
    for name, (rate, program) in ways.items():
        with Load(harness, LOADS["interpreters"]):
            work = Steady(seconds)
            row(name, *daemon_run(harness, rate, work, program), *work.cells)


class Steady:
    """Waits for the recording to end, and then counts samples and the CPU time of all helpers."""

    def __init__(self, seconds):
        self.seconds, self.cells = seconds, ()

    def __call__(self, watch):
        def counts():
            status = subprocess.check_output([LSPROFD, "status", "--json", "--state-dir", state])
            return json.loads(status)["sampling"]["samples"], watch.cpu_seconds(), time.monotonic()

        state = watch.log.with_name("state")
        watch.follow(8)
        before = counts()
        watch.follow(self.seconds)
        samples, cpu, elapsed = (b - a for a, b in zip(before, counts(), strict=True))
        self.cells = f"{samples / elapsed:.0f}", f"{100 * cpu / elapsed:.0f}"
