"""Asks lsprofd's reader and llvm-symbolizer about the same addresses, and compares the answers."""

import functools
import os
import random
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from support.builder import BUILD

NAME_ADDRESSES = BUILD / "judges" / "name_addresses"
LLVM = ["llvm-symbolizer", "--no-demangle", "--output-style=LLVM"]
CLONE_SUFFIX = re.compile(r"\.(cold|isra|part|constprop|lto_priv|llvm|localalias)\b.*")


@dataclass
class Place:
    name: str
    symbol: str
    file: str
    line: int


@dataclass
class Answer:
    address: int
    start: int
    end: int
    frames: list[Place]  # from the innermost


def output(*command, addresses=()):
    text = "".join(f"{address:#x}\n" for address in addresses)
    done = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stdout


def build_id(path):
    return re.search("Build ID: (.*)", output("readelf", "-n", path))[1]


def debug_file_of(path, folder="/usr/lib/debug"):
    text = build_id(path)
    return Path(folder, ".build-id", text[:2], f"{text[2:]}.debug")


def libc():
    return os.path.realpath(output("cc", "-print-file-name=libc.so.6").strip())


@functools.cache
def functions(path):
    """The names of each stretch that has a symbol, by its address and size."""
    found = defaultdict(set)
    for address, size, name in re.findall(
        r"^(\w+) (\w+) [tTwWi] ([^@\n]+)", output("llvm-nm", "-S", "--defined-only", path), re.M
    ):
        if int(size, 16):
            found[int(address, 16), int(size, 16)].add(name)
    return found


def seeded_addresses(symbols, count=10_000, seed=4):
    """Each byte of each function is as likely as any other."""
    generator, stretches = random.Random(seed), sorted(functions(symbols))
    chosen = generator.choices(stretches, [size for _, size in stretches], k=count)
    return [start + generator.randrange(size) for start, size in chosen]


def ours(path, addresses, style="none", stride=None, batches=None):
    answers, options = [], [style, *(str(number) for number in (stride, batches) if number)]
    for block in output(NAME_ADDRESSES, path, *options, addresses=addresses).split("\n\n")[:-1]:
        head, *rows = [line.split("\t") for line in block.split("\n")]
        frames = [Place(name, symbol, file, int(line)) for name, symbol, file, line in rows]
        answers.append(Answer(*(int(number, 16) for number in head), frames))
    return answers


def llvm(path, addresses):
    answers = []
    for block in output(*LLVM, f"--obj={path}", addresses=addresses).split("\n\n")[:-1]:
        lines = block.replace("??", "").split("\n")
        places = [place.rsplit(":", 2) for place in lines[1::2]]
        answers.append(
            [Place(s, s, f, int(n)) for s, (f, n, _) in zip(lines[::2], places, strict=True)]
        )
    return answers


def is_same_file(one, other):
    """Where a unit's directory is relative, LLVM puts it before the file's a second time."""
    one, other = os.path.normpath(one), os.path.normpath(other)
    return one == other or (not other.startswith("/") and other.endswith("/" + one))


def disagreements(path, symbols, addresses):
    """Two symbols of one stretch are the same function, and so are its parts and clones.

    Without a line, LLVM gives the name of an object file, so files count only with one.
    """
    aliases = defaultdict(set)
    for names in functions(symbols).values():
        for name in names:
            aliases[name] |= {CLONE_SUFFIX.sub("", other) for other in names}

    def agree(mine, theirs):
        if not mine or len(mine) != len(theirs):
            return False
        outer = theirs[-1].symbol.split("@")[0]
        return (
            [frame.symbol for frame in mine[:-1]] == [frame.symbol for frame in theirs[:-1]]
            and (
                mine[-1].symbol == outer or CLONE_SUFFIX.sub("", mine[-1].symbol) in aliases[outer]
            )
            and all(
                a.line == b.line and (not a.line or is_same_file(a.file, b.file))
                for a, b in zip(mine, theirs, strict=True)
            )
        )

    pairs = zip(ours(path, addresses), llvm(symbols, addresses), strict=True)
    return [(mine, theirs) for mine, theirs in pairs if not agree(mine.frames, theirs)]
