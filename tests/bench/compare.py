"""lsprofd beside its peers: the same workloads under each profiler in turn."""

import functools
import os
import shutil
import statistics
import time
from collections import defaultdict
from pathlib import Path

from bench import loads, outputs, rivals
from bench.meter import MIB, TIMERS, Timers, Watch, measure, row, spread
from bench.sampling import RATES

RATE = 97
COMPARED_RATES = list(map(int, os.environ.get("RATES", "19 97").split()))
ROUNDS = int(os.environ.get("ROUNDS", 3))

# The peer's first window is often empty, and its second only marks a start.
WARM_UP_SECONDS = 2.4 * rivals.WINDOW_SECONDS

# The most that lsprofd's figures should be, as shares of OpenTelemetry's.
TARGETS = {"all CPU % of machine": 1 / 3, "us per sample": 0.4, "steady MiB": 1 / 4}
FIRST_MINUTE_TARGET = 0.3


def busy_seconds():
    """Of the whole machine, which should be doing nothing else."""
    user, nice, system, _, _, hard, soft = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + hard + soft) / os.sysconf("SC_CLK_TCK")


def machine_share(cpu_seconds, seconds):
    return 100 * cpu_seconds / seconds / os.cpu_count()


def stretch(watch, timers, places, seconds):
    """Nothing is polled meanwhile, so that an idle host is idle."""

    def counts():
        return watch.cpu_seconds(), *timers.read(), places.pushed_bytes(), busy_seconds()

    before = counts()
    time.sleep(seconds)
    cpu, ticks, in_kernel, pushed, busy = (b - a for a, b in zip(before, counts(), strict=True))
    spent = {"us per sample": in_kernel, "all CPU us per sample": cpu + in_kernel}
    figures = {name: 1e6 * spent[name] / ticks for name in spent if ticks > 20}
    return busy / seconds, figures | {
        "user CPU % of machine": machine_share(cpu, seconds),
        "all CPU % of machine": machine_share(cpu + in_kernel, seconds),
        "steady MiB": watch.follow(0.1) / MIB,
        "peak MiB": watch.peak / MIB,
        "KiB/s pushed": pushed / 1024 / seconds,
    }


def perf_report(harness, figures, seconds):
    """perf unwinds and names only afterwards."""
    command = "perf script -i perf.data --no-inline -F ip,sym > script"
    used = measure(harness, "sh", "-c", f"exec {command}")
    for name in ("user CPU % of machine", "all CPU % of machine"):
        figures[name] += machine_share(used.cpu_seconds, seconds)
    figures["peak MiB"] = max(figures["peak MiB"], used.resident)
    del figures["KiB/s pushed"]
    figures.pop("all CPU us per sample", None)
    return list(outputs.of_perf_script((harness.directory / "script").read_text())), seconds


def cache_fill(harness, places, seconds):
    """In a few seconds lsprofd meets as much code as in fifty times as many at 97 Hz."""
    watch = Watch(harness, rivals.lsprofd(4999, places, window=1))
    time.sleep(seconds)
    watch.stop()


def run_once(harness, timers, places, name, command, seconds, rate=RATE):
    """Caches on disk last from run to run."""
    shutil.rmtree(harness.directory / "state/history", ignore_errors=True)
    watch, launched = Watch(harness, command(rate, places)), time.time()
    watch.follow(WARM_UP_SECONDS)
    busy, figures = stretch(watch, timers, places, seconds)
    ended = time.time()
    watch.stop()
    if name.startswith("perf"):
        stacks, covered = perf_report(harness, figures, ended - launched)
    elif name == "lsprofd":
        stacks, covered = outputs.of_history(harness.directory / "state", launched + 1)
    else:
        stacks, covered = places.received(name, launched, ended)
    return figures | outputs.quality(stacks, busy * rate * covered)


def rounds(harness, timers, places, tools, seconds, rate):
    results = defaultdict(lambda: defaultdict(list))
    for _ in range(ROUNDS):
        for name, command in tools.items():
            figures = run_once(harness, timers, places, name, command, seconds, rate)
            for figure, value in figures.items():
                results[figure][name].append(value)
    return results


def table_show(title, results):
    """`results` has lists of figures, by their name and by profiler."""
    tools = list(dict.fromkeys(tool for figures in results.values() for tool in figures))
    row(title, *tools, width=27)
    for figure, by_tool in results.items():
        digits = 3 if "machine" in figure else 1
        cells = (
            "{} ({})".format(*spread(by_tool[t], digits)) if by_tool[t] else "-" for t in tools
        )
        row(figure, *cells, width=27)
    for figure, target in TARGETS.items():
        ours, theirs = (results.get(figure, {}).get(t) for t in ("lsprofd", "opentelemetry"))
        if ours and theirs:
            share = statistics.median(ours) / statistics.median(theirs)
            print(f"  {figure}: {share:.2f} of OpenTelemetry's; the target is {target:.2f}")


def compare(harness, _, seconds):
    tools, timers = rivals.available(), Timers(harness)
    with rivals.receivers(harness.directory) as places:
        for title, commands in loads.chosen().items():
            with loads.Load(harness, commands) as load:
                places.pids = load.pids
                if "lsprofd" in tools:
                    cache_fill(harness, places, min(seconds, 10))
                for rate in COMPARED_RATES:
                    results = rounds(harness, timers, places, tools, seconds, rate)
                    table_show(f"{title}, {rate} Hz", results)


def cold(harness, _, seconds):
    """All that the first minute takes, from the start, with an empty cache and usual windows."""
    tools, timers = rivals.available(), Timers(harness)
    tools = {name: tools[name] for name in ("lsprofd", "opentelemetry") if name in tools}
    if "lsprofd" in tools:
        tools["lsprofd"] = functools.partial(rivals.lsprofd, window=15)
        tools["at its defaults"] = lambda _, places: rivals.lsprofd(19, places, window=15, limit=1)
    row(f"% of machine; target {FIRST_MINUTE_TARGET}", *tools, width=20)
    with rivals.receivers(harness.directory) as places:

        def first_minute(command):
            shutil.rmtree(harness.directory / "state", ignore_errors=True)
            end, before = time.monotonic() + 60, timers.read()[1]
            watch = Watch(harness, command(RATE, places))
            time.sleep(end - time.monotonic())
            spent = watch.cpu_seconds() + timers.read()[1] - before
            watch.stop()
            cell, state = f"{machine_share(spent, 60):.2f}", harness.directory / "state"
            if state.exists():
                whole = outputs.quality(outputs.of_history(state, 0)[0], 60 * RATE)
                cell += f", {whole['whole stacks %']:.1f}% whole"
            return cell

        for title, commands in loads.chosen(loads.COLD_LOADS).items():
            with loads.Load(harness, commands):
                time.sleep(seconds)
                row(title, *map(first_minute, tools.values()), width=20)


def beside_opentelemetry(harness, cases, seconds):
    """Each case is a title and the commands of its load."""
    tools, timers = rivals.available(), Timers(harness)
    tools = {name: tools[name] for name in ("lsprofd", "opentelemetry") if name in tools}
    with rivals.receivers(harness.directory) as places:
        for title, commands in cases:
            with loads.Load(harness, commands) as load:
                cache_fill(harness, places, seconds)
                for rate in COMPARED_RATES:
                    results = rounds(harness, timers, places, tools, seconds, rate)
                    assert all(process.poll() is None for process in load.processes)
                    table_show(f"{title}, {rate} Hz", results)


def warm(harness, _, seconds):
    """lsprofd alone, with its usual windows, once it has met most of the code that runs."""
    results, timers = defaultdict(lambda: defaultdict(list)), Timers(harness)
    with rivals.receivers(harness.directory) as places:
        for title, commands in loads.chosen().items():
            with loads.Load(harness, commands):
                cache_fill(harness, places, seconds)
                watch = Watch(harness, rivals.lsprofd(RATE, places, window=15))
                watch.follow(2 * seconds)
                for _ in range(ROUNDS):
                    for figure, value in stretch(watch, timers, places, 15)[1].items():
                        results[figure][title].append(value)
                watch.stop()
    table_show(f"warm, {RATE} Hz", results)


def kernel_time(harness, build, seconds):
    """The time in the timer's handler. With its four other frames, the chain has 64."""
    chain = [build("deep", "-fno-omit-frame-pointer"), 60]
    tools = rivals.available() | {"the timer alone": lambda rate, _: [TIMERS, rate]}
    timers, results = Timers(harness), defaultdict(lambda: defaultdict(list))

    def sample_time(name, rate):
        watch = Watch(harness, tools[name](rate, places))
        # That one takes seconds to learn of a process, and until then it does not unwind.
        time.sleep(WARM_UP_SECONDS if name == "opentelemetry" else 1)
        before = timers.read()
        time.sleep(max(seconds / 10, 3 * seconds / rate))
        ticks, in_kernel = (b - a for a, b in zip(before, timers.read(), strict=True))
        watch.stop()
        return 1e6 * in_kernel / ticks

    with rivals.receivers(harness.directory) as places, loads.Load(harness, [chain] * 2) as load:
        places.pids = load.pids
        # A profiler that fails to walk the chain would seem fast.
        for name in [name for name in tools if name != "the timer alone"]:
            figures = run_once(harness, timers, places, name, tools[name], 10)
            results["frames a sample"][name].append(figures.get("frames a sample", 0))
        for rate in (rate for rate in RATES for _ in range(ROUNDS)):
            for name in tools:
                results[f"{rate} Hz"][name].append(sample_time(name, rate))
    table_show("us per sample, 64 frames", results)
