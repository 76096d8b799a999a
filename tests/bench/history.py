"""How quickly a long history answers, and what its rollups cost. windows.c makes the history."""

import os
import shutil
import statistics
import subprocess
import time
import urllib.request

from bench.meter import row
from bench.reports import ENOUGH_SECONDS, ROUNDS, timed
from support.builder import BUILD, LSPROFD
from support.harness import wait_until, words
from support.service import Service

CPUS = 32
# Distinct stacks and hours. The default cap holds a quarter of the first day, and all of the last.
HISTORIES = [(100_000, 24), (4_000, 2.4), (4_000, 24)]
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


def helper_seconds(pid):
    """Of the children that have ended."""
    with open(f"/proc/{pid}/stat") as stat:
        return sum(map(int, stat.read().split()[15:17])) / os.sysconf("SC_CLK_TCK")


def rollups_await(service):
    """The daemon makes one after another, and rests for a minute when it has used its CPU time."""

    def has_rested():
        before = helper_seconds(service.pid)
        time.sleep(65 if before > 55 else 5)
        return helper_seconds(service.pid) == before and not list(service.state.glob("*/.*"))

    wait_until(has_rested, 3600)


def questions(service, since, until):
    """By name, functions that give milliseconds and MiB."""
    middle = (since + until) // 2
    report = LSPROFD, "report", "--state-dir", service.state, "--until", f"@{until}", "--since"
    span = f"until={until * 1000}&since={since * 1000}"
    halves = f"until={until * 1000}&since={middle * 1000}&base-since={since * 1000}"
    return {
        "top": lambda: timed(*report, f"@{since}"),
        "--service": lambda: timed(*report, f"@{since}", "--service", "service3"),
        "a half against the other": lambda: timed(
            *report, f"@{middle}", "--base-since", f"@{since}"
        ),
        "timeline": lambda: timed(*report, f"@{since}", "-f", "timeline"),
        "page: chart": lambda: fetched(service, f"/history/chart?{span}"),
        "page: stacks": lambda: fetched(service, f"/history/stacks?{span}"),
        "page: a half against the other": lambda: fetched(service, f"/history/stacks?{halves}"),
    }


def measure(service, stacks):
    windows = len(list(service.state.glob("history/*.pb.gz")))
    now, seconds, cost = int(time.time()), windows * 15, helper_seconds(service.pid)
    print(
        f"\n{CPUS} busy CPUs, {stacks} stacks, {seconds / 3600:.1f} h: "
        f"{size(service.state, '*.pb.gz'):.0f} MiB of windows, "
        f"{size(service.state, '*.rollup'):.0f} MiB of rollups, "
        f"made in {cost:.1f} s, or {100 * cost / seconds:.2f}% of a core"
    )
    row("", "all ms", "MiB", f"within {DAY_MS}", "hour ms", f"within {HOUR_MS}")
    ends = [now - 600 - 60 * minutes for minutes in HOUR_ENDS]
    hours = [questions(service, end - 3600, end) for end in ends]
    for name, ask in questions(service, now - seconds, now).items():
        whole, memory = ask()
        hour = statistics.median(int(each[name]()[0]) for each in hours)
        row(name, whole, memory, str(int(whole) <= DAY_MS), hour, str(hour <= HOUR_MS))


def history(harness, _build, _seconds):
    state = harness.directory / "state"
    for stacks, hours in HISTORIES:
        subprocess.run(words([BUILD / "bench/windows", state, CPUS, stacks, hours]), check=True)
        idle = harness.start("sleep", 3600).pid
        service = Service(harness, "-p", idle, "--interval", "30m", "--listen-open")
        rollups_await(service)
        measure(service, stacks)
        service.stop()
        shutil.rmtree(state)
