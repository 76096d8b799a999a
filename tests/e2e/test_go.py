"""Go programs have the callers that Go's own profiler shows."""

import pytest

from support import profiles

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
def test_the_system_stack_leads_where_gos_profiler_says(harness, build, mode, function):
    ours = harness.snapshot("--", build.go("-gcflags=all=-l"), mode, 4, "own.pb.gz")
    theirs = profiles.Profile((harness.directory / "own.pb.gz").read_bytes())
    known = {callers(sample, function) for sample in theirs.through(function)}
    ours.through(function).assert_share(lambda s: callers(s, function) in known, 0.9, 30)
    ours.assert_whole(0.99)
