"""What sampling costs, beside perf record."""

import time

from bench.meter import MIB, measure, row
from support import scripts
from support.builder import LSPROFD
from support.harness import counters

RATES = (997, 97, 19)
PERF_WALKS = ("fp", "dwarf")


def perf_record(rate, walk):
    options = ["-q", "--no-buildid-cache", "-e", "cpu-clock", "-o", "perf.data"]
    return ["perf", "record", *options, "-F", rate, "--call-graph", walk]


def lsprofd_cost(harness, pid, rate, seconds):
    options = ["--stats", "-o", "out.pb.gz", "-F", rate, "-p", pid, "-d", seconds]
    used = measure(harness, LSPROFD, *options)
    counted = counters(used.stderr)
    microseconds = counted["kernel_nanoseconds"] / counted["kernel_samples"] / 1e3
    size = (harness.directory / "out.pb.gz").stat().st_size
    return f"{microseconds:.1f}", used.cpu_seconds, used.resident, f"{used.maps:.0f}", size


def perf_cost(harness, pid, rate, seconds, walk):
    """perf unwinds and names only when it reports."""
    record = measure(harness, *perf_record(rate, walk), "-p", pid, "--", "sleep", seconds)
    report = measure(harness, "perf", "report", "-i", "perf.data", "--stdio", "--no-inline")
    size = (harness.directory / "perf.data").stat().st_size
    resident = max(record.resident, report.resident)
    return "-", record.cpu_seconds + report.cpu_seconds, resident, "-", size


def cost(harness, build, seconds):
    row(f"{seconds:g} s of", "BPF us/sample", "CPU ms", "peak RSS MiB", "maps MiB", "file MiB")
    for name, command in {"python3": scripts.python(1e6), "ruby": scripts.ruby(1e6)}.items():
        workload = harness.start(*command)
        time.sleep(1)
        for rate in RATES:
            results = {"lsprofd": lsprofd_cost(harness, workload.pid, rate, seconds)}
            for walk in PERF_WALKS:
                results[f"perf {walk}"] = perf_cost(harness, workload.pid, rate, seconds, walk)
            for tool, (each, cpu, resident, maps, size) in results.items():
                cells = each, f"{cpu * 1e3:.0f}", f"{resident:.0f}", maps, f"{size / MIB:.2f}"
                row(f"{name}, {rate} Hz, {tool}", *cells)
        workload.kill()
        workload.wait()
