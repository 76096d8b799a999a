"""The builds of the BEAM that are tested, and how the backtraces of frames.erl judge a profile."""

import dataclasses
import os
import shutil
import subprocess
from pathlib import Path

from support.builder import BUILD, WORKLOADS
from support.interpreters import GAP

SCENARIOS = [
    *("calls", "recursion", "throws", "builtins", "collections", "matches"),
    *("nifs", "dirty_nifs", "libraries"),
]
SCHEDULER = "[scheduler]"
# One scheduler of each kind, and none spins while it has no work.
QUIET = ["+S", "1", "+SDcpu", "1", "+SDio", "1", "+sbwt", "none", "+sbwtdcpu", "none"]
QUIET += ["+sbwtdio", "none"]


@dataclasses.dataclass(frozen=True)
class Erlang:
    name: str
    root: Path  # the folder that holds erts-VERSION

    @property
    def programs(self):
        return next(self.root.glob("erts-*/bin"))

    @property
    def elixir(self):
        return next(self.root.parent.glob("elixir/lib/elixir/ebin"), None)

    def environment(self, programs=None):
        """What the script erl sets. An unpacked one has the wrong root."""
        return [
            *("env", f"ROOTDIR={self.root}", f"BINDIR={programs or self.programs}"),
            *("EMU=beam", "PROGNAME=erl", "ERL_CRASH_DUMP_SECONDS=0", "LANG=C.UTF-8"),
        ]

    def command(self, *arguments, programs=None):
        """Without a node's name, it opens no socket."""
        start = [*self.environment(programs), self.programs / "erlexec", *QUIET, "-noinput"]
        return [*start, *(["-pa", self.elixir] if self.elixir else []), *arguments]

    def compile(self, directory):
        """Puts the modules and the NIFs of frames.erl into the directory."""
        script = f'{{ok, _}} = compile:file("{WORKLOADS}/frames.erl", [report])'
        if self.elixir:
            script += f""", application:ensure_all_started(elixir),
                [ok = file:write_file([atom_to_list(Module), ".beam"], Code) || {{Module, Code}}
                 <- 'Elixir.Code':compile_file(<<"{WORKLOADS}/frames.ex">>)]"""
        subprocess.run(self.command("-eval", f"{script}, halt()."), cwd=directory, check=True)
        headers = next(self.root.glob("**/erl_nif.h")).parent
        options = ["-O2", "-shared", "-fPIC", f"-I{headers}", "-o", directory / "nif.so"]
        subprocess.run(["gcc", *options, WORKLOADS / "erlang_nif.c"], check=True)

    def programs_copy(self, directory):
        """Returns a copy of the emulator, which a test may change."""
        for name in ("beam.smp", "erl_child_setup", "inet_gethost"):
            shutil.copy(self.programs / name, directory)
        return directory / "beam.smp"


# tests/tests.mk installs these.
MACHINES_ERLANG = Erlang("erlang", BUILD / "packages/erlang/usr/lib/erlang")
ERLANGS = [MACHINES_ERLANG] + [
    Erlang(name, BUILD / "runtimes" / name / "lib/erlang")
    for name in os.environ.get("RUNTIMES", "").split()
    if name.startswith("erlang-")
]


def erlang_frames(sample):
    return [frame for frame in sample.frames if frame.mapping and frame.mapping.path == "[erlang]"]


def function_frames(sample):
    """Markers are left out."""
    return [frame for frame in erlang_frames(sample) if not frame.name.startswith("[")]


def erlang_names(sample):
    return [frame.name for frame in erlang_frames(sample)]


def is_clean(sample):
    """It is whole, and the BEAM's frames have replaced all generated code."""
    return sample.is_whole and not {GAP, "[jit]", "[erlang]"} & set(sample.user)


def place_parse(text):
    module, function, arity, file, line = text.split("|")
    if module.startswith("Elixir."):
        return f"{module.removeprefix('Elixir.')}.{function}/{arity}", file, int(line)
    return f"{module}:{function}/{arity}", file, int(line)


class Backtraces:
    """A process yields only as a function begins or is returned to, but a sample may be anywhere in
    it. So the innermost frame is compared by its name, and each caller with its file and line."""

    def __init__(self, text):
        self.stacks = {
            tuple(map(place_parse, reversed(line.split("\t"))))
            for line in text.splitlines()
            if line
        }
        self.told = {
            (*stack[:depth], stack[depth][0])
            for stack in self.stacks
            for depth in range(len(stack))
        }

    @staticmethod
    def places(sample):
        """Code without a line has a file only in a profile."""
        return tuple((f.name, f.file if f.line else "", f.line) for f in function_frames(sample))

    def is_right(self, sample):
        found = self.places(sample)
        if not is_clean(sample) or not found:
            return False
        # A backtrace has only the callers of a running NIF.
        if not function_frames(sample)[-1].file:
            return found[:-1] in self.stacks
        return (*found[:-1], found[-1][0]) in self.told

    def judge(self, profile, claim=0.99, at_least_samples=500):
        """Returns the share that is as the BEAM says, and the count of the judged samples."""

        def is_judged(sample):
            """Other processes and the schedulers work too. A sample that lacks frames counts."""
            names = erlang_names(sample)
            return not is_clean(sample) or {"frames:repeat/2", "frames:leaf/1"} & set(names)

        judged = profile.where(lambda sample: sample.user, comm="judged").where(is_judged)
        judged.assert_claim(self.is_right, claim, at_least_samples)
        return judged.where(self.is_right).total / judged.total, judged.total
