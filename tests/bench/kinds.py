"""How much wall time and heap sampling slow the program that they watch."""

import functools
import itertools
import os
import re
import shutil
import signal
import statistics
import time
from pathlib import Path

from bench.meter import confidence, row
from support.builder import LSPROFD
from support.harness import wait_for_sampling
from support.kinds import HEAP_LIBRARY

ROUNDS = int(os.environ.get("ROUNDS", 41))
SWITCHES = 100_000
OFFCPUTIME = shutil.which("offcputime", path="/usr/sbin:/usr/bin")
JEMALLOC = "libjemalloc.so.2"
# Whether an allocator gives pages back after each step hangs on the chance of its layout, and moves
# a step's time by 3% or more. So neither copy's does.
KEEP_PAGES = {
    "GLIBC_TUNABLES": "glibc.malloc.trim_threshold=0x40000000"
    ":glibc.malloc.mmap_threshold=0x2000000",
    "MALLOC_CONF": "dirty_decay_ms:-1,lg_extent_max_active_fit:63",
}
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


def switch_rate(pid, length):
    """The switches in a second, as the kernel counts them."""

    def look():
        texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
        return sum(
            map(int, re.findall(r"ctxt_switches:\s*(\d+)", "".join(texts)))
        ), time.monotonic()

    count, started = look()
    time.sleep(length)
    later, ended = look()
    return (later - count) / (ended - started)


def ping_pong_start(harness, program):
    """Two threads hand a byte back and forth on one CPU, and work enough to give the rate."""

    def start():
        return harness.start(program, 7200, "ping", "pong", env=os.environ | {"WORK": str(work)})

    work = 1 / SWITCHES
    for _ in range(3):
        process = start()
        work += 2 / SWITCHES - 2 / switch_rate(process.pid, 1)
        process.kill()
    return start()


def wall(harness, build, seconds):
    """Each stretch with a tool attached is set against the two on either side of it."""
    workload, length = ping_pong_start(harness, build("waits")), seconds / 20

    def lsprofd(rate):
        process = harness.start_snapshot(
            "--profile", "wall", "-F", rate, "-d", 600, "-p", workload.pid
        )
        wait_for_sampling(process.pid)
        return process

    def offcputime():
        process = harness.start(OFFCPUTIME, "-p", workload.pid)
        time.sleep(0.7)
        return process

    tools = {f"lsprofd, {rate} Hz": functools.partial(lsprofd, rate) for rate in (19, 97, 997)}
    tools |= {"offcputime": offcputime} if OFFCPUTIME else {}
    tools |= {"control": lambda: time.sleep(0.4)}
    tools = {name: tools[name] for name in tools if re.search(os.environ.get("TOOLS", ""), name)}
    slowdowns, rates = {name: [] for name in tools}, [switch_rate(workload.pid, length)]
    for _, name in itertools.product(range(ROUNDS), tools):
        watcher = tools[name]()
        watched = switch_rate(workload.pid, length)
        if watcher:
            watcher.send_signal(signal.SIGINT)
            assert harness.finish(watcher).returncode == 0
        rates.append(switch_rate(workload.pid, length))
        slowdowns[name].append(100 * (statistics.mean(rates[-2:]) / watched - 1))
    workload.kill()
    row(f"{statistics.median(rates):,.0f} switches a second", "slowdown %", "95% within")
    for name, values in slowdowns.items():
        row(name, *confidence(values))


def step_time(process):
    started = time.monotonic()
    process.stdin.write("\n")
    process.stdin.flush()
    process.stdout.readline()
    return time.monotonic() - started


def pair_compare(harness, command, preloads, number, length):
    """Two copies take short steps in turn, so that noise meets both. The second is sampled.

    Returns its slowdown in percent, and the bytes and objects that it allocates in a second.
    """
    seeds = dict.fromkeys(["PYTHONHASHSEED", "PERL_HASH_SEED"], str(number + 1))
    common = os.environ | KEEP_PAGES | seeds
    pinned = ["taskset", "-c", max(os.sched_getaffinity(0)), *command]
    # The size of the environment moves the stack, which alone changes a program's speed.
    plain, sampled = (
        harness.start(*pinned, env=common | {"LD_PRELOAD": preload.ljust(300 + number)})
        for preload in preloads
    )
    step_time(plain), step_time(sampled)
    is_control = preloads[0] == preloads[1]
    if not is_control:
        options = ["--profile", "heap", "-d", 600, "-p", sampled.pid]
        snapshot = harness.start_snapshot(*options, program=LSPROFD)
        wait_for_sampling(snapshot.pid)
    step_time(plain)
    busy, ratios, rates = step_time(sampled), [], [0, 0]
    while busy < length:
        without, within = step_time(plain), step_time(sampled)
        ratios.append(within / without)
        busy += within
    if not is_control:
        snapshot.send_signal(signal.SIGINT)
        profile = harness.finish_snapshot(snapshot)
        rates = [profile.sum(f"alloc_{kind}") / busy for kind in ("space", "objects")]
    harness.finish(plain), harness.finish(sampled)
    return 100 * (statistics.median(ratios) - 1), *rates


def heap(harness, _, seconds):
    programs = {"perl": ["perl", "-e", PERL], "python3": ["/usr/bin/python3", "-c", PYTHON]}
    programs["python3 in malloc"] = ["env", "PYTHONMALLOC=malloc", *programs["python3"]]
    programs["jq"] = ["jq", "--unbuffered", "--raw-input", JQ]
    setups = {"glibc": ["", str(HEAP_LIBRARY)], "control": ["", ""]}
    setups["jemalloc"] = [JEMALLOC, f"{HEAP_LIBRARY} {JEMALLOC}"]
    row("heap sampling", "slowdown %", "95% within", "MiB/s", "M calls/s")
    for name, setup in itertools.product(programs, setups):
        if not re.search(os.environ.get("LOADS", ""), label := f"{name}, {setup}"):
            continue
        pairs = [
            pair_compare(harness, programs[name], setups[setup], number, seconds / 20)
            for number in range(ROUNDS)
        ]
        slowdowns, sizes, calls = zip(*pairs, strict=True)
        size, count = statistics.median(sizes) / 2**20, statistics.median(calls) / 1e6
        row(label, *confidence(slowdowns), f"{size:.0f}", f"{count:.1f}")
