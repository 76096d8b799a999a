"""Memory, descriptors and time stay bounded, whatever the host runs."""

import os
import re
import shutil
import signal
import time

import pytest

from support.backend import Backend
from support.builder import LSPROFD, WORKLOADS
from support.harness import (
    counters,
    descriptors,
    kibibytes,
    shell,
    wait_for_sampling,
    wait_until,
)
from support.service import FULL_LENGTH

SMALLEST_LIMIT = f"{32 + os.sysconf('SC_NPROCESSORS_CONF')}M"


def least_memory(pid, seconds):
    """What a daemon keeps between windows. It has more while it names one."""
    readings = []
    for _ in range(10 * seconds):
        time.sleep(0.1)
        readings.append(kibibytes(pid, "RssAnon"))
    return min(readings[len(readings) // 2 :])


@pytest.mark.alone
def test_many_processes_and_programs_come_and_go(harness, build):
    (harness.directory / "disk").mkdir()
    programs = 2000 if FULL_LENGTH else 500
    half = shell(build("processes"), "run_many", 0.0005, "disk/p", programs, 5 * programs)
    script = f"""mount -t tmpfs none disk
        for i in $(seq 0 {programs - 1}); do cp {build("spin")} disk/p$i; done
        echo; read go; {half}; echo; read go; {half}; echo; read go
        umount disk; echo unmounted"""
    shell_process = harness.start("unshare", "--mount", "sh", "-ec", script)
    shell_process.stdout.readline()
    with Backend(harness.directory) as backend:
        options = [
            "--state-dir",
            harness.directory,
            "--url",
            backend.url,
            "--interval",
            2,
            "-F",
            997,
            "-p",
            shell_process.pid,
            "--stats",
        ]
        daemon = harness.start("prlimit", "--nofile=256", LSPROFD, *options, "--cpu-limit=off")
        wait_for_sampling(daemon.pid)
        memory, at_first = [], len(descriptors(daemon.pid))
        for _ in range(2):
            print(file=shell_process.stdin, flush=True)
            shell_process.stdout.readline()
            memory.append(least_memory(daemon.pid, 4))
        print(file=shell_process.stdin, flush=True)
        assert harness.finish(shell_process, 15).stdout == "unmounted\n"

        def holds_little():
            """Up to 32 of the sockets are connections to the backend."""
            held = descriptors(daemon.pid)
            sockets = sum(name.startswith("socket:") for name in held)
            return len(held) - sockets < at_first + 16 and sockets < 32 + 16

        # The files of the last commands stay open until their window is named.
        wait_until(holds_little, 10)
        assert memory[1] < memory[0] + 3000 and kibibytes(daemon.pid, "VmHWM") < 128 * 1024
        daemon.terminate()
        log = harness.finish(daemon).stderr
    counted = counters(log)
    assert counted["table_loads"] >= programs and counted["file_failures"] == 0, log
    assert float(re.search(r"([\d.]+)% whole", log)[1]) >= 99, log


@pytest.fixture
def large_library(build):
    """Of its table, the smallest budget holds two."""
    return build.library("large", WORKLOADS / "many_rows.S")


def test_the_least_recently_sampled_tables_go_and_come_back(harness, build, large_library):
    for name in "abc":
        shutil.copy(large_library, harness.directory / f"{name}.so")
    turns = [
        shell(build("processes"), "swap_libraries", 1.2, f"./{name}.so", "-", 1) for name in "abcab"
    ]
    steady = f"{build('spin')} 60 0.2 & {'; '.join(turns)}; kill $!"
    profile = harness.snapshot("--memory-limit", SMALLEST_LIMIT, "--", "sh", "-c", steady)
    assert profile.counters["table_evictions"] >= 3
    profile.assert_chain("swap_libraries", "use_first", "library_run", "large")
    profile.assert_chain("main", "a", "b", "c")
    assert (
        profile.counters["table_loads"]
        <= len(profile.mappings) + 2 + profile.counters["table_evictions"]
    )


def test_a_window_that_outgrows_its_share_keeps_its_total(harness, build):
    command = [build("measure"), "seconds", "sh", "-c"]
    command.append(f"for i in $(seq 3000 4000); do {build('stacks')} recursion 0.004 $i; done")
    profile = harness.snapshot("--memory-limit", SMALLEST_LIMIT, "--", *command)
    assert "raise --memory-limit" in profile.stderr
    assert profile.through("[truncated: memory limit]").total > 0
    assert 0.95 < profile.seconds / float((harness.directory / "seconds").read_text()) < 1.05


def test_a_file_that_shrinks_while_it_is_read(harness, build, large_library):
    victim = shell(build("processes"), "swap_libraries", 5, "./victim.so", "-", 1)
    # It is too large for a backup.
    turns = [
        f"rm -f victim.so; cp {large_library} victim.so; truncate -s +40M victim.so; "
        f"{victim} & sleep 0.0{i}; : >victim.so; wait"
        for i in range(1, 9)
    ]
    profile = harness.snapshot(
        "--", "sh", "-c", f"ulimit -c 0; {'; '.join(turns)}; {build('spin')} 0.3"
    )
    assert profile.counters["file_failures"] > 0
    profile.assert_chain("main", "a", "b", "c")


@pytest.mark.alone
def test_threads_without_a_clock_are_counted(harness, build):
    """With the least memory, there are clocks for about 15,500.

    Listing so many threads delays every other profile of wall time.
    """
    crowd = [harness.start(build("waits"), 600, *["sleeper"] * 500) for _ in range(33)]
    wait_until(lambda: all(len(os.listdir(f"/proc/{one.pid}/task")) == 501 for one in crowd), 90)
    limit = f"{32 * 1024 + 640 * os.sysconf('SC_NPROCESSORS_CONF')}K"
    profile = harness.snapshot(
        "--profile", "wall", "--memory-limit", limit, "-d", 0.2, "-p", crowd[0].pid
    )
    assert profile.counters["waits_untracked"] > 500
    assert profile.stderr.count("too many threads") == 1


def test_a_sample_that_outlasts_its_process_finds_its_file_in_another_namespace(harness, build):
    """With few descriptors and many files, samples wait until their processes are forgotten."""
    (harness.directory / "disk").mkdir()
    runs = shell(build("processes"), "run_many", 0.002, "disk/p", 100, 100)
    script = f"""mount -t tmpfs none disk
        for i in $(seq 0 99); do cp {build("spin")} disk/p$i; done
        echo; read go; {runs}; echo; read go"""
    subject = harness.start("unshare", "--mount", "sh", "-ec", script)
    subject.stdout.readline()
    options = ["--state-dir", harness.directory, "--interval", 1, "-F", 997, "--stats"]
    options += ["--cpu-limit", "off"]
    daemon = harness.start("prlimit", "--nofile=128", LSPROFD, *options, "-p", subject.pid)
    wait_for_sampling(daemon.pid)
    print(file=subject.stdin, flush=True)
    subject.stdout.readline()
    # Meanwhile the daemon falls behind by more than it remembers a process.
    daemon.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    daemon.send_signal(signal.SIGCONT)
    time.sleep(2)
    daemon.terminate()
    counted = counters(harness.finish(daemon).stderr)
    assert counted["samples"] > 100 and counted["truncated_file_unavailable"] == 0
