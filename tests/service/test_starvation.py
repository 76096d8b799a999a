"""Load, kills and timeouts make the daemon late. It recovers by itself, and loses no time."""

import itertools
import os
import random
import signal
import time

import pytest

from support import helpers, scripts
from support.builder import WORKLOADS
from support.harness import shell, wait_for_sampling, wait_until
from support.profiles import Samples
from support.service import FULL_LENGTH, Service

CHAIN = ["main", "a", "b", "c"]
HELPERS = ["lsprofd-helper", "lsprofd-opener", "lsprofd-reader"]


def samples_since(service, moment):
    return Samples([s for w in service.windows() if w.time >= moment for s in w])


def cpu_seconds(pid):
    """Of a process and the children that it has waited for."""
    return sum(map(int, helpers.stat(pid)[1][11:15])) / os.sysconf("SC_CLK_TCK")


def test_a_starved_daemon_whose_helpers_are_killed_recovers(harness):
    compiler = shell("clang++", "-O1", "-include", "regex", "-c", WORKLOADS / "lifecycle.cc")
    commands = [shell(*scripts.node(3600)), shell(*scripts.python(3600))]
    commands = [*(f"exec {c}" for c in commands), f"while :; do {compiler} -o /dev/null; done"]
    programs = [harness.start("nice", "-n", 10, "sh", "-c", f"read go; {c}") for c in commands]
    pids = ",".join(str(program.pid) for program in programs)
    service = Service(harness, "-F", 97, "--interval", 2, "-p", pids)

    choices = random.Random(16)
    with helpers.cpu_quota(service.pid, 5):
        for program in programs:
            print(file=program.stdin, flush=True)
        end = time.monotonic() + (120 if FULL_LENGTH else 8)
        while time.monotonic() < end or not service.metrics()["stats_total:reader_deaths"]:
            assert time.monotonic() < end + 60
            time.sleep(choices.uniform(0.2, 3 if FULL_LENGTH else 1))
            for pid in helpers.named(service.pid, choices.choice(HELPERS)):
                helpers.kill(pid)
    freed = time.time_ns()

    def has_recovered():
        """The newest windows with a thousand stacks between them, or nothing."""
        found = []
        for window in reversed(service.windows()):
            found += window.where(lambda sample: sample.user) if window.time >= freed else []
            if (recent := Samples(found)).total >= 1000:
                return recent.where(lambda s: s.is_whole).total >= 0.995 * recent.total and recent
        return time.sleep(1)

    recent = wait_until(lambda: has_recovered() or time.sleep(1), 60)
    assert {"node", "python3", "clang++"} <= recent.label_values("comm")
    assert recent.through("_PyEval_EvalFrameDefault") or recent.through("<module>")

    used = sum(cpu_seconds(pid) for program in programs for pid in helpers.family(program.pid))
    log = service.stop()
    windows = service.windows()
    assert service.counters["reader_deaths"] > 0 and "corrupt" not in log, log
    assert sum(window.total for window in windows) == service.counters["samples"]
    assert sum(window.seconds for window in windows) == pytest.approx(used, rel=0.07)
    for first, second in itertools.pairwise(windows):
        assert abs(first.time + first.duration - second.time) < 0.3e9


def test_a_table_whose_reader_is_killed_is_read_again(harness, build):
    program = build("spin", "-DFUNCTIONS=64000", WORKLOADS / "code_without_cfi.S")
    subject = harness.start("nice", "sh", "-c", f"read go; exec {program} 3600 0.3")
    service = Service(harness, "-p", subject.pid)
    print(file=subject.stdin, flush=True)
    helpers.kill(wait_until(lambda: helpers.reader_of(service.pid, program)))
    wait_until(lambda: samples_since(service, 0).through("c").total >= 100 or time.sleep(0.2), 20)
    log = service.stop()
    samples_since(service, 0).assert_chain(*CHAIN)
    assert "its reader was killed or has crashed; it will be tried again" in log
    assert service.counters["reader_deaths"] == 1


def test_windows_are_stored_on_time_however_slow_the_dwarf(harness, build):
    slow = build("spin", WORKLOADS / "slow_dwarf.S")
    service = Service(harness, "--interval", 2, "-p", harness.start(slow, 3600, 0.2).pid)
    wait_until(lambda: samples_since(service, 0).through("c") or time.sleep(0.2), 15)
    assert helpers.reader_of(service.pid, slow)
    service.stop()
    first = next(window for window in service.windows() if window.through("c"))
    first.assert_chain(*CHAIN, at_least_samples=1)
    assert service.counters["names_without_dwarf"] > 0 == service.counters["names_late"]
    assert any("without their lines and inlined calls" in text for text in first.comments)


def test_a_window_that_is_due_goes_with_the_names_that_it_has(harness, build):
    programs = [build("spin", f"-DLEAF=held{attempt}") for attempt in range(4)]
    subject = harness.start(
        "nice", "sh", "-c", "while read p; do $p 3600 0.2 & read p; kill $!; done"
    )
    service = Service(harness, "--interval", 3, "-F", 97, "-p", subject.pid)

    def late():
        return [w for w in service.windows() if any("their names" in c for c in w.comments)]

    def is_named(leaf):
        return any(window.through(leaf) for window in service.windows())

    def signal_helper(number):
        for pid in helpers.named(service.pid, "lsprofd-helper"):
            helpers.kill(pid, number)

    # Without its helper, the daemon can start no reader. If a window closes before the helper is
    # stopped, the program has its names, and the next one is tried.
    for attempt, program in enumerate(programs):
        leaf = f"held{attempt}"
        service.wait_for_windows(1)
        wanted = service.metrics()["stacks_whole_total"] + 10
        print(program, file=subject.stdin, flush=True)
        service.wait_for_metric("stacks_whole_total", lambda total, wanted=wanted: total >= wanted)
        # A sample in code whose rules are not read yet holds its window back for 30 s more.
        wait_until(lambda leaf=leaf: signal_helper(signal.SIGSTOP) or late() or is_named(leaf), 60)
        signal_helper(signal.SIGCONT)
        if late():
            break
        print(file=subject.stdin, flush=True)
    assert any(frame.name.startswith("spin+0x") for sample in late()[0] for frame in sample.frames)
    wait_until(lambda: service.windows()[-1].through(leaf) or time.sleep(0.5))
    service.stop()
    assert service.counters["names_late"] > 0
    assert sum(window.total for window in service.windows()) == service.counters["samples"]


def test_new_addresses_do_not_have_a_file_decoded_again(harness, build):
    program = build("large_code", "-DFUNCTIONS=64000", "-s")
    service = Service(harness, "--interval", 0.5, "-p", harness.start(program, "wander", 3600).pid)
    wait_until(lambda: samples_since(service, 0).total >= 20 or time.sleep(0.2), 60)
    first = helpers.readers_seconds(service.pid)
    service.wait_for_windows(8)
    assert helpers.readers_seconds(service.pid) < 1.5 * first
    service.stop()
    assert service.counters["name_reads"] >= 8
    # Each is still named by the start of its function.
    leaves = [s.frames[-1] for s in samples_since(service, 0) if s.user[-1:] == [s.frames[-1].name]]
    starts = [int(f.name.partition("+")[2], 16) for f in leaves if f.name.startswith("large_code+")]
    assert len(set(starts)) >= 20 and sum(start % 64 == 0 for start in starts) > 0.9 * len(starts)


def test_a_held_mmap_lock_costs_no_other_process_its_files(harness, build):
    holder = harness.start(build("mmap_lock"))
    holder.stdout.readline()
    other = harness.start("sh", "-c", f"read go; {build('spin')} 0.3")
    lsprofd = harness.start_snapshot("-F", 997, "-d", "1h", "-p", f"{holder.pid},{other.pid}")
    wait_for_sampling(lsprofd.pid)
    # Two opens have timed out by then, if they wait for the lock.
    time.sleep(2 * 2 + 0.3)
    holder.kill()
    other.communicate("\n")
    lsprofd.terminate()
    profile = harness.finish_snapshot(lsprofd)
    profile.where(comm="spin").assert_chain(*CHAIN)
    profile.where(comm="spin").assert_whole()


def test_samples_that_wait_count_at_their_own_time_and_show_as_degraded(harness, build):
    program = build("large_code", "-DFUNCTIONS=64000")
    subject = harness.start("sh", "-c", f"read go; {program} wander 0.4; echo; read go")
    service = Service(harness, "-p", subject.pid)
    print(file=subject.stdin, flush=True)
    # A reader that is stopped may be so for 20 s, and the samples in its file wait.
    reader = wait_until(lambda: helpers.decoder_of(service.pid, program))
    helpers.kill(reader, signal.SIGSTOP)
    subject.stdout.readline()
    ended = time.time_ns()
    service.wait_for_metric("degraded:starved", bool, 15)
    helpers.kill(reader, signal.SIGCONT)
    wait_until(lambda: samples_since(service, 0).through("wander").total >= 40 or time.sleep(0.2))
    assert "cannot keep up" in service.stop()
    assert not samples_since(service, ended).where(comm="large_code")
