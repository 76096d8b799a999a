"""Heaps, against what the program has counted itself."""

import os
import re
import shutil
import signal
import time

import pytest

from support import profiles
from support.builder import LSPROFD
from support.harness import kibibytes, wait_for_sampling
from support.heaps import HEAP, MIB, PRELOADED, preloaded, take_turn
from support.interpreters import ALL, DEBIAN_PYTHON
from support.kinds import HEAP_LIBRARY, INTERVAL, WAYS, allocated_by, assert_heap
from support.service import Service


@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_allocated_and_leaked_bytes(harness, allocations, allocator):
    before = ["env", f"LD_PRELOAD={allocator}"]
    profile = harness.snapshot(*HEAP, "--", allocations, *WAYS, before=before)
    names = [name for name, _ in profile.types]
    assert names == ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]
    assert (profile.default_type, profile.period) == ("inuse_space", INTERVAL)
    assert profile.period_type == ("space", "bytes") and "ERROR" not in profile.stderr
    assert_heap(profile, profile.stdout)
    assert bool(allocated_by(profile, "with_mallocx")) == bool(allocator)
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
    environment = preloaded("2 apples")
    done = harness.run(allocations, "early", **environment)
    assert done.returncode == 0 and "bad LSPROFD_HEAP_INTERVAL" in done.stderr


def test_what_short_processes_leak_adds_up(harness, allocations):
    loop = f"for i in $(seq 60); do {allocations} large_blocks; sleep 0.02; done"
    own = allocated_by(harness.snapshot(*HEAP, "--", "sh", "-c", loop), "large_blocks")
    assert own.sum("inuse_space") == 60 * (3 * MIB + 600001)


# lsprofd learns the interpreter meanwhile. CPU time keeps pace with that on a busy machine.
WARM_UP = """
import time
def warm_up():
    for step in range(1, 9):
        bytearray(2 ** 20)
        while time.process_time() < step / 10: pass
warm_up()
"""


FREED_AT_EXIT = "Python frees its objects as it exits"


def test_python_frames(harness):
    script = f"{WARM_UP}def hoard(): kept.append(bytearray(2 ** 20))\nkept = []\n"
    script += "for _ in range(150): hoard(); time.sleep(0.002)"
    profile = harness.snapshot(*HEAP, "--", *DEBIAN_PYTHON.command, "-c", script)
    assert profile.through("hoard").sum("alloc_space") == pytest.approx(150 * MIB, rel=0.02)
    assert profile.sum("alloc_space") == pytest.approx(158 * MIB, rel=0.05)
    assert FREED_AT_EXIT in profile.stderr


PYTHON_ON_MALLOC = {"LSPROFD_HEAP_PYTHON": "1"}
SMALL_OBJECTS = """
import os, sys, time
def hoard(): kept.extend(f"{i:0100}" for i in range(20000))
kept = []
for _ in range(20): hoard(); time.sleep(0.02)
print(sum(map(sys.getsizeof, kept)), flush=True)
os._exit(0)
"""


def test_the_small_objects_of_python_are_seen(harness):
    script = WARM_UP + SMALL_OBJECTS
    command = [*DEBIAN_PYTHON.command, "-I", "-c", script]
    profile = harness.snapshot(*HEAP, "--heap-interval", "32K", "--", *command)
    # Two in five samples stay, so the sum is good to 1.2 MB. The list and padding add 5 MB.
    size = int(profile.stdout)
    assert size - 2 * MIB < profile.through("hoard").sum("inuse_space") < size + 12 * MIB
    assert FREED_AT_EXIT not in profile.stderr


@pytest.mark.parametrize("python", [p for p in ALL if p.language == "python"], ids=lambda p: p.name)
def test_every_python_runs_with_its_objects_on_malloc(harness, python):
    """A free-threaded one must keep its own allocator."""
    script = "import sys; print(sys.getallocatedblocks() == 0, 't' in sys.abiflags)"
    done = harness.run(*python.command, "-c", script, env=PRELOADED["env"] | PYTHON_ON_MALLOC)
    assert done.stdout in ("True False\n", "False True\n"), done.stderr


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


def test_one_process_cannot_fill_the_table_and_its_excess_is_counted(harness, allocations):
    options = ["--memory-limit", f"{32 + os.cpu_count()}M", "--heap-interval", "4K"]
    script = f"{{ read line <hog; {allocations} late >&2; }} | {allocations} multitude turn >hog"
    os.mkfifo(harness.directory / "hog")
    profile = harness.snapshot(*HEAP, *options, "--", "sh", "-c", script)
    assert allocated_by(profile, "late").sum("inuse_space") == 40 * MIB
    untracked = profile.counters["allocations_untracked"]
    assert 1000 < untracked < 10000 and profile.stderr.count("too many sampled allocations") == 1
    hog = profile.where(pid=allocated_by(profile, "multitude")[0].labels["pid"])
    assert allocated_by(hog, "[not tracked]").sum("inuse_space") >= untracked * 4096 * 0.99
    assert hog.sum("inuse_space") == pytest.approx(20000 * 4096, rel=0.01)


def test_a_full_ring_loses_no_free(harness, allocations):
    environment = preloaded("4k")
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


def resident_shown(text):
    return float(re.search(r"in use of ([\d.]+) ?MiB resident", text)[1]) * MIB


def test_reports_set_the_heap_beside_the_resident_size(harness, allocations):
    """All but a little of that size comes after the last sample."""
    process = harness.start(allocations, "early", "mapping", "late", "turn")
    process.stdout.readline(), process.stdout.readline()
    resident = pytest.approx(kibibytes(process.pid, "VmRSS") * 1024, rel=0.1)
    profile = harness.snapshot(*HEAP, "--", allocations, "early", "late", "mapping")
    assert resident_shown(profile.stderr.splitlines()[-1]) == resident
    for form in ("top", "annotate", "flamegraph"):
        done = harness.run(LSPROFD, "report", "-f", form, "-o", "-", profile.path)
        assert resident_shown(done.stdout) == resident, form


def test_the_heap_of_a_killed_process_is_in_history(harness, allocations):
    ways = ["turn", "early", "turn", "late", "mapping", "dying"]
    victim = harness.start(allocations, *ways, **PRELOADED)
    survivor = harness.start(allocations, "turn", "large_blocks", "mapping", "turn", **PRELOADED)
    service = Service(harness, *HEAP, "-p", victim.pid, "-p", survivor.pid)
    take_turn(survivor), take_turn(victim)
    service.wait_for_windows(2)
    victim.communicate("\n")
    service.wait_for_windows(3)
    service.stop()

    windows = [window.where(pid=victim.pid) for window in service.windows()]
    death = [window for window in windows if window][-1]
    assert not windows[-1] and death.label_values("killed_by") == {"SIGKILL"}
    assert [allocated_by(death, name).sum("inuse_space") for name in ("early", "late")] == [
        100 * MIB,
        40 * MIB,
    ]
    assert sum(bool(window.where(killed_by="SIGKILL")) for window in windows) == 1

    report = [LSPROFD, "report", "--state-dir", service.state, *HEAP]
    text = harness.run(*report, "--select", f"pid={victim.pid}").stdout
    assert re.search(r"\b140\.\d+ ?MiB in use of .* resident, with 1 killed process", text)
    assert 64 * MIB < resident_shown(text) < 80 * MIB
    text = harness.run(*report, "--select", "killed_by=").stdout
    resident = kibibytes(survivor.pid, "VmRSS") * 1024
    assert resident_shown(text) == pytest.approx(resident, rel=0.02)


def test_the_daemon_does_not_add_up_short_processes(harness, allocations):
    loop = f"read line; for i in $(seq 20); do {allocations} early; done >/dev/null"
    process = harness.start("sh", "-c", loop, **PRELOADED)
    service = Service(harness, *HEAP, "-p", process.pid)
    process.communicate("\n")
    service.wait_for_windows(2)
    service.stop()
    windows = [allocated_by(window, "early") for window in service.windows()]
    assert sum(window.sum("alloc_space") for window in windows) == 2000 * MIB
    assert max(window.sum("inuse_space") for window in windows) <= 200 * MIB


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
    done = harness.run(LSPROFD, *HEAP, "--", build("spin", "-static"), 0.01)
    assert done.returncode == 125 and "must be linked dynamically" in done.stderr

    profile = harness.snapshot_in_namespace("", *HEAP, "-d", 0.2)
    assert not profile and "Environment=LD_PRELOAD=" in profile.stderr

    later = ["env", f"LD_PRELOAD=libjemalloc.so.2:{HEAP_LIBRARY}", allocations, "early"]
    assert "does not come through" in harness.snapshot(*HEAP, "--", *later).stderr

    alone = shutil.copy(LSPROFD, harness.directory)
    done = harness.run(alone, *HEAP, "--", "true")
    assert done.returncode == 125 and "liblsprofd-heap.so: No such file" in done.stderr
