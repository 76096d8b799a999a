"""Go programs have the callers that Go's own profiler shows."""

import re
import struct

import pytest

from support import profiles
from support.heaps import HEAP
from support.symbolizers import output

MAIN = ["runtime.goexit", "runtime.main", "main.main"]
CGO = {"CGO_ENABLED": "1"}
BUILDS = {
    "plain": ([], {}),
    "stripped": (["-ldflags=-s -w"], {}),
    "stripped-pie": (["-ldflags=-s -w", "-buildmode=pie"], {}),
    "cgo-stripped": (["-ldflags=-s -w"], CGO),
    "cgo-stripped-pie": (["-ldflags=-s -w", "-buildmode=pie"], CGO),
}


@pytest.mark.parametrize("name", BUILDS)
def test_every_kind_of_build(harness, build, name):
    flags, environment = BUILDS[name]
    profile = harness.snapshot("--", build.go(*flags, **environment), "mixed", 1)
    profile.assert_whole()
    profile.assert_chain(*MAIN, "main.mixed")


def test_calls_into_c_and_back(harness, build):
    program = build.go(**CGO)
    into_c = ["main._Cfunc_c_outer", "runtime.cgocall", "runtime.asmcgocall", "c_outer", "c_leaf"]
    harness.snapshot("--", program, "call_c", 1).assert_chain(*MAIN, "main.callC", *into_c)

    profile = harness.snapshot("--", program, "call_back", 1.5)
    profile.assert_chain("main.calledBack", *into_c, least=0.98)
    profile.assert_chain("main.calledBack", "main.goLeaf")
    profile.through("main.calledBack").assert_share(
        lambda s: s.user[:4] == [*MAIN, "main.callBack"] and "c_calls_back" in s.user, 0.98
    )


@pytest.mark.parametrize(
    ("mode", "flags"), [("c-shared", []), ("c-archive", ["-fno-omit-frame-pointer"])]
)
def test_a_library_has_its_callers_in_c(harness, build, mode, flags):
    library = build.go(f"-buildmode={mode}", folder="go_library", **CGO)
    profile = harness.snapshot("--", build("go_host", library, *flags), 0.4).through("main.work")
    ours = {"main", "search", "refine", "Score", "main.Score", "relay", "main.work"}

    def has_its_callers(sample):
        first = ["main"] * (sample.labels["tid"] == sample.labels["pid"])
        first += ["search", "Score", "main.Score"]
        again = [*first, "relay", "refine", "Score", "main.Score"]
        found = [name for name in sample.user if name in ours]
        return sample.is_whole and found in ([*first, "main.work"], [*again, "main.work"])

    profile.assert_share(has_its_callers, 0.98)
    assert len(profile.through("refine").label_values("tid")) == 2
    assert profile.through("refine").total > profile.total / 4


def test_the_first_allocations_in_c_have_their_callers_in_go(harness, build):
    """They come with copies of the stacks, which must include the goroutine's."""
    library = build.go("-buildmode=c-shared", folder="go_library", **CGO)
    for command, chain in [
        ([build.go(**CGO), "malloc", 0.2], [*MAIN, "main.malloc", "c_allocates"]),
        ([build("go_host", library), 0.02], ["search", "Score", "main.Score", "relay", "refine"]),
    ]:
        profile = harness.snapshot(*HEAP, "--", *command)
        assert profile.counters["samples_copied"] and profile.through(chain[-1])
        for sample in profile.through(chain[-1]):
            assert sample.is_whole and [name for name in sample.user if name in chain] == chain


def test_in_vfork(harness, build):
    profile = harness.snapshot("--", build.go(), "spawn", 0.2).through("syscall.rawVforkSyscall")
    profile.assert_share(lambda s: s.user[:5] == [*MAIN, "main.spawn", "syscall.ForkExec"], 0.9, 3)


def test_pointers_that_only_their_relocations_have(harness, build):
    """On arm64, lld leaves in a pointer's place the addend that Go's object file had there."""
    library = build.go("-buildmode=c-archive", folder="go_library", **CGO)
    program = build("go_host", library, "-fPIE", "-pie", "-fuse-ld=lld")
    image, text = bytearray(program.read_bytes()), output("readelf", "-lrW", program)
    loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", text)
    for place in re.findall(r"^(\w+) .*_RELATIVE", text, re.M):
        for offset, start, size in ([int(field, 16) for field in load] for load in loads):
            if 0 <= int(place, 16) - start < size:
                struct.pack_into("<Q", image, offset + int(place, 16) - start, 0x48)
    assert image != program.read_bytes()
    (harness.directory / "host").write_bytes(image)
    (harness.directory / "host").chmod(0o755)
    profile = harness.snapshot("--", "./host", 0.2).through("main.work")
    profile.assert_share(lambda sample: sample.is_whole and "search" in sample.user, 0.98)


def test_in_the_vdso(harness, build):
    profile = harness.snapshot("--", build.go(), "clock", 2)
    # The first samples, from before there is a table, cannot reach the goroutine's stack.
    profile.assert_share(lambda s: s.user[:4] == [*MAIN, "main.clock"], 0.9)


def callers(sample, function):
    """Go's profiler leaves out goexit, morestack and wrappers. Recursion counts once."""
    hidden = ("runtime.goexit", "runtime.morestack")
    names = sample.user[: sample.user.index(function)]
    return tuple(dict.fromkeys(n for n in names if n not in hidden and ".gowrap" not in n))


@pytest.mark.parametrize(
    ("mode", "function"),
    [("allocate", "runtime.(*mheap).alloc.func1"), ("grow", "runtime.copystack")],
)
@pytest.mark.alone
def test_the_system_stack_leads_where_gos_profiler_says(harness, build, mode, function):
    ours = harness.snapshot("--", build.go("-gcflags=all=-l"), mode, 4, "own.pb.gz")
    theirs = profiles.Profile((harness.directory / "own.pb.gz").read_bytes())
    known = {callers(sample, function) for sample in theirs.through(function)}
    ours.through(function).assert_share(lambda s: callers(s, function) in known, 0.9, 30)
    ours.assert_whole(0.99)
