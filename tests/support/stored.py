"""Writes windows as the daemon stores them, for tests of delivery that need no sampling."""

import gzip
import time

from support import made
from support.profiles import fields

HEAP = (
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
    ("inuse_objects", "count"),
    ("inuse_space", "bytes"),
)
MEMORY = (("resident", "bytes"),)
DURATION = 15


def encode(samples, start, keys=(), types=made.CPU, comments=()):
    """The keys tell its series apart. The last type is the default."""
    data = made.encode(
        samples, types, start * made.SECOND, DURATION * made.SECOND, comments=comments
    )
    strings = fields(data)[6]
    comment = " ".join(["#series", "service_name", *keys]).encode()
    data += made.field(6, comment) + made.field(13, len(strings))
    return gzip.compress(data + made.field(14, strings.index(types[-1][0].encode())), 1)


def write(state, windows, age=600, first=1, kind="cpu", **more):
    """The first window began so many seconds ago. Returns the start of each, in seconds."""
    starts = [int(time.time()) - age + number * DURATION for number in range(len(windows))]
    for sequence, (samples, start) in enumerate(zip(windows, starts, strict=True), first):
        path = made.window_path(state, sequence, start, DURATION)
        path.with_name(path.name.replace("cpu", kind)).write_bytes(encode(samples, start, **more))
    return starts


def of_services(*names):
    return [made.cpu("main;work", 7, service_name=name) for name in names]
