"""The flame graph's page, in a real browser."""

import pytest
from selenium.webdriver.common.keys import Keys

from support.hostile import NAMES, hostile_samples
from support.made import KERNEL, Call, cpu, owner

READ = ["main", "load", Call("vfs_read", KERNEL)]
SAMPLES = [
    cpu("main;parse;parse;scan", 40, **owner("api", 10, service="shop")),
    cpu("main;render;scan", 10, **owner("api", 10, "worker", 11, "shop")),
    cpu(["main", "render", Call("job", "[python]")], 20, **owner("api", 12, service="shop")),
    cpu(READ, 30, **owner("db", 20)),
]


@pytest.fixture
def show(report, browser):
    """Whatever a test does, the page logs nothing and asks for nothing."""
    opened = []

    def show(*arguments):
        opened.append(report.write("page.html", *arguments).as_uri())
        browser.open(opened[-1])
        return browser

    yield show
    assert browser.console() == [] and browser.requests() == opened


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
    assert page.text("#tooltip").startswith("jobTotal: 200 ms (20.0%)Self: 200 ms")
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
        assert page.search(text) == f"{share}.0% matched"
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

    assert page.table()["parse"] == ["0", "", "400 ms", "40.0%"]
    assert list(page.table())[:3] == ["scan", "vfs_read", "job"]
    assert by("Total")[:3] == ["main", "scan", "parse"]
    assert by("Total")[0] == "job"
    assert by("Function") == sorted(page.table())
    page.find("#functions tbody button").click()
    assert page.text("#matched") == "20.0% matched"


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
    assert "vfs_read" not in page.table() and page.search("scan") == "71.4% matched"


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
    assert page.text("#details").startswith("render  ·  Total: 300 ms")
    page.press(Keys.ENTER)
    assert shares(page, "render") == [1]
    page.press(Keys.BACKSPACE)
    assert shares(page, "render") == [0.43]
    page.press(Keys.ESCAPE, "i")
    assert shares(page, "scan") == [0.5]
    page.press("t", "/", "vfs", Keys.ENTER)
    assert page.text("#details").startswith("vfs_read") and page.text("#matched") == "30.0% matched"
    assert not page.find("#table-pane").is_displayed()


def test_a_difference_is_red_and_blue(report, show):
    base = report.made("base", [cpu("main;less", 30), cpu("main;same", 20), cpu("main;gone", 10)])
    now = report.made("now", [cpu("main;less", 10), cpu("main;same", 20), cpu("main;more", 60)])
    page = show("--base", base, now)
    more, less, gone, same = (page.colour(name) for name in ("more", "less", "gone", "same"))
    assert more[0] > more[2] + 50 and gone[2] - gone[0] > less[2] - less[0] > 50
    assert len(set(same)) == 1
    assert page.table()["less"][:2] == ["-200 ms", "-33.3%"]
    assert "600 ms → 900 ms (+300 ms, +50.0%)" in page.text("#summary")


def test_namesakes_have_their_own_frames_and_files(report, show):
    calls = [Call("run", "[python]", f"/app/{name}.py") for name in "ab"]
    page = show(report.made("p", [cpu(calls[:1], 10), cpu(calls[1:], 30)]))
    assert {name: row[1] for name, row in page.table().items()} == {
        "run (b.py)": "75.0%",
        "run (a.py)": "25.0%",
    }
    page.click_frame("run")
    assert page.text("#details").endswith("[python] · /app/b.py")
    page.find("#functions tbody button").click()
    assert page.text("#matched") == "75.0% matched"


def test_only_the_type_that_is_shown_makes_a_difference(report, show):
    types = [("alloc_space", "bytes"), ("inuse_space", "bytes")]
    page = show(report.made("delta", [("main", (100, -50), {})], types=types))
    assert page.table()["main"][:2] == ["-50 B", "-100.0%"]
    page.choose("#type", "alloc_space")
    assert page.table()["main"][:2] == ["100 B", "100.0%"]


def test_hostile_names_stay_text(report, show):
    page = show(report.made("<img src=x>", hostile_samples()))
    names = NAMES[:5]
    assert set(names) < set(page.table()) and page.text("#title") == "<img src=x>"
    for name in names:
        page.choose("#service", name)
        page.click_frame(name)
        assert page.text("#tooltip").startswith(name) or page.text("#details").startswith(name)
        assert page.search(f'"{name}"') == "100.0% matched"
    assert page.script("return [window.pwned, document.images.length]") == [None, 0]


def test_no_samples(report, show):
    assert show(report.made("p", [])).text("#note") == "There are no samples to show."


def test_a_very_deep_stack(report, show):
    page = show(report.made("p", [cpu(["descend"] * 60000 + ["leaf"], 1)]))
    page.search("leaf")
    page.press(Keys.ENTER)
    assert page.text("#details").startswith("leaf") and page.table()["leaf"][1] == "100.0%"
    page.find("#invert").click()
    assert shares(page, "leaf") == [1]
