"""Filters, judged by Go's pprof; groups; selections; and callers."""

import json
import re

import pytest
from test_top import assert_agrees, counted

from support import made, profiles, views
from support.builder import LSPROFD
from support.made import Call, cpu, owner
from support.views import pprof_top

PYTHON = {"module": "[python]", "file": "/srv/shop/orders.py"}
READ = Call("ksys_read", made.KERNEL)
CUT = Call("[truncated: no rule]", "")
MIXED = [
    cpu(["main", Call("handle", **PYTHON), "eval", Call("load", **PYTHON), "read", READ], 5),
    cpu([CUT, "eval", Call("load", **PYTHON)], 3),
    cpu([CUT, "gc"], 2),
    cpu([Call("kthread", made.KERNEL)], 1),
]


@pytest.mark.parametrize(
    "filters",
    [
        {"focus": r"main\.mixed"},
        {"ignore": "runtime|libc"},
        {"hide": r"^runtime\.|\.c$"},
        {"show": r"main|\[kernel\]"},
        {"focus": "inlined", "ignore": r"\[kernel", "hide": "(?i)^MAIN$"},
        {"focus": "^main", "hide": "^main", "show": "a"},
    ],
    ids=str,
)
def test_filters_agree_with_pprof(report, recording, filters):
    ours = [f"--{name}={value}" for name, value in filters.items()]
    expected = pprof_top("-sample_index=samples", *(word[1:] for word in ours), recording.path)
    assert expected and expected != pprof_top("-sample_index=samples", recording.path)
    assert_agrees(counted(report, recording.path, *ours), expected, 0)
    saved = report.write("filtered.pb.gz", recording.path, *ours)
    assert pprof_top("-sample_index=samples", saved) == expected
    total = profiles.load(saved).total
    assert len(views.firefox_samples(report.write("x.json", recording.path, *ours))) == total


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--language python", {"handle;load": 5, "[truncated: no rule];load": 3}),
        ("--language python --no-kernel", {"handle;load": 5, "[truncated: no rule];load": 3}),
        ("--language kernel", {"ksys_read_[k]": 5, "kthread_[k]": 1}),
        ("--language kernel,python --focus ^read", {"handle;load;ksys_read_[k]": 5}),
        ("--no-kernel --ignore trunc", {"main;handle;eval;load;read": 5, "[kernel]": 1}),
    ],
)
def test_languages_and_the_kernel(report, options, expected):
    text = report("-f", "folded", report.made("p", MIXED), *options.split())
    assert views.folded(text) == expected


def test_a_share_is_normalized_before_it_is_filtered(report):
    base = report.made("base", [cpu("main;a", 100), cpu("main;b", 100)])
    now = report.made("now", [cpu("main;a", 300), cpu("main;b", 100)])
    options = [now, "--base", base, "--normalize", "--focus", "^b$"]
    assert report("-f", "folded", *options) == "main;b 200 100\n"
    assert not views.flame_data(report("-f", "flamegraph", *options))["normalizes"]


def test_a_snapshot_is_filtered_but_never_lost(harness, build):
    command = ["--", build("spin"), 0.2]
    done = harness.run(LSPROFD, "-o", "a.folded", "--show", "^(a|c)$", *command)
    stacks = views.folded((harness.directory / "a.folded").read_text())
    assert done.returncode == 0 and stacks.most_common(1)[0][0] == "spin;spin;a;c"
    profile = harness.snapshot("--focus", "no such frame", *command)
    assert profile.total > 100 and "written without filters" in profile.stderr


POD = {"namespace": "shop", "container": "web", "container_id": "0123456789abcdef"}
OWNED = [
    cpu("a", 1, **owner("nginx", 10, "worker", 11), unit="nginx.service"),
    cpu("b", 2, **owner("node", 20, service="shop/web"), **POD, pod="web-0"),
    cpu("c", 4, **owner("node", 30, service="billing")),
]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--service shop/*", "b"),
        ("--service billing --unit nginx", "ac"),
        ("--comm node --exclude-service billing", "b"),
        ("--exclude-comm node", "a"),
        ("-p 10,30", "ac"),
        ("--tid 11", "a"),
        ("--pod shop/web-*", "b"),
        ("--pod web-0", "b"),
        ("--container 0123456789ab", "b"),
        ("--comm node --select pid=30", "c"),
    ],
)
def test_report_takes_a_snapshots_selections(report, options, expected):
    top = counted(report, report.made("p", OWNED), *options.split())
    assert "".join(sorted(top.functions)) == expected


def test_the_configurations_selection_is_not_the_reports(report):
    (report.directory / "c").write_text("service = billing\nno-kernel = true\n")
    assert counted(report, "-c", "c", report.made("p", OWNED + MIXED)).total == 18


def test_groups(report):
    path = report.made("p", OWNED)
    top = counted(report, path, "--by", "pod", "--by", "pid")
    assert top.tables["POD"] == {"[unnamed]": (5,), "web-0": (2,)}
    assert top.tables["PID"] == {"30": (4,), "20": (2,), "10": (1,)} and not top.services
    assert "node;node;comm=node;pid=20;b 2\n" in report("-ffolded", path, "--by=comm", "--by=pid")


@pytest.mark.parametrize(
    ("status", "options", "message"),
    [
        (2, "--by wiat", "no sample has the label 'wiat'; give one of comm, pid"),
        (1, "--service web", "service_name has values such as nginx, shop/web, billing"),
        (1, "--focus z", "the filters leave no sample"),
        (2, "--focus a --focus b", "join the two with |"),
        (2, "--hide (", "POSIX"),
        (2, "--hide ((a{1,100}){1,100}){1,100}", "repeats or nests too much"),
        (2, "--select comm=~((a{1,100}){1,100}){1,100}", "repeats or nests too much"),
        (2, "--language cobol", "python, ruby"),
        (2, "--exe node", "no label for --exe"),
        (2, "--sinse 3m", "did you mean --since?"),
    ],
)
def test_mistakes(report, status, options, message):
    assert message in report.refusal(status, report.made("p", OWNED), *options.split())


def test_callers_agree_with_pprof(report, recording):
    peek = profiles.pprof("-sample_index=samples", r"-peek=^main\.mixed$", recording.path)
    rows = re.findall(r"^ +(\d+) +[\d.]+% \|   (\S+)", peek, re.M)
    options = ["-f", "callers", "--focus", r"^main\.mixed$", "--sample-type", "samples"]
    ours = re.findall(
        r"^ *(\d+) +\S+ +(?:from|calls) (\S+)", report(recording.path, *options), re.M
    )
    assert len(rows) > 2 and sorted(ours) == sorted(rows)


def test_json_has_the_tables(report, recording):
    data = json.loads(report(recording.path, "-f", "json", "--sample-type", "samples"))
    top = counted(report, recording.path)
    functions = [(row["name"], (row["self"], row["total"])) for row in data["functions"]]
    assert functions == [(name, values) for name, _, values in top.function_rows]
    assert {row["name"]: (row["total"],) for row in data["labels"]["comm"]} == top.processes
    assert (data["total"], data["unit"]) == (recording.total, "count")
