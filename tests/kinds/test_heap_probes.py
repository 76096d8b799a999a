"""The heap of a running process without the library, against what it has counted itself."""

import re
import shutil
import signal
from pathlib import Path

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.harness import children, wait_until
from support.heaps import HEAP, preloaded
from support.interpreters import DEBIAN_PYTHON
from support.kinds import HEAP_LIBRARY, allocated_by, assert_exact_heap, told
from support.service import Service

EVERY_BYTE = ["--heap-interval", 1]
C_WAYS = ["plain 32", "zeroed 32", "resized 32", "aligned 24", "threaded 8"]
ESCAPES = ["throwing 6", "jumping 6", "switching 6"]
WITH_CXX = ["-fno-builtin", "-fsized-deallocation", WORKLOADS / "unprepared.cc", "-lstdc++"]
LIBRARIES = {
    "jemalloc": "libjemalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "mimalloc": "libmimalloc.so",
}


@pytest.fixture
def program(build):
    return build("unprepared", *WITH_CXX)


def started(harness, *command, **options):
    process = harness.start(*command, **options)
    assert process.stdout.readline() == "ready\n", process.stderr.read()
    return process


def asked(process, *ways):
    answers = ""
    for way in ways:
        print(way, file=process.stdin, flush=True)
        answers += process.stdout.readline()
    return answers


def probing(harness, pid, *options):
    snapshot = harness.start_snapshot(*HEAP, "-d", 200, "-p", pid, *options)
    snapshot.first_line = snapshot.stderr.readline()
    assert "probes its allocator" in snapshot.first_line
    return snapshot


def ended(harness, snapshot):
    snapshot.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(snapshot)
    assert "stopped after" not in profile.stderr
    return profile


def breakpoints(pid):
    """How many bytes of the process's libc differ from the file."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    *numbers, path = re.search(r"(\w+)-(\w+) r-xp (\w+) .* (/.*/libc\.so\.6)", maps).groups()
    start, end, offset = (int(number, 16) for number in numbers)
    with open(f"/proc/{pid}/mem", "rb") as memory:
        memory.seek(start)
        code = memory.read(end - start)
    original = Path(path).read_bytes()[offset : offset + len(code)]
    return 0 if code == original else sum(map(int.__ne__, code, original))


@pytest.mark.parametrize("allocator", ["glibc", *LIBRARIES, "static", "musl", "static musl"])
def test_each_allocation_counts_once(harness, build, allocator):
    """Exceptions, longjmp and fibers leave the allocator in the middle of a call."""
    ways, flags = [*C_WAYS], ["-static"] * ("static" in allocator)
    if "musl" in allocator:
        program = build("unprepared", "-fno-builtin", *flags, compiler="musl-gcc")
    else:
        program = build("unprepared", *WITH_CXX, *flags)
        # Debian's mimalloc aborts where it should throw.
        ways = [*ESCAPES * (allocator != "mimalloc"), "with_new 16", *ways]
    library = LIBRARIES.get(allocator, "")
    process = started(harness, "env", f"LD_PRELOAD={library}", program)
    snapshot = probing(harness, process.pid, *EVERY_BYTE)
    assert library.partition(".so")[0] in snapshot.first_line
    answers = asked(process, *ways)
    assert_exact_heap(ended(harness, snapshot), answers, len(ways))
    assert harness.finish(process).returncode == 0


def test_the_default_interval_and_the_cost(harness, program):
    process = started(harness, program)
    snapshot = probing(harness, process.pid)
    answers = told(asked(process, "small 400", "timed 600"))
    profile = ended(harness, snapshot)
    # There are 98 samples, give or take 9.
    assert profile.period == 4096
    assert allocated_by(profile, "small").sum("inuse_space") == pytest.approx(400000, rel=0.45)
    cost, hits = re.search(r"about (\S+) ms .* (\d+) hits", profile.stderr).groups()
    assert int(hits) == pytest.approx(3 * 600 + 2 * 400, abs=50)
    assert float(cost) * 1e6 > answers["timed"][0] / 2


def test_a_process_in_a_container_and_no_other(harness, program):
    """Its allocator's file has no path outside."""
    libc = re.search(r"/.*/libc\.so\.6", Path("/proc/self/maps").read_text())[0]
    script = (
        f"mkdir own; mount -t tmpfs none own; cp {libc} own; LD_LIBRARY_PATH=own exec {program}"
    )
    namespaces = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--kill-child"]
    process, other = started(harness, *namespaces, "sh", "-ec", script), started(harness, program)
    (inner,) = children(process.pid)
    assert "/own/libc.so.6" in Path(f"/proc/{inner}/maps").read_text()
    snapshot = probing(harness, inner, *EVERY_BYTE)
    answers = asked(process, "plain 32")
    asked(other, "plain 32")
    assert_exact_heap(ended(harness, snapshot), answers, 1)


def test_a_busy_process_is_let_go(harness, program):
    process = started(harness, program)
    assert asked(process, "busy 0") == "ready\n"
    profile = harness.snapshot(*HEAP, "-d", 200, "-p", process.pid)
    assert "would slow it by more than a tenth" in profile.stderr
    assert "--profile memory" in profile.stderr
    assert process.stdout.readline().startswith("busy ") and not breakpoints(process.pid)
    cost = float(re.search(r"about (\S+) ms", profile.stderr)[1])
    # It includes the hits until the probes are out, which takes longer on a busy host.
    assert 20 <= cost < 400


def test_what_was_measured_before_the_stop_is_kept(harness, program):
    process = started(harness, program)
    snapshot = probing(harness, process.pid, *EVERY_BYTE)
    answers = asked(process, "plain 32")
    asked(process, "busy 0")
    profile = harness.finish_snapshot(snapshot)
    assert "more than a tenth" in profile.stderr
    assert_exact_heap(profile, answers, 1)


def test_nothing_stays_in_other_processes_or_after_a_kill(harness, program):
    process, other = started(harness, program), started(harness, program)
    snapshot = probing(harness, process.pid)
    probes = breakpoints(process.pid)
    assert probes and not breakpoints(other.pid)
    # After the second fork the probes are of another kind, which leave a child where it hits them.
    for _ in range(3):
        child = int(told(asked(process, "forking 0"))["forking"][0])
        wait_until(lambda child=child: breakpoints(child) <= probes - 3)
    assert breakpoints(process.pid) == probes
    snapshot.kill()
    wait_until(lambda: not breakpoints(process.pid) and not breakpoints(child), 120)
    assert told(asked(process, "throwing 3"))["throwing"] == [2100, 3, 2100]


def test_an_exec_ends_the_probes(harness, program):
    process = started(harness, program)
    snapshot = probing(harness, process.pid)
    assert asked(process, "replaced 0") == "ready\n"
    assert "has started another program" in harness.finish_snapshot(snapshot).stderr
    assert not breakpoints(process.pid)


def test_go_with_c(harness, build):
    process = started(harness, build.go(CGO_ENABLED="1"), "leak", 200)
    snapshot = probing(harness, process.pid)
    assert asked(process, "") == "ready\n"
    own = allocated_by(ended(harness, snapshot), "c_leaks").through("main.leakDeeper")
    assert (own.sum("alloc_space"), own.sum("inuse_space")) == (20 * 30000, 10 * 30000)
    assert asked(process, "") == "ready\n"


PYTHON = """
import sys, time
def hoard(): kept.append(bytearray(2 ** 20))
kept = []
print("ready", flush=True)
for line in sys.stdin:
    for _ in range(10): hoard(); time.sleep(0.02)
    print("done", flush=True)
"""


def test_python_frames(harness):
    process = started(harness, *DEBIAN_PYTHON.command, "-c", PYTHON)
    snapshot = probing(harness, process.pid)
    asked(process, "")
    own = ended(harness, snapshot).through("hoard")
    assert own.sum("inuse_space") == pytest.approx(10 * 2**20, rel=0.01)


def test_a_process_with_the_library_is_not_probed(harness, program):
    process, other = started(harness, program, **preloaded("1")), started(harness, program)
    snapshot = probing(harness, f"{process.pid},{other.pid}", *EVERY_BYTE)
    answers = asked(process, "plain 32") + asked(other, "zeroed 32")
    assert not breakpoints(process.pid) and breakpoints(other.pid)
    assert_exact_heap(ended(harness, snapshot), answers, 2)


def test_without_an_allocator(harness, build):
    program = shutil.copy(build("unprepared", *WITH_CXX, "-static"), harness.directory)
    assert harness.run("strip", program).returncode == 0
    done = harness.run(LSPROFD, *HEAP, "-d", 1, "-p", started(harness, program).pid)
    assert done.returncode == 1 and "no allocator was found" in done.stderr
    assert f"Environment=LD_PRELOAD={HEAP_LIBRARY} " in done.stderr


def test_the_daemon_never_probes(harness, program):
    process = started(harness, program)
    Service(harness, *HEAP, "-p", process.pid).wait_for_metric("windows_total", bool)
    assert not breakpoints(process.pid)
