"""What naming costs, beside llvm-symbolizer."""

import shutil
import statistics
import threading
import time

from bench.meter import measure, row
from support import scripts, symbolizers
from support.backend import Backend
from support.builder import LSPROFD
from support.daemon import start_daemon, stop, wait_for_windows
from support.harness import counters
from support.subjects import SUBJECTS

ROUNDS = 5


def milliseconds(addresses, *command):
    times = []
    for _ in range(ROUNDS):
        started = time.monotonic()
        symbolizers.output(*command, addresses=addresses)
        times.append(time.monotonic() - started)
    return f"{statistics.median(times) * 1e3:.0f}"


def names(_harness, build, _seconds):
    row("10,000 addresses, cold", "lsprofd ms", "LLVM ms", "differ")
    for name, subject in SUBJECTS.items():
        path, symbols = subject(build)
        addresses = symbolizers.seeded_addresses(symbols)
        row(
            name,
            milliseconds(addresses, symbolizers.NAME_ADDRESSES, path),
            milliseconds(addresses, "llvm-symbolizer", f"--obj={path}"),
            len(symbolizers.disagreements(path, symbols, addresses)),
        )


def windows(harness, build, seconds):
    pid = harness.start(build("steady", "-g")).pid
    row("no new address, over", "windows", "files opened", "files read")
    for count in (1, 1 + int(seconds)):
        with Backend(harness.directory) as backend:
            shutil.rmtree(harness.directory / "state", ignore_errors=True)
            daemon = start_daemon(harness, backend.url, "--interval", 1, "--no-kernel", "-p", pid)
            wait_for_windows(backend, count)
            counted = counters(stop(harness, daemon))
            reads = counted["name_reads"] + counted["table_loads"]
            row(f"{count} s", len(backend.bodies), counted["file_opens"], reads)
    harness.close()


def budgets(harness, _build, _seconds):
    command = ["sh", "-c", scripts.compilers(harness.directory)]
    timer = harness.start("sh", "-c", 'read go; exec "$@"', "sh", *command)
    threading.Timer(1, timer.communicate, ["\n"]).start()
    wait = ["tail", "-f", "/dev/null", f"--pid={timer.pid}"]
    used = measure(harness, LSPROFD, "-F", 997, "-o", "out.pb.gz", "-p", timer.pid, "--", *wait)
    row("at 997 Hz", "CPU ms", "peak RSS MiB", "maps MiB", "helpers MiB")
    cells = used.cpu_seconds * 1e3, used.resident, used.maps, used.helpers
    row("node, rustc and clang", *(f"{cell:.0f}" for cell in cells))
