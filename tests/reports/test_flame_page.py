"""The flame graph's page, in a real browser."""

import re
from urllib.parse import urlencode

import pytest
from selenium.webdriver.common.keys import Keys

from support.hostile import NAMES, hostile_samples
from support.made import KERNEL, Call, cpu, owner
from support.views import folded

READ = ["main", "load", Call("vfs_read", KERNEL)]
SAMPLES = [
    cpu("main;parse;parse;scan", 40, **owner("api", 10, service="shop")),
    cpu("main;render;scan", 10, **owner("api", 10, "worker", 11, "shop")),
    cpu(["main", "render", Call("job", "[python]")], 20, **owner("api", 12, service="shop")),
    cpu(READ, 30, **owner("db", 20)),
]

PYTHON = "/usr/bin/python3.11"
START = [Call("_start", PYTHON), Call("Py_RunMain", PYTHON)]
HANDLE = Call("handle", "[python]", "/srv/shop/orders.py", 12)
LOADS = Call("loads", "[python]", "/usr/lib/python3.11/json/__init__.py", 346)
COPY = Call("memcpy", "/usr/lib/libc.so.6")
GROW = Call("std::vector::grow", "/usr/lib/libstdc++.so.6")
MIXED = [
    cpu([*START, HANDLE, LOADS, Call("scan_once", PYTHON), COPY], 1, wait="cpu", comm="shop"),
    cpu(
        [*START, HANDLE, Call("read", PYTHON), Call("memcpy", KERNEL)], 2, wait="disk", comm="shop"
    ),
    cpu([*START, Call("gc_collect", PYTHON)], 4, wait="cpu", comm="shop"),
    cpu([Call("[truncated]", ""), LOADS], 8, wait="cpu", comm="shop"),
    cpu([Call("[truncated]", ""), GROW, COPY], 16, wait="lock", comm="db"),
    cpu([Call("main.serve", "api", "/src/api/main.go"), "a\\b"], 32, comm="api"),
    cpu([Call("kthread", KERNEL), Call("kswapd", KERNEL)], 64, wait="disk", comm="kswapd0"),
    cpu([], 128, comm="db"),
]

# The stacks of the graph as folded text has them.
FOLD = """
const { tree } = viewer.graph, stacks = {};
const visit = (frame, path) => {
    if (tree.selfOf(frame)?.now) stacks[path.join(";")] = tree.selfOf(frame).now;
    for (const child of tree.children(frame))
        visit(child, [...path, tree.model.functions[child.fn][0]]);
};
visit(tree.root, []);
return stacks;
"""


@pytest.fixture
def show(report, browser):
    """Whatever a test does, the page logs nothing and asks for nothing."""
    opened = []

    def show(*arguments):
        opened.append(report.write("page.html", *arguments).as_uri())
        browser.open(opened[-1])
        return browser

    yield show
    assert browser.console() == [] and browser.requests() == opened[-1:]


@pytest.fixture
def page(report, show):
    return show(report.made("shop.pb.gz", SAMPLES, duration=2 * 10**9))


def shares(page, *names):
    return [round(page.frame(name)["share"], 2) if page.frame(name) else None for name in names]


def test_a_recording_is_shown_as_pprof_counts_it(show, recording):
    page = show(recording.path)
    page.choose("#type", "samples")
    assert page.text("#summary") == f"Total samples: {recording.total:,}"
    inner = recording.through("inner").total
    assert page.table()["inner"][2] == f"{inner:,}"
    assert page.frame("inner")["share"] == pytest.approx(inner / recording.total)


def test_pointing_and_zooming(page):
    assert page.text("#summary") == "Total cpu: 1.00 s · 0.50 cores for 2.00 s"
    assert shares(page, "api", "parse", "render", "vfs_read") == [0.7, 0.4, 0.3, 0.3]
    page.click_frame("job", presses=False)
    assert page.text("#tooltip").startswith("jobTotal: 0.20 s (20%)Self: 0.20 s")
    page.click_frame("render")
    assert shares(page, "render", "job", "parse") == [1, 0.67, None]
    page.find("#reset").click()
    assert shares(page, "render") == [0.3]


def test_searching_counts_each_stack_once(page):
    plain = page.colour("scan")
    for text, share in [
        ("scan", 50),
        ("PARSE", 40),
        ("parse|scan", 50),
        ("^r.*r$", 30),
        ("[kernel]", 30),
        ("(", 0),
    ]:
        assert page.search(text) == f"{share}% matched"
    page.search("sca")
    assert list(page.table()) == ["scan"] and page.colour("scan") != plain
    page.search("")
    assert page.text("#matched") == "" and page.colour("scan") == plain


def test_inverting(page):
    page.find("#invert").click()
    assert shares(page, "scan", "vfs_read", "job", "render") == [0.5, 0.3, 0.2, 0.2]
    assert page.frame("scan")["y"] < page.frame("parse")["y"] < page.frame("main")["y"] + 20
    page.click_frame("scan")
    assert shares(page, "parse", "render") == [0.8, 0.2]


def test_the_table_sorts(page):
    def by(title):
        page.driver.find_element("xpath", f"//th/button[text()='{title}']").click()
        return list(page.table())

    assert page.table()["parse"] == ["0", "", "0.40 s", "40%"]
    assert list(page.table())[:3] == ["scan", "vfs_read", "job"]
    assert by("Total")[:3] == ["main", "scan", "parse"]
    assert by("Total")[0] == "job"
    assert by("Function") == sorted(page.table())
    page.find("#functions tbody button").click()
    assert page.text("#matched") == "20% matched"


def test_filters_and_sample_types(page):
    page.choose("#type", "samples")
    for selector, choice, total in [
        ("#service", "shop", 70),
        ("#process", "api (10)", 50),
        ("#thread", "worker", 10),
        ("#service", "db", 30),
        ("#service", "All", 100),
        ("#process", "api (all 2)", 70),
    ]:
        page.choose(selector, choice)
        assert page.text("#summary") == f"Total samples: {total}"
    assert "vfs_read" not in page.table() and page.search("scan") == "71% matched"


def test_colours_in_light_and_dark(page):
    light = [page.colour(name) for name in ("parse", "vfs_read", "job")]
    page.find("#theme").click()
    dark = [page.colour(name) for name in ("parse", "vfs_read", "job")]
    for colours in (light, dark):
        assert [colour.index(max(colour)) for colour in colours] == [0, 2, 1]
    assert min(map(sum, light)) > max(map(sum, dark))
    assert page.text("#legend") == "ProcessNativeKernelPython"


def test_the_keyboard_alone(page):
    for _ in range(12):
        if page.script("return document.activeElement.id") != "graph":
            page.press(Keys.TAB)
    page.press(Keys.DOWN, Keys.DOWN, Keys.DOWN, Keys.RIGHT)
    assert page.text("#details").startswith("render  ·  Total: 0.30 s")
    page.press(Keys.ENTER)
    assert shares(page, "render") == [1]
    page.press(Keys.BACKSPACE)
    assert shares(page, "render") == [0.43]
    page.press(Keys.ESCAPE, "i")
    assert shares(page, "scan") == [0.5]
    page.press("t", "/", "vfs", Keys.ENTER)
    assert page.text("#details").startswith("vfs_read") and page.text("#matched") == "30% matched"
    assert not page.find("#table-pane").is_displayed()


def test_a_difference_is_red_and_blue(report, show):
    base = report.made("base", [cpu("main;less", 30), cpu("main;same", 20), cpu("main;gone", 10)])
    now = report.made("now", [cpu("main;less", 10), cpu("main;same", 20), cpu("main;more", 60)])
    page = show("--base", base, now)
    more, less, gone, same = (page.colour(name) for name in ("more", "less", "gone", "same"))
    assert more[0] > more[2] + 50 and gone[2] - gone[0] > less[2] - less[0] > 50
    assert len(set(same)) == 1
    assert page.table()["less"][:2] == ["-0.20 s", "-33%"]
    assert "0.60 s → 0.90 s (+0.30 s, +50%, within noise)" in page.text("#summary")


def test_namesakes_have_their_own_frames_and_files(report, show):
    calls = [Call("run", "[python]", f"/app/{name}.py") for name in "ab"]
    page = show(report.made("p", [cpu(calls[:1], 10), cpu(calls[1:], 30)]))
    assert {name: row[1] for name, row in page.table().items()} == {
        "run (b.py)": "75%",
        "run (a.py)": "25%",
    }
    page.click_frame("run")
    assert page.text("#details").endswith("[python] · /app/b.py")
    page.find("#functions tbody button").click()
    assert page.text("#matched") == "75% matched"


def test_only_the_type_that_is_shown_makes_a_difference(report, show):
    types = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
    page = show(report.made("delta", [("main", (100, -50), {})], types=types))
    assert page.table()["main"][:2] == ["~ -50 B", "-100%"]
    page.choose("#type", "alloc_space")
    assert page.table()["main"][:2] == ["100 B", "100%"]


def test_hostile_names_stay_text(report, show):
    page = show(report.made("<img src=x>", hostile_samples()))
    names = NAMES[:5]
    assert set(names) < set(page.table()) and page.text("#title") == "<img src=x>"
    for name in names:
        page.choose("#service", name)
        page.click_frame(name)
        page.click("#functions tbody button", name)
        assert page.text("#calls-name") == name and list(page.table("#calls")) == ["main"]
        assert page.text("#tooltip").startswith(name) or page.text("#details").startswith(name)
        page.go(urlencode({"select": f'service_name="{name}"', "search": f'"{name}"'}))
        assert page.text("#matched") == "100% matched"
        page.go("")
    for name in names:
        keys = ["focus", "language", "by", "function", "zoom", "search", "sample-type"]
        page.go(urlencode(dict.fromkeys(keys, name) | {"select": f"comm={name}x"}))
        assert f"There is no label {name} to group by." in page.text("#note")
    page.go("by=comm")
    assert {f"comm={name}" for name in names} < set(page.table("#groups"))
    assert page.script("return [window.pwned, document.images.length]") == [None, 0]


def test_hostile_causes_stay_text(report, show):
    grown = [cpu([Call(name, name, name, 1)], 500, **owner(name, 1)) for name in NAMES[:4]]
    page = show("--base", report.made("base", hostile_samples()), report.made("now", grown))
    assert all(
        any(text.startswith(name) for text in page.texts("#causes button")) for name in NAMES[:4]
    )
    assert page.script("return [window.pwned, document.images.length]") == [None, 0]


def test_no_samples(report, show):
    assert show(report.made("p", [])).text("#note") == "There are no samples to show."


def test_a_very_deep_stack(report, show):
    page = show(report.made("p", [cpu(["descend"] * 60000 + ["leaf"], 1)]))
    page.search("leaf")
    page.press(Keys.ENTER)
    assert page.text("#details").startswith("leaf") and page.table()["leaf"][1] == "100%"
    page.find("#invert").click()
    assert shares(page, "leaf") == [1]


def test_the_filters_agree_with_report(report, show):
    path = report.made("mixed", MIXED)
    page = show("--sample-type", "samples", path)
    for filters in [
        {"focus": "orders\\.py"},
        {"focus": "libstdc++", "hide": "^/usr/lib/libc"},
        {"focus": "(?i)MEMCPY", "ignore": "kernel"},
        {"ignore": "^[[:lower:]]{5}$|[\\]"},
        {"hide": "\\<read\\>|kernel|truncated|no stack"},
        {"show": "json|^shop$|memcpy|)"},
        {"language": "python"},
        {"language": "native", "no-kernel": ""},
        {"language": "kernel,go", "no-kernel": ""},
        {"no-kernel": "", "focus": "memcpy|kswapd"},
    ]:
        options = [f"--{key}={value}" if value else f"--{key}" for key, value in filters.items()]
        page.go(urlencode(filters))
        stacks = re.sub(r";\[unnamed]|_\[k]", "", report("-f", "folded", *options, path))
        assert page.script(FOLD) == folded(stacks.replace("db 128", "db;[no stack] 128")), filters
    page.go("focus=nothing")
    assert page.text("#note") == "The filters leave no sample."
    for wrong, advice in [("(", "give a POSIX"), ("\\d", "write [0-9]"), ("(?=a)", "give a POSIX")]:
        page.go(urlencode({"hide": wrong}))
        assert f"hide is not applied: {advice}" in page.text("#note")
        assert advice in report.refusal(2, "--hide", wrong, path)


def test_the_controls_of_the_filters(report, show):
    page = show("--sample-type", "samples", "--by", "wait", report.made("mixed", MIXED))
    totals = {name: row[0] for name, row in page.table("#groups").items()}
    assert totals == {"wait=": "160", "wait=disk": "66", "wait=lock": "16", "wait=cpu": "13"}
    page.find("#focus").send_keys("memcpy", Keys.ENTER)
    page.find("#no-kernel").click()
    page.choose("#language", "Python")
    assert page.script(FOLD) == {"wait=cpu;shop;handle;loads": 1, "wait=disk;shop;handle": 2}
    page.find("#clear").click()
    assert not page.table("#groups") and page.text("#summary") == "Total samples: 255"

    # A stack with none of the language keeps its frames, so no time is lost.
    page.choose("#process", "shop")
    page.find("#no-interpreter").click()
    assert page.script(FOLD) == {
        "shop;handle;loads;memcpy": 1,
        "shop;handle;memcpy": 2,
        "shop;_start;Py_RunMain;gc_collect": 4,
        "shop;[truncated];loads": 8,
    }
    assert page.search("orders.py") == "20% matched" and list(page.table()) == ["handle"]


def test_callers_and_callees(report, show):
    samples = [cpu("main;a;walk;visit;walk;visit;leaf", 30), cpu("main;b;walk;walk", 10)]
    page = show("--sample-type", "samples", report.made("p", [*samples, cpu("main;leaf", 60)]))
    page.click_frame("walk")
    page.press("c")
    callers, callees = (page.table(f"#calls table:nth-of-type({n})") for n in (1, 2))
    assert callers == {"a": ["30", "30%"], "visit": ["30", "30%"], "b": ["10", "10%"]}
    assert callees == {"visit": ["30", "30%"]}
    assert "Total: 40 (40%)Self: 10 (10%)" in page.text("#calls")
    page.click("#calls td button", "b")
    assert list(page.table("#calls")) == ["main", "walk"]
    page.find("#calls-focus").click()
    assert page.text("#summary") == "Total samples: 10"


def test_the_address_has_the_whole_state_and_back_undoes_each_step(report, browser):
    browser.open(report.write("page.html", report.made("p", SAMPLES)).as_uri())
    page, states = browser, []

    def state():
        values = "return [...document.querySelectorAll('input, select')].map(e => e.value)"
        texts = [page.text(selector) for selector in ("#summary", "#matched", "#details")]
        return (
            page.script(values),
            texts,
            page.texts("[aria-pressed=true]"),
            list(page.table().items()),
            shares(page, "scan", "render"),
        )

    for step in [
        lambda: page.choose("#service", "shop"),
        lambda: page.choose("#process", "api (10)"),
        lambda: page.choose("#type", "samples"),
        lambda: page.click("th button", "Function"),
        lambda: page.find("#invert").click(),
        lambda: page.click_frame("render"),
        lambda: page.find("#search").send_keys("scan"),
        lambda: page.choose("#thread", "worker"),
    ]:
        states.append(state())
        step()
        assert state() != states[-1]
    last, address = state(), page.driver.current_url
    for earlier in reversed(states):
        page.back()
        assert state() == earlier
    page.open(address)
    assert state() == last and page.console() == []


def test_a_difference_leads_with_its_causes_and_ranks_noise_last(report, show):
    def side(name, loads, jitter):
        samples = [cpu([*START, HANDLE, LOADS], loads), cpu("main;steady", 2000 + jitter)]
        return report.made(name, [*samples, cpu("main;rare", 40 * (loads > 10))])

    arguments = ["--base", side("base", 10, 0), side("now", 100, 120)]
    cause = "loads (json/__init__.py:346), from handle (shop/orders.py:12)"
    for more in ([], ["--normalize"]):
        page = show(*more, *arguments)
        piped = report(*more, *arguments).split("CAUSE\n")[1].split("\n\n")[0].splitlines()
        assert page.texts("#causes .path")[0] == cause
        assert [text.strip() for text in page.texts("#causes .path")] == [
            line.split(None, 2)[2] for line in piped
        ]
        assert page.texts("#causes td")[1] == piped[0].split()[1]
        assert page.console() == []
    page = show(*arguments)
    names = list(page.table())
    assert names[:2] == ["loads", "rare"] and names[-2:] == ["steady", "main"]
    assert page.table()["steady"][0] == "~ +1.20 s" and len(set(page.colour("steady"))) == 1
    page.find("#causes button").click()
    assert page.text("#calls-name") == "loads"
    page.go("hide=rare")
    assert "before any selection or filter" in page.text("#causes caption")


def test_a_large_change_is_not_cut_off_and_a_narrow_screen_has_a_graph(report, show):
    base, now = (report.made(f"{n}", [cpu("main;" + "long" * 40, n)]) for n in (10, 123456))
    page = show("--base", base, now)
    page.driver.execute_cdp_cmd(
        "Emulation.setDeviceMetricsOverride",
        {"width": 390, "height": 700, "deviceScaleFactor": 1, "mobile": True},
    )
    try:
        assert page.table()["long" * 40][1] == "+1234460%"
        cut = """return [...document.querySelectorAll("html, #table-pane, #causes, td:not(.name)")]
            .filter(e => e.scrollWidth > e.clientWidth).length"""
        assert page.script(cut) == 0
        assert page.find("#graph-pane").rect["height"] > 20 * 19
    finally:
        page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_a_java_method_keeps_its_name_in_the_table(report, show):
    page = show(report.made("p", [cpu([Call("com.example.shop.Invoice.total", "[java]")], 1)]))
    page.click("#functions tbody button", "Invoice.total")
    assert page.text("#calls-name") == "com.example.shop.Invoice.total"
