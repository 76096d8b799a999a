"""Judges memory profiles by what touches.c has read in its own page tables."""

import pytest

MEMORY = ["--profile", "memory"]
MIB = 2**20
SIZE = 16 * MIB
BEFORE, INHERITED, UNTRACKED = "[resident before profiling]", "[inherited at fork]", "[not tracked]"


def told(text):
    return {name: int(number) for name, number in map(str.split, text.splitlines())}


def touched_by(profile, name):
    """The function is the leaf, or has called the C library."""
    return profile.where(lambda sample: name in sample.user[-2:] and not is_caller(sample, name))


def is_caller(sample, name):
    return sample.user[-1] != name and sample.frames[-1].mapping.path.endswith("touches")


def resident(profile, name):
    return touched_by(profile, name).sum("resident")


def assert_resident(profile, text, slack=0):
    """Each function is within 10%, and the total within 5%. `slack` is for a coarse interval."""
    truth = told(text)
    own = profile.where(pid=truth.pop("pid"))
    assert own.sum("resident") == pytest.approx(truth.pop("total"), rel=0.05)
    for name, size in truth.items():
        allowed = max(size / 10, slack) if size else SIZE / 20
        assert resident(own, name) == pytest.approx(size, abs=allowed), name
        assert all(sample.is_whole and "main" in sample.user for sample in touched_by(own, name))
