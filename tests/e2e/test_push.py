"""The daemon's windows, on their way to a backend that works and to ones that do not."""

import shutil
import socket
import time

import pytest

from support.backend import STALL
from support.builder import BUILD, LSPROFD
from support.daemon import FREQUENCY, start_daemon, stop
from support.harness import counters, free_port, wait_for_cpu_time, wait_for_sampling, wait_until
from support.profiles import Samples


def assert_all_arrived(backend, log):
    series = backend.series()
    pushed = sum(sample.values["cpu"] for profile in series for sample in profile)
    assert pushed == counters(log)["samples"] * (10**9 // FREQUENCY) > 0
    assert " 0 lost; " in log and log.endswith(" 0 waiting, 0 given up\n")
    return series


@pytest.mark.parametrize(
    "program", [LSPROFD, BUILD / "sanitized/lsprofd-unconfined"], ids=["plain", "sanitized"]
)
def test_one_series_for_each_service_in_each_window(harness, build, backend, program):
    pids = [
        harness.start(shutil.copy(build("spin"), harness.directory / name), 60).pid
        for name in ("api", "api2", "db")
    ]
    options = ["--interval", 0.5, "-l", "env=prod", "--hostname", "node1", "--series-labels", ""]
    daemon = start_daemon(
        harness, backend.url + "/prefix/", *options, "-p", ",".join(map(str, pids)), program=program
    )
    wait_until(lambda: len(backend.bodies) >= 12)
    series = assert_all_arrived(backend, stop(harness, daemon))
    assert {(r.path, r.headers["Content-Type"], r.status) for r in backend.requests} == {
        ("/prefix/push.v1.PusherService/Push", "application/proto", 200)
    }

    services = {profile.labels.pop("service_name") for profile in list(series)}
    assert services == {"api", "api2", "db"}
    for profile in series:
        assert profile.labels == {
            "__name__": "process_cpu",
            "__delta__": "false",
            "host": "node1",
            "env": "prod",
        }
        assert profile.types == [profile.period_type] == [("cpu", "nanoseconds")]
        assert not any(sample.labels for sample in profile)
    Samples(sample for profile in series for sample in profile).assert_chain("main", "a", "b", "c")

    # Each window begins where the last one ended.
    windows = sorted({(profile.time, profile.duration) for profile in series})
    for (start, duration), (following, _) in zip(windows, windows[1:], strict=False):
        assert following - start == pytest.approx(duration, abs=50e6)


def test_sampling_does_not_pause_between_windows(harness, build, backend):
    command = harness.start(
        "sh", "-c", f"read go; exec {build('measure')} seconds {build('spin')} 3"
    )
    daemon = start_daemon(harness, backend.url, "-p", command.pid, "--interval", "300ms")
    print(file=command.stdin, flush=True)
    command.wait()
    series = assert_all_arrived(backend, stop(harness, daemon))
    expected = float((harness.directory / "seconds").read_text())
    assert sum(profile.seconds for profile in series) == pytest.approx(expected, rel=0.05)


def test_sigterm_sends_the_open_window(harness, build, backend):
    pid = harness.start(build("spin"), 60).pid
    daemon = start_daemon(harness, backend.url, "-p", pid)
    wait_for_cpu_time(pid, 0.3)
    assert not backend.requests
    (profile,) = assert_all_arrived(backend, stop(harness, daemon))
    assert profile.through("c") and profile.labels["host"] == socket.gethostname()


def test_a_stop_sends_what_was_held_through_errors(harness, build, backend):
    """The statuses and their pauses are in tests/service/test_outages.py."""
    backend.answer = 400
    daemon = start_daemon(
        harness, backend.url, "-p", harness.start(build("spin"), 60).pid, "--interval", 0.3
    )
    wait_until(lambda: len(backend.requests) >= 3)
    backend.answer, recovered = 200, time.time()
    log = stop(harness, daemon)
    assert sum(profile.time < recovered * 1e9 for profile in assert_all_arrived(backend, log)) >= 3
    assert log.count("HTTP 400 the reason\ufffd[2J;") == log.count("works again") == 1


@pytest.mark.parametrize("recovers", [False, True])
def test_a_backend_that_never_answers(harness, build, backend, recovers):
    backend.answer = STALL
    pid = harness.start(build("spin"), 60).pid
    daemon = start_daemon(harness, backend.url, "-p", pid, "--interval", 0.3)
    wait_until(lambda: backend.requests)
    wait_for_cpu_time(pid, 1.5)
    backend.answer = 200 if recovers else STALL
    log = stop(harness, daemon)
    assert counters(log)["samples"] > FREQUENCY
    if recovers:
        assert_all_arrived(backend, log)
    else:
        assert " 0 waiting" not in log and log.endswith(" 0 given up\n")


def test_windows_past_their_age_are_dropped_and_counted(harness, build, backend):
    backend.answer = 503
    options = ["-p", harness.start(build("spin"), 60).pid, "--interval", 0.2, "--push-max-age", 0.5]
    daemon = start_daemon(harness, backend.url, *options)
    time.sleep(2)
    backend.answer, recovered = 200, time.time()
    log = stop(harness, daemon)
    assert log.count("giving up on windows") == 1 and not log.endswith(" 0 given up\n")
    assert min(profile.time for profile in backend.series()) > (recovered - 1.5) * 1e9


def test_a_snapshot_pushes_only_when_asked_and_says_so(harness, build, backend):
    options = ["--url", backend.url, "--series-labels", "comm"]
    kept = harness.snapshot(*options, "--", build("stacks"), "recursion", 0.3, 3000)
    series = backend.series()
    assert sum(profile.seconds for profile in series) == pytest.approx(kept.seconds)
    (profile,) = [profile for profile in series if profile.labels["comm"] == "stacks"]
    assert profile.labels["mode"] == "snapshot"
    stack = max((sample.user for sample in profile if not sample.kernel), key=len)
    assert (len(stack), stack[0], stack[499]) == (1000, "_start", "[frames left out]")


def test_a_snapshot_that_cannot_push_keeps_its_file(harness, build):
    pid = harness.start(build("spin"), 60).pid
    lsprofd = harness.start_snapshot("--url", f"http://127.0.0.1:{free_port()}", "-p", pid, "-d", 1)
    wait_for_sampling(lsprofd.pid)
    done = harness.finish(lsprofd)
    assert done.returncode == 1 and done.stderr.count("cannot push") == 1
    assert lsprofd.output.stat().st_size > 0
