"""Backends that fail in each way. What arrives is compared with history, stack by stack."""

import itertools
import signal
import statistics
import time
from collections import Counter

import pytest

from support import history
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
    first.wait_for_windows(8)
    first.kill()
    old = len(first.windows())
    second = Service(harness, *options, "-l", "version=2", "-l", "zone=a", program=SANITIZED)
    second.wait_for_windows(4)
    assert second.get("/healthz") == (200, "ok\n")
    with Backend(harness.directory, port) as backend:
        second.wait_until_caught_up()
        log = second.stop()
    windows = second.windows()
    assert_each_arrived_once(windows, backend.accepted)
    assert log.count("cannot push") == log.count("works again") == 1
    # A window keeps the labels that it was made with.
    for profile in (request.profile for request in backend.accepted):
        expected = ("1", None) if profile.time < windows[old].time else ("2", "a")
        assert (profile.labels["version"], profile.labels.get("zone")) == expected


def test_windows_past_the_age_stay_in_history_and_are_counted(pushing, backend):
    backend.answer = 503
    first = pushing()
    first.wait_for_windows(5)
    first.kill()
    old, (following, owed) = first.windows(), history.read_position(first.state)
    time.sleep(3)
    backend.answer = 200
    second = pushing("--push-max-age", 2.9)
    second.wait_for_windows(3)
    expired = sum(window.sequence in owed or window.sequence >= following for window in old)
    assert second.metrics()["push_windows_lost_total:expired"] == expired >= 4
    assert second.stop().count("giving up on windows") == 1
    windows = second.windows()
    assert windows[: len(old)] == old
    assert_each_arrived_once(windows[len(old) :], backend.accepted)


def test_catching_up_is_paced_and_fresh_windows_go_first(pushing, backend):
    backend.answer = 503
    service = pushing()
    service.wait_for_windows(25)
    backend.answer = 200
    assert service.reload()
    recovered = time.time()
    assert_nothing_lost(service, backend)
    first_arrivals = {}
    for request in backend.accepted:
        first_arrivals.setdefault(request.profile.time, request.time)
    old = [arrival for start, arrival in first_arrivals.items() if start / 1e9 < recovered - 1]
    fresh = [arrival for start, arrival in first_arrivals.items() if start / 1e9 > recovered]
    assert len(old) >= 15 and max(old) - min(old) > 0.2 * (len(old) - 1)
    assert sum(arrival < max(old) for arrival in fresh) >= 8


@pytest.mark.parametrize("answer", [400, 401, 429, 503, HANG_UP])
def test_windows_are_held_with_growing_pauses(pushing, backend, answer):
    backend.answer = answer
    service = pushing()
    wait_until(lambda: backend.requests)
    time.sleep(4)
    # Pauses of at least 0.25, 0.5, 1 and 2 s, after the requests that were out at first.
    assert 3 <= len(backend.requests) <= 8 + 4 + (answer == HANG_UP) * 4
    assert service.get("/healthz")[0] == 200
    backend.answer = 200
    assert_nothing_lost(service, backend)
    assert service.log.count("cannot push") == 1
    assert answer == HANG_UP or f"HTTP {answer} the reason\ufffd[2J;" in service.log


def test_retry_after_is_obeyed(pushing, backend):
    backend.answer = Answer(429, headers={"Retry-After": 3})
    service = pushing()
    service.wait_for_metric("push_requests_total:throttled", bool)
    backend.answer = 200
    assert_nothing_lost(service, backend)
    told = backend.requests[0].time
    assert all(not 1 < request.time - told < 3 for request in backend.requests)


@pytest.mark.parametrize("status", [400, 413, 415])
def test_a_series_that_is_refused_costs_only_itself(pushing, backend, status):
    backend.answer = lambda r: status if r.profile.labels["service_name"] == "db" else 200
    # A 413 takes several tries at each window, and old windows get four tries a second.
    service = pushing("--interval", 0.7 if status == 413 else 0.2)
    service.wait_for_metric("push_windows_lost_total:refused", lambda count: count >= 8)
    service.wait_until_caught_up()
    log = service.stop()
    assert log.count(f"cannot push to {backend.url}: HTTP {status}") == 1
    # The window that the stop closes may stay owed: no later request shows that others get through.
    assert " 0 given up" not in log
    windows = service.windows()
    # Once it is clear that the series alone is refused, most of its parts are tried only once.
    tries = Counter(request.body for request in backend.requests if request.status == status)
    assert statistics.median_low(tries.values()) == 1
    assert arrivals(windows, backend.accepted) == {
        window.sequence: weights(window.where(service_name="api")) for window in windows
    }
    assert len(backend.accepted) == sum(bool(w.where(service_name="api")) for w in windows)


@pytest.mark.parametrize("status", [429, 500])
def test_a_series_that_always_fails_starves_no_other(harness, backend, busy, status):
    backend.answer = lambda r: status if r.profile.labels["service_name"] in "abc" else 200
    service = Service(harness, "--url", backend.url, *busy(*"abcd"), "--interval", 0.5, "-F", 997)
    service.wait_for_windows(16)
    wanted = {window.time for window in service.windows() if window.where(comm="d")}
    wait_until(lambda: wanted <= {request.profile.time for request in backend.accepted}, 60)
    backend.answer = 200
    assert service.reload()
    assert_nothing_lost(service, backend)


@pytest.mark.parametrize("delay", [0.5, 2])
def test_a_stop_repeats_nothing_that_a_slow_backend_took(pushing, backend, delay):
    backend.answer = 503
    first = pushing("--interval", 0.1)
    first.wait_for_windows(45)
    backend.answer, backend.delay = 200, delay
    assert first.reload()
    first.wait_for_metric("push_requests_total:accepted", bool)
    assert "Timeout" not in first.stop()
    backend.delay = 0
    for _ in range(3):
        log = pushing().stop()
    assert log.endswith(" 0 waiting, 0 given up\n")
    assert_each_arrived_once(first.windows(), backend.accepted)


def test_no_request_leaves_without_its_credentials(harness, backend, busy):
    token, backend.delay = harness.directory / "token", 0.3
    token.write_text("secret")
    options = ["--url", backend.url, "--bearer-token-file", token, "--interval", 0.1, "-F", 1999]
    service = Service(harness, *options, *busy(*(f"s{number}" for number in range(24))))
    wait_until(lambda: len(backend.requests) > 40)
    token.unlink()
    service.wait_for_log("cannot read the bearer-token-file")
    service.stop()
    assert {request.headers["Authorization"] for request in backend.requests} == {"Bearer secret"}


def test_an_empty_window_is_no_delivery(harness, backend):
    service = Service(harness, "--url", backend.url, "-p", harness.start("sleep", 60).pid)
    service.wait_for_windows(3)
    assert service.stop().endswith(" 0 windows pushed, 0 waiting, 0 given up\n")


def test_a_window_that_always_fails_holds_up_no_other(pushing, backend):
    def answer(request):
        first = (backend.requests or [request])[0]
        return 500 if request.body == first.body else 200

    backend.answer = answer
    service = pushing()
    wait_until(lambda: sum(request.status == 500 for request in backend.requests) >= 5)
    service.wait_for_metric("push_windows_waiting", lambda waiting: waiting == 1)
    assert service.stop().endswith(" 1 waiting, 0 given up\n")
    assert_each_arrived_once(service.windows(), [backend.requests[0], *backend.accepted])


def test_a_backend_that_stalls_once(pushing, backend):
    answers = itertools.chain([STALL], itertools.repeat(200))
    backend.answer = lambda _: next(answers)
    service = pushing()
    service.wait_for_log("Timeout was reached")
    assert service.metrics()["push_windows_delivered_total"] > 30
    assert_nothing_lost(service, backend)


def test_what_a_silent_backend_never_took_arrives_after_a_restart(pushing, backend):
    backend.answer = STALL
    first = pushing(program=SANITIZED)
    first.wait_for_windows(8)
    assert first.get("/healthz")[0] == 200 and " 0 waiting" not in first.stop()
    backend.answer = 200
    second = pushing()
    second.wait_until_caught_up()
    second.stop()
    assert_each_arrived_once(second.windows(), backend.accepted)


def test_a_slow_backend_keeps_up_with_many_services(harness, backend, busy):
    backend.delay = 0.5
    service = Service(harness, "--url", backend.url, *busy(*"abcdefgh"), "--interval", 1, "-F", 997)
    # On a crowded machine, the first windows are finished late and all at once.
    wait_until(lambda: backend.accepted, 120)
    service.wait_until_caught_up()
    service.wait_for_windows(6)
    assert service.metrics()["push_windows_waiting"] <= 2
    assert_nothing_lost(service, backend)


@pytest.mark.parametrize("status", [413, 415])
def test_a_gateway_that_refuses_everything(pushing, backend, status):
    backend.answer = status
    service = pushing()
    service.wait_for_metric("push_requests_total:refused", lambda count: count >= 3)
    backend.answer = 200
    assert_nothing_lost(service, backend)


def test_a_gateway_with_one_bad_server_of_two(pushing, backend):
    answers = itertools.cycle([200, 400, 400, 200, 400, 200])
    backend.answer = lambda _: next(answers)
    service = pushing()
    wait_until(lambda: len(backend.requests) >= 30)
    backend.answer = 200
    assert service.reload()
    assert_nothing_lost(service, backend)


def test_a_web_page_is_no_receipt(pushing, backend):
    backend.answer = Answer(201, b"<html>Log in</html>", {"Content-Type": "text/html"})
    service = pushing()
    service.wait_for_log("HTTP 201 with a web page")
    backend.answer = 200
    assert_nothing_lost(service, backend)


LIMITS = {
    "413": lambda request: 413 if len(request.body) > 1500 else 200,
    "400": lambda request: (
        Answer(400, b"exceeds the samples count limit") if len(request.profile) > 60 else 200
    ),
}


@pytest.mark.parametrize("protocol", ["pyroscope", "pprof"])
@pytest.mark.parametrize("limit", LIMITS)
def test_a_window_over_the_backends_limit_is_split(harness, backend, busy, limit, protocol):
    backend.answer = LIMITS[limit]
    options = ["--url", backend.url, "--protocol", protocol, "-F", 1999, "--interval", 1]
    service = Service(harness, *options, *busy("tree", workload="many_stacks"))
    service.wait_for_metric("samples_total", lambda samples: samples > 2500)
    assert_nothing_lost(service, backend)
    refused = [request.body for request in backend.requests if request.status != 200]
    assert 0 < len(set(refused)) == len(refused) < len(backend.accepted) * 2
    assert service.log.count("sending smaller requests") == 1 and "cannot push" not in service.log


def test_a_token_that_is_wrong_and_then_mended(harness, pushing, backend):
    def answer(request):
        given = request.headers["Authorization"]
        return 200 if given == "Bearer right-secret" else Answer(401, f"no such {given}".encode())

    backend.answer, token = answer, harness.directory / "token"
    token.write_text("wrong-secret\n")
    service = pushing("--bearer-token-file", token, "--interval", 15 if FULL_LENGTH else 0.2)
    service.wait_for_log("HTTP 401 no such Bearer ****")
    time.sleep(600 if FULL_LENGTH else 2)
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
    for step in (3 * 86400, -86400):
        service.wait_for_windows(3)
        (harness.directory / "new").symlink_to(str(step))
        (harness.directory / "new").rename(harness.directory / "step")
    service.wait_for_windows(3)
    backend.answer = 200
    assert_nothing_lost(service, backend)
    windows = service.windows()
    assert_in_order(windows)
    days = [round((window.time / 1e9 - time.time()) / 86400) for window in windows]
    assert [day for day, _ in itertools.groupby(days)] == [0, 3, -1]
    assert all(window.duration < 10e9 for window in windows)


def test_hosts_started_together_push_apart(harness):
    """Ten first windows within 1/8 of their range would happen once in ten million runs."""
    sleeper, lengths = harness.start("sleep", 600), []
    for number in range(10):
        state = harness.directory / str(number)
        service = Service(harness, "-p", sleeper.pid, "--interval", 0.8, "--state-dir", state)
        service.wait_for_metric("windows_total", bool)
        service.stop()
        lengths.append(history.read_windows(state)[0].duration / 1e9)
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
