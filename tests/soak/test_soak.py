"""Half an hour of one-second windows of every kind and runtime, with backend faults; then top."""

import contextlib
import json
import os
import random
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from soak import churn
from support import history, profiles, scripts
from support.backend import HANG_UP, STALL
from support.builder import LSPROFD, ROOT
from support.harness import descriptors, family, kibibytes
from support.service import Service
from support.terminal import CTRL_C, DOWN, ENTER, LEFT, Terminal

SECONDS = 60 * float(os.environ.get("SOAK_MINUTES", 30))
PROGRAM = os.environ.get("SOAK_PROGRAM", LSPROFD)
FAULTS = [503, HANG_UP, 429, STALL, 401]
PUSHED = ["cpu", "wall", "alloc_space", "inuse_space", "resident"]
# The daemon lists each window of its history, so that has to be full before the warm-up ends.
CONFIGURATION = """
profile = cpu,wall,heap,memory
retention-time = 2m
frequency = 97
interval = 1s
[rule churn]
service = soak
"""

# A sanitizer's own stocks, of freed memory and of stacks, have to level off within the warm-up too.
ENVIRONMENT = os.environ | {
    "ASAN_OPTIONS": "quarantine_size_mb=8:malloc_context_size=2",
    "TSAN_OPTIONS": "exitcode=66",
}


def hashed_entries(pid):
    """Arrays cannot fill."""
    tool = subprocess.check_output([ROOT / "scripts/find-bpftool"], text=True).strip()
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            texts.append(path.read_text())
        except OSError:
            continue
    maps = {re.search(r"map_id:\s+(\d+)", text)[1] for text in texts if "map_type:\t1\n" in text}
    dumps = (subprocess.check_output([tool, "-j", "map", "dump", "id", one]) for one in maps)
    return sum(len(json.loads(dump)) for dump in dumps)


def helpers_kibibytes(pid):
    """Of those that last. They get no environment, so a sanitizer's stocks in them stay large."""
    total = 0
    for helper in family(pid)[1:] if PROGRAM == LSPROFD else []:
        with contextlib.suppress(OSError):
            if Path(f"/proc/{helper}/comm").read_text() in ("lsprofd-helper\n", "lsprofd-opener\n"):
                total += kibibytes(helper, "RssAnon")
    return total


def totals(windows):
    found = Counter()
    for window in windows:
        found.update({name: window.sum(name) for name, _ in window.types if name in PUSHED})
    return found


class Stored:
    """Reads each window before it leaves history."""

    def __init__(self, state):
        self.state, self.paths, self.totals, self.mappings = state, set(), Counter(), set()

    def update(self):
        for path in set(history.window_paths(self.state)) - self.paths:
            window = history.read_window(path)
            self.paths.add(path)
            self.totals.update(totals([window]))
            self.mappings |= {f.mapping.path for s in window for f in s.frames if f.mapping}


def grown_levels(levels):
    """Levels rise and fall with each round of the churn, so their ninth deciles are compared."""
    third, grown = len(levels) // 3, []
    for name in levels[0]:
        middle, last = (
            sorted(level[name] for level in part)[len(part) * 9 // 10]
            for part in (levels[third : 2 * third], levels[2 * third :])
        )
        print(f"{name}: {middle} in the middle third, {last} in the last")
        grown += [name] * (last > 1.1 * middle + 50)
    return grown


def test_soak(harness, build, backend):
    runtimes, path = churn.runtimes(harness, build), harness.directory / "lsprofd.conf"
    workload = churn.start(harness, build, runtimes.values())
    path.write_text(CONFIGURATION)
    options = ["-c", path, "-p", workload.pid, "--url", backend.url]
    service = Service(harness, *options, program=PROGRAM, env=ENVIRONMENT)
    started, levels, stored = time.monotonic(), [], Stored(service.state)
    while (elapsed := time.monotonic() - started) < SECONDS:
        backend.answer = FAULTS[int(elapsed) // 60 % len(FAULTS)] if 20 < elapsed % 60 < 25 else 200
        assert workload.poll() is None and service.metrics()["healthy"], service.log
        levels.append(
            {
                "KiB": kibibytes(service.pid, "RssAnon"),
                "helpers' KiB": helpers_kibibytes(service.pid),
                "descriptors": sum("socket:" not in name for name in descriptors(service.pid)),
                "map entries": hashed_entries(service.pid),
                "map bytes": service.metrics()["memory_bytes:bpf_maps"],
            }
        )
        if len(levels) % 20 == 1:
            print(f"{elapsed:.0f} s:", levels[-1], flush=True)
        stored.update()
        time.sleep(2)
    backend.answer = 200
    service.wait_until_caught_up()
    log = service.stop()
    assert "Sanitizer" not in log and "runtime error" not in log, log
    assert log.endswith(" 0 waiting, 0 given up\n") and not service.counters["samples_lost"], log

    grown = grown_levels(levels)
    stored.update()
    print(f"{len(stored.paths)} windows, {service.counters['definitions']} definitions")
    print(log.splitlines()[-1])
    assert len(stored.paths) > 3.9 * SECONDS and all(stored.totals[name] for name in PUSHED)
    assert set(runtimes) <= stored.mappings
    pushed = totals(profiles.Profile(request.parts[1]) for request in backend.accepted)
    assert pushed == stored.totals
    assert not grown


def test_top(harness, build):
    """Ten updates a second for a sixth of the time, with random keys and sizes."""
    workload, chance = churn.start(harness, build, [scripts.python(0.2)]), random.Random(1)
    top = [PROGRAM, "top", "--interval", "100ms", "-F", 997, "-p", workload.pid]
    screen = Terminal(harness, *top, **ENVIRONMENT | {"TERM": "xterm"})
    screen.wait_for("FUNCTION")
    started, levels, pid = time.monotonic(), [], screen.process.pid
    while time.monotonic() - started < SECONDS / 6:
        screen.resize(chance.randint(20, 150), chance.randint(5, 50))
        screen.type("".join(chance.choices([DOWN, ENTER, LEFT, LEFT, "\t", "s", "l", "/p\r"], k=5)))
        time.sleep(0.2)
        screen.read()
        assert workload.poll() is None and screen.process.poll() is None, screen.text
        levels.append({"KiB": kibibytes(pid, "RssAnon"), "descriptors": len(descriptors(pid))})
    screen.type(CTRL_C)
    assert screen.finish() == 0 and screen.is_restored, screen.text
    assert not grown_levels(levels)
