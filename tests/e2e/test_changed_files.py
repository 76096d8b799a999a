"""Programs whose file has changed or gone by the time that their samples are named."""

import os
import shutil
import signal

import pytest

from support import symbolizers
from support.harness import wait_for_sampling

LEAVES = ["one", "two"]


def programs_make(harness, build, *flags, size=None):
    for leaf in LEAVES:
        path = shutil.copy(build("spin", f"-DLEAF={leaf}", *flags), harness.directory / leaf)
        if size:
            os.truncate(path, size)


def test_each_run_has_its_own_names(harness, build):
    programs_make(harness, build, "-g")
    ways = {
        "overwritten": "cat two >$0",
        "deleted": "rm $0; cp two $0",
        "replaced": "cp two $0.new; mv $0.new $0",
        "backdated": "touch -r $0 $0.time; cat two >$0; touch -r $0.time $0",
    }
    script = "".join(
        f"sh -ec 'cp one $0; ./$0 0.15; {change}; ./$0 0.15; : >$0' {name}; "
        for name, change in ways.items()
    )
    profile = harness.snapshot("--", "sh", "-ec", script)
    for name in ways:
        for leaf in LEAVES:
            samples = profile.where(comm=name).through(leaf)
            samples.assert_chain("main", "a", "b", leaf, at_least_samples=50)
            assert len(samples.label_values("pid")) == 1
            assert all(frame.line for frame in samples.frames("b"))


@pytest.mark.alone
def test_short_runs_of_a_file_that_is_overwritten_with_the_same_size(harness, build):
    programs_make(harness, build, size=64 << 10)
    script = "for i in $(seq 20); do cp one x; ./x 0.01; cat two >x; ./x 0.01; done"
    runs = harness.snapshot("--", "sh", "-ec", script).where(lambda s: s.user, comm="x")
    runs.assert_share(lambda sample: sample.is_whole, 0.7, 200)


@pytest.mark.parametrize("change", ["cat two >x", "cat two >x; touch -r one x"])
def test_a_file_too_large_for_a_backup_never_lends_its_successors_names(harness, build, change):
    programs_make(harness, build, "-g", "-fno-asynchronous-unwind-tables", size=3 << 20)
    script = f"cp -p one x; ./x 0.2; {change}; ./x 0.2"
    profile = harness.snapshot("--helper-memory-limit", "32M", "--", "sh", "-ec", script)
    profile.assert_chain("main", "a", "b", "two")
    (second,) = profile.through("two").label_values("pid")
    first = profile.where(lambda sample: sample.user and sample.labels["pid"] != second, comm="x")
    assert first.total > 100 and not first.through("two") and not first.through("b")
    # The bounds of functions without CFI are known, so the hot one is a single frame.
    functions = symbolizers.functions(harness.directory / "one")
    (start,) = [start for (start, _), names in functions.items() if "one" in names]
    assert first.through(f"x+{start:#x}").total > first.total / 2


def test_only_the_change_time_tells_of_a_successor(harness, build):
    """A rename changes that time too, but the process runs on after it."""
    programs_make(harness, build, "-Wl,--build-id=0x1234567890abcdef", size=3 << 20)
    script = "touch -r one two; cp -p one x; cp -p one y; "
    script += "./x 0.2; cp -p two x; ./y 0.4 & sleep 0.2; mv y z; wait"
    profile = harness.snapshot("--helper-memory-limit", "32M", "--", "sh", "-ec", script)
    assert profile.where(comm="x").total > 100 and not profile.through("two")
    profile.where(comm="y").assert_chain("main", "a", "b", "one", at_least_samples=200)


def test_a_library_that_is_overwritten_and_loaded_again_before_it_is_opened(harness, build):
    path, addresses = harness.directory / "library.so", set()
    process = harness.start(build("processes"), "reload_library", 0.15, path)
    libraries = build.library("first"), build.library("other")

    def answer():
        print(file=process.stdin, flush=True)
        return process.stdout.readline()

    lsprofd = harness.start_snapshot("-p", process.pid, "-F", 499, "-d", 60)
    wait_for_sampling(lsprofd.pid)
    lsprofd.send_signal(signal.SIGSTOP)
    for library in libraries:
        if addresses:
            answer()
        shutil.copyfile(library, path)
        addresses.add(answer())
    lsprofd.send_signal(signal.SIGCONT)
    lsprofd.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(lsprofd)
    assert len(addresses) == 1
    profile.assert_chain("use_second", "library_run", "other", at_least_samples=20)
    assert not profile.through("other").through("use_first")
    assert profile.through("[truncated: file unavailable]").total > 20
