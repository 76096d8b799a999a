"""lsprofd beside OpenTelemetry's profiler, on one PHP stack."""

from bench import compare
from support.php import MACHINES_PHP

# How many frames, and whether they are methods that each have a class and a file of their own.
CHAINS = ((10, False), (100, False), (30, True))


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


def cases(harness):
    for depth, is_spread in CHAINS:
        title = f"{depth} " + ("methods" if is_spread else "functions")
        yield title, [chain(harness, depth, is_spread)]


def php(harness, _, seconds):
    compare.beside_opentelemetry(harness, cases(harness), seconds)
