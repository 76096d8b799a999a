"""lsprofd beside OpenTelemetry's profiler, on one PHP stack."""

from bench import compare, loads, rivals
from bench.meter import Timers
from support.php import MACHINES_PHP

# How many frames, and whether they are methods that each have a class and a file of their own.
CHAINS = ((10, False), (100, False), (30, True))
RATES = (97, 997)


def chain(harness, depth, is_spread):
    """Each function is another, and all but the last call the next."""
    calls = [f"Shop{i}::step{i}" if is_spread else f"step{i}" for i in range(1, depth)]
    bodies = [f"return {call}() + 1;" for call in calls[1:]] + ["for ($i = 0; ; $i++);"]
    lines = []
    for i, body in enumerate(bodies, 1):
        line = f"function step{i}() {{ {body} }}"
        if is_spread:
            path = harness.directory / f"Shop{i}.php"
            path.write_text(f"<?php class Shop{i} {{ static {line} }}")
            line = f"require '{path}';"
        lines.append(line)
    (harness.directory / "deep.php").write_text("\n".join(["<?php", *lines, f"{calls[0]}();"]))
    return [*MACHINES_PHP.command(), "deep.php"]


def php(harness, _, seconds):
    tools, timers = rivals.available(), Timers(harness)
    tools = {name: tools[name] for name in ("lsprofd", "opentelemetry") if name in tools}
    with rivals.receivers(harness.directory) as places:
        for depth, is_spread in CHAINS:
            title = f"{depth} " + ("methods" if is_spread else "functions")
            with loads.Load(harness, [chain(harness, depth, is_spread)]) as load:
                compare.cache_fill(harness, places, seconds)
                for rate in RATES:
                    # The peer's first window is often empty, and its second only marks a start.
                    options = {"rate": rate, "warm_ups": 2}
                    results = compare.rounds(harness, timers, places, tools, seconds, **options)
                    assert all(process.poll() is None for process in load.processes)
                    compare.table_show(f"{title}, {rate} Hz", results)
