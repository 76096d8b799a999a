"""The heap library changes nothing for a program, however that binds or sandboxes itself."""

import signal

import pytest

from support.builder import LSPROFD
from support.heaps import HEAP, MIB, PRELOADED, take_turn
from support.kinds import HEAP_LIBRARY, allocated_by, assert_heap
from support.service import Service

FILTERS = "filter its own system calls"


@pytest.fixture
def plugin(build):
    return build("binding", "-shared", "-fPIC", "-DPLUGIN")


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_a_program_finds_the_same_functions(harness, build, plugin, allocator):
    listed = harness.run("nm", "-D", "--defined-only", "--just-symbols", HEAP_LIBRARY).stdout
    command = [build("binding"), "probe", plugin, *listed.split(), "mallocx", "free_sized"]
    without, with_it = (
        harness.run("env", f"LD_PRELOAD={library} {allocator}", *command)
        for library in ("", HEAP_LIBRARY)
    )
    assert "malloc 1\n" in without.stdout and ("own new" in without.stdout) == (not allocator)
    assert (with_it.returncode, with_it.stdout) == (0, without.stdout)


def test_a_later_library_still_gets_its_calls(harness, build, allocations):
    later = build("allocator", "-shared", "-fPIC")
    done = harness.run("env", f"LD_PRELOAD={HEAP_LIBRARY} {later}", allocations, "naming")
    assert done.stdout == "prctl 3\n"


def test_the_checking_allocator_of_glibc_still_gets_its_calls(harness, allocations):
    """Its symbols have no default version."""
    command = ["env", f"LD_PRELOAD={HEAP_LIBRARY} libc_malloc_debug.so.0", "MALLOC_CHECK_=3"]
    command += [allocations, "exact_sizes", "aligned", "growing", "with_new"]
    profile = harness.snapshot(*HEAP, "--", *command)
    assert profile.stdout.splitlines()[-1].startswith("with_new")
    assert_heap(profile, profile.stdout)


@pytest.mark.parametrize("way", ["deep", "handle"])
def test_frees_that_go_round_the_library_are_seen(harness, build, plugin, way):
    profile = harness.snapshot(*HEAP, "--", build("binding"), way, plugin)
    copies = profile.where(lambda sample: "strdup" in sample.frames[-1].name)
    assert copies.sum("alloc_space") == pytest.approx(2000 * 50000, rel=0.02)
    assert not copies.sum("inuse_space")
    assert allocated_by(profile, "plugin_work").sum("inuse_space") == 3 * MIB * (way == "deep")


def test_jemalloc_that_is_bound_at_the_start(harness, build):
    flags = ["-rdynamic", "-Wl,-z,now,--no-as-needed", "-l:libjemalloc.so.2"]
    program = build("allocations", *flags, compiler="g++")
    profile = harness.snapshot(*HEAP, "--", program, "with_new", "with_mallocx")
    assert allocated_by(profile, "with_mallocx")
    assert_heap(profile, profile.stdout)


def test_an_allocator_that_calls_itself_counts_once(harness, build, allocations):
    preload = f"LD_PRELOAD={HEAP_LIBRARY} {build('allocator', '-shared', '-fPIC')}"
    profile = harness.snapshot(*HEAP, "--", "env", preload, allocations, "aligned")
    assert_heap(profile, profile.stdout)


def test_an_allocator_that_cannot_be_rebound_is_not_sampled(harness, build, allocations):
    """Its symbols share a page with its code."""
    allocator = build("allocator", "-shared", "-fPIC", "-Wl,-z,noseparate-code")
    command = ["--", "env", f"LD_PRELOAD={HEAP_LIBRARY} {allocator}", allocations]
    allowed = harness.snapshot(*HEAP, *command, "again")
    assert allocated_by(allowed, "early").sum("inuse_space") == 100 * MIB
    refused = harness.snapshot(*HEAP, *command, "hardening", "again")
    assert refused.stdout.startswith("early") and not allocated_by(refused, "early")
    assert "from seeing every free" in refused.stderr


@pytest.mark.parametrize(
    "ways",
    [["sandbox", "late", "launch"], ["half_raw_sandbox", "late"], ["refusing_sandbox", "halving"]],
    ids=lambda ways: ways[0],
)
def test_a_program_that_sandboxes_itself_is_not_killed(harness, allocations, ways):
    profile = harness.snapshot(*HEAP, "--", allocations, "early", *ways)
    assert profile.stdout.splitlines()[-1].startswith(ways[-1])
    assert profile.stderr.count(FILTERS) == 1
    assert profile.sum("alloc_space") == pytest.approx(100 * MIB, rel=0.02)
    assert not profile.sum("inuse_space")


def test_a_filter_that_refuses_notices_makes_no_leak_in_the_daemon(harness, allocations):
    ways = ["turn", "early", "refusing_sandbox", "halving", "turn"]
    process = harness.start(allocations, *ways, **PRELOADED)
    service = Service(harness, *HEAP, "-p", process.pid)
    take_turn(process, 2)
    service.wait_for_windows(2)
    assert service.stop().count(FILTERS) == 1
    assert not service.windows()[-1].sum("inuse_space")


@pytest.mark.parametrize(
    "ways",
    ["raw_sandbox late", "raw_sandbox launch", "raw_clock_sandbox late", "forbidden_call"],
)
def test_a_death_by_a_raw_filter_is_explained(harness, allocations, ways):
    command = ["sh", "-c", 'ulimit -c 0; echo $$; exec "$@"', "sh", allocations, *ways.split()]
    done = harness.run(LSPROFD, *HEAP, "-o", "heap.pb.gz", "--", *command)
    assert done.returncode in (-signal.SIGSYS, 128 + signal.SIGSYS)
    cause = f"process {int(done.stdout)} was killed by its seccomp filter, for a system call of"
    assert (cause in done.stderr) == (ways != "forbidden_call")


def test_a_program_built_against_musl_runs_as_without_the_library(harness, build):
    program = build("spin", compiler="musl-gcc")
    assert harness.run(program, 0.01, **PRELOADED).returncode == 0
    done = harness.run(LSPROFD, *HEAP, "--", program, 0.01)
    assert "against glibc" in done.stderr and "Error" not in done.stderr
