"""What a difference leads with, what it takes for noise, and the gate."""

import json
import random
import re
from collections import Counter

import pytest

from support import made, views
from support.builder import REPORTER
from support.made import Call, owner

PERIOD = made.SECOND // 19


def python(name, file, line):
    return Call(name, "[python]", file, line)


def own(name, line):
    return python(name, "/srv/shop/orders.py", line)


EVAL = Call("_PyEval_EvalFrameDefault", "/usr/bin/python3.11")
RUNNER = [Call("_start", EVAL.module), python("<module>", "/usr/bin/pytest", 8)]
for depth in range(40):
    RUNNER += [EVAL, python(f"hook{depth % 7}", "/usr/lib/python3/dist-packages/pluggy.py", depth)]
COPY = [python("deepcopy", "/usr/lib/python3.11/copy.py", 146), EVAL]
# Each is a stack and its mean count of samples.
STEADY = [
    ([*RUNNER, own("handle", 10), own(f"step{n}", 20 + n), EVAL, leaf], 300 / (n + 2), "api")
    for n in range(30)
    for leaf in (Call("PyLong_Add", EVAL.module), Call("memcpy", "/lib/libc.so.6"))
] + [(["main", f"query{n}"], 200 / (n + 1), "db") for n in range(20)]


def draw(report, name, stacks, seed, period=PERIOD):
    chance = random.Random(seed)

    def count(mean):
        found, time = 0, chance.expovariate(1)
        while time < mean * PERIOD / period:
            found, time = found + 1, time + chance.expovariate(1)
        return found

    samples = [
        (stack, (n, n * period), owner(service, 1))
        for stack, mean, service in stacks
        if (n := count(mean))
    ]
    return report.made(name, samples, period=period)


def compare(report, now, base=STEADY, seed=1):
    return draw(report, "now", now, seed), "--base", draw(report, "base", base, -seed - 100)


def causes(report, *arguments):
    return list(views.Top(report(*arguments)).tables.get("CAUSE", {}))


def test_a_new_call_of_a_library_is_named_with_its_line(report):
    path = [*RUNNER, own("handle", 11), own("price", 77), *COPY]
    grown = [([*path, *COPY * n, Call(f"f{n}", EVAL.module)], 10, "api") for n in range(8)]
    (cause,) = causes(report, *compare(report, STEADY + grown))
    assert cause == (
        "deepcopy (python3.11/copy.py:146), from price (shop/orders.py:77), "
        "from handle (shop/orders.py:11), in api"
    )


def test_a_function_that_got_slower_is_named_and_not_its_interpreter(report):
    slow = [([*RUNNER, own("handle", 10), own("step5", 99), EVAL], 200, "api")]
    (cause,) = causes(report, *compare(report, STEADY + slow))
    assert cause == "step5 (shop/orders.py:99), from handle (shop/orders.py:10), in api"


def test_each_of_two_causes_is_named_and_not_their_root(report):
    before = [(["_start", "main", name], 20, "app") for name in "ab"]
    after = [(["_start", "main", "a"], 200, "app"), (["_start", "main", "b"], 300, "app")]
    found = causes(report, *compare(report, after, before))
    assert found == ["b (app), from main (app)", "a (app), from main (app)"]
    assert causes(report, *compare(report, before, after)) == found


def test_growth_leads_where_other_work_gave_way(report):
    before = [(["main", "work"], 900, "app"), (["main", "log"], 20, "app")]
    after = [(["main", "work"], 600, "app"), (["main", "log"], 290, "app")]
    found = causes(report, *compare(report, after, before))
    assert [cause.split()[0] for cause in found] == ["log", "work"]


@pytest.mark.parametrize("period", [PERIOD, PERIOD // 20])
def test_equal_runs_have_no_cause_and_pass_the_gate(report, period):
    found = Counter()
    for seed in range(10):
        now, base = draw(report, "now", STEADY, seed, period), draw(report, "b", STEADY, seed + 50)
        done = report.run(now, "--base", base, "--fail-above", 0, "-f", "json")
        found[done.returncode, len(json.loads(done.stdout)["causes"])] += 1
    assert found[0, 0] >= 9, found


def test_noise_is_marked_and_ranked_last_in_few_digits(report):
    def write(name, large, small):
        samples = [
            (f"main;{f}", (n, n * PERIOD), {}) for f, n in (("large", large), ("new", small))
        ]
        return report.made(name, samples, period=PERIOD)

    text = report(write("now", 330, 22), "--base", write("base", 300, 0))
    assert re.search(r"^ *\+1\.2s +\+7% .* new .*\n.*~\+10% .* large ", text, re.M), text
    assert "(+17%), within noise\n" in text and text.endswith("~ is within sampling noise\n")


@pytest.mark.parametrize(
    ("now", "limit", "status"), [(1300, "20%", 3), (1300, 30, 0), (1100, 5, 0), (500, 0, 0)]
)
def test_the_gate(report, now, limit, status):
    files = [report.made(name, [made.cpu("main", n)]) for name, n in (("now", now), ("base", 1000))]
    done = report.run(files[0], "--base", files[1], "--fail-above", limit, "-o", "out.svg")
    assert done.returncode == status and (report.directory / "out.svg").exists()
    assert ("grew by 30.0%" in done.stderr) == (status == 3)


def test_the_gate_compares_loads_of_unequal_ranges(report):
    made.write_history(report.directory, 6000, [[made.cpu("main", 500)]] * 6, 60)
    ranges = ["--since", "@6120", "--base-since", "@6000", "--base-until", "@6120"]
    assert "+100.0%" in report("--state-dir", ".", *ranges, "--fail-above", 5)


def test_a_gate_that_cannot_fail_is_refused(report):
    path = report.made("p", [made.cpu("main", 1)])
    assert "needs a base" in report.refusal(2, path, "--fail-above", 5)
    assert "cannot grow" in report.refusal(2, path, "--base", path, "--normalize", "--fail-above=5")
    assert "percentage" in report.refusal(2, path, "--base", path, "--fail-above", "nan")


def test_a_cause_keeps_its_lines_at_80_columns(report):
    path = [*RUNNER, own("handle_" * 4, 11), own("price_" * 4, 77), *COPY]
    arguments = compare(report, [*STEADY, (path, 100, "api")])
    _, screen = views.on_terminal([REPORTER, "report", *arguments])
    lines = views.INK.sub("", screen).splitlines()
    assert max(map(len, lines)) <= 80 and len(lines) < 24
    assert all(place in screen for place in ("copy.py:146", "orders.py:77", "orders.py:11"))


def test_programs_that_grow_together_are_causes_of_their_own(report):
    start = [Call(name, "/lib/libc.so.6") for name in ("clone3", "start_thread")]

    def programs(mean):
        return [
            (
                [*start, Call(f"serve_{name}", f"/srv/{name}"), Call(f"f{n}", f"/srv/{name}")],
                mean,
                name,
            )
            for name in "abcde"
            for n in range(50)
        ]

    found = causes(report, *compare(report, programs(4), programs(1)))
    assert sorted(cause.split()[0] for cause in found) == [f"serve_{name}" for name in "abcde"]


def test_the_line_of_a_dependency_that_makes_a_new_call_is_named(report):
    def stacks(mean):
        send = python("send", "/usr/lib/python3/dist-packages/web/reply.py", 42)
        path = [*RUNNER, own("handle", 12), send]
        return [*STEADY, (path, 200, "api"), ([*path, *COPY], mean, "api")]

    assert causes(report, *compare(report, stacks(80), stacks(0))) == [
        "deepcopy (python3.11/copy.py:146), via send (web/reply.py:42), "
        "from handle (shop/orders.py:12), in api"
    ]


def test_samples_that_lack_their_interpreted_frames_are_no_change(report):
    named = ([*RUNNER, own("load", 3), EVAL], 60, "api")
    unnamed = ([Call("[interpreted frames missing]", ""), RUNNER[0], EVAL], 60, "api")
    assert not causes(report, *compare(report, [*STEADY, named], [*STEADY, unnamed]))


def test_another_service_is_not_taken_for_a_new_release(report):
    def service(name):
        return ([python("run", f"/srv/{name}/main.py", 5)], 100, name)

    found = causes(report, *compare(report, [service("a"), service("b")], [service("a")]))
    assert found == ["run (b/main.py:5), in b"] and not report.stderr


def test_a_new_package_is_not_taken_for_a_new_release(report):
    def view(name):
        return ([python(f"list_{name}", f"/srv/shop/{name}/views.py", 5)], 100, "shop")

    now = [view("users"), view("orders")]
    assert causes(report, *compare(report, now, now[:1])) == ["list_orders (orders/views.py:5)"]
    assert not report.stderr


def test_a_frame_that_comes_between_two_others_is_no_change(report):
    def calls(*between):
        return [*STEADY, ([*RUNNER, own("rows", 4), *between, own("row", 5)], 100, "api")]

    builtin = python("map", "/usr/lib/python3.11/functools.py", 1)
    assert not causes(report, *compare(report, calls(builtin), calls()))
