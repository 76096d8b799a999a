"""One real run for each way in which a backend fails. What arrives is compared with history.

tests/unit/test_outages.c has the timing of retries, and the rarer cases, on a fake clock.
"""

import itertools
import signal
import time

import pytest

from support import history, made, stored
from support.backend import HANG_UP, STALL, Answer, Backend
from support.harness import free_port, wait_until
from support.service import (
    FULL_LENGTH,
    PERIOD,
    SANITIZED,
    Service,
    arrivals,
    assert_each_arrived_once,
    assert_nothing_lost,
    cpu_ticks,
    weights,
)


def test_an_outage_with_a_kill_in_it(harness, busy):
    port = free_port()
    options = ["--url", f"http://127.0.0.1:{port}", *busy("api", "db")]
    first = Service(harness, *options, "-l", "version=1")
    first.wait_for_windows(3)
    first.kill()
    old = len(first.windows())
    second = Service(harness, *options, "-l", "version=2", "-l", "zone=a", program=SANITIZED)
    second.wait_for_windows(2)
    assert second.get("/healthz") == (200, "ok\n")
    with Backend(harness.directory, port) as backend:
        second.wait_for_log("works again")
        log = second.stop()
    windows = second.windows()
    assert_each_arrived_once(windows, backend.accepted)
    assert log.count("cannot push") == log.count("works again") == 1
    # A window keeps the labels that it was made with.
    for profile in (request.profile for request in backend.accepted):
        expected = ("1", None) if profile.time < windows[old].time else ("2", "a")
        assert (profile.labels["version"], profile.labels.get("zone")) == expected


def assert_all_arrive(service, backend):
    service.wait_for_metric("push_windows_delivered_total", bool)
    assert service.stop().endswith(" 0 waiting, 0 given up\n")
    assert_each_arrived_once(service.windows(), backend.accepted)


def answer_first_with(backend, *first):
    answers = itertools.chain(first, itertools.repeat(200))
    backend.answer = lambda _: next(answers)


def test_windows_past_the_age_stay_in_history_and_are_counted(state, replaying, backend):
    stored.write(state, [stored.of_services("api")] * 4, age=600)
    stored.write(state, [stored.of_services("api")], age=60, first=5)
    history.write_position(state, "next 1\nowed\n")
    before = history.read_windows(state)
    service = replaying("--push-max-age", "5m")
    service.wait_for_metric("push_windows_delivered_total", bool)
    assert service.metrics()["push_windows_lost_total:expired"] == 4
    assert service.stop().count("giving up on windows") == 1
    assert service.windows()[:5] == before
    assert_each_arrived_once(before[4:], backend.accepted)


@pytest.mark.parametrize("answer", [503, HANG_UP])
def test_a_window_is_held_with_growing_pauses(state, replaying, backend, answer):
    stored.write(state, [stored.of_services("api")])
    answer_first_with(backend, *[answer] * 3)
    service = replaying()
    service.wait_for_log("cannot push")
    assert service.get("/healthz")[0] == 200
    assert_all_arrive(service, backend)
    pauses = [second.time - first.time for first, second in itertools.pairwise(backend.requests)]
    assert all(pause >= least for pause, least in zip(pauses, [0.25, 0.5, 1], strict=True))
    assert service.log.count("cannot push") == 1
    assert answer == HANG_UP or "HTTP 503 the reason\ufffd[2J;" in service.log


def test_retry_after_is_obeyed(state, replaying, backend):
    """Without the header, the second request would come within half a second."""
    stored.write(state, [stored.of_services("api")])
    answer_first_with(backend, Answer(429, headers={"Retry-After": 3}))
    service = replaying()
    service.wait_for_metric("push_requests_total:throttled", lambda count: count == 1)
    assert_all_arrive(service, backend)
    told, retry = backend.requests
    assert retry.time - told.time >= 3


def test_a_series_that_is_refused_costs_only_itself(pushing, backend):
    backend.answer = lambda r: 415 if r.profile.labels["service_name"] == "db" else 200
    service = pushing()
    service.wait_for_metric("push_windows_lost_total:refused", lambda count: count >= 8)
    service.wait_until_caught_up()
    log = service.stop()
    assert log.count(f"cannot push to {backend.url}: HTTP 415") == 1
    assert log.count("since the backend refuses those parts") == 1
    windows = service.windows()
    assert arrivals(windows, backend.accepted) == {
        window.sequence: weights(window.where(service_name="api")) for window in windows
    }


def test_a_stop_repeats_nothing_that_a_slow_backend_took(state, replaying, backend):
    stored.write(state, [stored.of_services("api", "db")] * 30)
    backend.delay = 1
    first = replaying()
    first.wait_for_metric("push_requests_total:accepted", bool)
    log = first.stop()
    assert "Timeout" not in log and " 0 waiting" not in log
    backend.delay = 0
    assert_all_arrive(replaying(), backend)


def test_no_request_leaves_without_its_credentials(harness, state, replaying, backend):
    """The file goes while most requests of the first window have yet to start."""
    stored.write(state, [stored.of_services(*(f"s{number}" for number in range(60)))] * 4)
    token, backend.delay = harness.directory / "token", 0.1
    token.write_text("secret")
    backend.answer = lambda _: token.unlink(missing_ok=True) or 200
    service = replaying("--bearer-token-file", token)
    service.wait_for_log("cannot read the bearer-token-file")
    wait_until(lambda: len(backend.requests) >= 60)
    service.stop()
    assert {request.headers["Authorization"] for request in backend.requests} == {"Bearer secret"}


def test_an_empty_window_is_no_delivery(harness, backend):
    service = Service(harness, "--url", backend.url, "-p", harness.start("sleep", 60).pid)
    service.wait_for_windows(3)
    assert service.stop().endswith(" 0 windows pushed, 0 waiting, 0 given up\n")


def test_a_request_that_stalls_times_out(state, replaying, backend):
    stored.write(state, [stored.of_services("api")])
    answer_first_with(backend, STALL)
    service = replaying("--interval", 2)
    service.wait_for_log("Timeout was reached")
    assert_all_arrive(service, backend)


def test_what_a_silent_backend_never_took_arrives_after_a_restart(pushing, backend):
    backend.answer = STALL
    first = pushing(program=SANITIZED)
    first.wait_for_windows(5)
    assert first.get("/healthz")[0] == 200 and " 0 waiting" not in first.stop()
    backend.answer = 200
    second = pushing()
    second.wait_until_caught_up()
    second.stop()
    assert_each_arrived_once(second.windows(), backend.accepted)


@pytest.mark.parametrize(
    ("protocol", "refusal"),
    [("pprof", 413), ("pyroscope", Answer(400, b"exceeds the samples count limit"))],
)
def test_a_window_over_the_backends_limit_is_split(state, replaying, backend, protocol, refusal):
    samples = [made.cpu(f"main;f{n % 20};g{n}", n + 1, service_name="api") for n in range(200)]
    stored.write(state, [samples])
    backend.answer = lambda request: refusal if len(request.profile) > 60 else 200
    service = replaying("--protocol", protocol)
    assert_all_arrive(service, backend)
    refused = [request.body for request in backend.requests if request.status != 200]
    assert 0 < len(set(refused)) == len(refused) and len(backend.accepted) >= 4
    assert service.log.count("sending smaller requests") == 1 and "cannot push" not in service.log


def test_a_token_that_is_wrong_and_then_mended(harness, pushing, backend):
    def answer(request):
        given = request.headers["Authorization"]
        return 200 if given == "Bearer right-secret" else Answer(401, f"no such {given}".encode())

    backend.answer, token = answer, harness.directory / "token"
    token.write_text("wrong-secret\n")
    service = pushing("--bearer-token-file", token, "--interval", 15 if FULL_LENGTH else 0.2)
    service.wait_for_log("HTTP 401 no such Bearer ****")
    tries = 30 if FULL_LENGTH else 3
    service.wait_for_metric("push_requests_total:misdirected", lambda count: count >= tries, 900)
    assert "secret" not in str(service.status())
    token.unlink()
    service.wait_for_log("cannot read the bearer-token-file")
    token.write_text("\ufeffright-secret\r\n")
    assert_nothing_lost(service, backend)
    assert service.log.count("HTTP 401") == 1 and "secret" not in service.log


def assert_in_order(windows):
    assert [window.sequence for window in windows] == list(range(1, len(windows) + 1))


def test_a_daemon_that_is_stopped_counts_what_it_lost(harness, backend, build):
    deep = harness.start(build("stacks"), "recursion", 3600, 900)
    options = [
        "--url",
        backend.url,
        "-p",
        deep.pid,
        "-F",
        499,
        "--memory-limit",
        "34M",
        "--no-kernel",
    ]
    service = Service(harness, *options)
    service.wait_for_windows(3)
    service.process.send_signal(signal.SIGSTOP)
    wanted = cpu_ticks(deep.pid) + (6000 if FULL_LENGTH else 150)
    wait_until(lambda: cpu_ticks(deep.pid) > wanted, 600)
    service.process.send_signal(signal.SIGCONT)
    service.wait_for_log("samples are being lost")
    service.wait_for_windows(2)
    assert service.metrics()["samples_lost_total:ring_full"] > 200
    assert_nothing_lost(service, backend)
    windows = service.windows()
    assert_in_order(windows)
    assert sum(w.through("[lost]").total for w in windows) == service.counters["samples_lost"]
    assert service.counters["samples"] == pytest.approx(service.counters["kernel_samples"], rel=0.1)
    for window, following in itertools.pairwise(windows):
        assert following.time - window.time == pytest.approx(window.duration, abs=100e6)


def test_steps_of_the_clock_age_nothing_and_keep_the_order(harness, pushing, backend, build):
    backend.answer = 503
    service = pushing(before=["env", f"LD_PRELOAD={build('stepping_clock', '-shared', '-fPIC')}"])

    def days():
        return [round((window.time / 1e9 - time.time()) / 86400) for window in service.windows()]

    service.wait_for_windows(3)
    for step in (3, -1):
        (harness.directory / "new").symlink_to(str(step * 86400))
        (harness.directory / "new").rename(harness.directory / "step")
        wait_until(lambda step=step: days().count(step) >= 2 or time.sleep(0.1))
    backend.answer = 200
    assert_nothing_lost(service, backend)
    windows = service.windows()
    assert_in_order(windows)
    assert [day for day, _ in itertools.groupby(days())] == [0, 3, -1]
    assert all(window.duration < 10e9 for window in windows)


def test_hosts_started_together_push_apart(harness):
    """Ten first windows within 1/8 of their range would happen once in ten million runs."""
    selection = "-p", harness.start("sleep", 600).pid
    states = [harness.directory / str(number) for number in range(10)]
    services = [Service(harness, *selection, "--interval", 0.8, "--state-dir", s) for s in states]
    for service in services:
        service.wait_for_metric("windows_total", bool)
        service.stop()
    lengths = [history.read_windows(state)[0].duration / 1e9 for state in states]
    assert max(lengths) - min(lengths) > 0.6 / 8 and min(lengths) >= 0.2


def test_history_from_before_a_url_is_sent_if_it_is_young_enough(harness, backend, busy):
    selection = busy("api")
    recorder = Service(harness, *selection)
    recorder.wait_for_windows(3)
    recorder.stop()
    assert "no url is set" in recorder.log and not (recorder.state / "history/position").exists()
    service = Service(harness, *selection, "--url", backend.url)
    service.wait_for_windows(1)
    service.wait_until_caught_up()
    service.stop()
    assert_each_arrived_once(service.windows(), backend.accepted)
    pushed = sum(request.profile.seconds for request in backend.accepted)
    assert pushed == pytest.approx(
        (recorder.counters["samples"] + service.counters["samples"]) * PERIOD / 1e9
    )
