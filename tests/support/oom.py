"""OOM kills in stored windows, by docs/oom.md alone."""

import json
import struct

MIB = 1 << 20


def kill(seconds, comm="cart", pid=41, service="shop", labels=(), **more):
    return {
        "time_ms": round(seconds * 1000),
        "pid": pid,
        "comm": comm,
        "cgroup": "/a.slice/shop.service",
        "anonymous_bytes": 190 * MIB,
        "file_bytes": 6 * MIB,
        "shared_bytes": 3 * MIB,
        "swap_bytes": 0,
        "cause": "cgroup",
        "limit_cgroup": "/a.slice",
        "limit_bytes": 200 * MIB,
        "labels": {"service_name": service, **dict(labels)},
    } | more


def comments(kills):
    return [f"#oom_kill {json.dumps(one)}" for one in kills]


def add_summary(path, services, kills):
    """Gives a gzipped window the extra field that the daemon writes."""
    notes = {
        b"LS": "".join(f"{value} {name}\n" for name, value in services.items()),
        b"LK": "".join(f"{one['time_ms']} {one['labels']['service_name']}\n" for one in kills),
    }
    extra = b"".join(
        key + struct.pack("<H", len(text.encode())) + text.encode()
        for key, text in notes.items()
        if text
    )
    data = path.read_bytes()
    path.write_bytes(
        data[:3] + b"\4" + data[4:10] + struct.pack("<H", len(extra)) + extra + data[10:]
    )
