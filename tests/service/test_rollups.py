"""Rollups give what their windows give, and never outlast those."""

import gzip
import json
import random
import re
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from support import history, made, oom, stored, views
from support.builder import LSPROFD, REPORTER
from support.harness import Harness, wait_until, words
from support.made import Call, cpu, owner
from support.service import SANITIZED, Service

HOUR = 3600
# Windows last a minute. The third begins a period of four hours, and the last begins another.
START = (int(time.time()) // (4 * HOUR) - 2) * 4 * HOUR - 120
COUNT = 243
ROLLUPS = 48 + 16 + 4 + 1
NAME = re.compile(r"(\d{13})-(\d{13})-[0-9a-f]{8}\.(cpu|wall|heap|memory)\.rollup")
# Readers skip this field. It makes an hour of windows larger than a short range.
PADDING = made.field(99, random.Random(0).randbytes(80_000))
# By window. The third begins rollups of every length.
KILLS = {
    number: oom.kill(START + 60 * number - 30, pid=number, service=service)
    for number, service in [(3, "db"), (100, "build"), (101, "db")]
}


def samples_of(number):
    chance = random.Random(number)
    found = [cpu(["main", f"only{number}"], 1, **owner("db", 2))]
    for index in range(6):
        step = chance.randrange(4)
        stack = [Call("main", file="m.c", line=10 + step), Call(f"f{index}", f"lib{step}.so")]
        stack += [Call("write", "[ext4]")] * (index == 1)
        labels = owner("cc", 100 * number + index, f"worker{step}", service="build")
        labels |= {"pod": f"pod{step}", "span_id": f"{number}-{index}", "tenant": f"t{step}"}
        found.append(cpu(stack, 1 + step + 9 * (number > 120 and index == 2), **labels))
    return found


def window_write(state, number, samples, kind="cpu", padding=PADDING, **header):
    start = START + 60 * (number - 1)
    path = made.window_path(state, number, start, 60)
    data = made.encode(samples, time=start * made.SECOND, duration=59_500_000_000, **header)
    path.with_name(path.name.replace("cpu", kind)).write_bytes(gzip.compress(data + padding, 0))


def rollups(state):
    """The paths by the sequences of their first and last windows."""
    found = ((NAME.fullmatch(path.name), path) for path in (state / "history").iterdir())
    return {(int(match[1]), int(match[2])): path for match, path in found if match}


def sequences(state):
    return {int(path.name[:13]) for path in history.window_paths(state)}


def idle_daemon(harness, *options, **more):
    return Service(harness, "-p", harness.start("sleep", 600).pid, *options, **more)


def roll_up(harness, last, *options, **more):
    """The rollup @last is the last to be made. The daemon adds no window."""
    service = idle_daemon(harness, "--interval", "30m", *options, **more)
    wait_until(lambda: last in rollups(service.state), 120)
    service.kill()


def report(state, *arguments, program=LSPROFD):
    command = words([program, "report", "--state-dir", state, *arguments])
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout, done.stderr


def copy(state, to, *left_out):
    ignore = shutil.ignore_patterns("status", *left_out)
    shutil.copytree(state / "history", to / "history", ignore=ignore)
    return to


def spoil(paths):
    """Names and sizes stay, so a rollup still stands for them."""
    for path in paths:
        path.write_bytes(bytes(path.stat().st_size))


def minutes(first, last, prefix=""):
    """The windows with these sequences."""
    ends = f"@{START + 60 * (first - 1)}", f"@{START + 60 * last}"
    return f"--{prefix}since", ends[0], f"--{prefix}until", ends[1]


@pytest.fixture(scope="module")
def rolled(workspace, host_can_be_profiled, own_scope):
    (workspace / "rolled").mkdir()
    harness = Harness(workspace / "rolled")
    state = harness.directory / "state"
    for number in range(1, COUNT + 1):
        comments = [f"addresses without their names: {number}"] * (number % 50 == 0)
        comments += oom.comments(one for at, one in KILLS.items() if at == number)
        window_write(state, number, samples_of(number), comments=comments)
    copy(state, harness.directory / "plain")
    try:
        roll_up(harness, (3, 242))
    finally:
        harness.close()
    return state


@pytest.fixture(scope="module")
def plain(rolled):
    """The history before the daemon ran."""
    return rolled.with_name("plain")


@pytest.fixture(scope="module")
def hollow(rolled):
    """Only rollups can say what the windows from 8 to 237 had."""
    state = copy(rolled, rolled.with_name("hollow"))
    spoil(history.window_paths(state)[7:237])
    return state


def test_rollups_keep_oom_kills(hollow):
    def pids(*arguments):
        found = json.loads(report(hollow, "-f", "json", *arguments)[0])["oom_kills"]
        return [one["pid"] for one in found]

    assert pids() == [3, 100, 101]
    assert pids("--service", "db") == [3, 101]
    assert pids(*minutes(63, 122)) == [100, 101]


def test_the_windows_and_the_format_stay_as_they_were(rolled, plain):
    assert Counter(last - first + 1 for first, last in rollups(rolled)) == {
        5: 48,
        15: 16,
        60: 4,
        240: 1,
    }
    assert {path.stat().st_mode & 0o777 for path in rollups(rolled).values()} == {0o640}
    assert sequences(rolled) == sequences(plain)
    for path in (plain / "history").iterdir():
        assert (rolled / "history" / path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "-f json",
        "-f folded",
        "-f flamegraph",
        "-f svg",
        "-f callers --focus f2",
        "-f annotate",
        "--service build",
        "--select thread_name=~worker[12] --by pod",
        "-f folded --no-kernel --hide main --by pod",
    ],
)
def test_a_report_is_the_same_from_rollups(hollow, plain, arguments):
    for span in (), minutes(5, 239):
        expected = report(plain, *span, *arguments.split())
        assert report(hollow, *span, *arguments.split()) == expected
        assert re.search(r"cut short in 4 of 2\d\d windows", expected[1])


@pytest.mark.parametrize("arguments", ["", "-f json --normalize", "-f flamegraph"])
def test_a_difference_is_the_same_from_rollups(hollow, plain, arguments):
    options = *minutes(123, 241), *minutes(4, 122, "base-"), *arguments.split()
    expected = report(plain, *options)
    assert report(hollow, *options) == expected
    assert arguments or re.search(r"CAUSE\n.* f2 ", expected[0])


def test_each_window_counts_once_in_any_range(rolled):
    chance = random.Random(1)
    for first, last in [(3, 242), *(sorted(chance.sample(range(1, 244), 2)) for _ in range(20))]:
        expected = Counter()
        for number in range(first, last + 1):
            for stack, (count, _), labels in samples_of(number):
                names = [getattr(call, "name", call) for call in stack]
                line = ";".join([labels["comm"], labels["thread_name"], *names])
                expected[line.replace("write", "write_[k]")] += count
        assert views.folded(report(rolled, "-f", "folded", *minutes(first, last))[0]) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        "--select pid=2",
        "--select span_id!=x",
        "--by tenant",
        "--by pid",
        "-f pprof -o /dev/null",
        "-f firefox -o /dev/null",
    ],
)
def test_what_a_rollup_lacks_is_read_from_the_windows(hollow, arguments):
    assert "230 of 243 windows are damaged" in report(hollow, *arguments.split())[1]


def test_only_a_short_range_has_pids(rolled):
    def remarks(*arguments):
        found = views.Top(report(rolled, "--select", "comm=cc", *arguments)[0]).remarks
        return found["cc"]

    assert remarks(*minutes(3, 17)) == "(90 processes)"
    assert remarks(*minutes(3, 42)) == "(240 processes)"
    assert remarks(*minutes(3, 62)) == ""
    span = *minutes(100, 101), "-f", "flamegraph"
    assert '"cc",10001,' in report(rolled, *span, *minutes(3, 4, "base-"))[0]
    assert '"cc",10001,' not in report(rolled, *span, *minutes(3, 62, "base-"))[0]


def test_memory_does_not_follow_pids(tmp_path):
    stack = [f"f{depth}" for depth in range(40)]
    for number in range(1, 11):
        samples = [cpu(stack, 1, **owner("cc", 1000 * number + n)) for n in range(400)]
        window_write(tmp_path, number, samples, padding=b"")
    assert views.Top(report(tmp_path)[0]).remarks["cc"] == "(4000 processes)"
    top = views.Top(report(tmp_path, "--memory-limit", "1M")[0])
    assert (top.processes, top.remarks["cc"]) == ({"cc": (4000 * made.PERIOD,)}, "")


def test_the_page_reads_rollups(harness, hollow):
    copy(hollow, harness.directory / "state")
    service = idle_daemon(harness, "--interval", "30m", "--listen-open")
    status, text = service.get("/history/stacks")
    assert status == 200, text
    names = {row[0] for row in json.loads(text)["functions"]}
    assert names >= {f"only{number}" for number in range(1, COUNT + 1)}


def test_a_bad_rollup_costs_only_time(rolled, plain, tmp_path):
    state = copy(rolled, tmp_path)
    found = rollups(state)
    flipped = bytearray(found[3, 62].read_bytes())
    flipped[len(flipped) // 2] ^= 1
    found[3, 62].write_bytes(flipped)
    found[3, 242].write_bytes(found[3, 242].read_bytes()[:-9])
    found[3, 17].write_bytes(b"")
    found[3, 7].unlink()
    shutil.copy(found[123, 182], found[63, 122])
    shutil.copy(history.window_paths(state)[0], found[63, 77])
    found[183, 242].unlink()
    found[183, 242].mkdir()
    assert report(state, "-f", "folded", program=REPORTER) == report(plain, "-f", "folded")


def test_a_rollup_of_other_windows_is_not_used_and_is_replaced(harness, rolled):
    """An older release, or a user, removes windows and leaves the rollups."""
    state = copy(rolled, harness.directory / "state")
    paths = history.window_paths(state)
    for path in *paths[:4], paths[99]:
        path.unlink()
    window_write(state, 200, [cpu("main;replaced", 1)])
    expected = report(copy(state, harness.directory / "plain", "*.rollup"), "-f", "folded")
    assert report(state, "-f", "folded") == expected
    assert "replaced" in expected[0] and not re.search("only(3|100|200) ", expected[0])

    stale = rollups(state)[183, 242]
    (state / "history/.rollup.partial").write_text("from a crash")
    service = idle_daemon(harness, "--interval", "30m", program=SANITIZED)
    wait_until(lambda: rollups(state).get((183, 242), stale) != stale, 120)
    service.stop()
    assert len(rollups(state)) == ROLLUPS - 4 and min(rollups(state)) == (8, 12)
    assert not list(state.glob("history/.*"))
    for path in rollups(state).values():
        assert not re.search(rb"only(3|100|200)\D", gzip.decompress(path.read_bytes()))
    assert report(state, "-f", "folded", *minutes(1, COUNT)) == expected


def test_a_crash_while_rolling_up_changes_no_report(harness, rolled, plain):
    state = copy(plain, harness.directory / "state")
    expected = report(plain, "-f", "folded")
    for count in 1, 40:
        service = idle_daemon(harness, "--interval", "30m")
        wait_until(lambda count=count: len(rollups(state)) >= count, 120)
        service.kill()
        assert report(state, "-f", "folded") == expected
    if (3, 242) not in rollups(state):
        roll_up(harness, (3, 242))
    for run, path in rollups(rolled).items():
        assert rollups(state)[run].read_bytes() == path.read_bytes()


def blocks(state):
    paths = [*history.window_paths(state), *rollups(state).values()]
    return sum(-(-path.stat().st_size // 4096) * 4096 for path in paths)


@pytest.mark.parametrize("cap", ["size", "time"])
def test_rollups_go_with_their_first_window(harness, rolled, cap):
    state = copy(rolled, harness.directory / "state")
    value = "10M" if cap == "size" else f"{int(time.time()) - START - 100 * 60}s"
    service = idle_daemon(harness, f"--retention-{cap}", value)
    service.wait_for_windows(2)
    service.stop()
    oldest = min(sequences(state))
    assert 90 < oldest < 140
    assert {run for run in rollups(rolled) if run[0] >= oldest} == {
        run for run in rollups(state) if run[1] < COUNT
    }
    options = "-f", "folded", *minutes(1, COUNT)
    left = report(state, *options)
    assert left == report(copy(state, harness.directory / "plain", "*.rollup"), *options)
    assert {int(n) for n in re.findall(r"only(\d+)", left[0])} == set(range(oldest, COUNT + 1))
    assert cap != "size" or (10 << 20) - 200_000 < blocks(state) <= 10 << 20


def test_no_unsent_window_makes_way_for_a_rollup(harness, rolled, plain, backend):
    state = copy(rolled, harness.directory / "state")
    cap = blocks(plain) + 48 * 4096
    backend.answer = 503
    options = "--url", backend.url, "--push-max-age", "24h", "--interval", 1
    service = idle_daemon(harness, *options, "--retention-size", cap)
    service.wait_for_windows(1)
    service.kill()
    assert sequences(state) > sequences(plain) and len(rollups(state)) < 48


def test_a_run_that_cannot_be_rolled_up_stays_windows(harness, state):
    """One has a damaged window, one does not shrink, and one changes its sample types."""
    for number in range(1, 29):
        names = [random.Random(number).randbytes(1500).hex()] * (8 <= number <= 12)
        types = made.CPU if number != 15 else (made.CPU[0], ("other", "count"))
        window_write(state, number, [cpu(["main", *names], 1)], padding=b"", types=types)
    spoil(history.window_paths(state)[3:4])
    for path in history.window_paths(state)[7:12]:
        path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())))
    expected = report(state)
    roll_up(harness, (23, 27))
    assert set(rollups(state)) == {(18, 22), (23, 27)}
    assert report(state) == expected and "1 of 28 windows are damaged" in expected[1]


def test_a_heap_has_its_last_gauges_and_its_dead(harness, state):
    for number in range(1, 80):
        pids = (1, 2) + (3, 4) * (number == 20)
        labels = [owner("app", pid) | {"resident_bytes": 1 << 20} for pid in pids]
        for dead in labels[2:]:
            dead["killed_by"] = "SIGKILL"
        samples = [("main;grow", (1, 10, number, 1000 * number), each) for each in labels]
        window_write(state, number, samples, "heap", types=stored.HEAP)
    plain = copy(state, harness.directory / "plain")
    roll_up(harness, (3, 62))
    spoil(history.window_paths(state)[2:57])
    for last in 62, 79:
        options = "--profile", "heap", *minutes(1, last), "--sample-type"
        for name, total in ("inuse_space", 2000 * (last + 20)), ("alloc_space", 20 * (last + 1)):
            assert report(state, *options, name) == report(plain, *options, name)
            assert json.loads(report(state, *options, name, "-f", "json")[0])["total"] == total
        assert "of 4096.00KiB resident, with 2 killed" in report(state, *options, name)[0]


def test_memory_has_its_last_level_and_its_dead(harness, state):
    for number in range(1, 80):
        labels = [owner("app", 1)] + [owner("app", 2) | {"killed_by": "SIGKILL"}] * (number == 20)
        samples = [("main;grow", (1000 * number,), each) for each in labels]
        window_write(state, number, samples, "memory", types=stored.MEMORY)
    roll_up(harness, (3, 62))
    spoil(history.window_paths(state)[2:57])
    for last in 62, 79:
        text, complaints = report(state, "--profile", "memory", *minutes(1, last), "-f", "json")
        assert json.loads(text)["total"] == 1000 * (last + 20) and "damaged" not in complaints


def test_windows_of_the_first_release_are_rolled_up(harness, state):
    """Its windows of each kind, again and again under later names."""
    released = history.window_paths(Path(__file__).with_name("history_v1"))
    for number in range(57):
        path = made.window_path(state, number + 1, START + 60 * (number // 3), 60)
        kind = ("cpu", "wall", "heap")[number % 3]
        original = [each for each in released if f".{kind}." in each.name][number // 3 % 4]
        shutil.copy(original, path.with_name(path.name.replace("cpu", kind)))
    plain = copy(state, harness.directory / "plain")
    roll_up(harness, (9, 51))
    spoil(history.window_paths(state)[6:51])
    for kind in "cpu", "wall", "heap":
        options = "--profile", kind, "-f", "json", "--by", "thread_name"
        expected = report(plain, *options)
        assert report(state, *options) == expected and json.loads(expected[0])["total"]
