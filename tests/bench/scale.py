"""Ten times the usual load, and the sample rate of a large host."""

import re
import shutil
import time
from pathlib import Path

from bench.loads import Load
from bench.meter import MIB, Watch, row
from support import scripts
from support.builder import LSPROFD
from support.harness import counters, shell

LARGE_HOST_RATE = 256 * 97


def daemon_run(harness, rate, work):
    """Returns the cells of a row. `work` takes the watch, and lasts as long as the load."""
    shutil.rmtree(harness.directory / "state", ignore_errors=True)
    watch = Watch(harness, [LSPROFD, "--no-config", "--stats", "--state-dir", "state", "-F", rate])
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


def scale(harness, build, _):
    row("", "samples", "CPU s", "peak MiB", "whole %", "lost", "merged")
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
    """Two CPUs are sampled as fast as 256 would be. Only the loop cannot be spread over cores."""
    loop = {}

    def loop_seconds(pid):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9

    def work(watch):
        watch.follow(2)
        before, started = loop_seconds(watch.pid), time.monotonic()
        watch.follow(seconds)
        loop["share"] = (loop_seconds(watch.pid) - before) / (time.monotonic() - started)

    with Load(harness, [scripts.python(1e6), scripts.ruby(1e6)]):
        cells = daemon_run(harness, LARGE_HOST_RATE // 2, work)
    row("", "samples", "CPU s", "peak MiB", "whole %", "lost", "merged", "loop %")
    row(f"{LARGE_HOST_RATE:,} samples a second", *cells, f"{100 * loop['share']:.0f}")
