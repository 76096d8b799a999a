"""The BEAM's frames, judged by its own backtraces. Run with -s for figures."""

import subprocess

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.dumps import Dump, functions
from support.erlang import (
    ERLANGS,
    MACHINES_ERLANG,
    SCENARIOS,
    SCHEDULER,
    Backtraces,
    erlang_frames,
    erlang_names,
    is_clean,
)
from support.harness import shell

EACH = pytest.mark.parametrize("erlang", ERLANGS, ids=lambda erlang: erlang.name)
# conda-forge's builds have their symbols, and Debian's is stripped already.
VARIANTS = [
    pytest.param(erlang, variant, id=f"{erlang.name}-{variant}")
    for erlang in ERLANGS
    for variant in ["plain", *["stripped", "frame-pointers"] * (erlang != MACHINES_ERLANG)]
]


@pytest.fixture(scope="module")
def modules(tmp_path_factory):
    folders = {}

    def folder_of(erlang):
        if erlang not in folders:
            folders[erlang] = tmp_path_factory.mktemp(erlang.name)
            erlang.compile(folders[erlang])
        return folders[erlang]

    return folder_of


def line_of(text):
    lines = (WORKLOADS / "frames.erl").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


@pytest.mark.parametrize(("erlang", "variant"), VARIANTS)
def test_frames_and_lines_are_those_of_its_backtraces(harness, modules, erlang, variant):
    scenarios = SCENARIOS + ["elixir"] * bool(erlang.elixir)
    options, programs = ["+JPperf", "fp"] * (variant == "frame-pointers"), None
    if variant == "stripped":
        programs = harness.directory
        subprocess.run(["strip", erlang.programs_copy(programs)], check=True)
    options += ["-pa", modules(erlang), "-run", "frames", "main", "0.2", *scenarios]
    profile = harness.snapshot("-F", 1999, "--", *erlang.command(*options, programs=programs))
    told = Backtraces(profile.stdout)
    share, total = told.judge(profile)
    print(f"\n{erlang.name} {variant}: {100 * share:.2f}% of {total} match")

    judged = profile.where(is_clean, comm="judged")
    for scenario in scenarios:
        assert judged.through(f"frames:{scenario}/0").total > 20, scenario
    for name in ("frames:spin/1", "frames:spin_dirty/1"):
        assert judged.through(name).through("nif_spin").total > 20, name
    in_nif = judged.through("nif_spin")
    in_nif.assert_share(lambda sample: "frames:spin" in erlang_names(sample)[-1], 0.99)
    if variant != "stripped":
        # The innermost line too, where the process has told it.
        in_builtin = judged.through("crc32_1")
        in_builtin.assert_share(lambda sample: told.places(sample) in told.stacks, 0.99, 5)
        assert judged.through("[garbage collection]").through("frames:build/2").total > 5
    if erlang.elixir:
        assert judged.through("Enum.map/2").total + judged.through("Frames.Shop.price/1").total


def start_sleeper(harness, modules, erlang):
    process = harness.start(*erlang.command("-pa", modules(erlang), "-run", "frames", "sleep"))
    assert process.stdout.readline() == "ready\n"
    return process


@EACH
def test_wall_time_has_the_callers_of_a_sleeping_nif(harness, modules, erlang):
    process = start_sleeper(harness, modules, erlang)
    profile = harness.snapshot("--profile", "wall", "-p", process.pid, "-d", 0.5)
    waiting = profile.through("nif_wait").where(is_clean)
    assert waiting.sum("wall") > 0.3e9, profile.commonest()
    assert {
        tuple((frame.name, frame.line) for frame in erlang_frames(sample)[-3:])
        for sample in waiting
    } == {
        (
            ("frames:sleep/0", line_of("{ok, waiter()}")),
            ("frames:waiter/0", line_of("{ok, wait_dirty()}")),
            ("frames:wait_dirty/0", 0),
        )
    }
    idle = profile.through(SCHEDULER).where(is_clean)
    assert idle.sum("wall") > 0.6e9, profile.commonest()
    assert idle.where(wait="condition").sum("wall") > 0.3e9


@EACH
def test_a_dump_has_every_scheduler(harness, modules, erlang):
    process = start_sleeper(harness, modules, erlang)
    dump = Dump(harness.run(LSPROFD, "dump", "--json", process.pid).stdout)
    dump.assert_whole()
    stacks = [functions(thread, "erlang") for thread in dump.threads.values()]
    assert stacks.count([SCHEDULER]) == 2, stacks
    assert any({"frames:waiter/0", "frames:wait_dirty/0"} < set(stack) for stack in stacks), stacks


def test_a_script_that_starts_the_beam_has_its_walker_from_the_start(harness):
    script = harness.directory / "mix"
    script.write_text(f"#!/bin/sh\nexec {shell(*MACHINES_ERLANG.command('-eval', 'halt().'))}\n")
    script.chmod(0o755)
    path = f"PATH={MACHINES_ERLANG.root}/bin:/usr/bin:/bin"
    profile = harness.snapshot("-F", 4999, "--", script, before=["env", path])
    profile.where(lambda sample: sample.user, comm="beam.smp").assert_whole(0.9, 100)
    assert any(erlang_frames(sample) for sample in profile)


def test_an_unknown_release_has_native_frames_only(harness):
    emulator = MACHINES_ERLANG.programs_copy(harness.directory)
    before, mark, after = emulator.read_bytes().partition(b"%s [erts-")
    emulator.write_bytes(before[:-2] + b"99" + mark + after)
    script = "lists:sort([erlang:phash2(N) || N <- lists:seq(1, 300000)]), halt()."
    command = MACHINES_ERLANG.command("-eval", script, programs=harness.directory)
    profile = harness.snapshot("-F", 999, "--", *command)
    assert "is BEAM OTP 99" in profile.stderr and "native frames only" in profile.stderr
    assert profile.total and not profile.where(erlang_frames)
