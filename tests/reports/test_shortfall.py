"""A snapshot and a report say when naming was cut short."""

import pytest

from support import helpers, made, profiles
from support.builder import WORKLOADS
from support.harness import wait_until
from support.made import SECOND, cpu

START = 1_700_000_000
SAMPLES = [cpu("main;work", 1)]
UNNAMED = "addresses without their names: "
WITHOUT_DWARF = "addresses without their lines and inlined calls: "


@pytest.fixture
def state(tmp_path):
    """Enough windows for several threads to read them."""
    comments = {0: [UNNAMED + "2"], 20: [WITHOUT_DWARF + "5"]}
    comments[39] = [WITHOUT_DWARF + "1", UNNAMED + "7"]
    for number in range(40):
        time = START + number * 10
        path = made.window_path(tmp_path / "state", number + 1, time, 10)
        header = {"time": time * SECOND, "duration": 10 * SECOND}
        made.write(path, SAMPLES, comments=comments.get(number, []), **header)
    return "--state-dir", tmp_path / "state"


def windows(first, end, side="--"):
    return f"{side}since", f"@{START + first * 10}", f"{side}until", f"@{START + end * 10}"


@pytest.mark.parametrize(
    ("options", "share", "lack"),
    [
        ((), "3 of 40 windows", "names, and some their lines and inlined calls"),
        (windows(0, 1), "1 of 1 window", "names"),
        (windows(1, 39), "1 of 38 windows", "lines and inlined calls"),
        (windows(5, 10) + windows(0, 5, "--base-"), "1 of 10 windows", "names"),
    ],
)
def test_a_report_counts_the_windows(report, state, options, share, lack):
    report(*state, *options)
    line = f"lsprofd: naming was cut short in {share}, so some frames lack their {lack}\n"
    assert report.stderr == line


def test_windows_that_were_named_in_full_get_no_line(report, state):
    report(*state, *windows(1, 20))
    assert report.stderr == ""


def test_a_saved_report_keeps_the_sums(report, state):
    saved = report.write("all.pb.gz", *state)
    assert profiles.load(saved).comments == [WITHOUT_DWARF + "6", UNNAMED + "9"]
    report(saved)
    assert report.stderr.startswith("lsprofd: naming was cut short, so some frames lack")
    report(report.made("junk", SAMPLES, comments=[UNNAMED + "many", UNNAMED + "0"]), saved)
    assert "cut short in 1 of 2 profiles, so" in report.stderr


def test_a_snapshot_says_so_in_its_summary(harness, build):
    slow = build("spin", WORKLOADS / "slow_dwarf.S")
    lsprofd = harness.start_snapshot("--", slow, 0.1)

    def has_ended():
        """Only a reader that is in the DWARF, past the symbols, gets to use this much time."""
        reader = helpers.reader_of(lsprofd.pid, slow)
        if reader and sum(map(int, helpers.stat(reader)[1][11:13])) >= 30:
            helpers.kill(reader)
        return lsprofd.poll() is not None

    wait_until(has_ended, 60)
    profile = harness.finish_snapshot(lsprofd)
    line = "lsprofd: naming was cut short, so some frames lack their lines and inlined calls"
    assert profile.stderr.splitlines()[-2] == line and profile.through("c")
    assert "cut short" not in harness.snapshot("--", build("spin", "-g"), 0.1).stderr
