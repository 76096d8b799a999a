"""Measures a program together with all that it starts."""

import contextlib
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from support.harness import children, family, kibibytes

MIB = 1 << 20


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


def spread(values, digits=1):
    """The median, and the quartiles on either side of it."""
    low, middle, high = statistics.quantiles(list(values), method="inclusive")
    return f"{middle:.{digits}f}", f"{low:.{digits}f} to {high:.{digits}f}"


def row(*cells):
    print(f"{cells[0]:<28}" + "".join(f"{cell:>13}" for cell in cells[1:]), flush=True)
