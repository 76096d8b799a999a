"""Real backends must give back the stacks and the totals that history holds."""

import contextlib
import os
import shutil
import time
from collections import Counter

import pytest
from servers import CPU, Collector, Parca, Pyroscope

from support.builder import LSPROFD, WORKLOADS
from support.harness import wait_until
from support.heaps import take_turn
from support.kinds import HEAP_LIBRARY, SPANS
from support.service import Service

ODD_NAME, ODD_LABEL = "caf\u00e9 (x)", "a,b} c"
LEFT_OUT = "[frames left out]"
OTLP = ["otlp", "otlp-grpc"]
PYROSCOPES = ["pyroscope", "ingest", *OTLP]
PARCAS = ["parca", "parca-grpc", "otlp-grpc"]


@pytest.fixture
def programs(harness, build):
    def start(name, workload, *arguments):
        return harness.start(
            shutil.copy(build(*workload), harness.directory / name), *arguments
        ).pid

    pids = [
        start("api", ["spin"], 3600),
        start(ODD_NAME, ["inlined", "-g"], 3600),
        start("deep", ["stacks"], "recursion", 3600, 1500),
    ]
    return "-p", ",".join(map(str, pids))


def pushed_stack(sample):
    """No frame of a deep stack here is inlined, so its frames are its locations."""
    names = [frame.name for frame in sample.frames]
    return tuple(names if len(names) <= 1000 else [*names[:499], LEFT_OUT, *names[-500:]])


def assert_it_has(server, windows, services, **labels):
    """It is asked for two halves of the time, so that a wrong timestamp shows."""
    middle = len(windows) // 2
    bounds = [window.time // 10**6 / 1000 - 0.002 for window in (windows[0], windows[middle])] + [
        time.time()
    ]
    for service in services:
        for half, start, end in ((windows[:middle], *bounds[:2]), (windows[middle:], *bounds[1:])):
            expected, found = Counter(), Counter()
            for sample in (s for window in half for s in window.where(service_name=service)):
                expected[pushed_stack(sample)] += sample.values["cpu"]

            def has_arrived(
                found=found,
                expected=expected,
                query=(labels | {"service_name": service}, start, end),
            ):
                found.clear()
                for stack, value in server.query(*query):
                    found[tuple(stack)] += value
                return found == expected or time.sleep(0.5)

            with contextlib.suppress(AssertionError):
                wait_until(has_arrived, 15)
            assert found.total() == expected.total() > 0
            assert found == expected


def run(harness, server, *options, windows=4):
    service = Service(harness, "--url", server.url, "--interval", 1, *options)
    service.wait_for_windows(windows)
    service.wait_until_caught_up()
    return service


def finish(service):
    assert service.stop().endswith(" 0 waiting, 0 given up\n"), service.log
    return service.windows()


@pytest.mark.parametrize("protocol", PYROSCOPES)
@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_pyroscope(harness, programs, storage, protocol):
    server = Pyroscope(harness, storage).start()
    service = run(harness, server, *programs, "--protocol", protocol, "-l", f"odd={ODD_LABEL}")
    assert_it_has(server, finish(service), ["api", ODD_NAME, "deep"], odd=ODD_LABEL)
    assert "cannot" not in service.log


@pytest.mark.parametrize("protocol", PYROSCOPES)
@pytest.mark.parametrize("storage", ["v1", "v2"])
def test_wall_time_memory_and_one_span(harness, build, storage, protocol):
    server = Pyroscope(harness, storage).start()
    pool = harness.start(build("requests", str(WORKLOADS / "context.c"), "-rdynamic"), "pool", 3600)
    script = f"while :; do {build('allocations', '-rdynamic', compiler='g++')} growing turn; done"
    preloaded = os.environ | {"LD_PRELOAD": str(HEAP_LIBRARY)}
    heaps = harness.start("sh", "-c", f"(while sleep 0.7; do echo; done) | {script}", env=preloaded)
    options = ["--profile", "cpu,wall,heap", "-p", pool.pid, "--heap-select", f"pid={heaps.pid}"]
    # Over OTLP a heap is four profiles, and Pyroscope's v2 takes half a second for each.
    options += ["--protocol", protocol, "--interval", 4]
    windows = finish(run(harness, server, *options, windows=9))

    def assert_total(method, profile_type, service, labels=(), **more):
        name = profile_type.split(":")[1]
        own = [window for window in windows if name in dict(window.types)]
        expected = sum(w.where(service_name=service, **dict(labels)).sum(name) for w in own)
        query = method, profile_type, {"service_name": service}
        with contextlib.suppress(AssertionError):
            wait_until(lambda: server.total(*query, **more) == expected or time.sleep(0.5), 15)
        assert server.total(*query, **more) == expected > 0, profile_type

    wall = "wall:wall:nanoseconds:wall:nanoseconds"
    assert_total("SelectMergeStacktraces", wall, "requests")
    for name in ("alloc", "inuse"):
        for measure in ("space:bytes", "objects:count"):
            profile_type = (
                f"{'space' if protocol in OTLP else 'memory'}:{name}_{measure}:space:bytes"
            )
            assert_total("SelectMergeStacktraces", profile_type, "allocations")
    for profile_type in (CPU, wall):
        span = SPANS["/cart"]
        assert_total(
            "SelectMergeSpanProfile",
            profile_type,
            "requests",
            {"span_id": span},
            spanSelector=[span],
        )


@pytest.mark.parametrize("protocol", PYROSCOPES)
def test_resident_memory(harness, build, protocol):
    server = Pyroscope(harness, "v2").start()
    process = harness.start(build("touches"), "wait", "kept", "tell", "wait")
    service = run(harness, server, "--profile", "memory", "-p", process.pid, "--protocol", protocol)
    take_turn(process)
    service.wait_for_windows(3)
    service.wait_until_caught_up()
    windows = finish(service)
    expected = Counter()
    for sample in (sample for window in windows for sample in window):
        expected[pushed_stack(sample)] += sample.values["resident"]
    name = "space" if protocol in OTLP else "resident" if protocol == "ingest" else "memory"
    profile_type = f"{name}:resident:bytes:space:bytes"

    def found():
        sums = Counter()
        span = time.time() - 600, time.time()
        for stack, value in server.query({"service_name": "touches"}, *span, profile_type):
            sums[tuple(stack)] += value
        return sums

    with contextlib.suppress(AssertionError):
        wait_until(lambda: found() == expected or time.sleep(0.5), 15)
    assert found() == expected and any(stack[-1] == "kept" for stack in expected)


@pytest.mark.parametrize("protocol", OTLP)
def test_a_collector_and_a_pyroscope_behind_it(harness, programs, protocol):
    pyroscope = Pyroscope(harness, "v2").start()
    server = Collector(harness, pyroscope.url).start()
    options = ["--url", server.urls[protocol], "--protocol", protocol, "-l", f"odd={ODD_LABEL}"]
    service = run(harness, server, *programs, *options)
    windows = finish(service)
    for judge in (server, pyroscope):
        assert_it_has(judge, windows, ["api", ODD_NAME, "deep"], odd=ODD_LABEL)
    assert "cannot" not in service.log


def test_a_collector_that_reads_another_layout(harness):
    server = Collector(harness).start()
    (harness.directory / "headers").write_text("OTLP-Profiles-Development-Version: 2\n")
    for protocol, url in server.urls.items():
        options = ["--url", url, "--protocol", protocol, "--header-file", "headers"]
        done = harness.run(LSPROFD, "check", *options)
        assert done.returncode == 1 and "check the URL, the protocol" in done.stderr


@pytest.mark.parametrize("protocol", PARCAS)
def test_parca(harness, programs, protocol):
    server = Parca(harness).start()
    if protocol in OTLP:
        server.cpu = "lsprofd:samples:count:cpu:nanoseconds"
    service = run(harness, server, *programs, "--protocol", protocol, "-l", f"odd={ODD_LABEL}")
    assert_it_has(server, finish(service), ["api", ODD_NAME, "deep"], odd=ODD_LABEL)
    assert "cannot" not in service.log


def test_a_plain_post_to_pyroscope(harness, build):
    """The service in the URL wins there; the other labels are the samples' own."""
    server = Pyroscope(harness, "v2").start()
    options = [
        "--url",
        f"{server.url}/ingest?format=pprof&name=spin",
        "--protocol",
        "pprof",
        "-l",
        "env=prod",
    ]
    service = run(harness, server, *options, "-p", harness.start(build("spin"), 3600).pid)
    assert_it_has(server, finish(service), ["spin"], env="prod")


def test_an_outage_with_a_kill_and_a_wrong_tenant(harness, programs):
    server = Pyroscope(harness, "v2", "-auth.multitenancy-enabled=true")
    first = Service(harness, "--url", server.url, "--interval", 1, *programs)
    first.wait_for_windows(3)
    server.start()
    first.wait_for_log("HTTP 401")
    first.kill()
    server.headers = {"X-Scope-OrgID": "team-a"}
    assert_it_has(
        server, finish(run(harness, server, *programs, "--tenant", "team-a")), ["api", "deep"]
    )


@pytest.mark.parametrize("protocol", PYROSCOPES)
@pytest.mark.parametrize(
    "limit",
    [
        "-validation.max-profile-stacktrace-samples=200",
        "-validation.max-profile-size-bytes=8000",
        "-distributor.ingestion-body-limit-mb=0.005",
        "-distributor.ingestion-burst-size-mb=0.02",
    ],
)
def test_pyroscopes_lowered_limits(harness, build, limit, protocol):
    server = Pyroscope(harness, "v2", limit).start()
    pid = harness.start(build("many_stacks"), 3).pid
    service = run(harness, server, "-p", pid, "-F", 1999, "--protocol", protocol, "--interval", 1.5)
    assert (
        service.metrics()["push_requests_total:too_large"]
        + service.metrics()["push_requests_total:throttled"]
    )
    assert_it_has(server, list(filter(None, finish(service))), ["many_stacks"])


def test_windows_above_pyroscopes_default_limits(harness, build):
    server = Pyroscope(harness, "v2").start()
    options = ["-p", harness.start(build("many_stacks"), 6).pid, "-F", 9973, "--interval", 4]
    service = run(harness, server, *options, "--memory-limit", "512M", windows=3)
    windows = list(filter(None, finish(service)))
    assert max(map(len, windows)) > 16000 and "smaller" not in service.log
    assert_it_has(server, windows, ["many_stacks"])


@pytest.mark.parametrize("protocol", PYROSCOPES)
def test_a_series_that_pyroscope_refuses_costs_only_itself(harness, programs, protocol):
    server = Pyroscope(harness, "v2", "-validation.max-length-label-value=50").start()
    rules = harness.directory / "rules"
    rules.write_text(f"[rule]\nmatch-exe = deep\nlabel = long={'x' * 60}\n")
    service = run(harness, server, *programs, "--protocol", protocol, "-c", rules, windows=8)
    assert service.metrics()["push_windows_lost_total:refused"] >= 2
    assert service.stop().count("label value too long") <= service.log.count("cannot push") == 1
    assert_it_has(server, service.windows(), ["api"])


def test_check_tells_the_protocols_apart(harness):
    for server, right in (
        (Parca(harness), PARCAS),
        (Pyroscope(harness, "v2"), PYROSCOPES),
    ):
        server.start()
        for protocol in {*PYROSCOPES, *PARCAS}:
            done = harness.run(LSPROFD, "check", "--url", server.url, "--protocol", protocol)
            assert done.returncode == (protocol not in right), done.stderr
