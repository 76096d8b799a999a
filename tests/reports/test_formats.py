"""All formats show the same recording, and keep hostile names inert."""

import gzip
import json
import re
from collections import Counter

import pytest

from support import made, profiles, views
from support.builder import LSPROFD, REPORTER
from support.hostile import NAMES, hostile_samples

EXTENSIONS = ["pb.gz", "folded", "html", "json.gz", "json", "txt", "annotated.txt"]
QUALIFIER = re.compile(r" \([^ ;]+\.\w+\)")


def stacks_of(profile, before=lambda sample: ()):
    found = Counter()
    for sample in profile:
        found[*before(sample), *(frame.name for frame in sample.frames)] += sample.count
    return found


def total_in(path):
    if path.name.endswith(".pb.gz"):
        return profiles.load(path).total
    if ".json" in path.name:
        return len(views.firefox_samples(path))
    text = path.read_text()
    if path.suffix == ".html":
        return views.flame_stacks(views.flame_data(text), "samples").total()
    if path.suffix == ".folded":
        return views.folded(text).total()
    return int(re.search(r"(?<=Total samples: )\d+|\d+(?= samples in all)", text)[0])


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_totals_agree(report, recording, extension):
    assert recording.total > 300
    assert total_in(report.write(f"out.{extension}", recording.path)) == recording.total


@pytest.mark.parametrize("extension", EXTENSIONS[1:])
def test_a_snapshot_writes_each_format(harness, build, extension):
    path = harness.directory / f"out.{extension}"
    done = harness.run(LSPROFD, "-o", path, "--", build("inlined", "-g"), 0.2)
    assert done.returncode == 0, done.stderr
    assert total_in(path) == int(re.search(r": (\d+) samples, ", done.stderr)[1]) > 50


def test_a_name_says_the_format_and_whether_it_is_gzipped(report):
    path = report.made("p", [made.cpu("main", 3)])
    for name, *options in [("x.folded.gz",), ("x.collapsed.GZ",), ("x.svg.gz", "-f", "folded")]:
        assert gzip.decompress(report.write(name, *options, path).read_bytes()) == b"main 3\n"
    for name in ("x.prof", "x.pb", "x.pprof.gz"):
        assert profiles.Profile(report.write(name, path).read_bytes()).total == 3
    assert "Total cpu" in report.write("tmp.a1B2", path).read_text()


def test_stacks_agree(report, recording):
    def owners(sample):
        return sample.labels["comm"], sample.labels["thread_name"]

    page = views.flame_data(report("-f", "flamegraph", recording.path))
    assert views.flame_stacks(page, "samples") == stacks_of(recording, lambda s: owners(s)[:1])
    lines = Counter()
    for line, count in views.folded(report("-f", "folded", recording.path)).items():
        lines[QUALIFIER.sub("", line).replace("_[k]", "")] += count
    assert lines == {";".join(key): n for key, n in stacks_of(recording, owners).items()}
    ticks = views.firefox_samples(report.write("out.json", recording.path))
    names = [tuple(QUALIFIER.sub("", n.split(" (in ")[0]) for n, _ in stack) for *_, stack in ticks]
    assert Counter(names) == stacks_of(recording)


def test_samples_that_weigh_differently_are_shown_as_time(report):
    """One second each, at 100 Hz and at 10."""
    fast = report.made("fast", [made.cpu([made.Call("a", file="/a.c", line=1)], 100)])
    slow = report.made("slow", [("b", (10, made.SECOND), {})], period=made.SECOND // 10)
    assert report("-f", "folded", fast, slow) == f"a {made.SECOND}\nb {made.SECOND}\n"
    assert "nanoseconds" in report.stderr
    assert "Total cpu: 2.000s, of which 1.000s (50.0%)" in report("-f", "annotate", fast, slow)
    ticks = views.firefox_samples(report.write("out.json", fast, slow))
    assert Counter(stack[0][0] for *_, stack in ticks) == {"a (in app)": 100, "b (in app)": 100}


def test_pprof_comes_back_whole(report, recording):
    def content(profile):
        return sorted(repr((s.frames, sorted(s.labels.items()), s.values)) for s in profile)

    again = profiles.load(report.write("again.pb.gz", recording.path))
    assert content(again) == content(recording)
    assert (again.time, again.duration) == (recording.time, recording.duration)
    assert (again.period, again.default_type) == (recording.period, "cpu")
    assert again.mappings[0] == recording.mappings[0]


def test_folded_comes_back_whole(report, recording):
    text = report("-f", "folded", recording.path)
    assert "_[k] " in text
    assert report("-f", "folded", "-", input=text) == text


@pytest.mark.parametrize("name", ["pprof", "folded", "flamegraph", "firefox", "top", "annotate"])
def test_a_profile_without_samples_is_valid(report, name):
    path = report.write("out", "-f", name, report.made("empty.pb.gz", []))
    assert (path.stat().st_size == 0) == (name == "folded")


@pytest.mark.parametrize("name", ["pprof", "flamegraph", "firefox"])
def test_what_is_not_for_reading_never_goes_to_a_terminal(recording, name):
    status, screen = views.on_terminal([REPORTER, "report", "-f", name, recording.path])
    assert status == 2 and screen.count("\n") == screen.count("would go to a terminal") == 1


def assert_inert(text):
    assert not re.search("[\0-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", text)


@pytest.fixture
def hostile(report):
    return report.made("\x1b[2J<b>.pb.gz", hostile_samples(), time=10**18, duration=10**9)


@pytest.mark.parametrize("name", ["top", "folded", "annotate"])
def test_hostile_names_in_text_and_on_a_terminal(report, hostile, name):
    text = report("-f", name, hostile)
    assert_inert(text + report.stderr)
    assert "</script><script>" in text
    status, screen = views.on_terminal([REPORTER, "report", "-f", name, hostile], 200, 200)
    assert status == 0 and "\x1b[41m" not in screen
    assert_inert(views.INK.sub("", screen))


def test_hostile_names_add_no_folded_line_or_frame(report, hostile):
    lines = views.folded(report("-f", "folded", hostile))
    assert len(lines) == len(NAMES) and {line.count(";") for line in lines} == {3}


def test_hostile_names_in_a_page_and_in_json(report, hostile):
    page = report("-f", "flamegraph", hostile)
    plain = report("-f", "flamegraph", report.made("plain.pb.gz", [made.cpu("a", 1)]))
    assert page.count("<") == plain.count("<")
    assert NAMES[0] in {name for name, *_ in views.flame_data(page)["functions"]}
    timeline = json.loads(report("-f", "firefox", hostile))
    assert NAMES[0] in {thread["name"] for thread in timeline["threads"]}
    for data in (views.flame_data(page), timeline):
        assert "\\u00" not in json.dumps(data, ensure_ascii=False)
        assert_inert(json.dumps(data, ensure_ascii=False))


def test_hostile_names_in_messages(report, hostile):
    for arguments in (["--select", "comm=\x1b[2J", hostile], ["\x1b[2J\n"]):
        assert_inert(report.refusal(1, *arguments))
    assert_inert(report.refusal(2, "--sample-type", "\x1b[2J", hostile))
