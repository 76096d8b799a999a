"""The interpreters that are tested, and how their own backtraces judge a profile."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from support.builder import BUILD, WORKLOADS

SHARED_SCENARIOS = ["methods", "callbacks", "recursion", "lines", "reuse", "forks", "threads"]
SCENARIOS = {
    "python": ["generators", "coroutines", *SHARED_SCENARIOS],
    "ruby": ["fibers", "indirect", *SHARED_SCENARIOS],
}
SHORT_SCRIPTS = {
    "python": [
        "-c",
        "import os, time; print(os.getpid(), 0.1 - time.process_time())\n"
        "while time.process_time() < 0.1: sum(range(1000))",
    ],
    "ruby": [
        "-e",
        "def used = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)\n"
        'puts "#{$$} #{0.1 - used}"; (1..1000).sum(&:succ) while used < 0.1',
    ],
}
LOOPS = {"_PyEval_EvalFrameDefault", "rb_vm_exec", "vm_exec", "vm_exec_core"}
GAP = "[interpreted frames missing]"


@dataclass(frozen=True)
class Interpreter:
    name: str
    language: str
    path: Path
    options: tuple = ()

    @property
    def command(self):
        return [self.path, *self.options]

    def frames_command(self, warm_up, seconds, *scenarios):
        script = WORKLOADS / {"python": "frames.py", "ruby": "frames.rb"}[self.language]
        return [*self.command, script, warm_up, seconds, *(scenarios or SCENARIOS[self.language])]

    def short_scripts(self, count):
        """Each prints its pid, and how much of its 100 ms was left once it had started."""
        loop = f'for i in $(seq {count}); do "$@"; done'
        return ["sh", "-c", loop, "sh", *self.command, *SHORT_SCRIPTS[self.language]]


def installed(name):
    language = name.split("-")[0]
    return Interpreter(name, language, BUILD / "runtimes" / name / "bin" / language)


DEBIAN_PYTHON = Interpreter("debian-python", "python", Path("/usr/bin/python3"))
DEBIAN_RUBY = Interpreter("debian-ruby", "ruby", Path("/usr/bin/ruby"))
DEBIAN = [DEBIAN_PYTHON, DEBIAN_RUBY]

# tests/tests.mk installs these.
INSTALLED = [installed(name) for name in os.environ.get("RUNTIMES", "").split()]
ALL = DEBIAN + [each for each in INSTALLED if each.language in SCENARIOS]


def interpreted(sample):
    return [f for f in sample.frames if f.mapping and f.mapping.path in ("[python]", "[ruby]")]


def names(sample):
    return [frame.name for frame in interpreted(sample)]


def assert_no_silent_gap(samples):
    """A whole stack through an interpreter's loop has that interpreter's frames, or the marker."""
    looping = samples.where(lambda sample: sample.is_whole and LOOPS & set(sample.user))
    silent = looping.where(lambda sample: not interpreted(sample) and GAP not in sample.user)
    assert not silent, silent.commonest()


def ruby_label(name):
    """Before 3.4, a backtrace does not say whose a method is."""
    return re.sub(r"\b[A-Z][\w:]*[#.]", "", name)


def ruby_frames_match(found, told):
    """A method in C, or one of Ruby's own in later versions, is told at its caller's line."""
    return len(found) == len(told) and all(
        name in (frame.name, ruby_label(frame.name))
        and (
            not frame.file
            or frame.file.startswith("<internal:")
            or (frame.file, frame.line) == (file, line)
            # Compiled code does not keep the innermost position.
            or (frame.file, frame.line, frame) == (file, 0, found[-1])
        )
        for frame, (name, file, line) in zip(found, told, strict=True)
    )


class Backtraces:
    """What frames.py or frames.rb has printed."""

    def __init__(self, text, language):
        self.language, self.by_thread, self.seen = language, defaultdict(set), Counter()
        for line in text.splitlines():
            tid, *places = line.split("\t")
            places = [place.split("|") for place in places]
            self.by_thread[int(tid)].add(tuple((name, file, int(n)) for name, file, n in places))

    def find(self, sample):
        """The backtrace that a sample in one of the burners is equal to."""
        found = interpreted(sample)
        if self.language == "python":
            stack = tuple((frame.name, frame.file, frame.line) for frame in found)
            return stack if stack in self.by_thread[sample.labels["tid"]] else None
        while not ruby_label(found[-1].name).startswith("burn"):
            found.pop()
        told = self.by_thread[sample.labels["tid"]]
        return next((stack for stack in told if ruby_frames_match(found, stack)), None)

    def judge(self, profile, least_seen=0.9, least_burning=0.8, is_compiled=False, claim=None):
        """Returns the share of the samples in burners that are whole and as Python or Ruby says."""
        judged = profile.where(lambda sample: sample.user, comm="judged")
        # The native stack ends at the stub from which YJIT's compiler is called.
        judged.assert_whole(0.8 if is_compiled else 0.99)
        # A thread that is starting or ending is outside the interpreter.
        judged.assert_share(lambda s: interpreted(s) or not LOOPS & set(s.user), 0.99)

        def is_burning(sample):
            called = [ruby_label(name) for name in names(sample)]
            return {"burn", "burn_unlocked"} & set(called) and "report" not in called

        def is_right(sample):
            stack = self.find(sample)
            self.seen[stack] += 1
            return stack and (sample.is_whole or is_compiled) and not LOOPS & set(sample.user)

        burning = judged.where(is_burning)
        assert burning.total > least_burning * judged.total, judged.commonest()
        burning.assert_share(is_right, 0.99, 50)
        if claim:
            burning.assert_claim(is_right, claim, 1000)
        burning.assert_whole(0.9, 50)
        told = set().union(*self.by_thread.values())
        missed = told - self.seen.keys()
        assert len(missed) <= (1 - least_seen) * len(told), [stack[-3:] for stack in missed]
        return burning.where(is_right).total / burning.total, burning.total
