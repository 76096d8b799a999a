"""The builds of Perl that are tested, and how the backtraces of frames.pl judge a profile."""

import dataclasses
import functools
import os
import subprocess
from collections import Counter
from pathlib import Path

from support.builder import BUILD, WORKLOADS
from support.interpreters import GAP
from support.profiles import Samples

SCENARIOS = ["methods", "lines", "callbacks", "evals", "recursion", "reuse", "calls"]
BURNERS = {"main::burn", "main::burn_lines", "main::burn_calls"}
BLOCKS = {"(sort)", "(regex)", "(defer)"}
LOOP = "Perl_runops_standard"


@dataclasses.dataclass(frozen=True)
class Perl:
    name: str
    root: Path  # of an installation, a source tree or unpacked packages

    @property
    def has_xs(self):
        return not (self.root / "miniperl").exists()

    @functools.cached_property
    def command(self):
        path = self.root / "bin/perl"
        if not self.has_xs:
            return [path, f"-I{self.root}/lib"]
        if not (self.root / "packages").exists():
            return [path]
        modules = [*self.root.glob("usr/lib/*/perl/5.*"), *self.root.glob("usr/share/perl/5.*")]
        command = [path, *(f"-I{folder}" for folder in modules)]
        if not subprocess.run([path, "-e1"], capture_output=True, check=False).returncode:
            return command
        # It needs a newer C library than the machine's.
        loader = next(self.root.glob("usr/lib/*-linux-gnu/ld-linux*"))
        return [loader, "--library-path", loader.parent, *command]

    @functools.cached_property
    def release(self):
        return subprocess.check_output([*self.command, "-e", 'printf "%vd", $^V'], text=True)

    def frames_command(self, warm_up, seconds):
        scenarios = SCENARIOS + ["xs", "threads"] * self.has_xs
        return [*self.command, WORKLOADS / "frames.pl", warm_up, seconds, *scenarios]


# tests/tests.mk installs all but the first.
MACHINES_PERL = Perl("perl", Path("/usr"))
PERLS = [MACHINES_PERL] + [
    Perl(name, BUILD / "runtimes" / name)
    for name in os.environ.get("RUNTIMES", "").split()
    if name.startswith("perl-")
]


def perl_frames(sample):
    return [frame for frame in sample.frames if frame.mapping and frame.mapping.path == "[perl]"]


def perl_names(sample):
    return [frame.name for frame in perl_frames(sample)]


def is_burning(sample):
    names = set(perl_names(sample))
    return names & BURNERS and "main::report" not in names


def is_clean(sample):
    """It is whole, and Perl's frames have replaced each call of the interpreter."""
    return sample.is_whole and not {GAP, "[perl]"} & set(sample.user)


def as_caller_tells(sample):
    """The frames down to the burner. caller() gives a block's line to the sub that holds it."""
    found = []
    for frame in perl_frames(sample):
        name = found.pop()[0] if frame.name in BLOCKS else frame.name
        found.append((name, frame.file, frame.line))
        if name in BURNERS:
            break
    return tuple(found)


class Backtraces:
    def __init__(self, text):
        self.told, self.seen = set(), Counter()
        for line in text.splitlines():
            places = [place.split("|") for place in line.split("\t")]
            # In a thread, caller() begins with the place where another thread has created it.
            if places[1][0] == "(eval)":
                del places[:2]
            self.told.add(tuple((name, file, int(number)) for name, file, number in places))

    def is_right(self, sample):
        found = as_caller_tells(sample)
        self.seen[found] += 1
        return found in self.told and is_clean(sample) and LOOP not in sample.user

    def judge(self, profile, claim=0.99, at_least_samples=500, least_seen=0.9):
        """Returns the share that is as Perl says, and the count of the samples that were judged."""
        judged = profile.where(lambda sample: sample.user, thread_name="judged")
        # A sample that lacks frames may have lost its burner.
        burning = judged.where(lambda s: is_burning(s) or not is_clean(s) or LOOP in s.user)
        assert burning.total > 0.5 * judged.total, judged.commonest()
        right = Samples(filter(self.is_right, burning))
        known = set(map(id, right))
        burning.assert_claim(lambda sample: id(sample) in known, claim, at_least_samples)
        missed = self.told - self.seen.keys()
        assert len(missed) <= (1 - least_seen) * len(self.told), [told[-3:] for told in missed]
        return right.total / burning.total, burning.total
