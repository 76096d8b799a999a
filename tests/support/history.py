"""Reads and writes a state folder by docs/history.md alone."""

import re
import zlib
from datetime import datetime

from support import profiles

NAME = re.compile(r"(\d{13})-(\d{8}T\d{6}\.\d{3}Z)-(\d+)ms\.(?:cpu|wall|heap|memory)\.pb\.gz")


def window_paths(state):
    return sorted((state / "history").glob("*.pb.gz"))


def read_window(path):
    sequence, start, milliseconds = NAME.fullmatch(path.name).groups()
    profile = profiles.Profile(path.read_bytes())
    profile.sequence, profile.path = int(sequence), path
    start = datetime.strptime(start, "%Y%m%dT%H%M%S.%f%z").timestamp()
    assert (round(start * 1000), int(milliseconds)) == (
        profile.time // 10**6,
        profile.duration // 10**6,
    )
    return profile


def read_windows(state):
    return [read_window(path) for path in window_paths(state)]


def numbers_in(ranges):
    bounds = (map(int, text.split("-")) for text in ranges)
    return {number for first, last in bounds for number in range(first, last + 1)}


def read_position(state):
    """The first window that is not yet looked at, and the earlier ones that are owed."""
    text = (state / "history/position").read_text()
    lines, checksum = re.match(r"(.*?\n)end (\w{8})\n", text, re.S).groups()
    assert zlib.crc32(lines.encode()) == int(checksum, 16)
    words = {line.split()[0]: line.split()[1:] for line in lines.splitlines()}
    return int(words["next"][0]), numbers_in(words["owed"])


def write_position(state, lines):
    (state / "history/position").write_text(f"{lines}end {zlib.crc32(lines.encode()):08x}\n")
