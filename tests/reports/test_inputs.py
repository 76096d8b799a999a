"""What report reads, merges and refuses."""

import gzip
import os
import random
import struct

import pytest

from support import made, profiles, views
from support.builder import LSPROFD
from support.made import cpu, field, message, owner
from support.views import Top, pprof_top

FOLDED = "main;a b;c 3\nmain;d_[k] 4\n"
HOSTS = [
    cpu("a", 1, **owner("nginx", 1), env="prod"),
    cpu("b", 2, **owner("nginx-exporter", 2), env="prod"),
    cpu("c", 4, **owner("php-fpm", 3), env="test"),
    cpu("d", 8, **owner("a=b c", 4)),
]


def test_ours_and_gos_and_folded_text_merge(report, recording):
    paths = recording.path, recording.go_path
    ours, theirs = (pprof_top("-sample_index=samples", path)["main.mixed"] for path in paths)
    merged = Top(report("--sample-type", "samples", *paths))
    assert merged.functions["main.mixed"] == tuple(map(sum, zip(ours, theirs, strict=True)))
    with_text = Top(report(*paths, "-", input="main.mixed 1000\n"))
    assert with_text.total == merged.total + 1000 and "only these sample types" in report.stderr


def test_gos_profile_converts_to_every_format(report, recording):
    expected = pprof_top("-sample_index=samples", recording.go_path)
    total = sum(self for self, _ in expected.values())
    assert (
        pprof_top("-sample_index=samples", report.write("o.pb.gz", recording.go_path)) == expected
    )
    assert len(views.firefox_samples(report.write("o.json", recording.go_path))) == total
    assert views.folded(report("-f", "folded", recording.go_path)).total() == total
    assert "func mixed() {" in report("-f", "annotate", recording.go_path)


def test_pprof_plain_in_several_gzip_members_or_with_sparse_ids(report):
    plain = made.encode(HOSTS, first_id=1 << 50) + field(99, b"unknown") + field(98, 5)
    members = gzip.compress(plain[:20]) + gzip.compress(plain[20:])
    for data in (plain, members):
        text = report("-f", "folded", "-", input=data, text=False).decode()
        assert views.folded(text)["php-fpm;php-fpm;c"] == 4


def test_addresses_without_names_are_shown_as_such(report):
    strings = [field(6, text) for text in (b"", b"samples", b"count", b"/lib/libz.so")]
    parts = [message(1, 1, 2), message(3, 1, 0, 0x9000, 0, 3), message(4, 1, 1, 0x1234)]
    data = b"".join([*parts, message(2, 1, 6), message(2, b"", 2), *strings])
    top = Top(report("-", input=data, text=False).decode())
    assert top.functions == {"libz.so+0x1234": (6, 6), "[no stack]": (2, 2)}


@pytest.mark.parametrize(
    "data",
    [
        FOLDED.encode(),
        gzip.compress(FOLDED.encode(), mtime=0),
        FOLDED.rstrip().encode(),
        ("\ufeff" + FOLDED.replace("\n", "\r\n")).encode(),
        ("\ufeff" + FOLDED.replace("\n", "\r\n")).encode("utf-16-le"),
        ("\ufeff" + FOLDED).encode("utf-16-be"),
        FOLDED.replace("\n", "\r").encode(),
        b"# a remark\n\nmain;a b;c\t1.0  \nmain;d_[k]  4\n\nmain;a b;c 2\nmain;never 0\n",
    ],
    ids=range(8),
)
def test_folded_text_as_people_save_it(report, data):
    assert report("-f", "folded", "-", input=data, text=False).decode() == FOLDED


@pytest.mark.parametrize(
    ("terms", "total"),
    [
        (["comm=nginx"], 1),
        (["comm!=nginx"], 14),
        (["comm=~nginx"], 1),
        (["comm=~nginx.*|php-fpm"], 7),
        (["comm!~nginx.*"], 12),
        (["env=prod", "comm!=nginx"], 2),
        (["env="], 8),
        (["env!=prod"], 12),
        (["pid=3"], 4),
        (["comm=a=b c"], 8),
        (['service_name = "nginx"'], 1),
    ],
)
def test_selections(report, terms, total):
    options = [f"--select={term}" for term in terms]
    assert views.folded(report("-f", "folded", *options, report.made("p", HOSTS))).total() == total


def test_a_selection_that_matches_nothing_says_what_there_is(report):
    path = report.made("p", HOSTS)
    assert "such as nginx, nginx-exporter" in report.refusal(1, "--select", "comm=ngnix", path)
    assert "service_name" in report.refusal(1, "--select", "service=nginx", path)


GOOD = made.encode(HOSTS)


@pytest.mark.parametrize(
    ("data", "phrase"),
    [
        (b"", "it is empty"),
        (gzip.compress(GOOD, mtime=0)[:-9], "gzip stream is corrupt or cut short"),
        (gzip.compress(GOOD, mtime=0)[:-8] + bytes(8), "gzip stream is corrupt"),
        (gzip.compress(gzip.compress(GOOD, mtime=0), mtime=0), "no profile"),
        (GOOD[:-3], "cut short"),
        (GOOD + message(2, 99, b"\1\1"), "corrupt"),
        (GOOD + message(2, 1, 1), "corrupt"),
        (GOOD + message(5, 77, 9999), "corrupt"),
        (GOOD + message(4, 1), "corrupt"),
        (GOOD + b"\x12" + b"\xff" * 9 + b"\1", "corrupt"),
        (random.Random(1).randbytes(5000), "no profile"),
        (made.encode([cpu("a", 1 << 38)] * 2), "more than 2^62"),
        (made.encode([cpu(["a"] * 70000, 1)]), "more than 65536 frames"),
        (made.encode([], types=[(f"t{n}", "count") for n in range(33)]), "32 sample types"),
        (b"main;a 1\nmain;b\n", "line 2 does not end in a whole number"),
        (b"main;a -1\n", "line 1 "),
        (b"main;a 1.5\n", "line 1 "),
        (b"main;a 1,000\n", "line 1 "),
        (b"main;a " + b"9" * 30, "more than 2^62"),
        (b"a;" * 70000 + b"a 1", "more than 65536 frames"),
        (b"PERFILE2h\0\0\0", "perf's own format"),
        (b'{"meta": {}}', "it is JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_nothing_is_written(report, data, phrase):
    (report.directory / "bad").write_bytes(data)
    (report.directory / "out.html").write_text("earlier")
    line = report.refusal(1, "-o", "out.html", report.made("good", HOSTS), "bad")
    assert "cannot read bad: " in line and phrase in line
    assert (report.directory / "out.html").read_text() == "earlier"
    assert len(os.listdir(report.directory)) == 3


def repeated(piece, size):
    """That many bytes in gzip, which takes no time to make as members."""
    return gzip.compress(piece * ((1 << 22) // len(piece)), 9) * (size >> 22)


@pytest.mark.parametrize("kind", ["zeros", "text", "locations", "inlined"])
def test_a_bomb_is_refused_quickly_and_in_little_memory(report, harness, build, kind):
    if kind == "inlined":
        # Each sample is a few bytes, and names a location of 60,000 calls.
        location = field(4, field(1, 99) + field(4, field(1, 1)) * 60000)
        labelled = (message(2, 99, b"\1\1", field(1, 1) + field(3, n)) for n in range(20000))
        data = gzip.compress(GOOD + location + b"".join(labelled))
    elif kind == "locations":
        data = gzip.compress(GOOD) + repeated(field(2, field(1, b"\1" * (1 << 21))), 1 << 27)
    else:
        data = repeated({"zeros": b"\0", "text": b"a;b 1\n"}[kind], 20 << 30)
    (report.directory / "bomb").write_bytes(data)
    process = harness.start(LSPROFD, "report", report.directory / "bomb")
    line = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 1 and line.count("\n") == 1
    assert "--memory-limit" in line or "frames" in line
    assert usage.ru_utime + usage.ru_stime < 3 and usage.ru_maxrss < 400 * 1024


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [
        ("missing", 1, "cannot read missing: No such file"),
        (".", 1, "give the files in it"),
        ("/dev/zero --memory-limit 64M", 1, "larger than 32 MiB"),
        ("p heap", 1, "heap shares no sample type"),
        ("p -o /dev/full", 1, "No space left"),
        ("p -o no/such/folder.html", 1, "cannot write"),
        ("p --since 1h", 2, "are for the history"),
        ("p --normalize", 2, "needs a base"),
        ("p --base p --base-since 1h", 2, "give a file or a time"),
        ("p --base p -f firefox", 2, "shows no differences"),
        ("p --select comm", 2, "KEY=VALUE"),
        ("p --select comm=~(", 2, "regular expression"),
        (r"p --select comm=~\d+", 2, "[0-9]"),
        ("p --rows 0", 2, "--rows"),
        ("p --source-dir .", 2, "is for the format annotate"),
        ("p -f annotate --source-dir missing", 2, "--source-dir"),
        ("p -F 1", 2, "does not apply to report"),
        ("heap -f firefox", 1, "only time and counts"),
    ],
)
def test_mistakes(report, arguments, status, phrase):
    report.made("p", HOSTS)
    report.made("heap", [("main", (1,), {})], types=[("space", "bytes")])
    assert phrase in report.refusal(status, *arguments.split())


def test_a_file_can_be_converted_in_place(report):
    path = report.made("p.pb.gz", HOSTS)
    assert profiles.load(report.write(path.name, path, path)).total == 30


def test_a_closed_pipe_ends_it_without_a_word(report, harness):
    path = report.made("p", [cpu(["main", f"f{n}"], 1) for n in range(20000)])
    done = harness.run("sh", "-c", '"$0" report "$1" | head -n 1', LSPROFD, path)
    assert (done.stdout, done.stderr) == ("p\n", "")


@pytest.mark.parametrize(
    "start",
    [
        struct.pack("5Q", 0, 3, 0, 10000, 0),
        b"heap profile: 1: 8 [1: 8] @ heap/2\n",
        b"--- mutex:\n",
    ],
)
def test_a_legacy_profile_is_named(report, start):
    (report.directory / "p").write_bytes(start)
    assert "go tool pprof -proto" in report.refusal(1, "p")
