"""Code that a program has copied out of its file, into memory at the same address."""

import shutil
import signal

import pytest

from support.harness import wait_for_cpu_time, wait_for_sampling


def in_hot_pages(profile, comm):
    """Nearly all of the workload's time is there, so this goes by no name of a frame."""
    return profile.where(lambda sample: sample.user, comm=comm)


def assert_named(profile, mode):
    chain = ["main", mode, "run", "outer", "inner"]
    profile.assert_chain(*chain)
    samples = in_hot_pages(profile, "copy")
    assert not samples.through("[jit]")
    assert samples.through("inner").total > samples.total / 2 > 50


@pytest.mark.parametrize("mode", ["anonymous", "late", "memory_file"])
def test_a_copy_has_the_names_and_callers_of_its_file(harness, build, mode):
    process = harness.start("sh", "-c", f"read go; exec {build('remap')} {mode} 0.2")
    lsprofd = harness.start_snapshot("-p", process.pid, "-F", 997, "-d", 60)
    wait_for_sampling(lsprofd.pid)
    print(file=process.stdin, flush=True)
    assert "done\n" in process.stdout
    lsprofd.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(lsprofd)
    assert_named(profile, mode)
    assert profile.counters["remap_checks"] == 1


@pytest.mark.parametrize(
    ("mode", "flags"), [("anonymous", ()), ("all_text", ("-fuse-ld=lld", "-no-pie"))], ids=str
)
def test_a_copy_that_is_older_than_the_profiler_and_outlives_its_file(harness, build, mode, flags):
    program = shutil.copy(build("remap", *flags), harness.directory)
    process = harness.start(program, mode, 60)
    process.stdout.readline()
    (harness.directory / "remap").unlink()
    lsprofd = harness.start_snapshot("-p", process.pid, "-F", 997, "-d", 60)
    wait_for_sampling(lsprofd.pid)
    wait_for_cpu_time(process.pid, 0.3)
    lsprofd.send_signal(signal.SIGINT)
    assert_named(harness.finish_snapshot(lsprofd), mode)


@pytest.mark.parametrize(
    "arguments",
    [("generated", 0.2), ("overwritten", 0.2), ("moved", 0.2), ("turns", 0.002, 100)],
    ids=str,
)
def test_generated_code_in_the_place_of_a_file_never_has_its_names(harness, build, arguments):
    profile = harness.snapshot("--", build("remap"), *arguments)
    samples = in_hot_pages(profile, "generated")
    assert not samples.through("inner") and not samples.through("outer")
    assert samples.through("[jit]").total > samples.total / 2 > 50
    assert profile.counters["remap_checks"] > 0


def test_executable_memory_that_is_never_run_costs_no_stacks(harness, build):
    profile = harness.snapshot("--", build("remap"), "unused", 0.6)
    profile.assert_chain("main", "unused", "run", "outer", "inner")
    assert profile.counters["maps_scans"] == 1
    assert not profile.counters["truncated_code_replaced"]
