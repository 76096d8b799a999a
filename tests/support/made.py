"""Makes profiles and histories whose content a test knows, with none of the product's code."""

import gzip
from dataclasses import dataclass
from datetime import UTC, datetime

SECOND = 10**9
PERIOD = 10**7
CPU = (("samples", "count"), ("cpu", "nanoseconds"))
KERNEL = "[kernel]"


def varint(number):
    number &= (1 << 64) - 1
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(number, *values):
    """Its fields are numbered from 1."""
    return field(number, b"".join(field(n, value) for n, value in enumerate(values, 1)))


@dataclass(frozen=True)
class Call:
    name: str | bytes
    module: str | bytes = "app"
    file: str | bytes = ""
    line: int = 0
    start_line: int = 0


def cpu(stack, count, **labels):
    """A stack is its calls or their names from the root, or those names with semicolons."""
    return stack, (count, count * PERIOD), labels


def owner(name, pid, thread=None, tid=None, service=None):
    labels = {"comm": name, "pid": pid, "thread_name": thread or name, "tid": tid or pid}
    return labels | {"service_name": service or name}


def encode(samples, types=CPU, time=0, duration=0, period=PERIOD, first_id=1, comments=()):
    """Samples are (stack, values, labels). Numbers are not packed, which is as valid."""
    strings, modules, calls, parts = {b"": 0}, {}, {}, []

    def string(text):
        return strings.setdefault(text if isinstance(text, bytes) else text.encode(), len(strings))

    def label(key, value):
        if isinstance(value, int):
            return message(3, string(key), 0, value, string("nanoseconds") * (key == "timestamp"))
        return message(3, string(key), string(value))

    for stack, values, labels in samples:
        stack = stack.split(";") if isinstance(stack, str) else stack
        ids = [calls.setdefault(call, first_id + len(calls)) for call in reversed(stack)]
        body = [field(1, b"".join(map(varint, ids))), *(field(2, value) for value in values)]
        parts.append(field(2, b"".join([*body, *(label(*pair) for pair in labels.items())])))
    for call, number in calls.items():
        call = call if isinstance(call, Call) else Call(call)
        mapping = call.module and modules.setdefault(call.module, first_id + len(modules))
        line = field(1, number) + field(2, call.line)
        parts.append(message(4, number, mapping or 0, number, line))
        parts.append(message(5, number, string(call.name), 0, string(call.file), call.start_line))
    for module, number in modules.items():
        start = 1 << 63 if module in (KERNEL, "[ext4]") else 0
        parts.append(message(3, number, start, start + (1 << 40), 0, string(module), 0, 1))
    parts += [message(1, string(name), string(unit)) for name, unit in types]
    parts += [field(9, time), field(10, duration), field(12, period)]
    parts += [field(13, string(comment)) for comment in comments]
    parts.append(message(11, *map(string, types[-1])))
    return b"".join(parts + [field(6, text) for text in strings])


def write(path, samples, **header):
    path.write_bytes(gzip.compress(encode(samples, **header), 1))
    return path


def window_path(state, sequence, start, seconds=15):
    """As docs/history.md names it. Times are whole seconds since 1970."""
    (state / "history").mkdir(0o750, parents=True, exist_ok=True)
    (state / "history/format").write_text("lsprofd history 1\n")
    stamp = datetime.fromtimestamp(start, UTC).strftime("%Y%m%dT%H%M%S.000Z")
    return state / "history" / f"{sequence:013}-{stamp}-{seconds * 1000}ms.cpu.pb.gz"


def write_history(state, start, windows, seconds=15):
    """Each window is its samples, or None for a time when the daemon did not run."""
    for number, samples in enumerate(windows):
        time = start + number * seconds
        if samples is not None:
            path = window_path(state, number + 1, time, seconds)
            write(path, samples, time=time * SECOND, duration=seconds * SECOND)
    return state
