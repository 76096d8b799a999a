"""Which frames are one function: the same answer in every format, and in differences."""

import re
import sys
from collections import Counter

import pytest

from support import views
from support.builder import LSPROFD
from support.made import KERNEL, Call, cpu


def python(file, name="run"):
    return Call(name, "[python]", file, 2, start_line=1)


def compiled(file, start_line=0, module="app"):
    return Call("run", module, file, 9, start_line)


def profile_of(report, name, calls):
    """Call N has 2^N samples, so a sum says which calls it is of."""
    return report.made(name, [cpu([call], 1 << n) for n, call in enumerate(calls)])


def top_rows(report, *arguments):
    rows = views.Top(report("--sample-type", "samples", *arguments)).function_rows
    return {remark: values[0] for name, remark, values in rows if name == "run"}


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (
            [python("/s/a/job.py"), python("/s/b/job.py"), python("/s/c.py"), python("/s/./c.py")],
            {"a/job.py [python]": 1, "b/job.py [python]": 2, "c.py [python]": 12},
        ),
        (
            [compiled("a.c", 3), compiled("b.c", 3), compiled(""), python("run.py")],
            {"a.c (app)": 1, "b.c (app)": 2, "(app)": 4, "[python]": 8},
        ),
        (
            [compiled("cases.h", 3), compiled("vm.c", 3), compiled("", 3), compiled("")],
            {"(app)": 15},
        ),
        ([compiled("cases.h", 3), compiled("macros.h", 3)], {"(app)": 3}),
        (
            [compiled("a.c", 3), compiled("x.h", 3), compiled("b.c", 7), compiled("x.h", 7)],
            {"a.c (app)": 3, "b.c (app)": 12},
        ),
        (
            [compiled("/i/x.h", 3), compiled("/s/../i/x.h", 3, "lib.so"), compiled("/i/y.h", 4)],
            {"x.h (app, lib.so)": 3, "y.h (app)": 4},
        ),
        (
            [compiled(""), compiled("", module="lib.so"), Call("run", KERNEL)],
            {"(app)": 1, "(lib.so)": 2, "[kernel]": 4},
        ),
    ],
    ids=["python", "static", "included", "only-included", "shared-include", "header", "stripped"],
)
def test_the_table_and_the_page_tell_functions_apart_alike(report, calls, expected):
    path = profile_of(report, "p", calls)
    assert top_rows(report, path) == expected
    page = views.flame_data(report("-f", "flamegraph", path))
    shown = {page["sites"][site][0] for site in page["nodes"][1::2]}
    assert len(page["functions"]) == len(shown) == len(expected)


def test_folded_text_and_a_timeline_have_the_file_in_the_name(report):
    path = profile_of(report, "p", [python("/s/a.py"), python("/s/b.py"), python("/s/b.py", "end")])
    expected = {"run (a.py)": 1, "run (b.py)": 2, "end": 4}
    assert views.folded(report("-f", "folded", path)) == expected
    ticks = views.firefox_samples(report.write("out.json", path))
    assert Counter(stack[0][0].split(" (in ")[0] for _, _, stack in ticks) == expected


@pytest.mark.parametrize(
    ("base", "now", "expected", "note"),
    [
        ("/s/a.py /s/b.py", "/s/b.py /s/a.py", {"a.py [python]": 1, "b.py [python]": -1}, ""),
        ("/s/a.py", "/s/b.py", {"a.py [python]": -1, "b.py [python]": 1}, ""),
        (
            "/v/1/a/x.py /v/1/b/x.py /v/1/x.py",
            "/v/2/b/x.py /v/2/a/x.py /v/2/x.py",
            {"a/x.py [python]": 1, "b/x.py [python]": -1, "2/x.py [python]": 0},
            "sources in '/v/1/' are compared with those in '/v/2/'",
        ),
        (
            "/s/mail/x.py /s/main.py",
            "/s/shop/x.py /s/main.py",
            {"mail/x.py [python]": -1, "shop/x.py [python]": 1, "main.py [python]": 0},
            "",
        ),
        (
            "/v/1/x.py /v/1/y.py",
            "/v/1/x.py /v/2/x.py /v/2/y.py",
            {"x.py [python]": 2, "y.py [python]": 2},
            "sources in '/v/1/' are compared with those in '/v/2/'",
        ),
        (
            "/v/1/x.py /v/2/x.py /v/1/y.py",
            "/v/2/x.py /v/2/y.py",
            {"x.py [python]": -2, "y.py [python]": -2},
            "sources in '/v/1/' are compared with those in '/v/2/'",
        ),
        (
            "/v/2/x.py /v/2/start.py /v/1/x.py",
            "/v/1/x.py /v/2/y.py /v/2/x.py",
            {"x.py [python]": 0, "y.py [python]": 2, "start.py [python]": -2},
            "sources in '/v/1/' are compared with those in '/v/2/'",
        ),
        (
            "/s/mail/x.py /s/main.py",
            "/s/mail/x.py /s/main.py /s/shop/x.py",
            {"mail/x.py [python]": 0, "shop/x.py [python]": 4, "main.py [python]": 0},
            "",
        ),
    ],
    ids=[
        "swapped",
        "replaced",
        "released",
        "siblings",
        "deploy-now",
        "deploy-before",
        "rolling",
        "new-sibling",
    ],
)
def test_a_difference_follows_a_tree_that_has_moved(report, base, now, expected, note):
    base = profile_of(report, "base", map(python, base.split()))
    now = profile_of(report, "now", map(python, now.split()))
    assert top_rows(report, "--base", base, now) == expected
    assert note in report.stderr if note else not report.stderr


def test_two_builds_are_compared_function_by_function(report):
    for old, new in [
        ([compiled("a.h", 3), compiled("a.c", 3)], [compiled("a.c", 5)]),
        ([compiled("", module="app-1"), compiled("", module="app-1")], [compiled("a.c", 5)]),
    ]:
        base, now = profile_of(report, "base", old), profile_of(report, "now", new)
        assert list(top_rows(report, "--base", base, now).values()) == [1 - 3]


def test_anonymous_functions_differ_by_line_unless_builds_are_compared(report):
    def profile(name, shift):
        places = [("/s/a/index.js", 3), ("/s/a/index.js", 9), ("/s/b/index.js", 3), ("/s/c.js", 5)]
        calls = [Call("(anonymous)", "[javascript]", f, n + shift, n + shift) for f, n in places]
        return profile_of(report, name, calls)

    def remarks(*arguments):
        rows = views.Top(report("--sample-type", "samples", *arguments)).function_rows
        return sorted(remark.split()[0] for _, remark, _ in rows)

    before, after = profile("before", 0), profile("after", 2)
    assert remarks(before) == ["a/index.js:3", "a/index.js:9", "b/index.js:3", "c.js:5"]
    labels = re.findall(r"\(anonymous\) \((\S+)\)", report("-f", "folded", "--base", before, after))
    assert sorted(labels) == ["a/index.js", "b/index.js", "c.js"]


def test_real_static_functions_and_python_functions(harness):
    spin = "for (volatile long i = 0; i < 20000000; i++);\n"
    body = f'static void run(void) {{\n{spin}#include "more.h"\n}}\n'
    loop = "def run():\n    for _ in range(3000000): pass\n"
    files = {
        "more.h": spin,
        "a.py": loop,
        "b.py": loop,
        "b.c": f"\n{body}void b(void) {{ run(); }}",
    }
    files["a.c"] = body + "void b(void); int main(void) { run(); b(); }"
    for name, text in files.items():
        (harness.directory / name).write_text(text)
    assert harness.run("gcc", "-g", "a.c", "b.c", "-o", "app").returncode == 0
    # A script's first samples may lack its Python frames, so the two functions take turns.
    script = f"./app; {sys.executable} -c 'import a, b\nfor _ in range(10): a.run(); b.run()'"
    done = harness.run(LSPROFD, "-f", "top", "-o", "-", "--", "sh", "-c", script)
    remarks = {remark for name, remark, _ in views.Top(done.stdout).function_rows if name == "run"}
    assert remarks == {"a.c (app)", "b.c (app)", "a.py [python]", "b.py [python]"}
