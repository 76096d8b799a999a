"""Reads what each profiler has made, far enough to count its samples, whole stacks and names."""

import functools
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support import history
from support.java import java_frames
from support.profiles import fields, last, numbers

UNNAMED = re.compile(
    r"^$|\+0x[0-9a-f]+$|^\[(jit|unknown|kernel|python|ruby)\]$|^Symbolization error|^error/"
)
ROOTS = re.compile(r"_start$|_dl_start_user$|_*(GI_+)?clone3?$|__libc_start_main")


@dataclass
class Stack:
    count: int
    named: list[bool]
    is_whole: bool | None = None  # None without user frames
    java_frames: int = 0


def are_named(names):
    return [not UNNAMED.search(name) for name in names]


def reaches_root(user_names):
    """A stripped program's _start has no name, but the function that it calls has."""
    return any(map(ROOTS.match, user_names[-2:])) if user_names else None


@functools.cache
def root_name(library, address):
    """For a profiler that sends no names. Every root is in libc or the loader, or calls libc."""
    paths = list(Path("/usr/lib").glob(f"*-linux-gnu/{library}"))
    if not paths or not library.startswith(("libc.so", "ld-linux")):
        return ""
    command = ["addr2line", "-f", "-e", paths[0], hex(address)]
    return subprocess.check_output(command, text=True).split()[0]


def of_history(state, since):
    windows = [window for window in history.read_windows(state) if window.time >= since * 1e9]
    stacks = [
        Stack(
            s.count,
            are_named(f.name for f in s.frames),
            reaches_root(s.user[::-1]),
            len(java_frames(s)),
        )
        for window in windows
        for s in window
    ]
    return stacks, sum(window.duration for window in windows) / 1e9


def of_otlp(body):
    request = fields(body)
    tables = fields(request[2][0])
    files = [tables[5][last(fields(mapping), 4)].decode() for mapping in tables[1]]
    locations = [
        (files[last(one, 1)], last(one, 2), bool(one[3])) for one in map(fields, tables[2])
    ]
    jvm = {n for n, attribute in enumerate(tables[6]) if b"\n\x03jvm" in attribute}
    is_java = [bool(jvm.intersection(numbers(fields(one)[4]))) for one in tables[2]]
    stacks = []
    for stack in tables[7]:
        indices = numbers(fields(stack)[1])
        frames, java = [locations[n] for n in indices], sum(is_java[n] for n in indices)
        roots = [root_name(file, address) for file, address, _ in frames[-2:] if file != "vmlinux"]
        stacks.append(([is_named for _, _, is_named in frames], reaches_root(roots), java))
    items = [request[1]]
    for _ in ("scopes", "profiles", "samples"):
        items = [fields(item)[2] for group in items for item in group]
    for sample in (fields(item) for group in items for item in group):
        yield Stack(sum(map(len, sample[5])) // 8, *stacks[last(sample, 1)])


def of_plain_pprof(body):
    profile = fields(body)
    names = {last(f, 1): profile[6][last(f, 2)].decode() for f in map(fields, profile[5])}
    locations = {
        last(location, 1): [names[last(fields(line), 1)] for line in location[4]] or [""]
        for location in map(fields, profile[4])
    }
    kernel = {last(m, 1) for m in map(fields, profile[3]) if last(m, 2) >= 1 << 63}
    in_kernel = {last(one, 1) for one in map(fields, profile[4]) if last(one, 2) in kernel}
    for sample in map(fields, profile[2]):
        frames = [name for number in numbers(sample[1]) for name in locations[number]]
        user = [locations[number][-1] for number in numbers(sample[1]) if number not in in_kernel]
        yield Stack(numbers(sample[2])[0], are_named(frames), reaches_root(user))


def of_requests(read, requests):
    """`requests` are times and bodies. The first only tells when the second's window began."""
    stacks = [stack for _, body in requests[1:] for stack in read(body)]
    return stacks, requests[-1][0] - requests[0][0] if stacks else 0


def of_perf_script(text):
    for sample in filter(str.strip, text.split("\n\n")):
        frames = re.findall(r"^\s+([0-9a-f]+) (.*)$", sample, re.M)
        user = [name for address, name in frames if int(address, 16) < 1 << 63]
        yield Stack(1, are_named(name for _, name in frames), reaches_root(user))


def quality(stacks, expected):
    """`expected` is the number of samples that the CPU time calls for."""
    if expected < 100:
        return {}
    count = sum(stack.count for stack in stacks)
    figures = {"CPU time counted %": 100 * count / expected}
    figures["frames a sample"] = sum(s.count * len(s.named) for s in stacks) / max(count, 1)
    if java := sum(s.count * s.java_frames for s in stacks):
        figures["Java frames a sample"] = java / count
    for name, values in {
        "whole stacks %": [(s.count, s.is_whole) for s in stacks if s.is_whole is not None],
        "named frames %": [(s.count, is_named) for s in stacks for is_named in s.named],
    }.items():
        if values:
            figures[name] = 100 * sum(n for n, yes in values if yes) / sum(n for n, _ in values)
    return figures
