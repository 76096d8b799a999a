"""Reads what each profiler has made, far enough to count its samples, whole stacks and names."""

import re
from dataclasses import dataclass

from support import history
from support.profiles import fields, last, numbers

UNNAMED = re.compile(
    r"^$|\+0x[0-9a-f]+$|^\[(jit|unknown|kernel|python|ruby)\]$|^Symbolization error|^error/"
)
ROOTS = {"_start", "clone3", "__clone3", "clone", "__clone", "_dl_start_user"}


@dataclass
class Stack:
    count: int
    named: list[bool]
    is_whole: bool | None = None  # None without user frames, or if the format does not say


def are_named(names):
    return [not UNNAMED.search(name) for name in names]


def of_history(state, since):
    windows = [window for window in history.read_windows(state) if window.time >= since * 1e9]
    stacks = [
        Stack(s.count, are_named(f.name for f in s.frames), s.is_whole if s.user else None)
        for window in windows
        for s in window
    ]
    return stacks, sum(window.duration for window in windows) / 1e9


def of_otlp(body):
    request = fields(body)
    tables = fields(request[2][0])
    named = [bool(fields(location)[3]) for location in tables[2]]
    stacks = [[named[index] for index in numbers(fields(stack)[1])] for stack in tables[7]]
    items = [request[1]]
    for _ in ("scopes", "profiles", "samples"):
        items = [fields(item)[2] for group in items for item in group]
    for sample in (fields(item) for group in items for item in group):
        yield Stack(sum(map(len, sample[5])) // 8, stacks[last(sample, 1)])


def of_plain_pprof(body):
    profile = fields(body)
    names = {last(f, 1): profile[6][last(f, 2)].decode() for f in map(fields, profile[5])}
    locations = {
        last(location, 1): [names[last(fields(line), 1)] for line in location[4]] or [""]
        for location in map(fields, profile[4])
    }
    for sample in map(fields, profile[2]):
        frames = [name for number in numbers(sample[1]) for name in locations[number]]
        yield Stack(numbers(sample[2])[0], are_named(frames))


def of_requests(read, requests):
    """`requests` are times and bodies. The first only tells when the second's window began."""
    stacks = [stack for _, body in requests[1:] for stack in read(body)]
    return stacks, requests[-1][0] - requests[0][0] if stacks else 0


def of_perf_script(text):
    for sample in filter(str.strip, text.split("\n\n")):
        frames = re.findall(r"^\s+([0-9a-f]+) (.*)$", sample, re.M)
        user = [name for address, name in frames if int(address, 16) < 1 << 63]
        yield Stack(1, are_named(name for _, name in frames), user[-1] in ROOTS if user else None)


def quality(stacks, expected):
    """`expected` is the number of samples that the CPU time calls for."""
    if expected < 100:
        return {}
    count = sum(stack.count for stack in stacks)
    figures = {"CPU time counted %": 100 * count / expected}
    figures["frames a sample"] = sum(s.count * len(s.named) for s in stacks) / max(count, 1)
    for name, values in {
        "whole stacks %": [(s.count, s.is_whole) for s in stacks if s.is_whole is not None],
        "named frames %": [(s.count, is_named) for s in stacks for is_named in s.named],
    }.items():
        if values:
            figures[name] = 100 * sum(n for n, yes in values if yes) / sum(n for n, _ in values)
    return figures
