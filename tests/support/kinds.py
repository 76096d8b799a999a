"""Judges wall time, heaps and labels by what the workloads say of themselves."""

import math

import pytest

from support.builder import BUILD

HEAP_LIBRARY = BUILD / "liblsprofd-heap.so"
INTERVAL = 512 * 1024
QUEUED = "[waiting for a CPU]"
WAYS = ["small_churn", "every_other", "large_blocks", "growing", "failing", "aligned", "with_new"]
WAYS += ["with_mallocx", "handed_over", "forking"]
SPANS = {"/search": "10" * 8, "/cart": "11" * 8}


def told(text):
    """The numbers on each line, by its first word."""
    lines = (line.split() for line in text.splitlines())
    return {name: [float(number) for number in numbers] for name, *numbers in lines}


def seconds(samples, kind="wall"):
    return samples.sum(kind) / 1e9


def assert_thread_times(profile, text, names, slack, period=0):
    """`slack` is for the thread's start and end, and for the sampling period.

    A run that is shorter than `period` is sampled by chance, so busy time may be off by three
    standard errors of a binomial count.

    What a hypervisor steals during a run is busy time, and is not in the thread's own clock.
    """
    stolen = told(text)["stolen"][0]
    for name in names:
        elapsed, busy = told(text)[name]
        thread = profile.where(thread_name=name)
        assert thread.sum("wall") == thread.sum("wall_busy") + thread.sum("wall_idle")
        assert seconds(thread) == pytest.approx(elapsed, rel=0.05, abs=slack), name
        busy += min(max(seconds(thread, "wall_busy") - busy, 0), stolen)
        allowed = max(slack, 3 * math.sqrt(period * busy * max(1 - busy / elapsed, 0)))
        assert seconds(thread, "wall_busy") == pytest.approx(busy, rel=0.1, abs=allowed), name
        assert seconds(thread, "wall_idle") == pytest.approx(elapsed - busy, rel=0.1, abs=slack)


def allocated_by(profile, name):
    return profile.where(lambda sample: sample.frames[-1].name == name)


def assert_heap(profile, text, interval=INTERVAL):
    """A share of a function's bytes varies as a binomial count of its samples does."""
    for name, (size, objects, left) in told(text).items():
        own, count = allocated_by(profile, name), size / interval
        assert own.sum("alloc_space") == pytest.approx(size, abs=3 * interval), name
        assert own.sum("alloc_objects") == pytest.approx(objects, rel=6 / math.sqrt(count or 1))
        spread = math.sqrt(count * left / size * (1 - left / size)) if left else 0
        allowed = (5 * spread + 3) * interval if left else 0
        assert own.sum("inuse_space") == pytest.approx(left, abs=allowed), name
        assert all(sample.is_whole and "main" in sample.user for sample in own), name


def assert_exact_heap(profile, text, ways):
    """For an interval of one byte, at which every allocation is a sample."""
    assert len(told(text)) == ways, text
    for name, truth in told(text).items():
        own = allocated_by(profile, name)
        sums = [own.sum(kind) for kind in ("alloc_space", "alloc_objects", "inuse_space")]
        assert sums == truth and truth[0], name
        assert all(sample.is_whole for sample in own), name


def assert_request_shares(profile, text, leaf="serve", least=300):
    served = profile.through(leaf).where(lambda sample: "http.route" in sample.labels)
    truth = {route: numbers[0] for route, numbers in told(text).items()}
    assert served.total >= least
    for route, span in SPANS.items():
        share, own = truth[route] / sum(truth.values()), served.where(**{"http.route": route})
        allowed = max(0.05, 4 * math.sqrt(share * (1 - share) / served.total))
        print(f"{route}: {own.total / served.total:.1%} of {served.total}, against {share:.1%}")
        assert own.total / served.total == pytest.approx(share, abs=allowed)
        assert own.label_values("span_id") == {span}
