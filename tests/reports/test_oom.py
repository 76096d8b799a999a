"""OOM kills in reports, on a history that is known."""

import json
import os
import re
import shlex

import pytest

from support import made, oom, stored
from support.hostile import NAMES
from support.made import cpu, owner
from support.oom import MIB, kill

START = 1_700_000_040
CALM = [cpu("main;serve", 300, **owner("web", 7))]
FIRST = kill(START + 32, labels={"tenant": "blue"})
SECOND = kill(START + 88.5, "sleeper", 52, "batch", cause="host", limit_cgroup="")


def history_write(state, kills):
    """Eight windows of 15 s. Neither victim has a sample."""
    for number in range(8):
        start = START + 15 * number
        own = [one for one in kills if 0 <= one["time_ms"] / 1000 - start < 15]
        path = made.window_path(state, number + 1, start)
        times = {"time": start * made.SECOND, "duration": 15 * made.SECOND}
        made.write(path, CALM, comments=oom.comments(own), **times)
        oom.add_summary(path, {"web": 300 * made.PERIOD}, own)
    return "--state-dir", state


@pytest.fixture
def history(tmp_path):
    return history_write(tmp_path / "my state", [FIRST, SECOND])


def kills(report, *arguments):
    return json.loads(report("-f", "json", *arguments))["oom_kills"]


def pids(text):
    return [int(pid) for pid in re.findall(r"^\d{4}-.* \(pid (\d+)\)", text, re.M)]


def test_top_and_json_say_who_when_where_and_how_much(report, history):
    assert (
        "\n\nOOM KILLS\n"
        "2023-11-14 22:14:32 UTC  cart (pid 41), service shop, cgroup /a.slice/shop.service\n"
        "  the cgroup /a.slice hit its limit of 200.00MiB\n"
        "  it held 199.00MiB: 190.00MiB anonymous, 6.00MiB file, 3.00MiB shared\n"
        "2023-11-14 22:15:28 UTC  sleeper (pid 52), service batch, cgroup /a.slice/shop.service\n"
        "  the host ran out of its 200.00MiB\n"
    ) in report(*history, env=os.environ | {"TZ": "UTC"})
    assert kills(report, *history) == [
        FIRST | {"service": "shop", "stacks": []},
        SECOND | {"service": "batch", "stacks": []},
    ]


@pytest.mark.parametrize("form", ["top", "timeline"])
def test_a_range_has_its_kills_wherever_windows_end(report, history, form):
    def between(since, until):
        ends = "--since", f"@{START + since}", "--until", f"@{START + until}"
        return pids(report(*history, "-f", form, *ends))

    assert between(0, 120) == [41, 52]
    assert between(0, 33) == [41]
    assert between(33, 88) == []
    assert between(88, 120) == [52]


@pytest.mark.parametrize("form", ["top", "timeline"])
def test_a_selection_finds_a_victim_without_samples(report, history, form):
    for selection, expected in [
        ("--service batch", [52]),
        ("--service web", []),
        ("--pid 41", [41]),
        ("--exclude-comm cart", [52]),
        ("--select tenant=blue", [41]),
    ]:
        assert pids(report(*history, "-f", form, *selection.split())) == expected
    assert "no sample matches" in report.refusal(1, *history, "-f", form, "--service", "none")


def test_the_timeline_marks_the_moments(report, history):
    text = report(*history, "-f", "timeline")
    row = re.search(r"^web +\S+ +\S+  (.*)$", text, re.M)
    left = row.start(1) - row.start()
    marks = [
        found.start() - left for found in re.finditer("X", re.search("^OOM k.*", text, re.M)[0])
    ]
    assert marks == [int(len(row[1]) * seconds / 120) for seconds in (32, 88.5)]


def test_a_base_adds_none_and_a_saved_profile_keeps_them(report, history):
    ends = "--since", f"@{START + 60}", "--base-since", f"@{START}"
    assert pids(report(*history, *ends)) == [52]
    saved = report.write("saved.pb.gz", *history)
    assert pids(report(saved, saved)) == [41, 52]


def test_the_command_shows_the_heap_at_the_death(report, history):
    for number, size in enumerate([50, 190, 0]):
        samples = [("main;keep", (1, 8, 1, 8), owner("web", 7))]
        samples += [("main;load", (1, 8, 1, size * MIB), owner("cart", 41))] * bool(size)
        start = START + 15 * (number + 1)
        path = made.window_path(history[1], 20 + number, start)
        path = path.with_name(path.name.replace("cpu", "heap"))
        path.write_bytes(stored.encode(samples, start, types=stored.HEAP))
    (command,) = re.findall("its stacks: (.*)", report(*history))
    shown = json.loads(report(*shlex.split(command)[2:], "-f", "json"))
    assert (shown["functions"][0]["name"], shown["total"]) == ("load", 190 * MIB)


def test_the_largest_victim_of_a_burst_is_not_crowded_out(report, tmp_path):
    small = [kill(START + 32 + n / 100, pid=100 + n, anonymous_bytes=MIB) for n in range(1, 20)]
    history = history_write(tmp_path, [FIRST, *small, SECOND])
    assert pids(report(*history)) == [41, 117, 118, 119, 52]
    assert "\nand 16 more; --rows shows them\n" in report(*history)
    assert len(pids(report(*history, "--rows", 30))) == len(kills(report, *history)) == 21


def test_damaged_and_hostile_comments(report):
    names = [name[:200] for name in NAMES if isinstance(name, str)]
    comments = oom.comments(
        kill(START, name, pid, name, cgroup=name, limit_cgroup=name, cause=name)
        for pid, name in enumerate(names, 1)
    )
    comments += oom.comments([[], {"time_ms": -1}, kill(START, 5, "x", file_bytes=2**63 - 1)])
    comments += ["#oom_kill {", "#oom_kill " + "[" * 4000]
    path = report.made("hostile.pb.gz", CALM, comments=comments)
    found = kills(report, path)
    assert [one["pid"] for one in found] == list(range(len(names) + 1))
    assert (found[0]["comm"], found[0]["file_bytes"]) == ("", 0)
    text = report(path, "--rows", 20)
    assert not re.search("[\x1b\x07\x9b\r\u202e]|^fake", text, re.M)
    assert "pwned=1</script>" not in report(path, "-f", "flamegraph")
