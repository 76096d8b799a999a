"""Timelines, judged by the Firefox Profiler's own loader."""

import json
import os
import time

import pytest

from support import views
from support.builder import BUILD, LSPROFD
from support.harness import wait_until
from support.hostile import NAMES, hostile_samples
from support.made import KERNEL, Call, cpu, owner

LOADER = BUILD / "npm/loader/node_modules/.bin/profiler-cli"


@pytest.fixture
def load(harness):
    """Gives a function that asks about the file. `profiler-cli load` would allow its daemon only
    half a second to start. That listens on a socket in the folder, and asks for no symbols."""
    own = {"PROFILER_CLI_SESSION_DIR": str(harness.directory), "PROFILER_CLI_NO_SYMBOLICATE": "1"}
    session = "--session", "test"

    def attempt(*words):
        return harness.run(LOADER, *words, *session, env=os.environ | own)

    def ask(*words):
        done = attempt(*words)
        assert done.returncode == 0, done
        return json.loads(done.stdout) if "--json" in words else done.stdout

    def start(path):
        daemon = harness.start(LOADER, "--daemon", path, *session, env=os.environ | own)
        # A client that comes before this file may take the session for a dead one, and remove it.
        wait_until((harness.directory / "current.txt").exists)
        wait_until(lambda: daemon.poll() is not None or not attempt("thread", "list").returncode)
        return ask

    return start


def test_the_loader_finds_each_thread_and_its_samples(report, recording, load):
    loader = load(report.write("out.json.gz", recording.path))
    threads = loader("thread", "list", "--json")["threads"]
    found = {(int(t["pid"]), t["tid"], t["processName"], t["name"]): t for t in threads}
    keys = "pid", "tid", "comm", "thread_name"
    assert found.keys() == {tuple(sample.labels[key] for key in keys) for sample in recording}
    for name in ("inlined", "stacks"):
        (thread,) = [thread for thread in threads if thread["name"] == name]
        loader("thread", "select", thread["threadHandle"])
        shown, samples = loader("thread", "samples", "--json"), recording.where(thread_name=name)
        by_category = {c["name"]: c["samples"] for c in shown["categoryBreakdown"]["categories"]}
        assert sum(by_category.values()) == samples.total
        assert by_category.get("Kernel", 0) == samples.where(lambda s: s.kernel).total
    assert any(f["name"].startswith("[kernel]!") for f in shown["topFunctionsBySelf"])
    # The shell became this program, and had hardly any time before.
    processes = loader("profile", "info", "--json")["processes"]
    assert [p["name"] for p in processes if p["pid"] == thread["pid"]] == ["stacks"]


def test_the_loader_takes_hostile_names_and_a_profile_without_times(report, load):
    loader = load(report.write("out.json", report.made("p", hostile_samples())))
    threads = loader("thread", "list", "--json")["threads"]
    assert len(threads) == len(NAMES) and NAMES[0] in {thread["name"] for thread in threads}
    assert "spread evenly" in loader("thread", "markers") and "no timestamp" in report.stderr


@pytest.mark.parametrize("by_way_of_pprof", [False, True])
def test_samples_have_their_real_times(report, harness, build, by_way_of_pprof):
    path = harness.directory / ("out.pb.gz" if by_way_of_pprof else "out.json.gz")
    script = 'date +%s%N; "$0" 0.2; date +%s%N; sleep 0.5; date +%s%N; "$1" 0.2; date +%s%N'
    options = ["-o", path, *["--timestamps"] * by_way_of_pprof]
    done = harness.run(LSPROFD, *options, "--", "sh", "-c", script, build("spin"), build("inlined"))
    marks = list(map(int, done.stdout.split()))
    ticks = views.firefox_samples(report.write("o.json", path) if by_way_of_pprof else path)
    assert "timestamp" not in done.stderr and marks[-1] < time.time_ns()
    for name, (start, end) in [("spin", marks[:2]), ("inlined", marks[2:])]:
        times = [time for thread, time, _ in ticks if thread["name"] == name]
        assert len(set(times)) > 80 and times == sorted(times)
        assert start - 1e6 < times[0] < times[-1] - 0.15e9 and times[-1] < end + 1e6


def test_timestamps_are_kept_only_when_asked_for(harness, build, recording):
    assert all(0 <= s.labels["timestamp"] - recording.time < recording.duration for s in recording)
    assert harness.snapshot("--", build("spin"), 0.1).label_values("timestamp") == {None}


def test_timestamps_give_way_to_stacks_when_memory_is_short(harness, build):
    options = ["--timestamps", "--memory-limit", "34M", "-F", 9999]
    profile = harness.snapshot(*options, "--", build("many_stacks"), 5)
    untimed = profile.where(lambda sample: "timestamp" not in sample.labels).total
    assert 0 < untimed < profile.total == profile.counters["samples"]
    assert f"{untimed} samples have no timestamp" in profile.stderr


def test_categories_modules_and_truncation(report):
    stack = [
        Call("[truncated: depth]", ""),
        Call("run", "[python]", "job.py"),
        Call("each", "[ruby]", "a.rb"),
        Call("read", "/lib/libc.so.6"),
        Call("vfs_read", KERNEL),
        Call("ext4_read", "[ext4]"),
    ]
    path = report.made("p", [cpu(stack, 3, **owner("job", 7, "worker", 8))])
    ticks = views.firefox_samples(report.write("out.json", path))
    assert len(ticks) == 3 and ticks[0][2] == [
        ("[truncated: depth]", "Other"),
        ("run (in [python])", "Python"),
        ("each (in [ruby])", "Ruby"),
        ("read (in libc.so.6)", "Native"),
        ("vfs_read (in [kernel])", "Kernel"),
        ("ext4_read (in [ext4])", "Kernel"),
    ]


def test_too_many_samples_are_refused_at_once(report):
    assert "10,000,000 samples" in report.refusal(1, "-f", "firefox", "-", input="a 99999999999")


def test_values_that_cancel_do_not_pass_the_limit(report):
    path = report.made("p", [cpu("main", 10**9, timestamp=10**18), cpu("main", -(10**9))])
    assert "shows no differences" in report.refusal(1, "-f", "firefox", path, timeout=20)
