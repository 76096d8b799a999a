"""The builds of LuaJIT that are tested, and how the backtraces of frames.lua judge a profile."""

import os
from collections import Counter

from support.builder import BUILD
from support.interpreters import GAP
from support.profiles import Samples

SCENARIOS = ["calls", "metamethods", "errors", "callbacks", "coroutines", "helpers", "chunks"]
BURNERS = {"burn", "burn_heap", "burn_ffi"}

# tests/tests.mk installs these. The first is OpenResty's fork.
PACKAGES = BUILD / "packages/lua"
LUAJITS = {"luajit2": PACKAGES / "usr/bin/luajit"} | {
    name: BUILD / "runtimes" / name / "bin/luajit"
    for name in os.environ.get("RUNTIMES", "").split()
    if name.startswith("luajit-")
}


def command_of(luajit):
    """A build from another Debian needs that one's loader and C library."""
    libraries = luajit.parent.parent / "usr/lib/x86_64-linux-gnu"
    loader = libraries / "ld-linux-x86-64.so.2"
    return [loader, "--library-path", libraries, luajit] if loader.exists() else [luajit]


def lua_frames(sample):
    return [frame for frame in sample.frames if frame.mapping and frame.mapping.path == "[lua]"]


def lua_names(sample):
    return [frame.name for frame in lua_frames(sample)]


def is_clean(sample):
    """It is whole, and Lua's frames have replaced each call of the interpreter and each trace."""
    return sample.is_whole and not {GAP, "[jit]", "[lua]"} & set(sample.user)


def is_burning(sample):
    names = set(lua_names(sample))
    return names & BURNERS and "report" not in names


class Backtraces:
    def __init__(self, text, is_compiled):
        self.told, self.seen = {}, Counter()
        for line in text.splitlines():
            places = (place.split("|") for place in line.split("\t"))
            told = tuple((name, file, int(number)) for name, file, number in places)
            self.told[told] = told
            # A trace has no line for its innermost frame.
            if is_compiled:
                self.told[(*told[:-1], (*told[-1][:2], 0))] = told

    def is_right(self, sample):
        if not (is_burning(sample) and is_clean(sample)):
            return False
        found = [(frame.name, frame.file, frame.line) for frame in lua_frames(sample)]
        while found[-1][0] not in BURNERS:
            found.pop()
        told = self.told.get(tuple(found))
        self.seen[told] += 1
        return told is not None

    def judge(self, profile, claim=0.99, at_least_samples=500):
        """Returns the share that is as LuaJIT says, and how many samples were judged."""
        judged = profile.where(lambda sample: sample.user, comm="judged")
        # A sample that lacks frames may have lost its burner.
        burning = judged.where(lambda s: is_burning(s) or not (is_clean(s) and lua_frames(s)))
        assert burning.total > 0.5 * judged.total, judged.commonest()
        right = Samples(filter(self.is_right, burning))
        known = set(map(id, right))
        burning.assert_claim(lambda sample: id(sample) in known, claim, at_least_samples)
        missed = set(self.told.values()) - self.seen.keys()
        assert not missed, [told[-3:] for told in missed]
        return right.total / burning.total, burning.total
