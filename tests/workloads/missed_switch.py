"""Leaves clocks in its parent, lsprofd, as a switch that the kernel skipped would.

Usage: missed_switch.py arrival|departure|preemption
"""

import contextlib
import ctypes
import os
import re
import struct
import sys
import threading
import time
from pathlib import Path

RUNNING, QUEUED, ASLEEP = 0, 1, 2
CLOCK = struct.Struct("5Q3IHBB")
SINCE, STATE = 0, 9
BPF_EXIST = 2
MAP_INFO = struct.Struct("24x16s")  # struct bpf_map_info, up to its name
libbpf = ctypes.CDLL("libbpf.so.1")


def map_open(name):
    for path in Path(f"/proc/{os.getppid()}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            if found := re.search(r"map_id:\s+(\d+)", path.read_text()):
                descriptor = libbpf.bpf_map_get_fd_by_id(int(found[1]))
                info = ctypes.create_string_buffer(MAP_INFO.size)
                size = ctypes.c_uint32(MAP_INFO.size)
                libbpf.bpf_obj_get_info_by_fd(descriptor, info, ctypes.byref(size))
                if MAP_INFO.unpack(info)[0].rstrip(b"\0") == name:
                    return descriptor
    raise LookupError(name)


def clocks_change(state, new_state, earlier):
    """All in that state, since nothing tells which is whose."""
    for descriptor, offset in (map_open(b"clocks"), 0), (map_open(b"clock_slots"), 8):
        key, value = ctypes.create_string_buffer(8), ctypes.create_string_buffer(64)
        last = None
        while libbpf.bpf_map_get_next_key(descriptor, last, key) == 0:
            last = key.raw
            if libbpf.bpf_map_lookup_elem(descriptor, key, value):
                continue
            clock = list(CLOCK.unpack_from(value, offset))
            if clock[SINCE] and clock[STATE] == state:
                clock[SINCE], clock[STATE] = clock[SINCE] - earlier, new_state
                CLOCK.pack_into(value, offset, *clock)
                libbpf.bpf_map_update_elem(descriptor, key, value, ctypes.c_uint64(BPF_EXIST))


def arrival():
    """Its naps are short, so that a switch which is really skipped changes little."""
    for _ in range(22):
        time.sleep(0.05)
    clocks_change(RUNNING, ASLEEP, earlier=10**9)
    time.sleep(0.01)
    print(time.thread_time())


def nap(name, seconds):
    Path("/proc/thread-self/comm").write_text(name)
    time.sleep(seconds)


def departure():
    for arguments in ("wakes", 2), ("sleeps on", 4):
        threading.Thread(target=nap, args=arguments).start()
    time.sleep(0.2)
    clocks_change(ASLEEP, RUNNING, earlier=0)


def preemption():
    """The child never sleeps, and waits for the CPU whenever its parent runs."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    end = time.monotonic() + 0.8
    if not os.fork():
        Path("/proc/self/comm").write_text("preempted")
        while time.monotonic() < end:
            pass
        os._exit(0)
    while time.monotonic() < end:
        clocks_change(QUEUED, RUNNING, earlier=0)
    os.wait()


{"arrival": arrival, "departure": departure, "preemption": preemption}[sys.argv[1]]()
