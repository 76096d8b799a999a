"""Runs the named benchmarks, or all. docs/performance.md explains them."""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import (
    compare,
    dump,
    erlang,
    history,
    interpreters,
    java,
    kinds,
    large,
    latency,
    limit,
    memory,
    naming,
    node,
    perl,
    php,
    reports,
    sampling,
    scale,
    slowdown,
)
from support.builder import Builder
from support.harness import OWN_NAMESPACE, Harness

BENCHMARKS = {
    "cost": sampling.cost,
    "compare": compare.compare,
    "cold": compare.cold,
    "slowdown": slowdown.slowdown,
    "warm": compare.warm,
    "kernel": compare.kernel_time,
    "latency": latency.latency,
    "build": large.build_cost,
    "chromium": large.chromium,
    "scale": scale.scale,
    "cpu-limit": limit.cpu_limit,
    "limits": scale.limits,
    "throughput": scale.throughput,
    "interpreters": interpreters.interpreters,
    "java": java.java,
    "node": node.node,
    "php": php.php,
    "perl": perl.perl,
    "rabbitmq": erlang.rabbitmq,
    "wall": kinds.wall,
    "dump": dump.dump,
    "heap": kinds.heap,
    "memory": memory.memory,
    "names": naming.names,
    "windows": naming.windows,
    "budgets": naming.budgets,
    "reports": reports.reports,
    "history": history.history,
    "browser": reports.browser,
}

# These sample a whole "host": a namespace, from which only their own servers can be reached. The
# others stay outside, where offcputime takes a pid for what it is.
CONFINED = {"compare", "slowdown", "warm", "kernel", "scale", "limits", "throughput", "chromium"}
CONFINED |= {"java", "node", "php", "memory", "perl", "rabbitmq", "cpu-limit", "cold"}

# The peers want tracefs in both of its places.
CONFINE = """
    ip link set lo up
    mount -t tmpfs none /sys/kernel/debug
    mkdir /sys/kernel/debug/tracing
    mount -t tracefs none /sys/kernel/debug/tracing
    mount --bind /sys/kernel/debug/tracing /sys/kernel/tracing
    BENCH_IS_CONFINED=1 "$@" & wait $!
"""


def run_confined(name, seconds):
    command = [sys.executable, "-m", "bench", name, "--seconds", str(seconds)]
    subprocess.run([*OWN_NAMESPACE, "--net", "sh", "-ec", CONFINE, "sh", *command], check=True)


def main():
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="|".join(BENCHMARKS))
    parser.add_argument("--seconds", type=float, default=10, help="length of each run")
    options = parser.parse_args()
    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark called {unknown.pop()}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workloads are ended
    if not os.environ.get("BENCH_IS_CONFINED"):
        print(
            f"Linux {platform.release()}, {platform.machine()}, {os.cpu_count()} CPUs", flush=True
        )
    with tempfile.TemporaryDirectory(prefix="lsprofd-bench-") as directory:
        harness, build = Harness(Path(directory)), Builder(Path(directory) / "built")
        try:
            for name in options.names or BENCHMARKS:
                if name in CONFINED and not os.environ.get("BENCH_IS_CONFINED"):
                    run_confined(name, options.seconds)
                    continue
                print()
                BENCHMARKS[name](harness, build, options.seconds)
        finally:
            harness.close()


main()
