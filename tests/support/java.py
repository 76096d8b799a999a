"""The JVMs that are tested, and how the traces that Frames.java prints judge a profile."""

import functools
import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.builder import BUILD, WORKLOADS

SCENARIOS = ["methods", "calls", "stubs", "recursion", "handles", "jni", "deoptimised"]
BURNERS = {"Frames.burn", "Frames.burnCalls", "Frames.burnStubs"}
# A trace leaves out the frames of lambdas and method handles unless it is told not to.
TELLS_ALL = ["-XX:+UnlockDiagnosticVMOptions", "-XX:+ShowHiddenFrames"]
TELLS_ALL += ["-XX:MaxJavaStackTraceDepth=9999", "-XX:-UsePerfData"]


@dataclass(frozen=True)
class Jvm:
    name: str
    path: Path

    @functools.cached_property
    def version(self):
        text = subprocess.run([self.path, "-version"], capture_output=True, text=True).stderr
        return int(re.search(r'version "(?:1\.)?(\d+)', text)[1])


MACHINES_JVM = Jvm("java", Path(shutil.which("java") or "java"))
# tests/tests.mk installs these.
JVMS = [MACHINES_JVM] + [
    Jvm(name, BUILD / "runtimes" / name / "bin/java")
    for name in os.environ.get("RUNTIMES", "").split()
    if name.startswith("java-")
]


def classes(build):
    """A folder with Frames.java compiled for Java 8."""
    options = ["-J-XX:TieredStopAtLevel=1", "-nowarn", "-encoding", "utf8", "--release", "8"]
    return build.cached(
        "classes", (), lambda out: ["javac", *options, "-d", out, WORKLOADS / "Frames.java"]
    )


def frames_command(build, jvm, *arguments, options=()):
    library = build("jni", "-shared", "-fPIC")
    options = [*TELLS_ALL, *options, f"-Djni={library}", "-cp", classes(build)]
    return [jvm.path, *options, "Frames", *arguments]


def java_frames(sample):
    return [frame for frame in sample.frames if frame.mapping and frame.mapping.path == "[java]"]


def plain_name(name):
    """A trace gives a hidden class with its address, and a lambda with its number."""
    owner, _, method = name.rpartition(".")
    return re.sub(r"(?<=\$\$Lambda)\$\d+", "", owner.partition("/")[0]) + "." + method


def place_parse(text):
    """Java 8 makes up a file and a line for a hidden frame."""
    name, file, line = text.split("|")
    is_made_up = file == "<Unknown>" or int(line) >= 1000000
    return (
        plain_name(name),
        "" if file in ("null", "<Unknown>") else file,
        0 if is_made_up else max(int(line), 0),
    )


class Traces:
    def __init__(self, text):
        self.told, self.seen = set(), Counter()
        for line in filter(None, text.splitlines()):
            self.told.add(tuple(map(place_parse, line.split("\t")[1:])))

    def find(self, sample, innermost=BURNERS):
        """The trace that the sample's frames are equal to, down to one of those methods."""
        found = [(frame.name, frame.file, frame.line) for frame in java_frames(sample)]
        while found[-1][0] not in innermost:
            found.pop()
        # A virtual thread's trace leaves out its carrier's frames.
        while any(name.endswith("Continuation.enterSpecial") for name, *_ in found):
            found.pop(0)
        # Compiled code may have no position after its last call.
        if not found[-1][2]:
            lines = {trace[-1][2] for trace in self.told if trace[-1][:2] == found[-1][:2]}
            found[-1] = (*found[-1][:2], min(lines, default=0))
        return tuple(found) if tuple(found) in self.told else None

    def is_right(self, sample):
        trace = self.find(sample)
        self.seen[trace] += 1
        return trace and sample.is_whole

    def judge(self, samples, claim=0.995, at_least_samples=200, least_burning=0.5):
        """Returns the share of the samples in burners that are whole and as Java says."""
        burning = samples.where(is_burning)
        assert burning.total > least_burning * samples.total, samples.commonest()
        # A stack that is cut short may have lost its burner.
        lost = samples.where(lambda s: not s.is_whole and not is_burning(s))
        judged = type(burning)([*burning, *lost])
        judged.assert_claim(lambda s: s.is_whole and self.is_right(s), claim, at_least_samples)
        return judged.where(lambda s: s.is_whole and self.is_right(s)).total / judged.total


def is_burning(sample):
    names = {frame.name for frame in java_frames(sample)}
    return names & BURNERS and "Frames.report" not in names
