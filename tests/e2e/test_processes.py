"""Processes that fork, exec, rename themselves, and change their mappings."""

import math
import os
import shutil
import signal
import time

import pytest

from support import helpers
from support.builder import BUILD
from support.harness import OWN_NAMESPACE, shell, wait_for_cpu_time, wait_for_sampling, wait_until
from support.symbolizers import output


def measured(harness, build, *command, options=()):
    profile = harness.snapshot(*options, "--", build("measure"), "seconds", *command)
    return profile, float((harness.directory / "seconds").read_text())


def test_cpu_time_at_full_load(harness, build):
    profile, expected = measured(harness, build, build("spin"), 3)
    assert profile.seconds == pytest.approx(expected, rel=0.05)


@pytest.mark.alone
def test_cpu_time_at_a_quarter_duty(harness, build):
    profile, expected = measured(harness, build, build("spin"), 1, 0.25)
    # At worst each tick is an independent draw. Four standard deviations of that.
    assert profile.seconds == pytest.approx(expected, rel=4 / math.sqrt(expected * 997))
    assert profile.duration > 3e9


@pytest.mark.alone
def test_a_parallel_make(harness, build):
    targets = " ".join(f"t{i}" for i in range(600))
    (harness.directory / "Makefile").write_text(
        f"all: {targets}\n{targets}:\n\t@{build('spin')} 0.004\n"
    )
    profile, expected = measured(harness, build, "env", "-u", "MAKEFLAGS", "make", "-j4")
    assert profile.seconds == pytest.approx(expected, rel=0.05)
    profile.assert_whole()
    profile.assert_chain("main", "a", "b", "c", at_least_samples=2000)


def test_everything_switches_at_exec(harness, build):
    script = f"i=0; while [ $i -lt 200000 ]; do i=$((i+1)); done; exec {build('spin')} 0.3"
    profile = harness.snapshot("--", "dash", "-c", script)
    assert len(profile.label_values("pid")) == 1
    profile.assert_whole()
    for name in ("dash", "spin"):
        own = profile.where(lambda sample: sample.user, comm=name)
        assert own.total > 50 and own.label_values("service_name") == {name}
        files = {os.path.basename(f.mapping.path) for s in own for f in s.frames if f.mapping}
        assert files & {"dash", "spin"} == {name}


def test_forks_without_exec(harness, build):
    profile = harness.snapshot("--", build("processes"), "forks", 0.003, 200)
    profile.assert_chain("main", "forks", "forked_child", "leaf")
    assert len(profile.label_values("pid")) > 150
    assert profile.counters["maps_scans"] == 0


def test_short_forks_of_a_process_older_than_the_profiler(harness, build):
    parent = harness.start(build("processes"), "forks", 0.002, 100000)
    profile = harness.snapshot("-p", parent.pid, "-F", 997, "-d", 1)
    profile.assert_chain("main", "forks", "forked_child", "leaf")
    # The parent, and a child that was already running when sampling began.
    assert profile.counters["maps_scans"] in (1, 2)


def test_workers_go_on_after_the_main_thread(harness, build):
    harness.snapshot("--", build("processes"), "main_exits", 2.5).assert_chain("worker", "leaf")

    older = harness.start(build("processes"), "main_exits", 60)
    older.stdout.readline()
    wait_until(lambda: helpers.stat(older.pid)[1][0] == "Z")
    harness.snapshot("-p", older.pid, "-F", 997, "-d", 0.5).assert_chain("worker", "leaf")


@pytest.mark.parametrize(("seconds", "turns", "least"), [(0.003, 400, 0.9), (1.2, 3, 0.55)])
@pytest.mark.alone
def test_another_library_at_the_same_address(harness, build, seconds, turns, least):
    """The manual gives the old rules up to 0.5 s, which is 42% of a long turn."""
    libraries = build.library("first"), build.library("second", "-DPADDING=600")
    profile = harness.snapshot(
        "--", build("processes"), "swap_libraries", seconds, *libraries, turns
    )
    assert len(set(profile.stdout.split())) == 1
    for name in ("first", "second"):
        samples = profile.through(name)
        right = ["swap_libraries", f"use_{name}", "library_run", name]
        whole = samples.where(lambda sample: sample.is_whole)
        whole.assert_chain(*right, least=1)
        assert whole.total > least * samples.total
        # Until the daemon has heard of the change, the kernel side had the old library's rules.
        for sample in samples.where(lambda sample: not sample.is_whole):
            assert sample.user[:2] == ["[truncated: code replaced]", name]


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_library_deleted_under_a_process(harness, build, is_replaced):
    path = shutil.copy(build.library("first"), harness.directory / "library.so")
    process = harness.start(build("processes"), "hold_library", 60, path)
    process.stdout.readline()
    path.unlink()
    if is_replaced:
        shutil.copy(build.library("second"), path)
    print(file=process.stdin, flush=True)
    profile = harness.snapshot("-p", process.pid, "-F", 997, "-d", 0.5)
    profile.assert_chain("hold_library", "use_first", "library_run", "first")


def test_a_program_in_a_memfd(harness, build):
    profile = harness.snapshot("--", build("processes"), "from_memory", 0, build("spin"), 0.3)
    profile.assert_chain("main", "a", "b", "c")


def test_commands_that_run_again_are_checked_without_an_open(harness, build):
    program = shutil.copy(build("spin"), harness.directory)
    profile = harness.snapshot("--", "sh", "-c", f"for i in $(seq 40); do {program} 0.02; done")
    profile.assert_chain("main", "a", "b", "c")
    kinds = output("findmnt", "-no", "FSTYPE", "-T", program) + output(
        "findmnt", "-no", "FSTYPE", "-T", "/usr/lib"
    )
    is_local = set(kinds.split()) <= {"ext4", "xfs"}
    # Those are sh, seq, the program, libc and the loader, each perhaps twice.
    assert (profile.counters["file_opens"] <= 10) == is_local


def test_processes_of_one_program_share_cached_rules(harness, build):
    runs = 60
    script = f"for i in $(seq {runs}); do {build('spin')} 0.1; done"
    profile = harness.snapshot("--", "sh", "-c", script)
    profile.assert_chain("main", "a", "b", "c")
    counters = profile.counters
    walked = counters["kernel_samples"] - counters["samples_copied"]
    # A leaf is always looked up. Each process has six callers above it.
    assert walked > 10 * runs
    assert counters["kernel_cache_misses"] - walked < 2 * runs + 20 * os.cpu_count()


def test_nothing_crosses_over_when_a_pid_is_reused(harness, build):
    # In its own namespace, this setting is the test's own.
    programs = {
        leaf: build("spin", f"-DLEAF={leaf}", "-no-pie", *flags)
        for leaf, flags in [("one", []), ("two", ["-O0"])]
    }
    turn = "".join(
        f"echo 499 >/proc/sys/kernel/ns_last_pid; "
        f"{shutil.copy(path, harness.directory / leaf)} 0.1;"
        for leaf, path in programs.items()
    )
    profile = harness.snapshot("--", "sh", "-ec", turn * 5, before=OWN_NAMESPACE)
    for leaf in programs:
        samples = profile.through(leaf)
        samples.assert_chain("main", "a", "b", leaf)
        assert samples.label_values("comm") == {leaf}
        assert samples.where(pid=500).total > samples.total / 2


@pytest.mark.parametrize("kind", ["bind", "overlay"])
def test_two_containers_with_different_programs_at_one_path(harness, build, kind):
    script = ""
    for leaf in ("one", "two"):
        for part in ("lower", "upper", "work", "root"):
            (harness.directory / leaf / part).mkdir(parents=True)
        shutil.copy(
            build("spin", "-static", f"-DLEAF={leaf}"), harness.directory / leaf / "lower/app"
        )
        layers = "-t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay"
        source = layers if kind == "overlay" else "--bind lower"
        inside = f"cd {leaf}; mount {source} root; exec chroot root /app 0.5"
        script += shell("unshare", "--mount", "--pid", "--fork", "sh", "-ec", inside) + " & "
    profile = harness.snapshot("--", "sh", "-c", script + "wait")
    for leaf in ("one", "two"):
        profile.assert_chain("main", "a", "b", leaf)
        assert len(profile.through(leaf).label_values("pid")) == 1


def test_sixty_thousand_mappings_are_read_once(harness, build):
    process = harness.start(build("processes"), "many_mappings", 60, 60000)
    process.stdout.readline()
    profile = harness.snapshot("-p", process.pid, "-F", 997, "-d", 2)
    profile.assert_chain("main", "many_mappings", "leaf")
    assert profile.counters["maps_scans"] == 1


def test_a_large_program_without_a_build_id_is_read_once(harness, build):
    path = shutil.copy(build("spin", "-Wl,--build-id=none"), harness.directory / "large0")
    os.truncate(path, 100 << 20)
    profile = harness.snapshot("--", build("processes"), "run_many", 0.002, "./large", 1, 500)
    profile.assert_chain("main", "a", "b", "c")
    assert profile.counters["table_loads"] <= len(profile.mappings) + 1 < 20
    assert profile.counters["name_reads"] <= len(profile.mappings)


def test_stacks_recover_after_process_records_are_lost(harness, build):
    process = harness.start(
        "sh", "-c", f"read go; exec {build('processes')} many_mappings 60 30000"
    )
    lsprofd = harness.start_snapshot("-p", process.pid, "-F", 997, "-d", 60)
    wait_for_sampling(lsprofd.pid)
    lsprofd.send_signal(signal.SIGSTOP)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    lsprofd.send_signal(signal.SIGCONT)
    wait_for_cpu_time(process.pid, 2)
    lsprofd.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(lsprofd)
    assert profile.counters["process_event_gaps"] > 0
    profile.assert_chain("main", "many_mappings", "leaf", at_least_samples=500)


@pytest.mark.alone
def test_lost_records_cost_no_stack_of_a_bystander_and_give_no_wrong_name(harness, build):
    libraries = build.library("first"), build.library("second", "-DPADDING=600")
    # On one CPU, all of them share the buffer that the flood fills.
    pinned = ["taskset", "-c", min(os.sched_getaffinity(0))]
    bystander = harness.start(*pinned, build("spin"), 60)
    swapper = harness.start(*pinned, build("processes"), "swap_on_demand", 0.01, *libraries)
    swapper.stdout.readline()
    lsprofd = harness.start_snapshot("-p", f"{bystander.pid},{swapper.pid}", "-F", 199, "-d", 60)
    wait_for_sampling(lsprofd.pid)
    wait_for_cpu_time(bystander.pid, 0.9)
    lsprofd.send_signal(signal.SIGSTOP)
    harness.run(*pinned, build("processes"), "many_mappings", 0, 30000)
    time.sleep(0.3)
    print(file=swapper.stdin, flush=True)
    swapper.stdout.readline()
    time.sleep(0.3)
    lsprofd.send_signal(signal.SIGCONT)
    time.sleep(1)
    lsprofd.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(lsprofd)
    assert profile.counters["process_event_gaps"] > 0
    profile.where(pid=bystander.pid).assert_whole(at_least_samples=50)
    for name, other in ("first", "second"), ("second", "first"):
        assert profile.through(name) and not profile.through(name).through(f"use_{other}")


@pytest.mark.alone
def test_lost_samples_keep_their_weight(harness, build):
    command = [build("measure"), "seconds", build("stacks"), "recursion", 2, 2000]
    lsprofd = harness.start_snapshot("--", *command)
    wait_for_sampling(lsprofd.pid)
    (workload,) = wait_until(lambda: helpers.named(lsprofd.pid, "stacks"))
    wait_for_cpu_time(workload, 0.3)
    lsprofd.send_signal(signal.SIGSTOP)
    wait_for_cpu_time(workload, 1.4)
    lsprofd.send_signal(signal.SIGCONT)
    profile = harness.finish_snapshot(lsprofd)
    lost = profile.where(lambda sample: sample.user == ["[lost]"])
    assert lost.total > 100 and f"{lost.total} lost" in profile.stderr.splitlines()[-1]
    assert profile.seconds == pytest.approx(
        float((harness.directory / "seconds").read_text()), rel=0.05
    )


@pytest.mark.alone
def test_the_daemon_is_clean_under_the_sanitizers(harness, build):
    libraries = build.library("first"), build.library("second")
    script = "; ".join(
        [
            "for i in $(seq 200); do ls / >/dev/null; done",
            shell(build("processes"), "swap_libraries", 0.01, *libraries, 50),
            shell(build("stacks"), "signals", 0.3, "alternate"),
            shell(build("stacks"), "jit", 0.3, "memfd"),
            shell(build.go(), "mixed", 1),
        ]
    )
    program = BUILD / "sanitized" / "lsprofd-unconfined"
    profile = harness.snapshot("--", "sh", "-c", script, program=program)
    profile.assert_whole(0.9)
