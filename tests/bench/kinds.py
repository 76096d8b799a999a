"""How much wall time and heap sampling slow the program that they watch."""

import os
import re
import shutil
import signal
import statistics
import time

from bench.meter import row, spread
from support.builder import LSPROFD
from support.harness import wait_for_sampling
from support.kinds import HEAP_LIBRARY, told

ROUNDS = int(os.environ.get("ROUNDS", 21))
SWITCHES = 100_000
OFFCPUTIME = shutil.which("offcputime", path="/usr/sbin:/usr/bin")
JEMALLOC = "libjemalloc.so.2"
SEEDS = {"PYTHONHASHSEED": "1", "PERL_HASH_SEED": "1"}
PERL = """
    while (<STDIN>) {
        my %counts;
        for my $i (1 .. 8000) {
            push @{$counts{$_}}, "$i $_" for split ' ', "a$i b" . $i % 977 . " c d" . $i % 31;
        }
        syswrite STDOUT, "\\n";
    }
"""
JQ = "[range(10000) | {a: tostring, b: [., 1]}] | tojson | fromjson | length"
PYTHON = """
import ast, argparse, sys
source = open(argparse.__file__).read()
for _ in sys.stdin:
    ast.dump(ast.parse(source))
    print(flush=True)
"""


def rounds_of(text):
    return told(text)["rounds"][0]


def ping_pong(harness, program, work, length, tool=None):
    """Two threads hand a byte back and forth on one CPU. A tool is attached before they start."""
    script = ["sh", "-c", 'read line; exec "$@"', "sh", program, length, "ping", "pong"]
    workload = harness.start(*script, env=os.environ | {"WORK": str(work)})
    watcher = tool and tool(workload.pid)
    rounds = rounds_of(workload.communicate("\n")[0])
    if watcher:
        watcher.send_signal(signal.SIGINT)
        assert harness.finish(watcher).returncode == 0
    return 2 * rounds / length


def wall(harness, build, seconds):
    program, length, work = build("waits"), seconds / 10, 2 / SWITCHES

    def lsprofd(rate):
        def start(pid):
            process = harness.start_snapshot("--profile", "wall", "-F", rate, "-d", 600, "-p", pid)
            wait_for_sampling(process.pid)
            return process

        return start

    def offcputime(pid):
        process = harness.start(OFFCPUTIME, "-p", pid)
        time.sleep(0.7)
        return process

    for _ in range(4):
        work += 2 / SWITCHES - 2 / ping_pong(harness, program, work, 0.3)
    tools = {f"lsprofd, {rate} Hz": lsprofd(rate) for rate in (19, 97, 997)}
    tools |= {"offcputime": offcputime} if OFFCPUTIME else {}
    tools = {name: tools[name] for name in tools if re.search(os.environ.get("TOOLS", ""), name)}
    slowdowns, rates = {name: [] for name in tools}, []
    for _ in range(ROUNDS):
        for name, tool in tools.items():
            rates.append(ping_pong(harness, program, work, length))
            slowdowns[name].append(rates[-1] / ping_pong(harness, program, work, length, tool) - 1)
    row(f"{statistics.median(rates):,.0f} switches a second", "slowdown %", "quartiles")
    for name, values in slowdowns.items():
        row(name, *spread(100 * value for value in values))


def step_time(process):
    started = time.monotonic()
    process.stdin.write("\n")
    process.stdin.flush()
    process.stdout.readline()
    return time.monotonic() - started


def heap(harness, _, seconds):
    """Copies with and without the library take short steps in turn, so that noise meets both."""
    programs = {"perl": ["perl", "-e", PERL], "python3": ["/usr/bin/python3", "-c", PYTHON]}
    programs["python3, all in malloc"] = ["env", "PYTHONMALLOC=malloc", *programs["python3"]]
    programs["jq"] = ["jq", "--unbuffered", "--raw-input", JQ]
    row("heap sampling", "slowdown %", "quartiles", "MiB/s", "M calls/s")
    for name in filter(re.compile(os.environ.get("LOADS", "")).search, programs):
        command = programs[name]
        for allocator in ("", JEMALLOC):
            slowdowns, totals = [], []
            for _ in range(ROUNDS // 2):
                plain, sampled = (
                    harness.start(
                        *["taskset", "-c", max(os.sched_getaffinity(0)), *command],
                        env=os.environ | SEEDS | {"LD_PRELOAD": preload},
                    )
                    for preload in (allocator, f"{HEAP_LIBRARY} {allocator}")
                )
                step_time(plain), step_time(sampled)
                options = ["--profile", "heap", "-d", 600, "-p", sampled.pid]
                snapshot = harness.start_snapshot(*options, program=LSPROFD)
                wait_for_sampling(snapshot.pid)
                busy = step_time(sampled)
                while busy < seconds / 10:
                    without, within = step_time(plain), step_time(sampled)
                    slowdowns.append(100 * (within / without - 1))
                    busy += within
                snapshot.send_signal(signal.SIGINT)
                profile = harness.finish_snapshot(snapshot)
                totals.append(
                    [profile.sum(f"alloc_{kind}") / busy for kind in ("space", "objects")]
                )
                harness.finish(plain), harness.finish(sampled)
            size, calls = map(statistics.median, zip(*totals, strict=True))
            label = f"{name}, jemalloc" if allocator else name
            row(label, *spread(slowdowns), f"{size / 2**20:.0f}", f"{calls / 1e6:.1f}")
