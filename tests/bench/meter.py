"""Measures a program together with all that it starts."""

import atexit
import contextlib
import os
import re
import signal
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from support.builder import BUILD
from support.harness import children, descriptors, family, kibibytes, own_cgroup, wait_until

MIB = 1 << 20
TIMERS = BUILD / "bench/timers"


@dataclass
class Usage:
    cpu_seconds: float
    resident: float  # the peak of the program itself, in MiB
    helpers: float  # the most that its descendants held at once
    maps: float
    stderr: str


def bpf_map_bytes(pid):
    maps = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        text = path.read_text()
        if found := re.search(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", text):
            maps[found[2]] = int(found[1])
    return sum(maps.values())


def measure(harness, *command):
    """getrusage() would miss the children that nobody waits for, so perf stat counts the time."""
    times, log = harness.directory / "times", harness.directory / "log"
    counter = ["perf", "stat", "-x,", "-e", "task-clock", "-o", times, "--"]
    with log.open("w") as errors, open("/dev/null", "w") as nowhere:
        process = harness.start(*counter, *command, stdout=nowhere, stderr=errors)
    resident = helpers = maps = 0
    while process.poll() is None:
        with contextlib.suppress(OSError, IndexError):
            pid, *others = family(children(process.pid)[0])
            resident = max(resident, kibibytes(pid, "VmHWM"))
            helpers = max(helpers, sum(kibibytes(other, "RssAnon") for other in others))
            maps = max(maps, bpf_map_bytes(pid))
        time.sleep(0.05)
    assert process.returncode == 0, log.read_text()
    milliseconds = float(re.search(r"^([\d.]+),msec", times.read_text(), re.M)[1])
    return Usage(milliseconds / 1e3, resident / 1024, helpers / 1024, maps / MIB, log.read_text())


def held_bytes(pid, members=family):
    """Proportional set sizes, which have perf's buffers, and BPF maps. A mapped map counts once."""
    total = bpf_map_bytes(pid)
    for member in members(pid):
        with contextlib.suppress(OSError):
            for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{member}/smaps").read_text()):
                field = "Size" if "[perf_event]" in mapping else "Pss"
                found = re.search(rf"^{field}:\s+(\d+)", mapping, re.M)
                total += 1024 * int(found[1]) if found and "bpf-map" not in mapping else 0
    return total


class Timers:
    """Times whatever a profiler does in the kernel when its timer fires."""

    def __init__(self, harness):
        handler = re.search(r"(\w+) t perf_swevent_hrtimer\n", Path("/proc/kallsyms").read_text())
        self.process = harness.start(TIMERS, f"{TIMERS}.bpf.o", handler[1])

    def read(self):
        """Ticks and seconds so far."""
        print(file=self.process.stdin, flush=True)
        ticks, nanoseconds = map(int, self.process.stdout.readline().split())
        return ticks, nanoseconds / 1e9


def cgroup_remove(path):
    wait_until(lambda: "populated 0" in (path / "cgroup.events").read_text())
    path.rmdir()


class Watch:
    """Starts a profiler that runs until it is interrupted, and waits until it has its timers."""

    def __init__(self, harness, command, has_timers=True):
        self.log, self.peak = harness.directory / "log", 0
        # A cgroup counts the children that have ended to the microsecond, and /proc only to 10 ms.
        self.cgroup = own_cgroup("") / f"lsprofd-bench-{os.urandom(4).hex()}.scope"
        self.cgroup.mkdir()
        atexit.register(cgroup_remove, self.cgroup)
        command = ["sh", "-c", f'echo $$ > {self.cgroup}/cgroup.procs; exec "$@"', "sh", *command]
        with self.log.open("w") as log:
            self.process = harness.start(*command, stdout=log, stderr=log)
        self.pid = self.process.pid
        while has_timers and not self.has_timers():
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.002)

    def has_timers(self):
        with contextlib.suppress(OSError):
            return descriptors(self.pid).count("anon_inode:[perf_event]") >= os.cpu_count()

    def follow(self, seconds):
        """Returns the median of what it holds meanwhile."""
        sizes, end = [], time.monotonic() + seconds
        while time.monotonic() < end or not sizes:
            assert self.process.poll() is None, self.log.read_text()
            with contextlib.suppress(OSError):
                sizes.append(held_bytes(self.pid))
            time.sleep(min(0.25, max(end - time.monotonic(), 0)))
        self.peak = max([self.peak, *sizes])
        return statistics.median(sizes)

    def cpu_seconds(self):
        return int(re.search(r"usage_usec (\d+)", (self.cgroup / "cpu.stat").read_text())[1]) / 1e6

    def stop(self):
        """Returns all the CPU time that it has used."""
        self.process.send_signal(signal.SIGINT)
        _, self.process.returncode, usage = os.wait4(self.pid, 0)
        return usage.ru_utime + usage.ru_stime


def spread(values, digits=1):
    """The median, and the quartiles on either side of it."""
    values = list(values)
    low, middle, high = statistics.quantiles(values * (1 + (len(values) < 2)), method="inclusive")
    return f"{middle:.{digits}f}", f"{low:.{digits}f} to {high:.{digits}f}"


def confidence(values):
    """The median of independent values, and where the true one is with 95% confidence."""
    values = sorted(values)
    beyond = max(int(len(values) / 2 - 0.98 * len(values) ** 0.5), 0)
    return f"{statistics.median(values):.1f}", f"{values[beyond]:.1f} to {values[-1 - beyond]:.1f}"


def row(*cells, width=13):
    print(f"{cells[0]:<28}" + "".join(f"{cell:>{width}}" for cell in cells[1:]), flush=True)
