"""Heaps, against what the program has counted itself."""

import os
import shutil
import signal
import time

import pytest

from support import profiles
from support.builder import LSPROFD
from support.harness import wait_for_sampling
from support.interpreters import DEBIAN_PYTHON
from support.kinds import HEAP_LIBRARY, INTERVAL, WAYS, allocated_by, assert_heap
from support.service import Service

HEAP = ["--profile", "heap"]
PRELOADED = {"env": os.environ | {"LD_PRELOAD": str(HEAP_LIBRARY)}}
MIB = 2**20


def take_turn(process, lines=1):
    process.stdin.write("\n")
    process.stdin.flush()
    return "".join(process.stdout.readline() for _ in range(lines))


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_allocated_and_leaked_bytes(harness, allocations, allocator):
    before = ["env", f"LD_PRELOAD={allocator}"]
    profile = harness.snapshot(*HEAP, "--", allocations, *WAYS, before=before)
    names = [name for name, _ in profile.types]
    assert names == ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]
    assert (profile.default_type, profile.period) == ("inuse_space", INTERVAL)
    assert profile.period_type == ("space", "bytes") and "ERROR" not in profile.stderr
    assert_heap(profile, profile.stdout)
    assert len(allocated_by(profile, "in_child").label_values("pid")) == 1
    assert all(any(sample.values.values()) for sample in profile)

    large, failing = (allocated_by(profile, name) for name in ("large_blocks", "failing"))
    assert (large.sum("inuse_space"), large.sum("inuse_objects")) == (3 * MIB + 600001, 2)
    assert (failing.sum("alloc_space"), failing.sum("inuse_space")) == (3 * MIB, MIB)
    assert "allocated, " in profile.stderr.splitlines()[-1]


def test_the_interval_can_be_chosen(harness, allocations):
    profile = harness.snapshot(*HEAP, "--heap-interval", "64K", "--", allocations, "with_new")
    assert profile.period == 65536
    assert profile.counters["samples"] == pytest.approx(305536000 / 65536, rel=0.1)
    assert_heap(profile, profile.stdout, 65536)
    environment = {"env": PRELOADED["env"] | {"LSPROFD_HEAP_INTERVAL": "2 apples"}}
    done = harness.run(allocations, "early", **environment)
    assert done.returncode == 0 and "bad LSPROFD_HEAP_INTERVAL" in done.stderr


def test_what_short_processes_leak_adds_up(harness, allocations):
    loop = f"for i in $(seq 60); do {allocations} large_blocks; sleep 0.02; done"
    own = allocated_by(harness.snapshot(*HEAP, "--", "sh", "-c", loop), "large_blocks")
    assert own.sum("inuse_space") == 60 * (3 * MIB + 600001)


def test_python_frames(harness):
    script = "import time\ndef hoard(): kept.append(bytearray(2 ** 20))\nkept = []\n"
    script += "for _ in range(150): hoard(); time.sleep(0.01)"
    profile = harness.snapshot(*HEAP, "--", *DEBIAN_PYTHON.command, "-c", script)
    assert profile.through("hoard").sum("alloc_space") > 50 * MIB
    assert profile.sum("alloc_space") == pytest.approx(150 * MIB, rel=0.05)


@pytest.mark.parametrize("flags", [[], ["-static-libstdc++"]], ids=["shared", "static"])
def test_cxx_that_a_program_in_c_loads_late(harness, build, flags):
    library = build("allocations", "-shared", "-fPIC", *flags, compiler="g++")
    script = f"import ctypes; them = ctypes.CDLL('{library}'); them.with_new(); them.failing()"
    profile = harness.snapshot(*HEAP, "--", *DEBIAN_PYTHON.command, "-c", script)
    assert profile.through("with_new").sum("alloc_space") == pytest.approx(305536000, rel=0.01)
    assert profile.through("failing").sum("inuse_space") == MIB


def test_what_is_older_than_the_profile_is_marked(harness, allocations):
    process = harness.start(allocations, "early", "turn", "late", "halving", "turn", **PRELOADED)
    process.stdout.readline()
    snapshot = harness.start_snapshot(*HEAP, "-d", 60, "-p", process.pid)
    wait_for_sampling(snapshot.pid)
    take_turn(process, 2)
    snapshot.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(snapshot)
    late, older = allocated_by(profile, "late"), allocated_by(profile, "[not tracked]")
    assert (late.sum("alloc_space"), late.sum("inuse_space")) == (40 * MIB, 20 * MIB)
    assert older.sum("inuse_space") == pytest.approx(50 * MIB, abs=2 * INTERVAL)
    assert older.label_values("pid") == {process.pid} and not older.sum("alloc_space")


def test_a_full_table_is_counted(harness, allocations):
    limit = f"{32 + os.cpu_count()}M"
    options = ["--memory-limit", limit, "--heap-interval", "4K"]
    profile = harness.snapshot(*HEAP, *options, "--", allocations, "multitude")
    untracked = profile.counters["allocations_untracked"]
    assert 1000 < untracked < 10000 and profile.stderr.count("too many sampled allocations") == 1
    assert allocated_by(profile, "[not tracked]").sum("inuse_space") >= untracked * 4096 * 0.99
    assert profile.sum("inuse_space") == pytest.approx(20000 * 4096, rel=0.01)


def test_a_full_ring_loses_no_free(harness, allocations):
    environment = {"env": PRELOADED["env"] | {"LSPROFD_HEAP_INTERVAL": "4k"}}
    ways = ["late", "turn", "small_churn", "early", "halving", "turn"]
    process = harness.start(allocations, "turn", *ways, **environment)
    snapshot = harness.start_snapshot(*HEAP, "-d", 60, "-p", process.pid)
    wait_for_sampling(snapshot.pid)
    take_turn(process)
    snapshot.send_signal(signal.SIGSTOP)
    take_turn(process, 3)
    snapshot.send_signal(signal.SIGCONT)
    snapshot.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(snapshot)
    assert profile.counters["samples_lost"] > 1000
    assert profile.sum("alloc_space") == pytest.approx(462000000 + 140 * MIB, rel=0.001)
    assert profile.sum("inuse_space") == pytest.approx(70 * MIB, abs=MIB / 8)


def test_each_window_has_all_that_is_in_use(harness, allocations):
    ways = ["turn", "early", "turn", "late", "turn", "halving", "turn"]
    process = harness.start(allocations, *ways, **PRELOADED)
    service = Service(harness, *HEAP, "-p", process.pid)
    for _ in range(3):
        take_turn(process)
        service.wait_for_windows(3)
    until = time.time()
    process.communicate("\n")
    service.wait_for_windows(3)
    service.stop()

    windows = service.windows()
    levels = [
        tuple(allocated_by(window, name).sum("inuse_space") // MIB for name in ("early", "late"))
        for window in windows
    ]
    assert min(map(levels.count, [(100, 0), (100, 40), (50, 20)])) >= 1 and levels[-1] == (0, 0)
    assert sum(allocated_by(window, "early").sum("alloc_space") for window in windows) == 100 * MIB
    assert allocated_by(windows[levels.index((50, 20))], "early")[0].is_whole

    for path in (window.path for window in windows if window.time + window.duration > until * 1e9):
        path.unlink()
    done = harness.run(LSPROFD, "report", "--state-dir", service.state, *HEAP, "-o", "all.pb.gz")
    assert done.returncode == 0, done.stderr
    early = allocated_by(profiles.load(harness.directory / "all.pb.gz"), "early")
    assert (early.sum("alloc_space"), early.sum("inuse_space")) == (100 * MIB, 50 * MIB)


def test_a_program_that_sandboxes_itself_is_not_killed(harness, allocations):
    profile = harness.snapshot(*HEAP, "--", allocations, "early", "sandbox", "late", "launch")
    assert profile.stdout.endswith("launched\n")
    assert profile.stderr.count("filter its own system calls") == 1
    assert profile.sum("alloc_space") == pytest.approx(100 * MIB, rel=0.02)
    assert not profile.sum("inuse_space")


def test_a_service_with_nothing_in_use_keeps_its_name_when_pushed(harness, allocations, backend):
    script = f"exec {allocations} small_churn >/dev/null"
    options = ["--url", backend.url, "--heap-interval", "16M"]
    profile = harness.snapshot(*HEAP, *options, "--", "sh", "-c", script)
    pushed = {one.labels["service_name"]: one.sum("alloc_space") for one in backend.series()}
    assert pushed["allocations"] == profile.where(comm="allocations").sum("alloc_space")


def test_a_storm_of_large_allocations_is_thinned(harness, allocations):
    profile = harness.snapshot(*HEAP, "--", allocations, "storm")
    assert profile.counters["samples"] < 20000 + 4500 * profile.duration / 1e9
    assert profile.sum("alloc_objects") == pytest.approx(2 * MIB, rel=0.2)


def test_false_claims_leave_room_for_true_ones(harness, allocations):
    profile = harness.snapshot(*HEAP, "--", allocations, "lies", "early")
    assert profile.counters["allocations_refused"] > 900
    assert allocated_by(profile, "early").sum("alloc_space") == 100 * MIB


def test_a_program_without_the_library_is_told_how(harness, build, allocations):
    process = harness.start(allocations, "turn")
    done = harness.run(LSPROFD, *HEAP, "-d", 1, "-p", process.pid)
    assert done.returncode == 1 and f"Environment=LD_PRELOAD={HEAP_LIBRARY} " in done.stderr

    done = harness.run(LSPROFD, *HEAP, "--", build("spin", "-static"), 0.01)
    assert done.returncode == 125 and "must be linked dynamically" in done.stderr

    profile = harness.snapshot_in_namespace("", *HEAP, "-d", 0.2)
    assert not profile and "Environment=LD_PRELOAD=" in profile.stderr

    later = ["env", f"LD_PRELOAD=libjemalloc.so.2:{HEAP_LIBRARY}", allocations, "early"]
    assert "does not come through" in harness.snapshot(*HEAP, "--", *later).stderr

    alone = shutil.copy(LSPROFD, harness.directory)
    done = harness.run(alone, *HEAP, "--", "true")
    assert done.returncode == 125 and "liblsprofd-heap.so: No such file" in done.stderr
