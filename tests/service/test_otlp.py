"""OTLP over HTTP and gRPC, and Parca's gRPC."""

import os
import random

import grpc
import pytest

from support import made, otlp, profiles, stored
from support.backend import Answer, Backend
from support.builder import LSPROFD
from support.grpc_backend import Error, GrpcBackend
from support.harness import wait_until
from support.service import SANITIZED, Service, assert_each_arrived_once, assert_nothing_lost

GRPC = ["otlp-grpc", "parca-grpc"]
OTLP = ["otlp", "otlp-grpc"]
PROTOBUF = {"Content-Type": "application/x-protobuf"}


@pytest.fixture
def protocol():
    return "otlp"


@pytest.fixture
def backend(harness, protocol):
    with (GrpcBackend if protocol in GRPC else Backend)(harness.directory) as server:
        yield server


@pytest.fixture
def push(harness, state, backend, protocol):
    def run(*options, url=None):
        command = [SANITIZED, "push", "--state-dir", state, "--protocol", protocol]
        return harness.run(*command, "--url", url or backend.url, *options)

    return run


def receipt(protocol, body=b""):
    return body if protocol in GRPC else Answer(200, body, PROTOBUF)


def assert_all_arrive(service, backend):
    wait_until(lambda: backend.accepted)
    service.wait_until_caught_up()
    assert service.stop().endswith(" 0 waiting, 0 given up\n")
    assert_each_arrived_once(service.windows(), backend.accepted)


@pytest.mark.parametrize("protocol", ["otlp", *GRPC])
def test_live_windows_arrive_whole(harness, backend, busy, protocol):
    names = {"api", 'a b"<&\u00e9'}
    options = ["--url", backend.url, "--protocol", protocol, "--tenant", "team-a", *busy(*names)]
    service = Service(harness, *options, program=SANITIZED)
    service.wait_for_metric("samples_total", lambda samples: samples > 40)
    assert_nothing_lost(service, backend)
    assert "cannot push" not in service.log
    assert {request.profile.labels["service_name"] for request in backend.requests} == names
    assert {request.headers["x-scope-orgid"] for request in backend.requests} == {"team-a"}
    if protocol in OTLP:
        request = next(r for r in backend.requests if "main" in r.export.frames)
        assert request.headers["otlp-profiles-development-version"] == "1"
        assert request.export.types == [("samples", "count", "cpu", "nanoseconds")]
        assert len(request.export.frames["main"]["process.executable.build_id.gnu"]) == 40


def test_labels_and_frames_have_their_conventional_names(state, push, backend):
    keys = ["host", "namespace", "pod", "container", "env", "host_name"]
    stack = [made.Call("main"), made.Call("pay", "[java]"), made.Call("read", made.KERNEL)]
    in_pod = {"host": "n1", "namespace": "shop", "pod": "api-1", "container": "app", "env": "prod"}
    samples = [
        made.cpu(stack, 3, service_name="api", **in_pod),
        made.cpu("main", 1, service_name="db", container="db", host="n1", host_name="mine"),
    ]
    stored.write(state, [samples], keys=keys)
    assert push().returncode == 0
    api, db = sorted(
        (r.export for r in backend.requests), key=lambda e: e.attributes["service.name"]
    )
    assert api.attributes == {
        "service.name": "api",
        "host.name": "n1",
        "k8s.namespace.name": "shop",
        "k8s.pod.name": "api-1",
        "k8s.container.name": "app",
        "env": "prod",
    }
    assert set(db.attributes) == {"service.name", "container.name", "host", "host_name"}
    types = {name: attributes["profile.frame.type"] for name, attributes in api.frames.items()}
    assert types == {"main": "native", "pay": "jvm", "read": "kernel"}


@pytest.mark.parametrize("period", [0, made.PERIOD])
def test_cpu_time_that_is_no_multiple_of_the_period_is_exact(harness, push, backend, period):
    samples = [("main;a", (1, 3 * made.PERIOD + 6), {}), ("main;b", (1, made.PERIOD), {})]
    path = made.write(harness.directory / "other.pb.gz", samples, period=period)
    assert push(path).returncode == 0
    assert [s.values["cpu"] for s in backend.requests[0].profile] == [s[1][1] for s in samples]


@pytest.mark.parametrize("protocol", ["otlp", "parca-grpc"])
def test_a_heap_in_use_has_no_duration(state, push, backend):
    samples = [("main;grow", (4, 4096, 1, 1024), {"service_name": "api"})]
    stored.write(state, [samples], kind="heap", types=stored.HEAP)
    assert push().returncode == 0
    found = [profiles.Profile(data) for data in backend.requests[0].parts[1:]]
    assert {name: (value, p.duration) for p in found for name, value in p[0].values.items()} == {
        "alloc_objects": (4, 15 * made.SECOND),
        "alloc_space": (4096, 15 * made.SECOND),
        "inuse_objects": (1, 0),
        "inuse_space": (1024, 0),
    }


@pytest.mark.parametrize("asked", [False, True])
def test_spans_are_links(state, push, backend, asked):
    ids = [{"span_id": f"{n % 2 + 0xA0:016x}", "trace_id": f"{n + 1:032x}"} for n in range(9)]
    stored.write(state, [[made.cpu("main", 1, service_name="api", **one) for one in [*ids, {}]]])
    assert push(*["--push-trace-id"] * asked).returncode == 0
    profile = backend.requests[0].profile
    assert profile.total == 10
    assert profile.label_values("span_id") == {None, *(one["span_id"] for one in ids)}
    assert profile.label_values("trace_id") == {None, *(one["trace_id"] for one in ids if asked)}


@pytest.mark.parametrize(
    ("protocol", "error", "logged"),
    [
        ("otlp-grpc", Error("UNAVAILABLE", "caf\u00e9 100%"), "gRPC UNAVAILABLE: caf\u00e9 100%;"),
        ("otlp-grpc", Error("INTERNAL"), "gRPC INTERNAL: the reason;"),
        ("otlp-grpc", Error("RESOURCE_EXHAUSTED"), "gRPC RESOURCE_EXHAUSTED: the reason;"),
        ("parca-grpc", Error("UNAUTHENTICATED"), "the reason; check the URL, the protocol"),
        ("otlp", Answer(500, otlp.status(13, b"no disk"), PROTOBUF), "HTTP 500 no disk;"),
        ("otlp", Answer(200, b"{}", {"Content-Type": "application/json"}), "protocol's receipt"),
    ],
)
def test_an_error_loses_nothing(state, replaying, backend, protocol, error, logged):
    stored.write(state, [stored.of_services("api", "db")] * 2)
    backend.answer = error
    service = replaying("--protocol", protocol)
    wait_until(lambda: len(backend.requests) >= 4)
    backend.answer = receipt(protocol)
    for request in backend.requests:
        request.status = "failed"
    assert_all_arrive(service, backend)
    assert service.log.count(logged) == 1, service.log


@pytest.mark.parametrize("protocol", GRPC[:1])
def test_retry_info_is_obeyed(state, push, backend):
    stored.write(state, [stored.of_services("api")])
    error = Error("RESOURCE_EXHAUSTED", details=otlp.status(8, b"", retry_seconds=2))
    backend.answer = lambda _: b"" if backend.requests else error
    assert push().returncode == 0
    first, second = backend.requests
    assert second.time - first.time >= 2


@pytest.mark.parametrize("protocol", OTLP)
@pytest.mark.parametrize("rejected", [0, 1])
def test_a_partial_success_is_counted_and_not_repeated(
    state, replaying, backend, protocol, rejected
):
    stored.write(state, [stored.of_services("api")] * 2)
    backend.answer = receipt(protocol, otlp.partial_success(rejected, b"too\x1b old"))
    service = replaying("--protocol", protocol)
    service.wait_for_metric(
        f"push_requests_total:{'partial' if rejected else 'accepted'}", (2.0).__eq__
    )
    service.wait_until_caught_up()
    assert service.metrics()["push_windows_lost_total:refused"] == 2 * rejected
    assert service.stop().count("too\ufffd old") == 1 and len(backend.requests) == 2
    assert ("rejected" in service.log, "warns" in service.log) == (bool(rejected), not rejected)


@pytest.mark.parametrize("protocol", GRPC)
def test_a_message_over_the_servers_limit_is_split(harness, state, replaying, protocol):
    names = random.Random(1)
    stacks = [f"main;{names.randbytes(100).hex()}" for _ in range(1500)]
    stored.write(state, [[made.cpu(stack, 1, service_name="api") for stack in stacks]])
    with GrpcBackend(harness.directory, max_size=60_000) as small:
        service = replaying("--protocol", protocol, url=small.url)
        assert_all_arrive(service, small)
    assert "sending smaller requests" in service.log and len(small.accepted) > 2


@pytest.mark.parametrize("protocol", GRPC)
def test_grpc_with_certificates_and_a_token(harness, state, push, keys):
    stored.write(state, [stored.of_services("api", "db", "web")] * 3)
    pair, authority = (
        [(keys / f"server.{end}").read_bytes() for end in ("key", "pem")],
        keys / "ca.pem",
    )
    (harness.directory / "token").write_text("s3cret\n")
    credentials = grpc.ssl_server_credentials([pair], authority.read_bytes(), True)
    options = ["--cert-file", keys / "client.pem", "--key-file", keys / "client.key"]
    options += ["--bearer-token-file", "token"]
    with GrpcBackend(harness.directory, credentials) as secure:
        done = push(*options, "--ca-file", authority, url=secure.url)
        assert done.returncode == 0 and "cannot" not in done.stderr
        done = harness.run(
            LSPROFD, "check", "--url", secure.url, "--protocol", "otlp-grpc", *options
        )
        assert done.returncode == 1 and "certificate" in done.stderr.split("; ")[0]
    seen = [(request.client, request.headers["authorization"]) for request in secure.requests]
    assert seen == [("client", "Bearer s3cret")] * 9


@pytest.mark.parametrize(
    ("protocol", "given", "says"),
    [
        ("otlp", "otlp", None),
        ("otlp-grpc", "otlp-grpc", None),
        ("otlp-grpc", "otlp", "gRPC"),
        ("otlp", "otlp-grpc", "gRPC"),
    ],
)
def test_check_tells_the_ports_apart(harness, backend, given, says):
    done = harness.run(LSPROFD, "check", "--url", backend.url, "--protocol", given)
    assert (done.returncode, bool(backend.accepted)) == ((1, False) if says else (0, True))
    assert not says or says in done.stderr, done.stderr


@pytest.fixture
def push_with(harness, state):
    """Pushes one window, with these of OpenTelemetry's variables."""
    stored.write(state, [stored.of_services("api")])

    def run(*options, **variables):
        given = {f"OTEL_EXPORTER_OTLP_{name}": str(value) for name, value in variables.items()}
        return harness.run(
            SANITIZED, "push", "--state-dir", state, *options, env=os.environ | given
        )

    return run


def test_the_variables_describe_a_backend(push_with, backend):
    headers = " Authorization = Basic%20YTpi%2C== ,x-team=a, X-Scope-OrgID=theirs,"
    variables = {"ENDPOINT": f"{backend.url}/base/", "HEADERS": headers, "COMPRESSION": "none"}
    assert (
        push_with("--protocol", "otlp", "--tenant", "ours", TIMEOUT="", **variables).returncode == 0
    )
    (request,) = backend.accepted
    assert request.path == "/base/v1development/profiles" and request.profile.total == 7
    names = ["Authorization", "x-team", "X-Scope-OrgID", "Content-Encoding"]
    assert list(map(request.headers.get_all, names)) == [["Basic YTpi,=="], ["a"], ["ours"], None]


def test_the_signals_own_endpoint_is_used_as_it_is(push_with, backend):
    variables = {"ENDPOINT": "http://127.0.0.1:1", "PROFILES_ENDPOINT": f"{backend.url}/in"}
    assert push_with("--protocol", "otlp", **variables).returncode == 0
    assert [request.path for request in backend.requests] == ["/in"]


@pytest.mark.parametrize("protocol", GRPC[:1])
def test_the_variables_choose_grpc(push_with, backend):
    variables = {"ENDPOINT": backend.url.removeprefix("http://"), "PROTOCOL": "grpc"}
    assert push_with("--protocol", "otlp", INSECURE="TRUE", **variables).returncode == 0
    assert backend.accepted[0].profile.total == 7


@pytest.mark.parametrize("protocol", GRPC[:1])
def test_the_variables_do_not_change_the_scheme_of_a_url(push_with, backend):
    options = ["--protocol", "otlp-grpc", "--url", backend.url]
    assert push_with(*options, ENDPOINT=backend.url.removeprefix("http://")).returncode == 0
    assert backend.accepted[0].profile.total == 7


def test_the_variables_stay_with_their_own_protocol_and_backend(push_with, backend):
    variables = {"ENDPOINT": "http://127.0.0.1:1", "HEADERS": "x-key=secret", "PROTOCOL": "grpc"}
    assert "push needs a backend" in push_with(**variables).stderr
    assert push_with("--protocol", "otlp", "--url", backend.url, **variables).returncode == 0
    assert push_with("--url", backend.url, HEADERS="x-key=secret").returncode == 0
    assert [request.headers["x-key"] for request in backend.accepted] == [None, None]


def test_the_timeout_ends_a_request(push_with, backend):
    backend.answer = lambda _: 200 if backend.requests else "stall"
    assert push_with("--protocol", "otlp", ENDPOINT=backend.url, TIMEOUT=1500).returncode == 0
    assert 1 < backend.requests[1].time - backend.requests[0].time < 12


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENDPOINT", "localhost:4318"),
        ("ENDPOINT", "http://user:secret@127.0.0.1:1"),
        ("PROTOCOL", "http/json"),
        ("HEADERS", "secret"),
        ("HEADERS", "a=secret%0D%0Ab: c"),
        ("HEADERS", "a=secret%00"),
        ("COMPRESSION", "zstd"),
        ("TIMEOUT", "10s"),
        ("CLIENT_KEY", "key.pem"),
    ],
)
def test_a_bad_variable_is_named(push_with, backend, name, value):
    done = push_with("--protocol", "otlp", **{"ENDPOINT": backend.url, name: value})
    assert done.returncode == 2 and f"bad OTEL_EXPORTER_OTLP_{name}: " in done.stderr
    assert "secret" not in done.stderr and not backend.requests
