"""Samples favour no periodic work, and take little from a thread however deep its stack is."""

import pytest

from support.builder import WORKLOADS
from support.kinds import seconds, told

DEEP = ["ruby", "--disable-gems", WORKLOADS / "deep.rb", 600]


def through(profile, method):
    return profile.where(lambda sample: any(name.endswith(f"#{method}") for name in sample.user))


def assert_spared(profile, own_seconds):
    assert profile.counters["kernel_nanoseconds"] / 1e9 < 0.05 * own_seconds
    assert profile.counters["samples_skipped"] > 0 == profile.counters["samples_lost"]


@pytest.mark.parametrize(("kind", "busy"), [("cpu", "cpu"), ("wall", "wall_busy")])
def test_jobs_with_the_timers_own_period_get_their_shares(harness, build, kind, busy):
    """A timer in step with them meets only one. On one CPU, there is only one timer."""
    command = ["taskset", "-c", 0, build("periodic"), 0.01, 260]
    profile = harness.snapshot("--profile", kind, "-F", 100, "--", *command)
    truth = {name: used for name, (used,) in told(profile.stdout).items()}
    total = sum(seconds(profile.through(name), busy) for name in truth)
    for name, used in truth.items():
        share = seconds(profile.through(name), busy) / total
        assert share == pytest.approx(used / sum(truth.values()), abs=0.15), name


@pytest.mark.parametrize(("kind", "busy"), [("cpu", "cpu"), ("wall", "wall_busy")])
def test_a_deep_stack_is_sampled_less_often_with_true_weights(harness, kind, busy):
    options = ["--timestamps"] if kind == "cpu" else ["--profile", "wall"]
    profile = harness.snapshot(*options, "-F", 997, "--", *DEEP, 2, "spin")
    truth = told(profile.stdout)
    elapsed = truth["deep"][1] + truth["shallow"][1]
    assert_spared(profile, truth["all"][0] if kind == "cpu" else elapsed)
    assert seconds(profile, busy) == pytest.approx(truth["all"][0], rel=0.1, abs=0.1)
    shallow = through(profile, "shallow")
    assert seconds(shallow, busy) == pytest.approx(truth["shallow"][0], abs=0.2)


def test_waits_under_a_deep_stack_are_sampled_less_often_with_true_weights(harness):
    profile = harness.snapshot("--profile", "wall", "-F", 997, "--", *DEEP, 1.5, "nap")
    truth = told(profile.stdout)
    elapsed = truth["deep"][1] + truth["shallow"][1]
    assert_spared(profile, elapsed)
    # From 3.3, Ruby has a timer thread too.
    main = profile.where(lambda sample: sample.labels["tid"] == sample.labels["pid"])
    assert seconds(main) == pytest.approx(profile.duration / 1e9, abs=0.2)


def test_allocations_under_a_deep_stack_are_sampled_less_often_with_true_weights(harness):
    """A thread may spend 40 ms at once, and 2 ms more for each doubling of its interval."""
    profile = harness.snapshot("--profile", "heap", "--", *DEEP, 1.5, "allocate")
    # The counter goes by the time of day, so it also has what a hypervisor takes during a sample.
    held_up = 60e6
    assert profile.counters["kernel_nanoseconds"] < 0.05 * profile.duration + 70e6 + held_up
    assert profile.sum("alloc_space") == pytest.approx(
        told(profile.stdout)["works"][0] * 2**20, rel=0.1
    )
