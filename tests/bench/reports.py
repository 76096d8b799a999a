"""What reports cost, beside go tool pprof, and how quickly the page answers."""

import random
import statistics
import subprocess
import time

from bench.meter import row
from support import made, profiles
from support.browser import Browser
from support.builder import LSPROFD
from support.harness import words

ROUNDS = 5
ENOUGH_SECONDS = 15
FORMATS = ["top", "flamegraph", "folded", "firefox", "pprof"]
FUNCTIONS = 20_000

# The time until the browser has drawn what an action changed.
TIMED = """
const done = arguments[0], graph = viewer.graph, started = performance.now();
%s;
requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
"""
CHOOSE = "list.selectedIndex = Number(!list.selectedIndex); list.dispatchEvent(new Event('change'))"
ACTIONS = {
    "zoom in or out": "viewer.onZoom(graph.focus.parent ? graph.tree.root : graph.framesAt(4)[0])",
    "scroll": "graph.pane.scrollTop = graph.pane.scrollTop ? 0 : 99; graph.draw()",
    "search": "address.set({ search: `method${Math.floor(Math.random() * 9)}` })",
    "invert": "document.getElementById('invert').click()",
    "filter": f"const list = document.getElementById('service'); {CHOOSE}",
    "hide frames": "address.set({ hide: address.has('hide') ? null : 'method1' })",
    "sort the table": "document.querySelector('th button').click()",
}


def distinct_samples(count, seed=1):
    """Each stack begins as an earlier one does, and goes its own way for up to 12 calls."""
    chance = random.Random(seed)
    calls = [
        made.Call(
            f"space{n % 97}::Class{n % 1009}::method{n}", f"lib{n % 20}.so", f"{n % 999}.cc", n
        )
        for n in range(FUNCTIONS)
    ]
    stacks, seen = [(0,)], set()
    while len(seen) < count:
        start = chance.choice(stacks)
        start = start[: min(chance.randint(len(start) * 2 // 3, len(start)), 50)]
        stack = start + tuple(chance.choices(range(FUNCTIONS), k=chance.randint(1, 12)))
        if stack not in seen:
            seen.add(stack)
            stacks.append(stack)
    owners = [made.owner(f"service{n % 10}", n + 1) for n in range(50)]
    return [
        made.cpu([calls[n] for n in stack], chance.randint(1, 3), **chance.choice(owners))
        for stack in stacks[1:]
    ]


def timed(*command):
    """The median wall time in milliseconds, and the peak memory in MiB."""
    times = []
    while len(times) < ROUNDS and sum(times) < ENOUGH_SECONDS:
        started = time.monotonic()
        # A direct child of this large process would count that memory as its own.
        done = subprocess.run(
            words(["time", "-f%M", *command]),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            check=True,
        )
        times.append(time.monotonic() - started)
    return f"{statistics.median(times) * 1e3:.0f}", int(done.stderr.split()[-1]) // 1024


def reports(harness, _build, _seconds):
    paths = [
        made.write(harness.directory / f"{count}.pb.gz", distinct_samples(count))
        for count in (10_000, 100_000, 1_000_000)
    ]
    row(
        "distinct stacks",
        *(f"{name} {unit}" for name in ("10k", "100k", "1M") for unit in ("ms", "MiB")),
    )
    for name in FORMATS:
        row(name, *(cell for path in paths for cell in timed(LSPROFD, "report", "-f", name, path)))
    # It takes minutes for the largest.
    pprof = profiles.pprof_tool(), "-top", "-symbolize=none"
    row("go tool pprof -top", *(cell for path in paths[:2] for cell in timed(*pprof, path)))


def browser(harness, _build, _seconds):
    path = made.write(harness.directory / "in.pb.gz", distinct_samples(100_000))
    page = harness.directory / "page.html"
    assert harness.run(LSPROFD, "report", "-o", page, path).returncode == 0
    row("100,000 stacks in Chromium", "median ms", "slowest ms")
    with Browser() as chromium:
        times = []
        for _ in range(ROUNDS):
            chromium.open(page.as_uri())
            times.append(
                chromium.script("return performance.getEntriesByType('navigation')[0].duration")
            )
        row(
            f"load {page.stat().st_size >> 20} MiB",
            f"{statistics.median(times):.0f}",
            f"{max(times):.0f}",
        )
        for name, action in ACTIONS.items():
            times = [chromium.driver.execute_async_script(TIMED % action) for _ in range(20)]
            row(name, f"{statistics.median(times):.0f}", f"{max(times):.0f}")
        assert chromium.console() == []
