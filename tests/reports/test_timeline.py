"""Load over time in the terminal, and the picture of a flame graph."""

import os
import random
import re
import shlex
from xml.etree import ElementTree

import pytest
from test_ranges import START

from support import made, views
from support.builder import REPORTER
from support.made import cpu, owner
from support.views import Top

UTC = os.environ | {"TZ": "UTC"}
ODD = "it's a\\b"


def history(report, loads, name="api"):
    """@loads has the samples of each window of a minute, in which 6,000 make a core."""
    chance = random.Random(1)

    def vary(count):
        return round(chance.gauss(count, count**0.5))

    windows = [
        count
        and [
            cpu("main;serve", vary(min(count, 600)), **owner(name, 1)),
            *[cpu("main;slow", vary(count - 600), **owner(name, 1, "pool"))] * (count > 600),
            cpu("main;query", vary(3000), **owner("db", 2)),
        ]
        for count in loads
    ]
    return "--state-dir", made.write_history(report.directory / "state", START, windows, 60)


def changes(text):
    found = re.findall(r"^\S+T(\d\d:\d\d):00  (.*) (?:rose|fell) from (\S+) to (\S+)$", text, re.M)
    return [(time, name, round(float(a), 1), round(float(b), 1)) for time, name, a, b in found]


@pytest.mark.parametrize("name", ["api", ODD])
def test_a_change_is_found_and_its_options_lead_to_the_cause(report, name):
    state = history(report, [600] * 40 + [None] * 5 + [600] * 25 + [2400] * 30, name)
    text = report(*state, "-f", "timeline", env=UTC)
    assert changes(text) == [("04:10", name, 0.1, 0.4)]
    assert re.search(r"^db +0\.50 +0\.5\d  [78]{26,32} {2,5}[78]{36,44}$", text, re.M), text
    top = Top(report(*state, *shlex.split(text.splitlines()[-1]), env=UTC))
    assert list(top.tables["CAUSE"]) == ["slow (app), from main (app)"] and not report.stderr


def test_a_short_burst_is_found_and_a_steady_load_has_no_change(report):
    state = history(report, [600] * 300 + [3000] * 2 + [600] * 200)
    expected = [("08:00", "api", 0.1, 0.5), ("08:02", "api", 0.5, 0.1)]
    assert changes(report(*state, "-f", "timeline", env=UTC)) == expected
    assert "No load changed" in report(*state, "-f", "timeline", "--service", "db")


def test_groups_and_filters(report):
    options = [*history(report, [600] * 10 + [2400] * 10), "-f", "timeline"]
    assert changes(report(*options, "--by=thread_name", env=UTC)) == [("03:10", "pool", 0, 0.3)]
    assert changes(report(*options, "--focus=slow", env=UTC)) == [("03:10", "api", 0, 0.3)]
    assert "api" in report.refusal(1, *options, "--service", "none")


def test_a_snapshots_timeline_fits_the_terminal(recording):
    status, screen = views.on_terminal([REPORTER, "report", "-f", "timeline", recording.path])
    lines = views.INK.sub("", screen).splitlines()
    assert status == 0 and max(map(len, lines)) <= 80
    bars = {line.split()[0]: line for line in lines if "█" in line}
    assert bars["inlined"].index("█") < bars["stacks"].index("█")


def test_a_profile_without_times_is_refused(report):
    assert "--timestamps" in report.refusal(1, "-f", "timeline", report.made("p", [cpu("a", 1)]))


def boxes(path):
    """By name: the left edge, the top, the width and the colour."""
    groups = ElementTree.parse(path).getroot().findall("{*}g")
    return {
        title.text.split(":")[0]: (
            *(float(box.get(k)) for k in ("x", "y", "width")),
            box.get("fill"),
        )
        for title, box, *_ in groups
    }


def test_the_picture_has_each_frame_below_its_caller(report):
    now = report.made("now", [cpu("main;b;c", 300), cpu("main;a", 100), cpu("main", 100)])
    base = report.made("base", [cpu("main;b;c", 100), cpu("main;a", 400), cpu("main", 3)])
    found = boxes(report.write("out.svg", now, "--base", base))
    left, top, width, grey = found["main"]
    assert found["a"][:3] == pytest.approx((left, top + 17, width / 5), abs=1)
    assert found["c"][:3] == pytest.approx((left + width / 5, top + 34, width * 3 / 5), abs=1)
    assert (grey, found["a"][3][-2:], found["c"][3][:3]) == ("#dcdcdc", "ff", "#ff")


def test_samples_without_times_are_not_called_steady(report):
    path = report.made("plain", [made.cpu("main", 100)], time=10**18, duration=10 * made.SECOND)
    assert report("-f", "timeline", path).endswith("Record them with --timestamps.\n")
