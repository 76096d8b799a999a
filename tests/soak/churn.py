"""Programs of every runtime and every kind of wait, one after the other, for ever."""

import shutil

from support import scripts
from support.builder import WORKLOADS
from support.dotnet import DOTNETS, QUIET
from support.erlang import MACHINES_ERLANG
from support.harness import shell
from support.java import MACHINES_JVM, frames_command
from support.kinds import HEAP_LIBRARY
from support.lua import LUAJITS
from support.perl import MACHINES_PERL
from support.php import MACHINES_PHP

PROGRAMS = 200


def runtimes(harness, build):
    """A command for each, by the name of its frames' mapping."""
    MACHINES_ERLANG.compile(harness.directory)
    found = {
        "[python]": scripts.python(0.2),
        "[ruby]": ["ruby", WORKLOADS / "frames.rb", 0, 0.1, "methods", "reuse"],
        "[java]": frames_command(build, MACHINES_JVM, 0, 0.1, "methods", "calls"),
        "[javascript]": ["node", WORKLOADS / "frames.js", 0, 0.1, "methods", "calls"],
        "[php]": MACHINES_PHP.frames_command("tracing", 0, 0.1, "methods", "reuse"),
        "[perl]": MACHINES_PERL.frames_command(0, 0.02),
        "[erlang]": MACHINES_ERLANG.command("-run", "frames", "main", "0.1", "calls"),
        "[lua]": [LUAJITS["luajit2"], WORKLOADS / "frames.lua", 0, 0.1, "calls", "chunks"],
    }
    for dotnet in DOTNETS[-1:]:
        quiet = [f"{name}={value}" for name, value in QUIET.items()]
        assembly = dotnet.compile(build, "Frames")
        found["[dotnet]"] = ["env", *quiet, dotnet.path, assembly, 0.1, "methods"]
    return found


def start(harness, build, commands=()):
    for number in range(PROGRAMS):
        shutil.copy(build("spin"), harness.directory / f"p{number}")
    processes, allocations = build("processes"), build("allocations", "-rdynamic", compiler="g++")
    steps = [
        shell(processes, "run_many", 0.002, "./p", PROGRAMS, PROGRAMS),
        shell(processes, "swap_libraries", 0.01, build.library("one"), build.library("other"), 20),
        shell(processes, "forks", 0.01, 10),
        *(shell(*command) for command in commands),
        shell(build("waits"), 1, "duty", "sleeper", "locker"),
        f"sleep 2 | LD_PRELOAD={HEAP_LIBRARY} {allocations} early forking turn",
    ]
    script = f"while :; do {'; '.join(steps)}; done >/dev/null"
    return harness.start("nice", "sh", "-ec", script)
