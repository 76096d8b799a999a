"""What each backend is sent, and what counts as its answer. The windows were stored earlier."""

import itertools
from collections import Counter
from pathlib import Path

import pytest

from support import history, made, profiles, stored
from support.backend import Answer, Backend
from support.builder import LSPROFD
from support.harness import wait_until
from support.service import Service, assert_each_arrived_once

JSON = {"Content-Type": "application/json"}


def finish(service, backend):
    """A stop sends what is left, without the pace of catching up."""
    wait_until(lambda: backend.accepted)
    assert service.stop().endswith(" 0 waiting, 0 given up\n")


@pytest.mark.parametrize("asked", [False, True])
def test_trace_ids_are_pushed_only_if_asked(state, replaying, backend, asked):
    ids = [{"span_id": f"{n % 2:016x}", "trace_id": f"{n:032x}"} for n in range(50)]
    stored.write(state, [[made.cpu("main", 1, service_name="api", **one) for one in ids]])
    finish(replaying(*["--push-trace-id"] * asked), backend)
    (profile,) = backend.series()
    assert profile.total == 50 and len(profile.label_values("span_id")) == 2
    assert profile.label_values("trace_id") == ({i["trace_id"] for i in ids} if asked else {None})


UNITS = [
    "session-4711.scope",
    "api.service",
    "session-4712.scope",
    "run-u9.service",
    "sshd@3-10.0.0.1:22-10.0.0.2:50312.service",
    "runner@1.service",
]


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_login_makes_no_series(state, replaying, backend, has_begun):
    """The saved position counts the samples by their stored series, each scope apart."""
    samples = [made.cpu("main", 1 << n, service_name="sh", unit=u) for n, u in enumerate(UNITS)]
    stored.write(state, [samples], keys=["unit"])
    if has_begun:
        history.write_position(state, "next 2\nowed 1-1\nbegun 1 0-1\n")
    finish(replaying(), backend)
    totals = Counter()
    for profile in backend.series():
        totals[profile.labels.get("unit")] += profile.total
    expected = {None: 4 + 8 + 16, "runner@1.service": 32}
    assert totals == (expected if has_begun else expected | {None: 29, "api.service": 2})
    assert len({request.identity for request in backend.accepted}) == len(backend.accepted)
    assert has_begun or len(backend.accepted) == 3


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        ("pyroscope", Answer(200, b"OK")),
        ("ingest", Answer(200, b'{"code":"internal","message":"no"}', JSON)),
        ("parca", Answer(200)),
        ("pyroscope", Answer(201, b"<html>Log in</html>", {"Content-Type": "text/html"})),
        ("pprof", Answer(200, b'{"error":"quota"}', JSON)),
        ("pyroscope", Answer(200, headers={"Content-Length": 9, "Connection": "close"})),
    ],
)
def test_only_the_protocols_receipt_counts(state, replaying, backend, protocol, answer):
    stored.write(state, [stored.of_services("api")])
    answers = itertools.chain([answer], itertools.repeat(200))
    backend.answer = lambda _: next(answers)
    service = replaying("--protocol", protocol)
    service.wait_for_metric("push_windows_delivered_total", bool)
    finish(service, backend)
    assert len(backend.requests) == 2 and len({r.body for r in backend.requests}) == 1
    assert service.log.count("cannot push") == 1
    assert ("with a web page" in service.log) == (answer.status == 201)


@pytest.mark.parametrize("protocol", ["pyroscope", "parca", "pprof"])
def test_the_default_age_is_the_protocols_own(state, replaying, backend, protocol):
    stored.write(state, [stored.of_services("api")], age=20 * 3600)
    stored.write(state, [stored.of_services("api")], first=2)
    history.write_position(state, "next 1\nowed\n")
    service = replaying("--protocol", protocol)
    wait_until(lambda: backend.accepted)
    service.wait_until_caught_up()
    service.stop()
    assert_each_arrived_once(service.windows()[protocol == "pyroscope" :], backend.accepted)


def test_parca_gets_a_heap_in_use_without_a_duration(state, replaying, backend):
    samples = [("main;grow", (4, 4096, 1, 1024), {"service_name": "api"})]
    stored.write(state, [samples], kind="heap", types=stored.HEAP)
    finish(replaying("--protocol", "parca"), backend)
    (request,) = backend.accepted
    found = [profiles.Profile(data) for data in request.parts[1:]]
    assert [(one.duration, one[0].values, one[0].user) for one in found] == [
        (15 * made.SECOND, {"alloc_objects": 4, "alloc_space": 4096}, ["main", "grow"]),
        (0, {"inuse_objects": 1, "inuse_space": 1024}, ["main", "grow"]),
    ]


def test_ingest_leaves_room_for_the_three_labels_that_it_adds(harness, state, replaying, backend):
    labels = {f"k{number}": "v" for number in range(26)}
    samples = [made.cpu("main", 1, service_name="api", **labels, last=v) for v in "ab"]
    stored.write(state, [samples], keys=[*labels, "last"])
    finish(replaying("--protocol", "ingest"), backend)
    (profile,) = backend.series()
    assert profile.labels == labels | {"service_name": "api"} and profile.total == 2

    rule = "".join(f"label = {key}=v\n" for key in labels)
    (harness.directory / "c").write_text(f"series-labels =\n[rule]\n{rule}")
    for protocol, status in (("pyroscope", 0), ("ingest", 2)):
        done = harness.run(LSPROFD, "check", "--config-only", "-c", "c", "--protocol", protocol)
        assert done.returncode == status
    assert "28 labels, and may have 27" in done.stderr


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_this_host_is_not_reached_through_a_proxy(harness, state, replaying, backend, host):
    stored.write(state, [stored.of_services("api")])
    with Backend(harness.directory) as proxy:
        url = f"http://{host}:{backend.server_port}"
        finish(replaying(url=url, before=["env", f"http_proxy={proxy.url}"]), backend)
    assert not proxy.requests


def test_libcurl_is_loaded_once_there_is_a_url(harness, backend, busy):
    configuration = harness.directory / "c"
    configuration.write_text("interval = 0.2\n")
    service = Service(harness, "-c", configuration, *busy("api"))
    service.wait_for_windows(1)
    assert "libcurl" not in Path(f"/proc/{service.pid}/maps").read_text()
    configuration.write_text(f"interval = 0.2\nurl = {backend.url}\n")
    assert service.reload()
    finish(service, backend)
