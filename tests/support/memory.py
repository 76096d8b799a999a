"""Judges memory profiles by what touches.c has read in its own page tables."""

import pytest

MEMORY = ["--profile", "memory"]
MIB = 2**20
SIZE = 16 * MIB
BEFORE, INHERITED, UNTRACKED = "[resident before profiling]", "[inherited at fork]", "[not tracked]"


def told(text):
    return {name: int(number) for name, number in map(str.split, text.splitlines())}


def touched_by(profile, name):
    """The function is the innermost one that is not the C library's."""

    def is_innermost(sample):
        own = [f for f in sample.frames if not (f.mapping and "libc.so" in f.mapping.path)]
        return own and own[-1].name == name

    return profile.where(is_innermost)


def resident(profile, name):
    return touched_by(profile, name).sum("resident")


def assert_resident(profile, text):
    """Each function is within 10%, and the total within 5%."""
    truth = told(text)
    own = profile.where(pid=truth.pop("pid"))
    assert own.sum("resident") == pytest.approx(truth.pop("total"), rel=0.05)
    for name, size in truth.items():
        allowed = size / 10 if size else SIZE / 20
        assert resident(own, name) == pytest.approx(size, abs=allowed), name
        assert all(sample.is_whole and "main" in sample.user for sample in touched_by(own, name))
