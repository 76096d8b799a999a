"""kill -9 at seeded moments: while starting, at random, during a write, and with a request out."""

import random
import threading
import time

from support import history
from support.service import FULL_LENGTH, Service, assert_each_arrived_once

KILLS = 200 if FULL_LENGTH else 40
MOST_REQUESTS_OUT = 32


def wait_for_a_write(state, seconds):
    partial, deadline = state / "history/.window.partial", time.monotonic() + seconds
    before = partial.exists()
    while time.monotonic() < deadline and partial.exists() == before:
        time.sleep(0.0001)


def test_no_closed_window_is_lost_or_damaged(harness, backend, busy):
    moments, answers, request_came = random.Random(5), random.Random(6), threading.Event()
    options = [
        "--url",
        backend.url,
        *busy("api", "db", "web"),
        "--interval",
        0.1,
        "--no-kernel",
        "-F",
        499,
    ]
    seen, settled_after = {}, []

    def run_of(request):
        return int(request.headers["X-Scope-OrgID"])

    def answer(_):
        request_came.set()
        return 503 if answers.random() < 0.05 else 200

    backend.answer, backend.delay = answer, 0.003
    warm = Service(harness, *options, "--tenant", 0)
    warm.wait_for_windows(2)
    warm.stop()
    for run in range(1, KILLS + 1):
        kind, delay = (
            moments.choice(["start", "any", "any", "write", "request", "request"]),
            moments.random(),
        )
        service = Service(harness, *options, "--tenant", run, waits=kind != "start")
        request_came.clear()
        if kind == "write":
            wait_for_a_write(service.state, 0.5)
        elif kind == "request":
            request_came.wait(0.5)
        time.sleep(delay * {"start": 0.1, "any": 0.25, "write": 0, "request": 0.006}[kind])
        service.kill()

        # Each file that ever had its name is whole, and stays as it is.
        for path in history.window_paths(service.state):
            if path not in seen:
                seen[path] = history.read_window(path)
        following, owed = history.read_position(service.state)
        settled_after.append(
            {w.time for w in seen.values() if w.sequence < following and w.sequence not in owed}
        )

    # At ten windows a second, the pauses after faults can outrun the pace of catching up.
    backend.answer = 200
    last = Service(harness, *options, "--tenant", KILLS + 1)
    last.wait_for_windows(1)
    last.wait_until_caught_up()
    assert last.stop().endswith(" 0 waiting, 0 given up\n")
    windows = last.windows()
    assert windows[: len(seen)] == list(seen.values()) and len(seen) > KILLS / 4
    assert [window.sequence for window in windows] == list(range(1, len(windows) + 1))

    # A request comes again only after a kill, unchanged, and if its answer was not yet saved.
    firsts, repeats = {}, []
    for request in sorted(backend.accepted, key=run_of):
        its_run = run_of(request)
        earlier = firsts.setdefault(request.identity, request)
        if earlier is not request:
            repeats.append(run_of(earlier))
            assert request.body == earlier.body and its_run > repeats[-1] > 0
            assert request.profile.time not in settled_after[its_run - 2]
    assert_each_arrived_once(windows, list(firsts.values()))
    assert repeats and max(map(repeats.count, repeats)) <= MOST_REQUESTS_OUT
    print(f"{len(windows)} windows, {len(firsts)} requests, {len(repeats)} repeated")
