"""The builds of PHP that are tested, and how the backtraces of frames.php judge a profile."""

import dataclasses
import functools
import os
import subprocess
from collections import Counter
from pathlib import Path

from support.builder import BUILD, WORKLOADS
from support.interpreters import GAP
from support.profiles import Samples

SCENARIOS = ["methods", "lines", "callbacks", "indirect", "throws", "recursion", "generators"]
BURNERS = {"App\\burn", "App\\burnLines", "App\\burnCalls"}
CACHE = ["opcache.enable_cli=1", "opcache.file_update_protection=0"]
MODES = {
    "plain": ["opcache.enable=0"],
    "opcache": [*CACHE, "opcache.jit=disable"],
    "tracing": [*CACHE, "opcache.jit=tracing", "opcache.jit_buffer_size=16M"],
    "function": [*CACHE, "opcache.jit=function", "opcache.jit_buffer_size=16M"],
}
COMPILING = ("tracing", "function")


@dataclasses.dataclass(frozen=True)
class Php:
    name: str
    root: Path  # of an installation, or of unpacked packages

    def file(self, pattern):
        return next(self.root.glob(pattern), None)

    @property
    def path(self):
        return self.file("bin/php") or self.file("usr/bin/php[0-9]*")

    @property
    def environment(self):
        """Words that let unpacked programs find their libraries."""
        return ["env", f"LD_LIBRARY_PATH={self.file('usr/lib/*-linux-gnu') or ''}"]

    @functools.cached_property
    def release(self):
        question = [*self.environment, self.path, "-n", "-r", "echo PHP_VERSION;"]
        return subprocess.check_output(question, text=True)

    @property
    def version(self):
        return tuple(map(int, self.release.split(".")[:2]))

    @property
    def modes(self):
        return [mode for mode in MODES if self.version >= (8, 0) or mode not in COMPILING]

    @property
    def scenarios(self):
        return [*SCENARIOS, "reuse", *["fibers"] * (self.version >= (8, 1))]

    def settings(self, mode):
        """From 8.5, opcache is built in."""
        opcache = self.file("lib/php/*/*/opcache.so") or self.file("usr/lib/php/*/opcache.so")
        return [f"zend_extension={opcache}"] * bool(opcache) + MODES[mode]

    def command(self, mode="plain", path=None):
        options = [word for setting in self.settings(mode) for word in ("-d", setting)]
        return [*self.environment, path or self.path, "-n", *options]

    def frames_command(self, mode, *arguments):
        return [*self.command(mode), WORKLOADS / "frames.php", *arguments]


# tests/tests.mk installs these.
MACHINES_PHP = Php("php", BUILD / "packages/php")
PHPS = [MACHINES_PHP] + [
    Php(name, BUILD / "runtimes" / name)
    for name in os.environ.get("RUNTIMES", "").split()
    if name.startswith("php-")
]


def php_frames(sample):
    return [frame for frame in sample.frames if frame.mapping and frame.mapping.path == "[php]"]


def php_names(sample):
    return [frame.name for frame in php_frames(sample)]


def is_burning(sample):
    names = set(php_names(sample))
    return names & BURNERS and "App\\report" not in names


def is_clean(sample):
    """It is whole, and PHP's frames have replaced each call of the interpreter and its JIT."""
    return sample.is_whole and not {GAP, "[jit]", "[php]"} & set(sample.user)


class Backtraces:
    def __init__(self, text, is_compiled=False):
        self.told, self.seen, self.is_compiled = set(), Counter(), is_compiled
        for line in text.splitlines():
            places = [place.split("|") for place in line.split("\t")]
            assert all(len(place) == 3 for place in places), line
            self.told.add(tuple((name, file, int(number)) for name, file, number in places))

    def find(self, sample):
        """The backtraces that the sample's frames are equal to, down to its burner."""
        found = [(frame.name, frame.file, frame.line) for frame in php_frames(sample)]
        # Compiled code does not keep the innermost line.
        if self.is_compiled and found[-1][0] in BURNERS and not found[-1][2]:
            start, leaf = tuple(found[:-1]), found[-1][:2]
            return [told for told in self.told if told[-1][:2] == leaf and told[:-1] == start]
        while found[-1][0] not in BURNERS:
            found.pop()
        return list({tuple(found)} & self.told)

    def is_right(self, sample):
        found = self.find(sample) if is_burning(sample) and is_clean(sample) else []
        self.seen.update(found)
        return found

    def judge(self, profile, claim=0.995, at_least_samples=500, least_seen=0.9):
        """Returns the share that is as PHP says, and the count of the samples that were judged."""
        judged = profile.where(lambda sample: sample.user, comm="judged")
        # A sample that lacks frames may have lost its burner.
        burning = judged.where(lambda s: is_burning(s) or not (is_clean(s) and php_frames(s)))
        assert burning.total > 0.5 * judged.total, judged.commonest()
        right = Samples(filter(self.is_right, burning))
        known = set(map(id, right))
        burning.assert_claim(lambda sample: id(sample) in known, claim, at_least_samples)
        missed = self.told - self.seen.keys()
        assert len(missed) <= (1 - least_seen) * len(self.told), [told[-3:] for told in missed]
        return right.total / burning.total, burning.total
