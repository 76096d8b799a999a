"""The tables, judged by Go's pprof, and how they fit a terminal."""

import re
import unicodedata

import pytest

from support import made, views
from support.builder import REPORTER
from support.made import cpu, owner
from support.views import Top, pprof_top

BEFORE = [
    cpu("main;parse", 60, **owner("api", 10)),
    cpu("main;render", 30, **owner("api", 10)),
    cpu("main;gone", 10, **owner("cron", 20)),
]
AFTER = [
    cpu("main;parse", 40, **owner("api", 11)),
    cpu("main;render;escape", 150, **owner("api", 11)),
    cpu("main;render", 10, **owner("api", 11)),
]


def counted(report, *arguments):
    return Top(report("--sample-type", "samples", *arguments))


def with_values(table):
    return {name: values for name, values in table.items() if any(values)}


def assert_agrees(top, expected, rounding):
    """pprof has one row for namesakes, and counts it once in a stack that has several of them."""
    assert top.functions.keys() == expected.keys()
    for wanted, (self, total) in expected.items():
        rows = [values for name, _, values in top.function_rows if name == wanted]
        selves, totals = zip(*rows, strict=True)
        error = rounding * len(rows)
        assert abs(sum(selves) - self) <= error
        assert max(totals) - error <= total <= sum(totals) + error


@pytest.mark.parametrize("which", ["path", "go_path"])
def test_functions_agree_with_pprof(report, recording, which):
    path = getattr(recording, which)
    expected = pprof_top("-sample_index=samples", path)
    assert len(expected) > 10
    assert_agrees(counted(report, path), expected, 0)
    assert_agrees(Top(report(path)), pprof_top(path), 500_001)


def test_services_and_processes_add_up(report, recording):
    top = counted(report, recording.path)
    for table, key in [(top.services, "service_name"), (top.processes, "comm")]:
        names = recording.label_values(key)
        assert table == {name: (recording.where(**{key: name}).total,) for name in names}
        assert list(table.values()) == sorted(table.values(), reverse=True)


def test_recursion_counts_once_and_the_order_is_as_asked(report):
    path = report.made("p", [cpu("main;walk;walk;walk", 5), cpu("main;walk;leaf", 7)])
    rows = [("leaf", (7, 7)), ("walk", (5, 12)), ("main", (0, 12))]
    assert list(counted(report, path).functions.items()) == rows
    assert list(counted(report, "--sort", "total", path).functions) == ["walk", "main", "leaf"]
    assert report("--rows", 1, path).endswith("leaf  (app)\nand 2 more; --rows shows them\n")


def test_processes_of_one_name_are_one_row(report):
    samples = [cpu("main", 1, **owner("cc1", pid, service="ci")) for pid in range(1, 8)]
    top = counted(
        report, report.made("p", [*samples, cpu("main", 2, **owner("ld", 9, service="ci"))])
    )
    assert (top.services, top.processes) == ({"ci": (9,)}, {"cc1": (7,), "ld": (2,)})
    assert (top.remarks["cc1"], top.remarks["ld"]) == ("(7 processes)", "(pid 9)")


@pytest.mark.go
def test_a_difference_agrees_with_pprof(report):
    base, now = report.made("base", BEFORE), report.made("now", AFTER)
    expected = pprof_top("-sample_index=samples", f"-diff_base={base}", now)
    top = counted(report, "--base", base, now)
    assert with_values(top.functions) == expected
    assert list(top.functions)[:2] == ["escape", "render"] and expected["gone"] == (-10, -10)
    assert top.services == {"api": (110, 90, 200), "cron": (-10, 10, 0)}
    assert "200, against 100 in the base: +100 (+100%)" in top.head

    saved = report.write("difference.pb.gz", "--base", base, now)
    assert pprof_top("-sample_index=samples", saved) == expected
    assert counted(report, saved).functions == top.functions


def test_normalizing_scales_the_base(report):
    base, now = report.made("base", BEFORE), report.made("now", AFTER)
    top = counted(report, "--normalize", "--base", base, now)
    assert top.functions["parse"] == (40 - 120, 40 - 120) and top.functions["main"] == (0, 0)


def test_a_folded_difference_has_both_counts(report):
    base, now = report.made("base", BEFORE), report.made("now", AFTER)
    text = report("-f", "folded", "--base", base, now)
    assert {"api;api;main;parse 60 40", "cron;cron;main;gone 10 0"} < set(text.splitlines())
    assert Top(report("-", input=text)).functions["escape"] == (150, 150)


def test_a_profile_does_not_differ_from_itself(report, recording):
    top = Top(report("--base", recording.path, recording.path))
    assert top.functions and not with_values(top.functions)


@pytest.fixture
def wide(report):
    names = ["std::" + "vector<" * 40 + "::push_back", "関数" * 60, *(f"f{n}" for n in range(90))]
    samples = [cpu(["main", n], 200 - i, **owner(n, i + 1)) for i, n in enumerate(names)]
    return report.made("a-long-name-" * 9, samples, time=10**18, duration=10**10)


def width(line):
    return sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line)


@pytest.mark.parametrize("with_base", [False, True])
@pytest.mark.parametrize(("columns", "rows"), [(30, 24), (60, 24), (80, 24), (200, 60)])
def test_it_fits_the_terminal(report, wide, columns, rows, with_base):
    base = ["--base", report.made("base", BEFORE)] * with_base
    status, screen = views.on_terminal([REPORTER, "report", *base, wide], columns, rows)
    lines = views.INK.sub("", screen).splitlines()
    assert status == 0 and "\x1b[" in screen
    assert max(map(width, lines)) <= columns and rows - 3 <= len(lines) < rows
    assert ("█" in screen) == (columns >= 80)
    assert columns < 60 or re.search(r"std::v.*….*_back", screen)


def test_a_plain_terminal_and_a_pipe(report, wide):
    english = report.made("p", BEFORE)
    _, screen = views.on_terminal([REPORTER, "report", english], LANG="C", NO_COLOR="1")
    assert screen.isascii() and "\x1b" not in screen and "####" in screen
    piped = report(wide)
    assert not re.search("[\x1b█#…]", piped) and len(Top(piped).functions) == 93


def test_a_long_java_name_keeps_its_class_and_method(report):
    name = "org.springframework.web.servlet.mvc.method.annotation.Adapter.invokeHandler"
    path = report.made("p", [cpu([made.Call(name, "[java]")], 1)])
    assert "Adapter.invokeHandler" in views.on_terminal([REPORTER, "report", path])[1]


def test_other_units(report):
    types = [("objects", "count"), ("space", "bytes")]
    path = report.made("heap", [("main;new", (3, 48 << 20), {})], types=types)
    assert "Total space: 48.00MiB\n" in report(path)
    assert "give one of objects, space" in report.refusal(2, "--sample-type", "cpu", path)
    slow = report.made(
        "ms", [("main", (1, 2500), {})], types=[made.CPU[0], ("cpu", "milliseconds")]
    )
    assert Top(report(slow, report.made("ns", [cpu("main", 50)]))).total == 3 * made.SECOND


def test_a_difference_with_an_empty_side(report):
    some, none = report.made("some", [cpu("main", 3, shard=0)]), report.made("none", [])
    assert report("-f", "folded", some, "--base", none, "--select", "shard=0") == "main 0 3\n"
    assert report("-f", "folded", none, "--base", some, "--normalize") == "main 3 0\n"


def test_only_the_type_that_is_shown_makes_a_difference(report):
    types = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
    path = report.made("delta", [("main", (100, -50), {})], types=types)
    assert "100B" in report("-f", "annotate", "--sample-type", "alloc_space", path)
    assert "shows no differences" in report.refusal(2, "-f", "annotate", path)
