"""The daemon's page, in a real browser, on a history that is known."""

import os
import re
import signal
import time
import urllib.request

import pytest
from selenium.webdriver.common.keys import Keys

from support import history, made, oom, profiles, stored
from support.harness import wait_until
from support.hostile import NAMES
from support.made import cpu, owner
from support.service import Service
from support.views import Top

AXIS = 76
CALM = [cpu("main;serve", 1500, **owner("api", 1)), cpu("main;tick", 600, **owner(NAMES[0], 2))]
BURST = [*CALM, cpu("main;compress", 6000, **owner("backup", 3))]

# Of an hour, minutes 20 to 29 have the burst, and minutes 40 to 44 nothing.
MINUTES = [CALM] * 20 + [BURST] * 10 + [CALM] * 10 + [None] * 5 + [CALM] * 15


@pytest.fixture
def service(harness):
    made.write_history(harness.directory / "state", int(time.time()) - 3700, MINUTES, 60)
    (harness.directory / "token").write_text("secret")
    return Service(
        harness,
        "-p",
        os.getpid(),
        "--interval",
        "30m",
        "--listen-token-file",
        "token",
        "--hostname",
        NAMES[0],
    )


@pytest.fixture
def page(browser, service):
    browser.open(f"http://any:secret@{service.address}/")
    browser.wait_until_shown()
    yield browser
    assert browser.console() == []
    assert {url.split("/")[2].split("@")[-1] for url in browser.requests()} == {service.address}


def place(page, minute):
    box = page.find("#chart").rect
    return box["x"] + AXIS + (box["width"] - AXIS) * minute / 60, box["y"] + 60


def drag(page, first, last, **options):
    page.pointer(place(page, first), place(page, last), **options)
    page.wait_until_shown()


def saved(page):
    link = urllib.request.Request(page.find("#download").get_attribute("href"))
    link.add_header("Authorization", "Bearer secret")
    with urllib.request.urlopen(link) as answer:
        return profiles.Profile(answer.read())


def test_an_oom_kill_is_marked_and_leads_to_the_heap(browser, service):
    state = service.state
    start = history.read_window(history.window_paths(state)[0]).time // made.SECOND
    kills = [oom.kill(start + 57.5 * 60, NAMES[1], 41, "api")]
    times = {"time": (start + 57 * 60) * made.SECOND, "duration": 60 * made.SECOND}
    path = made.window_path(state, 58, start + 57 * 60, 60)
    made.write(path, CALM, comments=oom.comments(kills), **times)
    heap = [("main;hoard", (1, 8, 1, 8), owner(NAMES[1], 41, service="api"))]
    made.write(
        path.with_name(path.name.replace("cpu", "heap").replace("058-", "061-")),
        heap,
        types=stored.HEAP,
        **times,
    )
    browser.open(f"http://any:secret@{service.address}/")
    browser.wait_until_shown()
    assert f"{NAMES[1]} (pid 41), service api" in browser.text("#kills")
    browser.pointer(place(browser, 57.5), presses=False)
    assert "OOM kill · api" in browser.text("#tooltip")
    browser.click("#services button", NAMES[0])
    wait_until(lambda: not browser.text("#kills"))
    browser.click("#services button", NAMES[0])
    wait_until(lambda: browser.text("#kills"))
    browser.click("#kills a", "Its heap stacks")
    wait_until(lambda: browser.script("return !!viewer.model") and "hoard" in browser.table())
    assert browser.console() == []


def test_it_opens_with_the_services_and_the_last_minutes(page):
    assert page.text("#services") == f"apibackup{NAMES[0]}"
    assert page.text("#summary") == "Total cpu: 1.75 min · 0.35 cores for 5.00 min"
    page.pointer(place(page, 25), presses=False)
    assert "1.00 cores · backup0.25 cores · api" in page.text("#tooltip")
    assert page.text("#title").startswith(f"{NAMES[0]}, 2")
    assert page.script("return window.pwned") is None


def test_dragging_shows_the_flame_graph_of_a_range(page, service):
    assert not page.frame("compress")
    drag(page, 30, 15)
    assert page.table()["compress"][0] == "10.0 min" and page.search("compress") == "65.6% matched"
    page.click_frame("compress")
    assert page.frame("compress")["share"] == 1 and not page.frame("serve")

    assert saved(page).total == 15 * 2100 + 10 * 6000

    # Its address can be passed on.
    everything, summary = page.driver.current_url, page.text("#summary")
    page.search("")
    page.find("#services button").click()
    page.open(page.driver.current_url)
    page.wait_until_shown()
    assert list(page.table()) == ["serve", "main"]
    assert "select=service_name%3Dapi" in page.find("#download").get_attribute("href")
    page.script("location.href = arguments[0]", everything[everything.index("#") :])
    wait_until(lambda: page.text("#summary") == summary)


def test_comparing_two_ranges(page):
    drag(page, 20, 30)
    page.find("#compare").click()
    page.wait_until_shown()
    assert page.table()["compress"][0] == "+10.0 min" and page.table()["serve"][0] == "0"
    drag(page, 50, 55, holding=Keys.SHIFT)
    assert page.table()["serve"][0] == "+1.25 min"
    red = page.colour("compress")
    assert red[0] > red[2] + 50
    wait_until(lambda: page.texts("#causes button")[:1] == ["compress (app),"])

    # The causes follow the selection.
    page.choose("#service", "api")
    wait_until(lambda: page.texts("#causes td")[:2] == ["+1.25 min", "+100.0%"])
    assert page.text("#causes caption") == "Causes" and "compress" not in page.text("#causes")

    # A range that is dragged over its base gets the time before it as its base.
    drag(page, 52, 58)
    wait_until(lambda: page.text("#causes") == "No call path changed by more than noise.")
    (_, base_end), (start, _) = (
        re.findall(r"\d\d:\d\d:\d\d", page.text(s)) for s in ("#summary", "#title")
    )
    assert base_end == start


def test_a_service_without_samples_stays_chosen(page):
    drag(page, 20, 30)
    page.choose("#service", "backup")
    drag(page, 50, 55)
    assert page.text("#note").startswith("The service backup has no samples here")
    assert page.text("#service :checked") == "backup · no samples" and not page.table()
    page.back()
    page.wait_until_shown()
    assert list(page.table()) == ["compress", "main"]


def test_the_saved_profile_has_the_filters(page, service):
    drag(page, 20, 30)
    page.go(page.driver.current_url.split("#")[1] + "&ignore=tick&hide=main&language=native")
    stacks = {tuple(frame.name for frame in sample.frames) for sample in saved(page)}
    assert stacks == {("serve",), ("compress",)} and list(page.table()) == ["compress", "serve"]


def test_what_the_address_has_wrong_is_explained(page):
    for fragment, note in [
        ("since=2&until=1", "The address's since and until are not applied"),
        ("base-since=1h", "The address's base-since and base-until are not applied"),
        ("last=5m", "The address's last is not applied"),
        ("select=pod%3Dapi", "The selection pod=api is not applied"),
        ("select=pid%3Dapi", "The selection pid=api is not applied"),
        ("sample-type=wall", "There is no sample type wall, so this is cpu."),
        ("by=pod", "No sample has the label"),
    ]:
        page.go(fragment)
        page.wait_until_shown()
        assert page.text("#note").startswith(note) and "serve" in page.table(), fragment
    (refusal,) = page.console()
    assert "400" in refusal
    page.go("select=service_name%3Dapi&select=pid%3D1&sample-type=samples")
    assert not page.text("#note")


def test_the_page_agrees_with_report(harness, report, browser):
    def window(busy):
        return [
            cpu("main;serve", 300, **owner("api", 1)),
            cpu("main;flush", 100 * busy, **owner("api", 1, " ~odd ", 4)),
            cpu("main;flush", 50, **owner("api", 1, " ~odd ", 5)),
            cpu("main;compress", 900 * busy**2, **owner("backup", 3)),
        ]

    start = int(time.time()) - 300
    state = made.write_history(harness.directory / "state", start, [window(1), window(3)], 60)
    service = Service(harness, "-p", os.getpid(), "--interval", "30m", "--listen-open")
    ends = {"since": 70, "until": 100, "base-since": 10, "base-until": 40}
    address = "&".join(f"{key}={1000 * (start + end)}" for key, end in ends.items())
    browser.open(f"http://{service.address}/#{address}&normalize")
    browser.wait_until_shown()
    browser.choose("#type", "samples")
    browser.choose("#service", "api")

    options = [f"--{key}=@{start + end}" for key, end in ends.items()]
    options += ["--state-dir", state, "--normalize", "--sample-type", "samples"]
    top = Top(report(*options, "--select", "service_name=api"))
    shown = {
        name: (int(row[0].strip("~")), int(row[2].strip("~")))
        for name, row in browser.table().items()
    }
    assert shown == top.functions and shown["serve"] == (300 - 433,) * 2
    times = re.findall(r"\S+ \S+ to (?:\S+ )?[\d:]{8}", top.head)
    assert times[0] in browser.text("#title") and times[1] in browser.text("#summary")

    browser.choose("#thread", "~odd (4)")
    assert {(s.labels["tid"], s.count) for s in saved(browser)} == {(4, 300), (4, -300 % 2**64)}
    assert browser.console() == []


def test_a_gap_the_keyboard_and_a_shorter_span(page):
    drag(page, 41, 44)
    assert page.text("#note").startswith("Nothing was recorded from") and not page.table()
    page.press(*[Keys.LEFT] * 15)
    page.wait_until_shown()
    assert page.table()["compress"][0] == "3.00 min" and not page.text("#note")
    page.find("#spans button").click()
    wait_until(lambda: "backup" not in page.text("#services"))


def test_a_new_daemon_says_that_it_has_nothing_yet_and_then_shows_it(harness, build, browser):
    pid = harness.start(build("spin"), 600).pid
    (harness.directory / "conf").write_text("listen-open\ninterval = 30m\nfrequency = 199\n")
    service = Service(harness, "-c", "conf", "-p", pid)
    browser.open(f"http://{service.address}/")
    wait_until(lambda: "no window yet" in browser.text("#note"))
    (harness.directory / "conf").write_text("listen-open\ninterval = 1s\nfrequency = 199\n")
    assert service.reload()
    wait_until(lambda: "c" in browser.table(), 90)
    assert browser.console() == []


WALL = (("wall_busy", "nanoseconds"), ("wall", "nanoseconds"))


def open_service(harness, browser, fragment="", *options):
    service = Service(harness, "-p", os.getpid(), "--interval", "30m", "--listen-open", *options)
    browser.open(f"http://{service.address}/#{fragment}")
    browser.wait_until_shown()
    return service


def test_every_kind_is_shown(harness, browser):
    state, labels = harness.directory / "state", {"service_name": "api", "comm": "api"}
    waiting = [("main;accept", (0, 45 * made.SECOND), labels | {"thread_state": "sleeping"})]
    stored.write(state, [waiting] * 4, kind="wall", types=WALL)
    open_service(harness, browser, "by=thread_state")
    assert browser.texts("#kinds button") == ["Wall"] and "3.00 threads" in browser.text("#summary")
    assert list(browser.table("#groups")) == ["thread_state=sleeping"]
    browser.go("profile=cpu")
    assert browser.text("#note").startswith("The history has no cpu profile")

    held = [("main;cache", (1, 2**20, 1, 3 * 2**30), labels)]
    stored.write(state, [held] * 4, first=5, kind="heap", types=stored.HEAP)
    stored.write(state, [stored.of_services("api")] * 4, first=9)
    wait_until(lambda: "work" in browser.table(), 90)
    assert browser.texts("#kinds button") == ["CPU", "Wall", "Heap"]
    browser.click("#kinds button", "Heap")
    browser.wait_until_shown()
    assert browser.text("#summary") == "Total inuse_space: 3.00 GiB"
    browser.pointer(place(browser, 30), presses=False)
    assert browser.text("#tooltip").endswith("3.00 GiB · api") and browser.console() == []

    touched = [("main;fill", (2 * 2**30,), labels)]
    stored.write(state, [touched] * 4, first=13, kind="memory", types=stored.MEMORY)
    browser.go("profile=memory")
    wait_until(lambda: browser.text("#summary").startswith("Total resident: 2.00 GiB"))
    assert "first touched" in browser.text("body") and "Memory" in browser.texts("#kinds button")
    browser.pointer(place(browser, 30), presses=False)
    assert browser.text("#tooltip").endswith("2.00 GiB · api") and browser.console() == []


def test_it_follows_the_present_and_outlasts_the_daemon(harness, browser):
    state, start = harness.directory / "state", int(time.time()) - 900
    made.write_history(state, start, [CALM], 60)
    service = open_service(harness, browser, "compare")
    assert "A comparison takes two windows" in browser.text("#note") and "serve" in browser.table()
    browser.click_frame("serve")

    service.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: "has not answered since" in browser.text("#alert"))
    finally:
        # A daemon that stops in order would add a window of its own.
        address = service.address
        service.kill()
    wait_until(lambda: "out of reach since" in browser.text("#alert"))
    assert "serve" in browser.table()

    browser.script("document.querySelector('#services button').focus()")
    made.write_history(state, start, [CALM, BURST], 60)
    Service(harness, "-p", os.getpid(), "--interval", "30m", "--listen-open", "--listen", address)
    wait_until(lambda: "compress" in browser.table(), 90)
    assert browser.text(":focus") == "api"
    assert not browser.text("#alert") and "compares two halves" in browser.text("#note")
    assert browser.table()["compress"][0] == "+1.00 min" and browser.frame("serve")["share"] == 1


def test_samples_without_ids_are_grouped_by_name(harness, browser):
    merged = [cpu("main;old", 100, comm="api", thread_name="api", service_name="api")]
    own = [cpu("main;new", 100, **owner("api", pid)) for pid in (7, 8)]
    made.write_history(harness.directory / "state", int(time.time()) - 900, [merged, own], 60)
    open_service(harness, browser)
    assert browser.texts("#process option") == ["All processes", "api · 100%"]
    browser.go("select=comm%3Dapi&select=pid%3D7")
    wait_until(lambda: any("pid%3D7" in url and "stacks" in url for url in browser.requests()))
    wait_until(lambda: browser.text("#summary").startswith("Total cpu: 1.00 s"))
    assert list(browser.table()) == ["new", "main"]
