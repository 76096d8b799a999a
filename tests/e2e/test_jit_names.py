"""Generated code, named from perf maps and jitdump files."""

import os
import re
import struct
import time
from pathlib import Path

import pytest

from support.builder import BUILD, LSPROFD
from support.daemon import start_daemon, stop, wait_for_windows
from support.harness import OWN_NAMESPACE, children, counters, kibibytes, wait_for_sampling
from support.node import unknown_node

NOBODY = 65534
CHAIN = ["outer", "middle", "inner"]
NODE = """
function inner(n) { return (n * 3 + 1) & 0xffff; }
function middle(n) { return inner(n) ^ inner(n + 1); }
function outer() { let sum = 0; for (let i = 0; i < 1e5; i++) sum ^= middle(i); return sum; }
while (process.cpuUsage().user < 1e6) outer();
"""
DUMP_HEADER = struct.pack("<IIIIIIQQ", 0x4A695444, 1, 40, 0, 0, 1, 0, 0)


def record(kind, body):
    return struct.pack("<IIQ", kind, 16 + len(body), time.monotonic_ns()) + body


class Runtime:
    """It is process 1 of a container that has a /tmp of its own."""

    def __init__(self, harness, build):
        self.harness = harness
        self.process = harness.start(*OWN_NAMESPACE, build("jit", "-fno-omit-frame-pointer"))
        self.address, self.size = (int(word, 16) for word in self.process.stdout.readline().split())
        (self.pid,) = children(self.process.pid)
        self.map = Path(f"/proc/{self.pid}/root/tmp/perf-1.map")

    def do(self, command, value):
        print(command, value, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n"

    def line(self, name):
        return f"{self.address:x} {self.size:x} {name}\n"

    def load(self, address, index, name):
        numbers = struct.pack("<IIQQQQ", 1, 1, address, address, self.size, index)
        return record(0, numbers + name + bytes(1 + self.size))

    def append(self, text):
        with self.map.open("a", errors="surrogateescape") as file:
            file.write(text)

    def watch(self, *options, **settings):
        arguments = ["-F", 997, "-d", 100, "-p", self.pid, *options]
        self.snapshot = self.harness.start_snapshot(*arguments, **settings)
        wait_for_sampling(self.snapshot.pid)

    def finish(self):
        self.process.communicate("")
        self.snapshot.terminate()
        return self.harness.finish_snapshot(self.snapshot)


@pytest.fixture
def runtime(harness, build):
    return Runtime(harness, build)


def assert_named(profile, phase, name):
    generated = profile.through(phase).where(
        lambda s: any(f.mapping and f.mapping.path == "[jit]" for f in s.frames)
    )
    generated.assert_share(lambda s: s.after("main")[:3] == ["main", phase, name], 1)


@pytest.mark.parametrize(
    "program", [LSPROFD, BUILD / "sanitized/lsprofd-unconfined"], ids=["plain", "sanitized"]
)
def test_a_reused_address_has_the_name_of_its_time(runtime, program):
    runtime.append(runtime.line("older") + "no entry\n" + runtime.line("0x old <a b>"))
    runtime.watch(program=program)
    runtime.do("first", 0.3)
    time.sleep(1.5)
    runtime.append(runtime.line("new") + runtime.line("half a line")[:-3])
    runtime.do("second", 0.3)
    profile = runtime.finish()
    assert_named(profile, "first", "0x old <a b>")
    assert_named(profile, "second", "new")


def test_a_hostile_name_is_inert(runtime):
    runtime.append(runtime.line("a\udcff\x1b[2J</script>" + "x" * 9000))
    runtime.watch()
    runtime.do("first", 0.2)
    name = "a\ufffd\ufffd[2J</script>"
    assert_named(runtime.finish(), "first", name + "x" * (4096 - len(name.encode())))


def test_a_map_that_is_written_last(runtime):
    runtime.watch()
    runtime.do("first", 0.3)
    runtime.append(runtime.line("late"))
    runtime.do("second", 0)
    # The container's /tmp is gone by the time that the map is read.
    assert_named(runtime.finish(), "first", "late")


def test_a_method_in_a_map_of_another_moment_is_marked_and_counted(runtime):
    """The JVM has put a new method in the place of the one that ran, and then lists its code."""
    runtime.watch()
    runtime.do("first", 0.2)
    runtime.append(f"{runtime.address:#018x} {runtime.size:#018x} void Shop.later()\n")
    profile = runtime.finish()
    assert_named(profile, "first", "void Shop.later() [?]")
    assert profile.counters["jit_names_unverified"] > 0
    assert profile.stderr.count("shows only the moment") == 1


@pytest.mark.alone
def test_a_huge_map_is_read_as_it_grows_in_little_memory(harness, runtime, backend):
    runtime.append(runtime.line("old"))
    options = ["--interval", 0.5, "--helper-memory-limit", "16M", "-p", runtime.pid]
    daemon = start_daemon(harness, backend.url, *options)
    runtime.do("first", 1)
    wait_for_windows(backend, 1)
    before = kibibytes(daemon.pid, "RssAnon")
    for block in range(20):
        runtime.append("".join(f"{block:x}{n:06x}0 10 {'cold' * 21}\n" for n in range(110_000)))
    runtime.append(runtime.line("new"))
    assert runtime.map.stat().st_size > 200e6
    runtime.do("second", 5)
    assert kibibytes(daemon.pid, "RssAnon") < before + 8192
    counted = counters(stop(harness, daemon))
    names = {tuple(s.after("main")[1:3]) for profile in backend.series() for s in profile}
    assert ("second", "new") in names and ("second", "old") not in names
    assert counted["jit_reads"] <= len(backend.bodies) / 2 and counted["file_failures"] == 0


@pytest.mark.parametrize("kind", ["link", "hard link", "pipe", "other user's", "root's", "stale"])
def test_a_map_that_is_not_to_be_trusted_is_not_read(runtime, kind):
    runtime.append(runtime.line("secret"))
    other = runtime.map.with_name("other")
    if kind in ("link", "pipe"):
        runtime.map.rename(other)
        runtime.map.symlink_to("other") if kind == "link" else os.mkfifo(runtime.map)
    elif kind == "hard link":
        os.link(runtime.map, other)
    elif kind == "other user's":
        os.chown(runtime.map, NOBODY, NOBODY)
    elif kind == "root's":
        runtime.do("user", NOBODY)
    else:
        os.utime(runtime.map, (0, time.time() - 60))
    runtime.watch()
    runtime.do("first", 0.2)
    profile = runtime.finish()
    assert_named(profile, "first", "[jit]")
    assert profile.stderr.count("its perf map is a link") == (kind != "stale")


def test_a_jitdump_file_with_code_that_moves(runtime):
    dump = runtime.map.with_name("jit-1.dump")
    dump.write_bytes(DUMP_HEADER)
    load = runtime.load
    runtime.watch()
    runtime.do("map", "/tmp/jit-1.dump")
    held_back = load(runtime.address, 1, b"old") + load(0x1000, 2, b"moved") + record(9, b"other")
    runtime.do("first", 0.3)
    time.sleep(1.5)
    places = runtime.address, 0x1000, runtime.address
    held_back += record(1, struct.pack("<IIQQQQQ", 1, 1, *places, runtime.size, 2))
    runtime.do("second", 0.3)
    with dump.open("ab") as file:
        file.write(held_back + load(runtime.address, 3, b"too late"))
    profile = runtime.finish()
    assert_named(profile, "first", "old")
    assert_named(profile, "second", "moved")


def test_the_jitdump_file_of_another_process_is_not_read(runtime):
    """A fork inherits that of its parent."""
    runtime.map.with_name("jit-7.dump").write_bytes(
        DUMP_HEADER + runtime.load(runtime.address, 1, b"theirs")
    )
    runtime.do("map", "/tmp/jit-7.dump")
    runtime.watch()
    runtime.do("first", 0.2)
    assert_named(runtime.finish(), "first", "[jit]")


def test_check_gives_the_map_or_the_flags(harness, runtime):
    runtime.append(runtime.line("code"))
    assert "names     /tmp/perf-1.map" in harness.run(LSPROFD, "check", "-p", runtime.pid).stdout
    node = harness.start(*unknown_node(), "-e", "console.log(); for (;;);")
    node.stdout.readline()
    assert "run node with --perf-basic-prof" in harness.run(LSPROFD, "check", "-p", node.pid).stdout


def in_own_tmp(*command):
    """The working directory stays where it was, and so does a build folder below /tmp."""
    script = f"""exec 3<{BUILD}; mount -t tmpfs none /tmp; mkdir -p {BUILD}
        mount --no-canonicalize --bind /proc/self/fd/3 {BUILD}; exec "$@" 3<&-"""
    return ["unshare", "--mount", "sh", "-ec", script, "sh", *command]


def assert_callers(profile, *, least_whole):
    """The programs spend their time in short calls of outer, middle and inner, in that order."""

    def chain(sample):
        return re.findall(r"\b(outer|middle|inner)\b", " ".join(sample.user))

    hot = profile.where(lambda sample: chain(sample)[-1:] in (["middle"], ["inner"]))
    assert hot.total > profile.total / 4, profile.commonest()
    hot.assert_whole(least_whole)
    whole = hot.where(lambda sample: sample.is_whole)
    whole.assert_share(lambda s: chain(s) == CHAIN[: CHAIN.index(chain(s)[-1]) + 1], 1)


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node(harness, flag):
    node = [*unknown_node(), flag, "--no-turbo-inlining", "--interpreted-frames-native-stack"]
    profile = harness.snapshot("--", *in_own_tmp(*node, "-e", NODE))
    assert_callers(profile, least_whole=0.95)
    assert not profile.counters["jit_names_unverified"]
