"""The routes that show profiles: who gets in, what they say, and that they harm nothing."""

import base64
import contextlib
import gzip
import http.client
import json
import os
import select
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import made, profiles, views
from support.builder import LSPROFD
from support.harness import children, descriptors, wait_until
from support.service import SANITIZED, Service, weights

SCRAPE = "/debug/pprof/profile"
ROUTES = [
    "/",
    "/history/chart",
    "/history/stacks",
    "/history/causes",
    "/history/profile",
    f"{SCRAPE}?seconds=1",
]
TOKEN = "correct-horse"
CHAIN = ["main", "a", "b", "c"]


def send(service, path, method="GET", **headers):
    connection = http.client.HTTPConnection(service.address, timeout=120)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    return connection


def ask(service, path, **options):
    with contextlib.closing(send(service, path, **options)) as connection:
        answer = connection.getresponse()
        answer.body = answer.read()
        return answer


def statuses(service, **options):
    return {ask(service, route, **options).status for route in ROUTES}


def basic(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


def test_they_are_off_until_asked_for_on_loopback_too(harness, busy):
    service = Service(harness, *busy("api"))
    assert statuses(service) == statuses(service, Authorization="Bearer ") == {403}
    assert b"listen-token-file" in ask(service, "/").body


def test_the_token(harness, busy):
    file = harness.directory / "token"
    file.write_text(f"\ufeff{TOKEN}\r\n")
    service = Service(harness, *busy("api"), "--listen-token-file", file, program=SANITIZED)
    service.wait_for_windows(2)
    for wrong in ("", "Bearer ", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN * 2}", basic(""), TOKEN):
        assert statuses(service, Authorization=wrong) == {401}
    assert ask(service, "/").getheader("WWW-Authenticate").startswith("Basic ")
    assert statuses(service, Authorization=f"Bearer {TOKEN}") == {200}
    assert ask(service, "/", Authorization=basic(TOKEN)).status == 200
    assert statuses(service, Authorization=basic(TOKEN), Host="evil.example") == {403}
    assert service.get("/metrics")[0] == service.get("/healthz")[0] == 200

    file.write_text("rotated")
    assert [ask(service, "/", Authorization=basic(t)).status for t in (TOKEN, "rotated")] == [
        401,
        200,
    ]
    file.write_text("\n")
    assert statuses(service, Authorization=basic("")) == {503}
    assert TOKEN not in service.stop()


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (f"--listen-token-file {TOKEN}", "cannot read the listen-token-file"),
        ("--listen-token-file empty", "must hold the token"),
        ("--listen-token-file empty --listen-open", "give one or the other"),
        ("--listen-open --listen-host http://a/", "bad --listen-host"),
    ],
)
def test_mistakes_in_the_settings(harness, options, phrase):
    (harness.directory / "empty").touch()
    common = ["-p", os.getpid(), "--state-dir", "state", "--listen", "127.0.0.1:0"]
    done = harness.run(SANITIZED, *common, *options.split())
    assert done.returncode == 2 and phrase in done.stderr and TOKEN not in done.stderr


def test_the_host_header_and_a_reload(harness, busy):
    file = harness.directory / "conf"
    file.write_text("listen-open = yes\nlisten-host = profiles.example\n")
    service = Service(harness, "-c", file, *busy("api"), program=SANITIZED)
    ours = ["localhost:80", "LOCALHOST.", "[::1]:9", "10.1.2.3", "Profiles.example:1"]
    others = [
        "evil.example",
        "localhost.evil.example",
        "127.0.0.1.evil.example",
        "",
        "[",
        "[a]",
        ":",
    ]
    assert {ask(service, "/", Host=host).status for host in [*ours, socket.gethostname()]} == {200}
    assert {ask(service, "/", Host=host).status for host in others} == {403}
    assert ask(service, "/metrics", Host=others[0]).status == 200
    for method in ("POST", "PUT", "DELETE"):
        assert statuses(service, method=method) == {405}
    file.write_text("")
    assert service.reload() and statuses(service) == {403}
    service.stop()


def test_a_scrape_serves_pprof_and_takes_nothing_from_history(harness, busy):
    (harness.directory / "token").write_text(TOKEN)
    service = Service(harness, *busy("api"), "--listen-token-file", "token", "-F", 997)
    url = f"http://any:{TOKEN}@{service.address}{SCRAPE}?seconds=3"
    command = [profiles.pprof_tool(), "-proto", "-symbolize=none", url]
    environment = os.environ | {"PPROF_TMPDIR": str(harness.directory / "saved")}
    scraper = harness.start(*command, env=environment, text=False)
    ours = profiles.Profile(ask(service, f"{SCRAPE}?seconds=3", Authorization=basic(TOKEN)).body)
    theirs = profiles.Profile(harness.finish(scraper).stdout)
    service.stop()

    windows = service.windows()
    assert sum(window.total for window in windows) == service.counters["samples"]
    for scraped in (ours, theirs):
        scraped.assert_chain(*CHAIN, at_least_samples=20)
        assert 3e9 <= scraped.duration < 5e9 and scraped.label_values("service_name") == {"api"}
        start, end = scraped.time, scraped.time + scraped.duration
        # A sample may wait for its files, and so fall into a later window than that of its time.
        inside = [w for w in windows if start + 1e9 < w.time and w.time + w.duration < end]
        around = [w for w in windows if start < w.time + w.duration and w.time < end]
        assert sum(w.total for w in inside) <= scraped.total <= sum(w.total for w in around)


def test_scrapes_are_bounded_and_end_with_their_clients_or_the_daemon(harness, busy):
    file = harness.directory / "conf"
    file.write_text("listen-open\n")
    service = Service(harness, "-c", file, *busy("api"), program=SANITIZED)
    for seconds in ("0", "301", "-1", "1.5", "x", ""):
        assert ask(service, f"{SCRAPE}?seconds={seconds}").status == 400

    def fill():
        """Of three, one is refused."""
        waiting = [send(service, f"{SCRAPE}?seconds=300") for _ in range(3)]
        (refused,) = wait_until(
            lambda: [c for c in waiting if select.select([c.sock], [], [], 0)[0]]
        )
        assert refused.getresponse().status == 503
        return [connection for connection in waiting if connection is not refused]

    for connection in fill():
        connection.close()
    with ThreadPoolExecutor() as pool:
        paths = [f"{SCRAPE}?seconds=1"] * 2
        wait_until(lambda: {a.status for a in pool.map(lambda p: ask(service, p), paths)} == {200})

    waiting = fill()
    time.sleep(1)
    file.write_text("listen-open\nfrequency = 50\n")
    assert service.reload()
    assert all(profiles.Profile(c.getresponse().read()).duration < 200e9 for c in waiting)
    fill()
    service.stop()


def test_the_history_routes_and_report_agree_with_the_files(harness, busy):
    service = Service(harness, *busy("api", "db"), "--listen-open", "-F", 997, program=SANITIZED)
    wait_until(lambda: sum(w.total for w in service.windows()[1:-1]) > 100, 120)
    windows = service.windows()[1:-1]
    since, until = windows[0].time // 10**6, (windows[-1].time + windows[-1].duration) // 10**6
    query, expected = f"since={since}&until={until}", sum(map(weights, windows), Counter())
    by_service = {name: sum(w.where(comm=name).seconds for w in windows) for name in ("api", "db")}

    assert weights(profiles.Profile(ask(service, f"/history/profile?{query}").body)) == expected
    zipped = ask(service, f"/history/stacks?{query}", Accept_Encoding="gzip")
    assert views.flame_stacks(json.loads(gzip.decompress(zipped.body)), "cpu") == expected
    one = profiles.Profile(ask(service, f"/history/profile?{query}&select=comm%3Ddb").body)
    assert one.seconds == pytest.approx(by_service["db"])

    chart = json.loads(ask(service, f"/history/chart?{query}").body)
    drawn = {row["name"]: sum(row["values"]) / 1e6 for row in chart["services"] if row["name"]}
    assert drawn == pytest.approx(by_service, abs=0.01)

    ends = ["--since", f"@{since / 1000:.3f}", "--until", f"@{until / 1000:.3f}"]
    harness.run(LSPROFD, "report", "--state-dir", service.state, *ends, "-o", "out.pb.gz")
    assert weights(profiles.load(harness.directory / "out.pb.gz")) == expected

    for wrong, status, phrase in [
        ("since=1&until=2", 404, b"the history has nothing"),
        ("since=x", 400, b"bad since"),
        ("file=/etc/passwd", 400, b"bad file"),
        ("focus=(", 400, b"bad focus"),
        ("language=go,cobol", 400, b"bad language"),
        ("no-kernel=false", 400, b"bad no-kernel"),
        ("by=nothing", 400, b"no sample has the label"),
        ("show=nothing", 404, b"the filters leave no sample"),
        ("select=%3Cb%3E%0d%0a", 400, b"bad select"),
    ]:
        answer = ask(service, f"/history/stacks?{wrong}")
        assert answer.status == status and phrase in answer.body
        assert answer.getheader("Content-Type").startswith("text/plain")
    service.stop()


@pytest.fixture
def large_history(harness):
    """Each window has 7 MB of names."""
    names = [f"f{number}".ljust(1000, "x") for number in range(7000)]
    samples = [made.cpu(names[first : first + 20], 1) for first in range(0, len(names), 20)]
    first = made.write(harness.directory / "window", samples)
    for number in range(200):
        os.link(
            first, made.window_path(harness.directory / "state", number + 1, time.time() - 3600)
        )


def test_an_answer_that_takes_too_much_memory_costs_only_itself(harness, busy, large_history):
    service = Service(harness, *busy("api"), "--listen-open", "--helper-memory-limit", "32M")
    answer = ask(service, "/history/stacks")
    assert answer.status == 503 and b"choose a shorter range" in answer.body
    recent = f"/history/stacks?since={int(time.time() - 60) * 1000}"
    service.wait_for_windows(2)
    assert ask(service, recent).status == 200
    service.stop()


def query_processes(service):
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for pid in children(service.pid):
            if Path(f"/proc/{pid}/comm").read_text() == "lsprofd-query\n":
                found.append(pid)
    return found


def test_many_queries_and_slow_clients_do_not_delay_sampling(harness, busy, large_history):
    service = Service(harness, *busy("api"), "--listen-open")
    host, port = service.address.split(":")
    dribbler = socket.create_connection((host, port), 10)
    dribbler.sendall(b"GET / HTTP/1.1\r\nX: ")
    waiting = [send(service, "/history/stacks") for _ in range(20)]

    pid = wait_until(lambda: query_processes(service))[0]
    wait_until(lambda: "CapPrm:\t0000000000000000" in Path(f"/proc/{pid}/status").read_text())
    assert os.getpriority(os.PRIO_PROCESS, pid) == 19
    assert not [name for name in descriptors(pid) if "bpf" in name or "socket" in name]
    started, before = time.monotonic(), service.metrics()["windows_total"]
    while time.monotonic() < started + 4:
        assert len(set(query_processes(service))) <= 2 and service.get("/healthz")[0] == 200
        dribbler.send(b"x")
        time.sleep(0.3)
    assert service.metrics()["windows_total"] - before > 4 / 0.2 / 2
    for connection in waiting:
        connection.close()
    wait_until(lambda: not query_processes(service))

    # The client is never idle, and is cut off 15 s after it came.
    with pytest.raises(OSError):
        while time.monotonic() < started + 25:
            dribbler.send(b"x")
            time.sleep(0.3)
    send(service, "/history/stacks")
    service.stop()
    assert not service.counters["samples_lost"]
