"""lsprofd beside its peers: the same workloads under each profiler in turn."""

import contextlib
import os
import re
import shutil
import signal
import statistics
import time
from collections import defaultdict
from pathlib import Path

from bench import rivals
from bench.meter import MIB, Watch, measure, row, spread
from bench.sampling import RATES, median_pause
from support import history, scripts
from support.builder import WORKLOADS
from support.harness import shell

RATE = 97
ROUNDS = int(os.environ.get("ROUNDS", 3))
WARM_UP_SECONDS = 1.2 * rivals.WINDOW_SECONDS
UNNAMED = re.compile(r"\+0x[0-9a-f]+$|^\[(jit|unknown|kernel|python|ruby)\]$")


def forever(script):
    return ["sh", "-c", f"while :; do {script}; done"]


COMPILE = forever(f"g++ -O2 -c {WORKLOADS}/lifecycle.cc -o /dev/null")
REDIS = "--port 0 --unixsocket redis.socket --save ''"
LOADS = {
    "services": [
        ["sh", "-c", f"cp /usr/bin/redis-check-rdb redis-server; exec ./redis-server {REDIS}"],
        forever("redis-benchmark -s redis.socket -q -P 16 -l -t set,get,lrange_100 || sleep 0.1"),
    ],
    "build": [COMPILE, COMPILE],
    "commands": [forever("/bin/true; ls /")] * 2,
    "interpreters": [scripts.python(1e6), scripts.ruby(1e6)],
    "idle": [["sh", "-c", f"for i in $(seq 500); do {shell('sleep', 10**6)} & done; wait"]],
}


def loopback_bytes():
    return int(re.search(r"lo:\s*(\d+)", Path("/proc/net/dev").read_text())[1])


def busy_seconds():
    """Of the whole machine, which should be doing nothing else."""
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def running(harness, commands):
    with open(os.devnull, "w") as nowhere:
        processes = [harness.start(*c, stdout=nowhere, stderr=nowhere) for c in commands]
    try:
        yield processes
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def quality(state, busy):
    """Only lsprofd's own files are read. Its first window began with its start."""
    windows = history.read_windows(state)
    samples = [sample for window in windows for sample in window]
    with_stack = [sample for sample in samples if sample.user]
    frames = [(frame.name, sample.count) for sample in samples for frame in sample.frames]
    if sum(sample.count for sample in with_stack) < 100:
        return {}
    return {
        "CPU time counted %": 100 * sum(window.seconds for window in windows) / busy,
        "whole stacks %": 100
        * sum(sample.count for sample in with_stack if sample.is_whole)
        / sum(sample.count for sample in with_stack),
        "named frames %": 100
        * sum(count for name, count in frames if not UNNAMED.search(name))
        / sum(count for _, count in frames),
    }


def run_once(harness, name, command, seconds):
    shutil.rmtree(harness.directory / "state", ignore_errors=True)
    watch = Watch(harness, command)
    busy = busy_seconds()
    watch.follow(WARM_UP_SECONDS)
    cpu, pushed = watch.cpu_seconds(), loopback_bytes()
    steady = watch.follow(seconds)
    cpu, pushed, busy = watch.cpu_seconds() - cpu, loopback_bytes() - pushed, busy_seconds() - busy
    watch.stop()
    figures = {"steady MiB": steady / MIB, "peak MiB": watch.peak / MIB}
    if name.startswith("perf"):
        script = measure(harness, "perf", "script", "-i", "perf.data", "--no-inline")
        cpu += script.cpu_seconds * seconds / (seconds + WARM_UP_SECONDS)
        figures["peak MiB"] = max(figures["peak MiB"], script.resident)
    else:
        figures["KiB/s pushed"] = pushed / 1024 / seconds
    figures |= {"CPU % of machine": 100 * cpu / seconds / os.cpu_count()}
    figures |= {"ms to start": 1e3 * watch.start_seconds}
    return figures | (quality(harness.directory / "state", busy) if name == "lsprofd" else {})


def table_show(title, results):
    """`results` has lists of figures, by their name and by profiler."""
    tools = list(dict.fromkeys(tool for figures in results.values() for tool in figures))
    row(title, *tools, width=24)
    for figure, by_tool in results.items():
        digits = 2 if "%" in figure else 1
        cells = (
            "{} ({})".format(*spread(by_tool[t], digits)) if by_tool[t] else "-" for t in tools
        )
        row(figure, *cells, width=24)


def compare(harness, _, seconds):
    tools = rivals.available()
    chosen = os.environ.get("LOADS", " ".join(LOADS)).split()
    with rivals.receivers(harness.directory) as places:
        for load in chosen:
            results = defaultdict(lambda: defaultdict(list))
            with running(harness, LOADS[load]) as processes:
                places.pids = ",".join(str(process.pid) for process in processes)
                time.sleep(1)
                for _ in range(ROUNDS):
                    for name, command in tools.items():
                        figures = run_once(harness, name, command(RATE, places), seconds)
                        for figure, value in figures.items():
                            results[figure][name].append(value)
            table_show(f"{load}, {RATE} Hz", results)


def kernel_time(harness, build, seconds):
    """What a sample takes from the program, less what a timer that samples nothing does."""
    program, tools = build("pauses", "-fno-omit-frame-pointer"), rivals.available()
    cpu, results = max(os.sched_getaffinity(0)), defaultdict(lambda: defaultdict(list))

    def pause(rate, command):
        length = 2 + max(seconds / 5, 60 / rate)
        script = ["sh", "-c", 'read line; exec "$@"', "sh", "taskset", "-c", cpu, program]
        workload = harness.start(*script, length, "pauses")
        places.pids = str(workload.pid)
        watch = Watch(harness, command(rate, places))
        workload.communicate("\n")
        watch.stop()
        return median_pause(harness.directory / "pauses", rate, skipped=2) / 1e3

    def timer_alone(rate, places):
        return [*rivals.lsprofd(rate, places), "--tid", 1]

    with rivals.receivers(harness.directory) as places:
        for rate in RATES:
            alone = []
            for _ in range(ROUNDS):
                alone.append(pause(rate, timer_alone))
                for name, command in tools.items():
                    results[f"{rate} Hz"][name].append(pause(rate, command))
            for values in results[f"{rate} Hz"].values():
                values[:] = [value - statistics.median(alone) for value in values]
            results[f"{rate} Hz"]["the timer alone"] = alone
    table_show("us per sample, 64 frames", results)
