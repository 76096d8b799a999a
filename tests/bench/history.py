"""How quickly a long history answers, and what its rollups cost. windows.c makes the history."""

import contextlib
import os
import shutil
import statistics
import subprocess
import time
import urllib.request
from pathlib import Path

from bench.meter import row
from bench.reports import ENOUGH_SECONDS, ROUNDS, timed
from support.builder import BUILD, LSPROFD
from support.harness import children, kibibytes, words
from support.service import Service, cpu_ticks

CPUS = 32
# Distinct stacks. With either number, the default cap is reached in less than a day.
STACKS = [4_000, 100_000]
DAY_MS, HOUR_MS = 5000, 500
# The time of an hour depends on where its ends fall among the rollups.
HOUR_ENDS = [0, 7, 14, 21, 28]


def fetched(service, path):
    request = urllib.request.Request(f"http://{service.address}{path}")
    request.add_header("Accept-Encoding", "gzip")
    times = []
    while len(times) < ROUNDS and sum(times) < ENOUGH_SECONDS:
        started = time.monotonic()
        with urllib.request.urlopen(request) as answer:
            answer.read()
        times.append(time.monotonic() - started)
    return f"{statistics.median(times) * 1e3:.0f}", "-"


def size(state, pattern):
    return sum(path.stat().st_size for path in state.glob(f"history/{pattern}")) / 2**20


def length(state):
    return 15 * len(list(state.glob("history/*.pb.gz")))


def helper_seconds(pid):
    """Of the children that have ended."""
    with open(f"/proc/{pid}/stat") as stat:
        return sum(map(int, stat.read().split()[15:17])) / os.sysconf("SC_CLK_TCK")


def rollup_memory(service):
    """The peak so far of the process that makes a rollup, in MiB, or 0 if there is none."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for pid in children(service.pid):
            if Path(f"/proc/{pid}/comm").read_text() == "lsprofd-rollup\n":
                return kibibytes(pid, "VmHWM") / 1024
    return 0


def rollups_await(service):
    """The daemon makes one after another, and rests for a minute when it has used its CPU time."""
    ticks, resident = cpu_ticks(service.pid), kibibytes(service.pid, "VmRSS")
    peak, busy = 0, time.monotonic()
    while time.monotonic() - busy < (65 if helper_seconds(service.pid) > 55 else 5):
        if memory := rollup_memory(service):
            peak, busy = max(peak, memory), time.monotonic()
        time.sleep(0.02)
    cost, seconds = helper_seconds(service.pid), length(service.state)
    print(
        f"{seconds / 3600:.1f} h are left, in {size(service.state, '*.pb.gz'):.0f} MiB of windows "
        f"and {size(service.state, '*.rollup'):.0f} MiB of rollups.\n"
        f"Those took {cost:.1f} s, or {100 * cost / seconds:.2f}% of a core, and {peak:.0f} MiB. "
        f"The daemon took {(cpu_ticks(service.pid) - ticks) / os.sysconf('SC_CLK_TCK')} s, "
        f"and {kibibytes(service.pid, 'VmRSS') - resident} KiB more."
    )


def questions(service, since, until):
    """By name, functions that give milliseconds and MiB."""
    middle = (since + until) // 2
    report = LSPROFD, "report", "--state-dir", service.state, "--until", f"@{until}", "--since"
    span = f"until={until * 1000}&since={since * 1000}"
    halves = f"until={until * 1000}&since={middle * 1000}&base-since={since * 1000}"
    return {
        "top": lambda: timed(*report, f"@{since}"),
        "--service": lambda: timed(*report, f"@{since}", "--service", "service3"),
        "half against half": lambda: timed(*report, f"@{middle}", "--base-since", f"@{since}"),
        "timeline": lambda: timed(*report, f"@{since}", "-f", "timeline"),
        "page: chart": lambda: fetched(service, f"/history/chart?{span}"),
        "page: stacks": lambda: fetched(service, f"/history/stacks?{span}"),
        "page: half against half": lambda: fetched(service, f"/history/stacks?{halves}"),
    }


def measure(service, now):
    row("", "all ms", "MiB", f"within {DAY_MS}", "over a tenth", "hour ms", f"within {HOUR_MS}")
    ends = [now - 600 - 60 * minutes for minutes in HOUR_ENDS]
    hours = [questions(service, end - 3600, end) for end in ends]
    tenth = questions(service, now - length(service.state) // 10, now)
    for name, ask in questions(service, now - length(service.state), now).items():
        whole, memory = ask()
        factor = f"{int(whole) / int(tenth[name]()[0]):.1f}"
        hour = statistics.median(int(each[name]()[0]) for each in hours)
        row(name, whole, memory, str(int(whole) <= DAY_MS), factor, hour, str(hour <= HOUR_MS))


def history(harness, _build, _seconds):
    state = harness.directory / "state"
    for stacks in STACKS:
        now = int(time.time())
        subprocess.run(words([BUILD / "bench/windows", state, CPUS, stacks, 24]), check=True)
        plain, memory = timed(LSPROFD, "report", "--state-dir", state)
        print(
            f"\n{CPUS} busy CPUs, {stacks} stacks, {length(state) / 3600:.1f} h. "
            f"Without rollups, top takes {plain} ms and {memory} MiB."
        )
        idle = harness.start("sleep", 3600).pid
        service = Service(harness, "-p", idle, "--interval", "30m", "--listen-open")
        rollups_await(service)
        measure(service, now)
        service.stop()
        shutil.rmtree(state)
