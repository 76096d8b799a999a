"""Reads an OTLP request by the specification's field numbers, and checks its dictionary."""

import gzip
from collections import defaultdict

from support import made
from support.profiles import fields, last, numbers

MAPPINGS, LOCATIONS, FUNCTIONS, LINKS, STRINGS, ATTRIBUTES, STACKS = range(1, 8)


def text_value(data):
    return fields(data)[1][0].decode()


class Export:
    """Has the resource's attributes, each profile as pprof, and the attributes of each frame."""

    def __init__(self, data, has_twins):
        request = fields(data)
        (resource,), (dictionary,) = map(fields, request[1]), request[2]
        (scope,) = map(fields, resource[2])
        self.tables, self.used, self.frames = fields(dictionary), defaultdict(lambda: {0}), {}
        pairs = [fields(pair) for pair in fields(resource[1][0])[1]]
        self.attributes = {pair[1][0].decode(): text_value(pair[2][0]) for pair in pairs}
        self.scope = fields(scope[1][0])[1][0].decode()
        self.types = []
        self.pprofs = [self.pprof(fields(profile)) for profile in scope[2]]
        assert len(self.attributes) == len(pairs)
        if has_twins:
            functions = self.tables[FUNCTIONS]
            assert functions[1::2] == functions[2::2] and not any(
                n % 2 for n in self.used[FUNCTIONS]
            )
            self.tables[FUNCTIONS] = functions[::2]
            self.used[FUNCTIONS] = {number // 2 for number in self.used[FUNCTIONS]}
        for table in range(1, 8):
            entries = self.tables[table]
            assert entries[0] == b"" and len(set(entries)) == len(entries), table
            assert self.used[table] == set(range(len(entries))), table

    def entry(self, table, index):
        self.used[table].add(index)
        entry = self.tables[table][index]
        return entry.decode() if table == STRINGS else fields(entry)

    def string(self, message, number):
        return self.entry(STRINGS, last(message, number))

    def attributes_of(self, indices):
        found = [self.entry(ATTRIBUTES, index) for index in numbers(indices)]
        return {self.string(one, 1): text_value(one[2][0]) for one in found}

    def calls(self, index):
        """From the innermost."""
        location = self.entry(LOCATIONS, index)
        mapping = self.entry(MAPPINGS, last(location, 1))
        attributes = self.attributes_of(location[4]) | self.attributes_of(mapping[5])
        for line in map(fields, location[3]):
            function = self.entry(FUNCTIONS, last(line, 1))
            name, _, file = (self.string(function, number) for number in (1, 2, 3))
            self.frames[name] = attributes
            yield made.Call(name, self.string(mapping, 4), file, last(line, 2), last(function, 4))

    def pprof(self, profile):
        """A count of CPU samples becomes their time, as in Pyroscope."""
        kind, unit = (
            tuple(self.string(fields(profile[number][0]), part) for part in (1, 2))
            for number in (1, 5)
        )
        self.types.append((*kind, *unit))
        period, scale, samples = last(profile, 6), 1, []
        assert period > 0
        if self.types[-1] == ("samples", "count", "cpu", "nanoseconds"):
            kind, scale = unit, period
        for sample in map(fields, profile[2]):
            stack = numbers(self.entry(STACKS, last(sample, 1))[1])
            assert self.attributes_of(sample[2]) == self.attributes
            link, (value,) = self.entry(LINKS, last(sample, 3)), numbers(sample[4])
            ids = {key: link[n][0].hex() for n, key in ((1, "trace_id"), (2, "span_id")) if link[n]}
            calls = [call for index in stack for call in self.calls(index)]
            samples.append((calls[::-1], [value * scale], ids))
        start = int.from_bytes(profile[3][0], "little")
        return gzip.compress(made.encode(samples, [kind], start, last(profile, 4), period), 1)


def partial_success(rejected, text):
    return made.message(1, rejected, text)


def status(code, text, retry_seconds=0):
    """A google.rpc.Status."""
    kind = b"type.googleapis.com/google.rpc.RetryInfo"
    retry = made.message(3, kind, made.message(1, retry_seconds))
    return made.field(1, code) + made.field(2, text) + (retry if retry_seconds else b"")
