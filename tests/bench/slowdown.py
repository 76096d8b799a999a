"""How much each profiler slows a workload. Noise hides it unless they take short turns."""

import contextlib
import ctypes
import fcntl
import os
import signal
import statistics
import time
from collections import defaultdict
from pathlib import Path

from bench import loads, rivals
from bench.compare import RATE, ROUNDS, WARM_UP_SECONDS, cache_fill
from bench.meter import Watch, confidence, row
from support.harness import family

STRETCH_SECONDS = 0.1
SYS_PIDFD_GETFD = 438
PERF_ENABLE, PERF_DISABLE = 0x2400, 0x2401


def events_switch(pid, request):
    """Switches a process's perf events, and with them its samples and its records of processes."""
    process = os.pidfd_open(pid)
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(path) == "anon_inode:[perf_event]":
                event = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(path.name), 0)
                fcntl.ioctl(event, request, 0)
                os.close(event)
    os.close(process)


def family_signal(pid, number):
    for member in family(pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(member, number)


def stretch_time():
    started = time.time()
    time.sleep(STRETCH_SECONDS)
    return started, time.time()


def turns_take(watch, load, seconds):
    """Each stretch with the profiler at work is set against the two on either side of it."""
    stretches = []
    for _ in range(round(seconds / STRETCH_SECONDS)):
        stretches.append(stretch_time())
        family_signal(watch.pid, signal.SIGSTOP)
        events_switch(watch.pid, PERF_DISABLE)
        stretches.append(stretch_time())
        events_switch(watch.pid, PERF_ENABLE)
        family_signal(watch.pid, signal.SIGCONT)
    time.sleep(1)
    paces = load.paces(stretches)
    return [
        100 * (statistics.mean([paces[at - 1], paces[at + 1]]) / paces[at] - 1)
        for at in range(2, len(paces), 2)
    ]


def slowdown(harness, _, seconds):
    tools = rivals.available() | {"control": lambda *_: ["env", "--default-signal", "sleep", "inf"]}
    with rivals.receivers(harness.directory) as places:
        for title, commands in loads.chosen(loads.FINE_LOADS).items():
            slowdowns = defaultdict(list)
            with loads.Load(harness, commands) as load:
                places.pids = load.pids
                cache_fill(harness, places, seconds / 2)
                for name in list(tools) * ROUNDS:
                    watch = Watch(harness, tools[name](RATE, places), has_timers=name != "control")
                    time.sleep(1 if name.startswith(("perf", "control")) else WARM_UP_SECONDS)
                    slowdowns[name] += turns_take(watch, load, seconds)
                    watch.stop()
            row(f"{title}, {RATE} Hz", "slowdown %", "95% within")
            for name, values in slowdowns.items():
                row(name, *confidence(values))
