"""Reads pprof by its field numbers, with none of the product's code or definitions."""

import functools
import gzip
import math
import shutil
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass

from support.builder import PART


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(data):
    """A protobuf message, as lists of values by field number."""
    found, at = defaultdict(list), 0
    while at < len(data):
        key, at = varint(data, at)
        assert key & 7 in (0, 1, 2)
        value, at = (data[at : at + 8], at + 8) if key & 7 == 1 else varint(data, at)
        if key & 7 == 2:
            value, at = data[at : at + value], at + value
        found[key >> 3].append(value)
    return found


def numbers(values):
    found = []
    for value in values:
        if isinstance(value, int):
            found.append(value)
            continue
        at = 0
        while at < len(value):
            number, at = varint(value, at)
            found.append(number)
    return found


def last(message, number):
    return message[number][-1] if message[number] else 0


@dataclass
class Mapping:
    path: str
    build_id: str
    start: int
    limit: int
    offset: int
    has_functions: bool
    has_lines: bool


@dataclass
class Frame:
    name: str
    address: int
    mapping: Mapping | None
    symbol: str = ""
    file: str = ""
    line: int = 0
    start_line: int = 0

    @property
    def in_kernel(self):
        return self.mapping is not None and self.mapping.start >= 1 << 63


@dataclass
class Sample:
    frames: list[Frame]  # from the root
    labels: dict
    values: dict
    period: int

    @property
    def count(self):
        """Of wall time, it is in periods."""
        time = self.values.get("cpu", self.values.get("wall"))
        return self.values.get("samples") or time // self.period

    @functools.cached_property
    def user(self):
        return [frame.name for frame in self.frames if not frame.in_kernel]

    @property
    def kernel(self):
        return [frame.name for frame in self.frames if frame.in_kernel]

    @property
    def is_whole(self):
        return bool(self.user) and not self.user[0].startswith(("[truncated", "[lost]"))

    def after(self, name):
        """The user frames from the first with this name on."""
        return self.user[self.user.index(name) :] if name in self.user else []


def misses_allowed(total, share):
    """A true share gives more misses than this in one of 10,000 runs, by the binomial law."""
    misses, chance = 0, share**total
    covered = chance
    while covered < 0.9999:
        chance *= (total - misses) / (misses + 1) * (1 - share) / share
        misses, covered = misses + 1, covered + chance
    return misses


class Samples(list):
    def where(self, condition=lambda sample: True, **labels):
        return Samples(s for s in self if condition(s) and labels.items() <= s.labels.items())

    def through(self, name):
        return self.where(lambda sample: name in sample.user)

    @property
    def total(self):
        return sum(sample.count for sample in self)

    @property
    def seconds(self):
        return sum(sample.values["cpu"] for sample in self) / 1e9

    def sum(self, name):
        return sum(sample.values[name] for sample in self)

    def frames(self, name):
        return [frame for sample in self for frame in sample.frames if frame.name == name]

    def label_values(self, key):
        return {sample.labels.get(key) for sample in self}

    def commonest(self):
        counts = Counter()
        for sample in self:
            counts[";".join(sample.user[:1] + sample.user[1:][-12:])] += sample.count
        return "\n".join(f"{count} {stack}" for stack, count in counts.most_common(8))

    def assert_share(self, condition, least, at_least_samples=100):
        """Allows three standard deviations for a count that is too small to show the share."""
        assert self.total >= at_least_samples, self.commonest()
        others = self.where(lambda sample: not condition(sample))
        allowed = self.total * (1 - least)
        if allowed < 10:
            allowed += 3 * math.sqrt(allowed)
        assert others.total <= allowed, f"{others.total} of {self.total}:\n{others.commonest()}"

    def assert_claim(self, condition, share, at_least_samples):
        """For a share that the README gives. Only sampling error is allowed for."""
        assert self.total >= at_least_samples, self.commonest()
        others = self.where(lambda sample: not condition(sample))
        allowed = misses_allowed(self.total, share)
        assert others.total <= allowed, f"{others.total} of {self.total}:\n{others.commonest()}"

    def assert_whole(self, least=0.99, at_least_samples=100):
        with_user_stack = self.where(lambda sample: sample.user)
        with_user_stack.assert_share(lambda sample: sample.is_whole, least, at_least_samples)

    def assert_chain(self, *chain, least=0.99, at_least_samples=100):
        """Samples in the last function of the chain are whole, and have exactly these callers."""
        self.through(chain[-1]).assert_share(
            lambda sample: sample.is_whole and sample.after(chain[0])[: len(chain)] == list(chain),
            least,
            at_least_samples,
        )


class Profile(Samples):
    def __init__(self, data):
        message = fields(gzip.decompress(data))
        strings = [text.decode() for text in message[6]]

        def value_type(data):
            return tuple(strings[last(fields(data), number)] for number in (1, 2))

        def by_id(number, make):
            items = [fields(data) for data in message[number]]
            assert [last(item, 1) for item in items] == list(range(1, len(items) + 1))
            return [None, *map(make, items)]

        def label(data):
            item = fields(data)
            return strings[last(item, 1)], strings[last(item, 2)] or last(item, 3)

        self.types = [value_type(data) for data in message[1]]
        self.default_type = strings[last(message, 14)]
        self.comments = [strings[number] for number in numbers(message[13])]
        self.period_type = value_type(message[11][0])
        self.time, self.duration, self.period = (last(message, number) for number in (9, 10, 12))

        def mapping(item):
            path, build_id = (strings[last(item, number)] for number in (5, 6))
            flags = (bool(last(item, number)) for number in (7, 9))
            return Mapping(path, build_id, *(last(item, number) for number in (2, 3, 4)), *flags)

        def location(item):
            """Its frames, from the outermost."""
            place = last(item, 3), mappings[last(item, 2)]
            found = []
            for line in map(fields, reversed(item[4])):
                function = functions[last(line, 1)]
                name, symbol, file = (strings[last(function, number)] for number in (2, 3, 4))
                found.append(Frame(name, *place, symbol, file, last(line, 2), last(function, 5)))
            return found or [Frame("", *place)]

        mappings, functions = by_id(3, mapping), by_id(5, lambda function: function)
        self.mappings, self.locations = mappings[1:], by_id(4, location)[1:]
        super().__init__(
            Sample(
                [f for n in reversed(numbers(sample[1])) for f in self.locations[n - 1]],
                dict(map(label, sample[3])),
                {name: v for (name, _), v in zip(self.types, numbers(sample[2]), strict=True)},
                self.period,
            )
            for sample in map(fields, message[2])
        )


@functools.cache
def pprof_tool():
    return subprocess.check_output(["go", "tool", "-n", "pprof"], text=True).strip()


def pprof(*arguments):
    return subprocess.check_output([pprof_tool(), *map(str, arguments)], text=True)


def load(path):
    """Go's pprof must open the file too, and find the same total. `make test` installs no Go."""
    profile = Profile(path.read_bytes())
    if PART == "quick" and not shutil.which("go"):
        return profile
    unit = "B" if profile.default_type in ("inuse_space", "resident") else "ns"
    report = pprof("-top", f"-unit={unit}", "-nodecount=1", path)
    total = profile.sum(profile.default_type)
    assert f" of {total}{unit} total" in report or (not total and " of 0 total" in report), report
    return profile
