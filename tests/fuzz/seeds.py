"""Writes a folder of first inputs for each libFuzzer target, and the Go program for one."""

import base64
import gzip
import random
import re
import shutil
import struct
import sys
from pathlib import Path

from support import made, otlp
from support.assembly import assembly_seeds
from support.builder import Builder
from support.made import field, message
from support.symbolizers import output

SMALL = ["-Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro"]


def jitdump():
    def record(kind, time, layout, *values):
        body = struct.pack(f"<8x{layout}", *values)
        return struct.pack("<IIQ", kind, 16 + len(body), time) + body

    return (
        struct.pack("<III28x", 0x4A695444, 1, 40)
        + record(0, 10, "4Q8s", 0x400, 0x400, 0x500, 1, b"first")
        + record(2, 20, "Q", 0)
        + record(1, 900, "5Q", 0x1000, 0x400, 0x1000, 0x500, 1)
    )


def names():
    ranges = [struct.pack("<3Q6I", n, n + 8, n, 1, 0, 1, 2, 7, 5) for n in (16, 64)]
    return struct.pack("<HBQ", 20, 1, 2) + b"".join(ranges) + b"name\0symbol\0file\0"


def pprof():
    strings = [b"", b"cpu", b"main", b"service_name", b"#series service_name main"]
    parts = [message(1, 1, 1), message(3, 1, 0, 9, 0, 2), message(5, 1, 2, 2), field(13, 4)]
    parts += [message(4, 1, 1, 5, field(1, 1)), message(4, 2, 1, 6)]
    parts += [message(2, b"\1\2", b"\7", field(1, key) + field(2, 2)) for key in (2, 3)]
    return b"".join(parts + [field(6, text) for text in strings])


def timed_pprof():
    stack = ["main", made.Call("f", "[python]", __file__, 3), made.Call("read", made.KERNEL)]
    samples = [made.cpu(stack, 2, **made.owner("a", 1), timestamp=20), made.cpu("main", 3)]
    return made.encode(samples, time=10, duration=100)


def rollup(kind):
    name = f"0000000000003-0000000000007-0123abcd.{kind}.rollup"
    labels = made.owner("a", 1) | {"resident_bytes": 4096}
    samples = [made.cpu(["main", made.Call("read", made.KERNEL)], 2, **labels), made.cpu("f", 0)]
    comments = ["addresses without their names: 2", f"#rollup {name} 120 1"]
    return f"{name}\0".encode() + made.encode(samples, time=10, duration=100, comments=comments)


def function(number):
    """Each part has a detail and a size: name, base name, owner, file, lines, index and scopes."""
    lines = b"\xd0\1\1\xe9\x43\2\xf8" + bytes(range(29))
    parts = [(1, b"block in f"), (1, b"f"), (0, b"A"), (2, b"a\0\x80\xdc"), (0, lines)]
    parts.append((127, b"\1\1" + bytes(62) + b"\5" + bytes(63)))
    parts.append((0, b""))
    encoded = (
        bytes([detail, len(data) & 127 | 128, len(data) >> 7]) + data for detail, data in parts
    )
    return bytes([number, 9, 0, 0, 0]) + b"".join(encoded)


FOLDED = [b"# x\nmain;a b;c_[k] 12\r\nmain;f (a.py:3) 1.0\n", b"a;b 1 2\na 0 3"]

CONFIGURATION = b"""url = "http://127.0.0.1:1" # here
label = a = 'b'
interval: 1 m
listen = [::1]:1
[rule x]
match-cmdline = *a*
service = {exe}-{host}
label = k={service}
rename = host=node
"""


def with_own_package(unit):
    """The program of an object file, with the sections of its .dwp file."""
    output("clang", unit, *SMALL, "-o", program := f"{unit}.linked")
    package, joined = f"{program}.dwp", Path(f"{program}.joined")
    output("llvm-dwp", "-e", program, "-o", package)
    names = re.findall(r"\] (\.debug\S+)", output("readelf", "-SW", package))
    dumps = [f"--dump-section={name}={program}{name}" for name in names]
    output("objcopy", *dumps, package, joined)
    output("objcopy", *(f"--add-section={name}={program}{name}" for name in names), program, joined)
    return joined


def main(folder):
    build = Builder(folder / "built")
    inlined, linked = build("inlined", "-g", *SMALL), folder / "built" / "linked"
    (folder / "built" / "alt").write_bytes(b"../shared\0" + bytes(range(20)))
    links = [
        f"--add-gnu-debuglink={inlined}",
        f"--add-section=.gnu_debugaltlink={folder}/built/alt",
    ]
    output("objcopy", "--strip-all", *links, inlined, linked)
    without_cfi = build("spin", "-g", "-fno-asynchronous-unwind-tables", "-gz", *SMALL)
    seeds = {
        "cfi": [linked, without_cfi, build("stacks", "-s", *SMALL)],
        "notes": [linked],
        "names": [inlined, without_cfi, build("inlined", "-gdwarf-4", *SMALL, compiler="clang")]
        + [
            with_own_package(
                build("inlined", "-g", version, "-gsplit-dwarf", "-c", compiler="clang")
            )
            for version in ("-gdwarf-4", "-gdwarf-5")
        ],
        "runtimes": [
            build("lookalike", "-shared", "-fPIC", "-nostdlib", *SMALL, *kind)
            for kind in ([], ["-DRUBY"], ["-DPHP"], ["-DPHP", "-DZTS"], ["-DPERL"])
        ]
        + [build("context", "-shared", "-fPIC", "-nostdlib", *SMALL)]
        + [build("allocator", "-shared", "-fPIC", "-nostdlib", "-Dvalloc=malloc", *SMALL)],
        "labels": [
            b"\1" + bytes(7) + bytes(range(28)) + b"\0\2ab\1\1c\2\0\4\1d",
            b"\3" + bytes(7) + b"\3\xff" + b"pid".ljust(254, b"x"),
            b"\x12\x28\n\x1dthreadlocal.attribute_key_map\x12\x07\x2a\x05\n\x03\n\x01a",
            field(1, field(1, field(1, b"service.name") + field(2, field(1, b"shop")))),
        ],
        "functions": [function(number) for number in range(6)],
        "java": [random.Random(n).randbytes(5 + n) for n in range(200)],
        "javascript": [random.Random(n).randbytes(5 + n) for n in range(200)],
        "dotnet": [random.Random(n).randbytes(1 + n % 30) for n in range(200)],
        "assembly": list(assembly_seeds()),
        "erlang": [random.Random(n).randbytes(1 + n % 30) for n in range(200)],
        "go": [bytes(4)],
        "perl": [random.Random(n).randbytes(1 + n % 30) for n in range(200)],
        "lua": [random.Random(n).randbytes(1 + n % 30) for n in range(200)],
        "php": [random.Random(n).randbytes(1 + n % 30) for n in range(200)],
        "perf_map": [b"400 500 first\n0x800 0x10 second one\r\n1000 8"],
        "jitdump": [jitdump()],
        "cache": [names()],
        "pprof": [pprof(), gzip.compress(pprof(), mtime=0)],
        "folded": FOLDED,
        "report": [timed_pprof(), *FOLDED, FOLDED[0].decode().encode("utf-16")],
        "summary": [b"\x1f\x8b\x08\x04" + bytes(6) + b"\x12\0LS\x0e\00012 api\n3 a db\n"],
        "rollup": [rollup("cpu"), rollup("heap")],
        "answer": [
            bytes([protocol, status]) + b"8\0slow down\0" + details + b"\0" + body
            for protocol in range(7)
            for status, details, body in (
                (0, b"", b"\0\0\0\0\x08" + otlp.partial_success(1, b"no")),
                (1, b"", otlp.status(8, b"slow down", 2)),
                (0, base64.b64encode(otlp.status(8, b"slow down", 2)), b""),
            )
        ],
        "position": [b"next 9\nowed 1-2 5-5\nbegun 2 0-3 7-8\n"],
        "configuration": [CONFIGURATION],
        "short_names": [b"<b>::operator<< <c[abi:d]>(e) const::{lambda(f)#1}::<impl g>.isra.0"],
    }
    for target, inputs in seeds.items():
        (folder / target).mkdir(exist_ok=True)
        for number, seed in enumerate(inputs):
            data = seed if isinstance(seed, bytes) else seed.read_bytes()
            (folder / target / str(number)).write_bytes(data)
    shutil.copy(build.go("-ldflags=-s -w"), folder / "go-program")


main(Path(sys.argv[1]).resolve())
