"""The installations of .NET that are tested, and how the traces of Frames.cs judge a profile."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.builder import BUILD, WORKLOADS

SCENARIOS = ["methods", "calls", "library", "recursion", "async", "native", "constructors"]
SCENARIOS += ["handlers", "dynamic"]
BURNERS = {"Shop.Frames.Burn", "Shop.Frames.BurnCalls"}
# No telemetry, no socket for diagnostics, no watch on the folder, and no need for ICU.
QUIET = {
    "DOTNET_hostBuilder__reloadConfigOnChange": "false",
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_EnableDiagnostics": "0",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}


@dataclass(frozen=True)
class Dotnet:
    name: str

    @property
    def root(self):
        return BUILD / "runtimes" / self.name / "lib/dotnet"

    @property
    def path(self):
        return self.root / "dotnet"

    def file(self, pattern):
        return next(self.root.glob(pattern))

    def compiler(self, *arguments):
        references = self.root.glob("shared/*/*/[SM][yi]*.dll")
        options = ["-nologo", "-unsafe", "-optimize", *(f"-r:{each}" for each in references)]
        return [self.path, self.file("sdk/*/Roslyn/bincore/csc.dll"), *options, *arguments]

    def compile(self, build, name, debug="portable", framework="Microsoft.NETCore.App"):
        """The assembly runs on this version and on any later one."""
        assembly = build.cached(
            f"{name}.dll",
            (self.name, debug),
            lambda out: self.compiler(f"-debug:{debug}", f"-out:{out}", WORKLOADS / f"{name}.cs"),
            env=os.environ | QUIET,
        )
        options = {"rollForward": "Major", "framework": {"name": framework, "version": "8.0.0"}}
        Path(assembly).with_suffix(".runtimeconfig.json").write_text(
            json.dumps({"runtimeOptions": options})
        )
        return assembly


# tests/tests.mk installs these.
DOTNETS = sorted(
    (Dotnet(name) for name in os.environ.get("RUNTIMES", "").split() if name.startswith("dotnet-")),
    key=lambda each: int(each.name.split("-")[1]),
)


def dotnet_frames(sample):
    return [frame for frame in sample.frames if frame.mapping and frame.mapping.path == "[dotnet]"]


def is_burning(sample):
    names = {frame.name for frame in dotnet_frames(sample)}
    return names & BURNERS and "Shop.Frames.Report" not in names


def is_named(sample):
    return not any(name in ("[jit]", "[dotnet]") or "!0x" in name for name in sample.user)


def is_hidden(name):
    """A trace leaves out the stubs for native calls, and the dispatch of an exception."""
    return name.startswith(
        ("IL_STUB_", "System.Runtime.EH.", "Shop.Frames.qsort")
    ) or name.endswith((".RunClassConstructor", "InitClassSlow"))


def without_hidden(places):
    """A trace shows a method where it threw, and a profile shows its handler too."""
    shown = [place for place in places if not is_hidden(place[0])]
    # The traces of .NET 8 have no lines above a dynamic method.
    if any(name == "Made" for name, _, _ in shown):
        shown = [(name, "", 0) for name, _, _ in shown]
    return tuple(
        place
        for place, caller in zip(shown, [("",), *shown], strict=False)
        if not place[0] == caller[0] == "Shop.Frames.Handlers"
    )


class Traces:
    def __init__(self, text):
        self.told, self.seen = set(), Counter()
        for line in text.splitlines():
            places = [place.split("|") for place in line.split("\t")]
            self.told.add(without_hidden([(name, file, int(n)) for name, file, n in places]))

    def is_right(self, sample):
        """Whether the sample is whole, and equal to a trace down to its burner."""
        # Where the JIT has noted no place, a trace gives the method's first line.
        found = [(f.name, f.file, f.line or f.start_line) for f in dotnet_frames(sample)]
        while found and found[-1][0] not in BURNERS:
            found.pop()
        trace = without_hidden(found) if found else ()
        self.seen[trace] += 1
        return sample.is_whole and trace in self.told

    def judge(self, samples, claim=0.99):
        """Returns the samples in burners, with those that may have lost theirs."""
        judged = samples.where(lambda s: is_burning(s) or (s.user and not s.is_whole))
        assert judged.total > 0.25 * samples.total, samples.commonest()
        judged.assert_claim(self.is_right, claim, 100)
        return judged
