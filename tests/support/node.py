"""The tested builds of Node.js, and how the stacks that frames.js prints judge a profile."""

import fcntl
import functools
import json
import os
import re
import shutil
import struct
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from support.builder import BUILD, WORKLOADS
from support.symbolizers import output

SCRIPT = WORKLOADS / "frames.js"
GAP = "[interpreted frames missing]"
UNNAMED = {"[jit]", "[javascript]", GAP}


@dataclass(frozen=True)
class Node:
    name: str
    path: Path

    @functools.cached_property
    def version(self):
        return int(subprocess.check_output([self.path, "--version"])[1:].split(b".")[0])


MACHINES_NODE = Node("node", Path(shutil.which("node") or "node"))
# tests/tests.mk installs these.
NODES = [MACHINES_NODE] + [
    Node(name, BUILD / "runtimes" / name / "bin/node")
    for name in os.environ.get("RUNTIMES", "").split()
    if name.startswith("node-")
]


def unknown_node():
    """A command for a Node.js that claims an offset which only compressed pointers would give."""
    program = MACHINES_NODE.path.resolve()
    linked = re.search(r"=> (\S*libnode\S*)", output("ldd", program))
    library = Path(linked[1]) if linked else program

    def write(folder):
        symbols = output("nm", "-D", library)
        address = re.search(r"(\w+) D v8dbg_class_BytecodeArray__data__", symbols)[1]
        data = re.search(r"\.data +PROGBITS +(\w+) (\w+)", output("readelf", "-SW", library))
        image = bytearray(library.read_bytes())
        struct.pack_into("<I", image, int(address, 16) - int(data[1], 16) + int(data[2], 16), 34)
        (folder / library.name).write_bytes(image)
        (folder / library.name).chmod(0o755)

    folder = BUILD / "runtimes" / f"unknown-node-{library.stat().st_mtime_ns}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.access(folder / library.name, os.X_OK):
            write(folder)
    return ["env", f"LD_LIBRARY_PATH={folder}", program] if linked else [folder / library.name]


def script_frames(sample):
    """A builtin has no file, and V8 shows some that it has inlined."""
    found = [f for f in sample.frames if f.mapping and f.mapping.path == "[javascript]"]
    return [frame for frame in found if frame.file]


def own_name(frame):
    """A stack has the name that a function has now, and Node renames some of its own."""
    return "" if frame.file.startswith("node:") else re.sub(r"^(Shop|Till)\.", "", frame.name)


def places_of(sample):
    return tuple((own_name(frame), frame.file, frame.line) for frame in script_frames(sample))


class Stacks:
    """Each stack that was told of, and each part of one from its root."""

    def __init__(self, text):
        self.told, self.parts, self.seen = set(), {}, Counter()
        for line in filter(None, text.splitlines()):
            stack = tuple(
                ((name or "(anonymous)") if not file.startswith("node:") else "", file, number)
                for name, file, number in json.loads(line)
                if file and not file.startswith("wasm:")
            )
            self.told.add(stack)
            parts = self.parts
            for place in stack:
                parts = parts.setdefault(place, {})

    def is_right(self, sample):
        """All its frames are on the way to a burner. Only a burner stays on one line."""
        found, parts = places_of(sample), self.parts
        self.seen[found] += 1
        for place in found[:-1]:
            parts = parts.get(place, {})
        name, file, line = found[-1] if found else ("", "", 0)
        lines = {place[2] for place in parts if place[:2] == (name, file)}
        if lines and (not name.startswith("burn") or line == 0):
            return sample.is_whole
        return sample.is_whole and line in lines

    def judge(self, samples, claim=0.995, at_least_samples=200):
        """Returns those that are judged: all that are not known to be outside the scenarios."""
        judged = samples.where(lambda s: is_working(s) or not s.is_whole or UNNAMED & set(s.user))
        assert judged.total > 0.5 * samples.total, samples.commonest()
        judged.assert_claim(
            lambda s: self.is_right(s) and not UNNAMED & set(s.user), claim, at_least_samples
        )
        judged.assert_share(lambda s: any(f.line for f in script_frames(s)[-1:]), 0.9)
        return judged


def is_working(sample):
    names = [frame.name for frame in script_frames(sample)]
    return "repeat" in names[:-1] and not {"report", "used"} & set(names)
