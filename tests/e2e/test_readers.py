"""What reading files may take from the host: its mounts, its memory and its samples' time."""

import shutil
import statistics
import time

import pytest

from support import helpers
from support.builder import BUILD
from support.harness import shell, wait_for_sampling
from support.inlined import assert_lines
from support.node import unknown_node

CHAIN = ["main", "a", "b", "c"]
WITHOUT_ADMIN = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]
HOT_NODE = "(function hot() { while (process.cpuUsage().user < 1e6); })()"
UNMOUNTER = """
import ctypes, shutil, subprocess, sys, time
libc = ctypes.CDLL(None)
input()
for _ in range(5):
    assert libc.mount(b"none", b"disk", b"tmpfs", 0, None) == 0
    subprocess.run([shutil.copy(sys.argv[1], "disk"), "0.25"])
    exited, tries = time.monotonic(), 1
    while libc.umount(b"disk"):
        time.sleep(0.005)
        tries += 1
    print(tries, time.monotonic() - exited, flush=True)
print("done", flush=True)
input()
"""


@pytest.mark.parametrize("before", [[], WITHOUT_ADMIN], ids=["by a clone", "by closing"])
@pytest.mark.alone
def test_a_mount_is_free_when_its_program_has_exited(harness, build, before):
    (harness.directory / "disk").mkdir()
    program = build("inlined", "-g")
    user = harness.start("unshare", "--mount", "/usr/bin/python3", "-c", UNMOUNTER, program)
    lsprofd = harness.start_snapshot("-F", 997, "-d", "1h", "-p", user.pid, before=before)
    wait_for_sampling(lsprofd.pid)
    print(file=user.stdin, flush=True)
    rounds = [line.split() for line in iter(user.stdout.readline, "done\n")]
    lsprofd.terminate()
    profile = harness.finish_snapshot(lsprofd)
    assert_lines(profile)
    profile.where(comm="inlined").assert_whole()
    if before:
        assert statistics.median(float(seconds) for _, seconds in rounds) < 0.2, rounds
    else:
        assert [tries for tries, _ in rounds] == ["1"] * 5


@pytest.mark.alone
def test_readers_share_one_limit_on_memory(harness, build):
    """One of these fits in the limit, and two do not."""
    program, limit = build("large_code", "-DFUNCTIONS=64000"), 128
    copies = [shutil.copy(program, harness.directory / name) for name in ("one", "two")]
    script = f"read go; {' & '.join(shell(copy, 'wander', 0.1) for copy in copies)}; wait"
    lsprofd = harness.start_snapshot("--helper-memory-limit", f"{limit}M", "--", "sh", "-c", script)
    print(file=lsprofd.stdin, flush=True)
    most = 0
    while lsprofd.poll() is None:
        readers = helpers.named(lsprofd.pid, "lsprofd-reader")
        most = max(most, sum(helpers.resident_kibibytes(pid) for pid in readers) / 1024)
        time.sleep(0.005)
    profile = harness.finish_snapshot(lsprofd)
    assert limit / 2 < most < 1.1 * limit
    assert profile.stderr.count("cannot read") == profile.stderr.count("it will be tried again")
    for name in ("one", "two"):
        profile.where(comm=name).assert_chain("main", "wander", least=0.9, at_least_samples=30)


@pytest.mark.parametrize("before", [[], WITHOUT_ADMIN], ids=["by a clone", "by closing"])
@pytest.mark.alone
def test_a_perf_maps_mount_is_free_when_its_process_has_exited(harness, before):
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
    node = shell(*unknown_node(), *flags, "-e", HOT_NODE)
    # The checkout may be below /tmp.
    node = node.replace(str(BUILD), "/proc/self/fd/3")
    script = f"""cd /; exec 3<{BUILD}; mount -t tmpfs none /tmp; read go; (cd /tmp; exec {node})
        exited=$(date +%s.%N)
        until umount /tmp 2>/dev/null; do sleep 0.02; done; echo $exited $(date +%s.%N); read go"""
    user = harness.start("unshare", "--mount", "sh", "-ec", script)
    lsprofd = harness.start_snapshot("-F", 499, "-d", "1h", "-p", user.pid, before=before)
    wait_for_sampling(lsprofd.pid)
    print(file=user.stdin, flush=True)
    exited, unmounted = map(float, user.stdout.readline().split())
    lsprofd.terminate()
    profile = harness.finish_snapshot(lsprofd)
    assert unmounted - exited < 1
    assert profile.where(lambda s: any("hot" in name for name in s.user)).total > 200
