"""Reads back what each format shows."""

import fcntl
import gzip
import json
import os
import pty
import re
import struct
import subprocess
import termios
from collections import Counter

from support import profiles

# Colours, and the clearing of a line of progress.
INK = re.compile(r"\x1b\[[\d;]*m|\r\x1b\[K")


def number(text):
    """Times become nanoseconds."""
    digits, unit = re.fullmatch(r"([-+]?[\d.]+)([a-z]*)", text).groups()
    return round(float(digits) * {"": 1, "ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}[unit])


class Top:
    """Piped output. Each table has the values of a row, without shares, by its name."""

    def __init__(self, text):
        self.head, *tables = text.split("\n\n")
        self.total = number(re.search(r"^Total \w+: ([^\s,;]+)", self.head, re.M)[1])
        self.services, self.processes, self.functions, self.remarks = {}, {}, {}, {}
        self.function_rows = []  # (name, remark, values), namesakes included
        by_title = {"SERVICE": self.services, "PROCESS": self.processes, "FUNCTION": self.functions}
        self.tables = by_title
        for heading, *rows in map(str.splitlines, tables):
            *columns, title = heading.split()
            for row in rows:
                if not row.startswith(("and ", "~ is")):
                    *cells, rest = row.split(None, len(columns))
                    name, _, self.remarks[name] = rest.partition("  ")
                    by_title.setdefault(title, {})[name] = tuple(
                        number(c) for c in cells if c[-1] not in "%-"
                    )
                    if title == "FUNCTION":
                        self.function_rows.append((name, self.remarks[name], self.functions[name]))


def pprof_top(*arguments):
    """Go's self and total values by function, which leaves out those that have neither."""
    options = ["-top", "-symbolize=none", "-nodefraction=0", "-unit=ns"]
    rows = profiles.pprof(*options, *arguments).split("cum%\n")[1].splitlines()
    found = {}
    for row in rows:
        flat, _, _, total, _, name = row.split(None, 5)
        found[re.sub(r" \((partial-)?inline\)$", "", name)] = number(flat), number(total)
    return {name: values for name, values in found.items() if any(values)}


def folded(text):
    return Counter({stack: int(n) for stack, n in (x.rsplit(" ", 1) for x in text.splitlines())})


def flame_stacks(data, type_name):
    """The values of each stack: one, or in a difference the base's too."""
    names = [()]
    for distance, site in zip(data["nodes"][::2], data["nodes"][1::2], strict=True):
        function = data["sites"][site][0]
        names.append((*names[len(names) - distance], data["functions"][function][0]))
    types = [kind["name"] for kind in data["types"]]
    stride, found = 2 + len(types) * (1 + data["hasBase"]), Counter()
    for at in range(0, len(data["leaves"]), stride):
        found[names[data["leaves"][at]]] += data["leaves"][at + 2 + types.index(type_name)]
    return +found


def flame_data(page):
    return json.loads(re.search(r'id="profile">(.*?)</script>', page, re.S)[1])


def firefox_samples(path):
    """(thread, time in nanoseconds since 1970, [(location, category)] from the root) of each."""
    data = path.read_bytes()
    profile = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
    categories = [category["name"] for category in profile["meta"]["categories"]]
    found = []
    for thread in profile["threads"]:
        column = thread["frameTable"]["schema"]["category"]
        stacks = []
        for prefix, frame in thread["stackTable"]["data"]:
            row = thread["frameTable"]["data"][frame]
            step = thread["stringTable"][row[0]], categories[row[column]]
            stacks.append([*(stacks[prefix] if prefix is not None else []), step])
        for stack, time, *_ in thread["samples"]["data"]:
            found.append(
                (thread, round((profile["meta"]["startTime"] + time) * 1e6), stacks[stack])
            )
    return found


def annotated(text):
    """By file and line: self, total and the source."""
    files = {}
    for line in text.splitlines():
        if found := re.match(r"(\S.*): \S+ self \(", line):
            lines = files[found[1]] = {}
        elif files and (found := re.fullmatch(r" *(\d+|\.) +(\d+|\.) +(\d+)(?:  (.*))?", line)):
            self, total = (int(cell.replace(".", "0")) for cell in found.groups()[:2])
            lines[int(found[3])] = self, total, found[4] or ""
    return files


def on_terminal(command, columns=80, rows=24, **environment):
    """The exit status, and what standard output and error put on the screen."""
    terminal, its_end = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    environment = {"TERM": "xterm", "LANG": "C.UTF-8", "LSPROFD_CONFIG": "/none"} | environment
    streams = {"stdin": subprocess.DEVNULL, "stdout": its_end, "stderr": its_end}
    process = subprocess.Popen(list(map(str, command)), env=environment, **streams)
    os.close(its_end)
    screen = b""
    with open(terminal, "rb", 0) as stream:
        try:
            while piece := stream.read(65536):
                screen += piece
        except OSError:  # the other end has closed
            pass
    return process.wait(), screen.decode().replace("\r\n", "\n")
