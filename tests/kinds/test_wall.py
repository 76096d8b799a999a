"""Wall time, against the clocks of the threads themselves."""

import itertools
import os
import signal
import sys
import time

import pytest

from support import helpers
from support.builder import LSPROFD, WORKLOADS
from support.harness import wait_for_cpu_time, wait_for_sampling, wait_until
from support.interpreters import DEBIAN, GAP
from support.kinds import QUEUED, assert_thread_times, seconds, told
from support.profiles import Samples
from support.service import Service

WALL = ["--profile", "wall"]
MISSED_SWITCH = [sys.executable, WORKLOADS / "missed_switch.py"]
SLEEPERS = {
    "python": [
        "-c",
        "import sys, threading, time\n"
        "def nap(length): time.sleep(length)\n"
        "def hold(lock): lock.acquire()\n"
        "def naps():\n"
        "    while True: nap(0.02)\n"
        "lock = threading.Lock(); hold(lock)\n"
        "threading.Thread(target=hold, args=[lock]).start()\n"
        "threading.Thread(target=naps).start()\n"
        "print(flush=True); nap(600)",
    ],
    "ruby": [
        "-e",
        "def nap(length) = sleep(length)\ndef hold(queue) = queue.pop\n"
        "def naps = loop { nap(0.02) }\n"
        "Thread.new { hold(Queue.new) }; Thread.new { naps }\n"
        "sleep 0.1; puts; $stdout.flush; nap(600)",
    ],
}


def through_end(profile, suffix):
    return profile.where(lambda sample: any(name.endswith(suffix) for name in sample.user))


def is_asleep(pid, threads):
    states = [helpers.stat(tid)[1][0] for tid in os.listdir(f"/proc/{pid}/task")]
    return states == ["S"] * threads


@pytest.mark.parametrize("frequency", [97, 997])
def test_each_thread_has_its_elapsed_time_in_the_right_parts(harness, build, frequency):
    names = ["duty", "migrant", "sleeper", "locker"]
    profile = harness.snapshot(*WALL, "-F", frequency, "--", build("waits"), 3, *names)
    assert profile.types == [(name, "nanoseconds") for name in ("wall", "wall_busy", "wall_idle")]
    assert (profile.default_type, profile.period_type) == ("wall", ("wall", "nanoseconds"))
    assert_thread_times(profile, profile.stdout, names, 0.02 + 8 / frequency, 1 / frequency)

    for name, call, inside in (("sleeper", "nanosleep", "sleep"), ("locker", "lock", "futex")):
        asleep = profile.where(thread_name=name, thread_state="sleeping")
        longest = max(asleep, key=lambda sample: sample.values["wall"])
        assert longest.is_whole and call in longest.after(name)[1]
        assert longest.values["wall"] > 2.5e9 and any(inside in name for name in longest.kernel)
    assert "seconds busy" in profile.stderr.splitlines()[-1]


def test_code_just_after_a_wait_gets_its_share(harness, build):
    """Weighed by the time since the thread's last sample, the first half would get far less."""
    profile = harness.snapshot(*WALL, "-F", 127, "--", build("waits"), 4, *["duty"] * 4)
    running = profile.where(thread_state="running")
    first, second = (seconds(running.through(name)) for name in ("first_half", "second_half"))
    assert first / (first + second) == pytest.approx(0.5, abs=2.2 / (127 * (first + second)) ** 0.5)


def test_waiting_for_a_cpu_is_not_sleeping(harness, build):
    names = ["rival", "rival2"]
    profile = harness.snapshot(*WALL, "-F", 997, "--", build("waits"), 1.5, *names)
    assert_thread_times(profile, profile.stdout, names, 0.03)
    for name in names:
        thread = profile.where(thread_name=name)
        assert seconds(thread.where(thread_state="runnable").through("rival")) > 0.5
        assert seconds(thread.where(thread_state="sleeping")) < 0.1
        assert thread.where(thread_state="runnable").label_values("wait") == {"cpu"}
    for sample in profile:
        assert (sample.frames[-1].name == QUEUED) == (sample.labels["thread_state"] == "runnable")


def test_short_waits_are_sampled_and_long_ones_are_not_missed(harness, build):
    profile = harness.snapshot(*WALL, "-F", 199, "--", build("waits"), 3, "mixed")
    (elapsed, _), (short, _) = (told(profile.stdout)[name] for name in ("mixed", "short_naps"))
    assert seconds(profile.through("long_nap")) == pytest.approx(elapsed - short, abs=0.15)
    assert seconds(profile.through("short_naps")) == pytest.approx(short, abs=0.15)
    assert profile.counters["samples"] < 3.5 * 199


@pytest.mark.parametrize("names", [["mixed"], ["ping", "pong"]], ids=" ".join)
def test_runs_of_microseconds_are_as_long_as_the_kernel_says(harness, build, names):
    profile = harness.snapshot(*WALL, "-F", 1999, "--", build("waits"), 2.5, *names)
    assert_thread_times(profile, profile.stdout, names, 0.02)


@pytest.mark.parametrize("frequency", [7, 9973], ids=["at a switch", "at a tick"])
def test_a_wait_whose_end_the_kernel_did_not_report_is_not_busy(harness, frequency):
    profile = harness.snapshot(*WALL, "-F", frequency, "--", *MISSED_SWITCH, "arrival")
    missed = profile.through("[truncated: thread moved on]")
    assert seconds(missed.where(thread_state="sleeping")) == pytest.approx(1, abs=0.3)
    assert seconds(profile, "wall_busy") < float(profile.stdout) + 0.5


def test_a_wait_whose_start_the_kernel_did_not_report_is_not_lost(harness):
    profile = harness.snapshot(*WALL, "-d", 3, "--", *MISSED_SWITCH, "departure")
    for name in ("wakes", "sleeps on"):
        assert 1.5 < seconds(profile.where(thread_name=name), "wall_idle") < 3.5, name


def test_a_preemption_that_the_kernel_did_not_report_is_no_sleep(harness):
    child = harness.snapshot(*WALL, "--", *MISSED_SWITCH, "preemption").where(comm="preempted")
    assert seconds(child.where(thread_state="runnable")) > 0.2
    assert seconds(child.where(thread_state="sleeping")) < 0.03


def test_a_storm_of_switches_takes_few_samples(harness, build):
    profile = harness.snapshot(*WALL, "-F", 97, "--", build("waits"), 1.5, "ping", "pong")
    assert told(profile.stdout)["rounds"][0] > 10000
    assert profile.counters["samples"] < 2 * 1.5 * 97 + 50
    for name in ("ping", "pong"):
        assert seconds(profile.where(thread_name=name)) == pytest.approx(1.5, abs=0.12)
    profile.assert_whole(at_least_samples=20)


def test_hundreds_of_threads_are_thinned_without_bias(harness, build):
    profile = harness.snapshot(*WALL, "-F", 19, "--", build("waits"), 3, *["mixed"] * 60)
    lines = [line.split() for line in profile.stdout.splitlines()]
    elapsed = sum(float(words[1]) for words in lines if words[0] == "mixed")
    assert seconds(profile.where(thread_name="mixed")) == pytest.approx(elapsed, rel=0.05)


def test_threads_that_were_asleep_before_the_start(harness, build):
    sleeping = harness.start(build("waits"), 600, "locker", *["sleeper"] * 200)
    stopped = harness.start(build("spin"), 600)
    wait_until(lambda: is_asleep(sleeping.pid, threads=202))
    wait_for_cpu_time(stopped.pid, 0.05)
    stopped.send_signal(signal.SIGSTOP)
    profile = harness.snapshot(*WALL, "-d", 1, "-p", f"{sleeping.pid},{stopped.pid}")
    assert len(profile.label_values("tid")) == 203
    for tid in profile.label_values("tid"):
        assert profile.where(tid=tid).sum("wall_idle") == pytest.approx(profile.duration, rel=0.02)
    assert all(sample.is_whole and sample.kernel for sample in profile)
    assert len(profile.through("sleeper")) == 200 and len(profile.through("locker")) == 1
    assert [sample.after("main")[:4] for sample in profile.where(pid=stopped.pid)] == [
        ["main", "a", "b", "c"]
    ]


@pytest.mark.parametrize("interpreter", DEBIAN, ids=lambda interpreter: interpreter.name)
def test_interpreted_frames_of_waits_that_end_and_of_those_that_do_not(harness, interpreter):
    process = harness.start(*interpreter.command, *SLEEPERS[interpreter.language])
    process.stdout.readline()
    profile = harness.snapshot(*WALL, "-d", 2, "-p", process.pid)
    elapsed = profile.duration / 1e9
    assert seconds(through_end(profile.where(tid=process.pid), "nap")) > 0.98 * elapsed
    assert seconds(through_end(profile, "hold")) == pytest.approx(elapsed, rel=0.02)
    naps = through_end(profile, "naps")
    assert 0.5 * elapsed < seconds(naps) < 1.02 * elapsed
    # The waits that ended before the interpreter was learnt have a marker in place of its frames.
    (tid,) = naps.label_values("tid")
    marked = profile.where(lambda s: GAP in s.user and s not in naps, tid=tid)
    assert seconds(naps) + seconds(marked) == pytest.approx(elapsed, rel=0.05)
    assert all(sample.is_whole for sample in through_end(profile, "hold"))


def test_go_threads_that_sleep(harness, build):
    process = harness.start(build.go(), "mixed", 600)
    wait_for_cpu_time(process.pid, 0.3)
    profile = harness.snapshot(*WALL, "-d", 1, "-p", process.pid)
    whole = profile.where(lambda sample: sample.is_whole)
    assert seconds(whole) > 0.97 * seconds(profile) > 2


def test_only_the_selection_is_read(harness, build):
    setup = f"{build('waits')} 600 sleeper & sleep 600 & sleep 0.3"
    profile = harness.snapshot_in_namespace(setup, *WALL, "-d", 0.5, "--comm", "sleep")
    assert profile.label_values("comm") == {"sleep"}
    assert seconds(profile) == pytest.approx(0.5, abs=0.1)
    assert profile.counters["sleepers_read"] <= 2


def test_what_the_ring_loses_is_counted(harness, build):
    process = harness.start(build("stacks"), "recursion", 600, 3000)
    snapshot = harness.start_snapshot(*WALL, "-F", 997, "-d", 3, "-p", process.pid)
    wait_for_sampling(snapshot.pid)
    wait_for_cpu_time(process.pid, 0.3)
    snapshot.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    snapshot.send_signal(signal.SIGCONT)
    profile = harness.finish_snapshot(snapshot)
    assert seconds(profile.through("[lost]")) > 0.2
    assert profile.sum("wall") == pytest.approx(profile.duration, rel=0.05)


def test_windows_share_out_each_wait_and_count_it_once(harness, build):
    names = ["duty", "sleeper", "migrant"]
    shell = harness.start("sh", "-c", 'read line; "$@"', "sh", build("waits"), 3, *names)
    service = Service(harness, *WALL, "-p", shell.pid, "--interval", 0.4)
    text = shell.communicate("\n")[0]
    service.stop()
    windows = service.windows()
    assert_thread_times(Samples(itertools.chain(*windows)), text, names, 0.06)
    inside = [window for window in windows if window.where(thread_name="duty")][1:-1]
    assert len(inside) >= 4
    for window in inside:
        asleep = window.through("sleeper")
        assert asleep.sum("wall") == pytest.approx(window.duration, abs=5e7)

    done = harness.run(LSPROFD, "report", "--state-dir", service.state, *WALL, "-f", "folded")
    total = sum(int(line.split()[-1]) for line in done.stdout.splitlines())
    assert total == sum(window.sum("wall") for window in windows)


@pytest.mark.parametrize("interpreter", DEBIAN, ids=lambda interpreter: interpreter.name)
def test_a_thread_that_sleeps_on_is_read_once(harness, interpreter):
    process = harness.start(*interpreter.command, *SLEEPERS[interpreter.language])
    process.stdout.readline()
    service = Service(harness, *WALL, "-t", process.pid)
    service.wait_for_windows(10)
    service.stop()
    assert service.counters["sleepers_read"] <= 5
    for window in service.windows()[:-1]:
        assert through_end(window, "nap").sum("wall") == window.sum("wall")
    assert through_end(window, "nap")


def test_a_long_wait_that_ends_in_a_full_ring_counts_once(harness, build):
    shell = harness.start(
        "sh", "-c", f"{build('stacks')} recursion 600 3000 & read line; read line"
    )
    service = Service(harness, *WALL, "-F", 997, "-p", shell.pid)
    time.sleep(3)
    service.process.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    shell.stdin.write("\n")
    shell.stdin.flush()
    time.sleep(0.1)
    service.process.send_signal(signal.SIGCONT)
    service.stop()
    windows = service.windows()
    assert service.counters["samples_lost"]
    total, elapsed = sum(w.sum("wall") for w in windows), sum(w.duration for w in windows)
    assert total == pytest.approx(2 * elapsed, rel=0.1)


def test_timestamps_add_up(harness, build):
    profile = harness.snapshot(*WALL, "-F", 997, "--timestamps", "--", build("waits"), 1, "duty")
    assert all("timestamp" in sample.labels for sample in profile)
    assert_thread_times(profile, profile.stdout, ["duty"], 0.03)
    for name in ("firefox", "flamegraph", "annotate", "top"):
        done = harness.run(LSPROFD, "report", profile.path, "-f", name, "-o", f"out.{name}")
        assert done.returncode == 0 and os.path.getsize(harness.directory / f"out.{name}")
