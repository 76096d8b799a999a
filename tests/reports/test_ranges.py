"""Questions to the history. Window N has N samples in fN, so a total says which were read."""

import os
import shutil
import time
from datetime import datetime

import pytest

from support import made, views
from support.made import cpu, owner
from support.views import Top

START = int(datetime.fromisoformat("2024-03-05T03:00Z").timestamp())
# It is five hours behind UTC, and needs no zone files.
ZONE = os.environ | {"TZ": "EST5"}


def minutes(count):
    return [
        [cpu(["main", f"f{n}"], n, **owner("api", 1)), cpu("idle", 1, **owner("db", 2))]
        for n in range(1, count + 1)
    ]


@pytest.fixture
def state(tmp_path):
    windows = minutes(100)
    windows[50:60] = [None] * 10
    return "--state-dir", made.write_history(tmp_path / "state", START, windows, 60)


def windows_in(report, *arguments, **options):
    lines = views.folded(report("-f", "folded", "--select", "comm=api", *arguments, **options))
    assert all(stack.endswith(f";f{count}") for stack, count in lines.items())
    return sorted(lines.values())


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [
        (None, None, [*range(1, 51), *range(61, 101)]),
        ("2024-03-04 22:02", "2024-03-04 22:05", [3, 4, 5]),
        ("2024-03-04 22:02", "22:05", [3, 4, 5]),
        ("2024-03-05T03:02:00Z", "2024-03-05 04:05 +0100", [3, 4, 5]),
        (f"@{START + 29}", f"@{START + 91}", [1, 2]),
        (f"@{START + 31}", f"@{START + 91}", [2]),
        (f"@{START + 61}", f"@{START + 62}", [2]),
        (None, "2024-03-04 22:02", [1, 2]),
        ("2024-03-05 04:38 UTC", None, [99, 100]),
        ("2024-03-04 22:49", "23:01", [50, 61]),
    ],
)
def test_ranges(report, state, since, until, expected):
    ends = [*["--since", since] * bool(since), *["--until", until] * bool(until)]
    assert windows_in(report, *state, *ends, env=ZONE) == expected


def test_times_before_now(report, tmp_path):
    """Windows are ten minutes long, so it does not matter when the reports run."""
    now = int(time.time())
    state = "--state-dir", made.write_history(tmp_path / "state", now - 6000, minutes(10), 600)
    for since in ("20m", "-20m", "20m ago", "1200"):
        assert windows_in(report, *state, "--since", since) == [9, 10]
    assert windows_in(report, *state, "--since=-1h", "--until", "-40m") == [5, 6]
    clock = time.strftime("%H:%M", time.gmtime(now - 1800 - 5 * 3600))
    assert windows_in(report, *state, "--since", clock, env=ZONE) == [8, 9, 10]


def test_the_head_says_what_was_read(report, state):
    top = Top(report(*state, "--since", f"@{START + 10}", "--until", f"@{START + 110}", env=ZONE))
    assert top.head.splitlines() == [
        "History, 2024-03-04 22:00:00 to 22:02:00 EST",
        "Total cpu: 0.05s, or 0.00 cores for 120.0s; 5 samples in all",
    ]


def test_a_base_range_is_as_long_as_the_other(report, state):
    now = ["--since", f"@{START + 600}", "--until", f"@{START + 720}", "--sample-type", "samples"]
    for base in (["--base-since", f"@{START}"], ["--base-until", f"@{START + 120}"]):
        top = Top(report(*state, *now, *base))
        assert top.services == {"api": (20, 3, 23), "db": (0, 2, 2)}
        assert (top.functions["f12"], top.functions["f2"]) == ((12, 12), (-2, -2))
    file = report.made("good", [cpu("main;f11", 5)])
    assert Top(report(*state, *now, "--base", file)).functions["f11"] == (6, 6)


def test_a_steady_load_does_not_differ_from_itself(report, tmp_path):
    """The newest window ended long ago, so less is there than is asked for."""
    windows, now = [[cpu("main", 1)]] * 20, int(time.time())
    state = "--state-dir", made.write_history(tmp_path / "state", now - 12700, windows, 600)
    for options in (
        "--since 30m",
        "--until 3h",
        report.made("p", windows[0], duration=600 * 10**9, time=1),
    ):
        text = report(*state, *str(options).split(), "--base-since", "100m", "-f", "folded")
        assert text in ("main 2 2\n", "main 3 3\n", "main 1 1\n") and not report.stderr
    report(*state, "--since", "2h", "--base-since", "30m")
    assert "the base covers 1200.0s and the other side 6600.0s; normalize" in report.stderr


def test_threads_do_not_divide_the_memory_limit(report, tmp_path):
    window = [cpu([f"f{n}", *["deep"] * 99], 1) for n in range(2000)]
    first = made.write(made.window_path(tmp_path, 1, START), window)
    for number in range(2, 41):
        shutil.copy(first, made.window_path(tmp_path, number, START + 15 * number))
    options = "--state-dir", tmp_path, "-f", "folded", "--memory-limit"
    assert set(views.folded(report(*options, "3M")).values()) == {40}
    assert "takes more than 1 MiB" in report.refusal(1, *options, "1M")


def test_a_timeline_has_each_window_in_its_place(report, state):
    ticks = views.firefox_samples(report.write("out.json", *state, "--until", f"@{START + 300}"))
    places = {(stack[-1][0], (time // 10**9 - START) // 60 + 1) for _, time, stack in ticks}
    assert {place for place in places if place[0][0] == "f"} == {
        (f"f{n} (in app)", n) for n in range(1, 6)
    }
    assert "20 samples have no timestamp" in report.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [
        ("--since 5m", 1, "nothing after"),
        (
            "--until 2020-01-01",
            1,
            "nothing before 2020-01-01 00:00:00 EST; it covers 2024-03-04 22",
        ),
        ("--since 2024-03-04T22:52 --until 22:55", 1, "nothing from 2024-03-04 22:52:00 to 22:55"),
        ("--base-since 5m", 1, "nothing for the base from"),
        ("--select comm=web", 1, "such as api, db"),
        ("--select comm=api --select pid=7", 1, "pid has values such as 1, 2"),
        ("--select comm=api --select pid=2", 1, "select less narrowly"),
        (r"--select comm=~(|)(\1\1)*", 2, "leave out the back-reference"),
        ("--since 1h --until 2h", 2, "swap them"),
        ("--base-since 1h --base-until 2h", 2, "swap them"),
        ("--since teatime", 2, "bad --since"),
        ("--since 25:00", 2, "bad --since"),
        ("--until 2024-02-30", 2, "bad --until"),
        ("--state-dir missing", 1, "there is no history in missing"),
    ],
)
def test_mistakes_and_empty_ranges(report, state, arguments, status, phrase):
    assert phrase in report.refusal(status, *state, *arguments.split(), env=ZONE)


def test_damaged_windows_are_counted_and_left_out(report, state):
    paths = sorted(state[1].glob("history/*.pb.gz"))
    paths[1].write_bytes(paths[1].read_bytes()[:40])
    paths[2].unlink()
    os.mkfifo(paths[2])
    (state[1] / "history/notes.txt").touch()
    assert windows_in(report, *state, "--until", f"@{START + 300}") == [1, 4, 5]
    assert "windows are damaged, and left out" in report.stderr
    only = "--since", f"@{START + 60}", "--until", f"@{START + 120}"
    assert "damaged or gone" in report.refusal(1, *state, *only)


def test_the_folder_comes_from_the_configuration_even_with_a_mistake(report, state):
    (report.directory / "conf").write_text(f"state-dir = {state[1]}\nfrequnecy = 9\n")
    assert len(windows_in(report, "-c", "conf")) == 90


@pytest.mark.root
def test_a_later_format_and_a_stranger_are_refused(report, workspace):
    state = made.write_history(workspace / "private", START, minutes(1))
    program = shutil.copy(report.run("--version").args[0], workspace)
    line = report.refusal(
        1, "--state-dir", state, program=program, user=65534, group=65534, cwd="/"
    )
    assert "join the group lsprofd" in line
    (state / "history/format").write_text("lsprofd history 2\n")
    assert "upgrade lsprofd" in report.refusal(1, "--state-dir", state)
