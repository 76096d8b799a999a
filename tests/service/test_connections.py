"""Each protocol, and each way to reach a backend and be let in."""

import base64
import select
import shutil
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from support.backend import Answer, Backend
from support.builder import LSPROFD
from support.harness import wait_until
from support.service import SANITIZED, Service, assert_nothing_lost

ROUTES = {
    "pyroscope": ("/base/push.v1.PusherService/Push", "application/proto"),
    "ingest": ("/base/ingest", "application/octet-stream"),
    "parca": ("/base/api/profiles/writeraw", "application/json"),
    "pprof": ("/base/", "application/octet-stream"),
}


@pytest.mark.parametrize("protocol", ROUTES)
def test_each_protocol_carries_the_same_stacks_and_labels(harness, backend, busy, protocol):
    names, odd = {"api", 'a b"<&\u00e9'}, "x,y} =&#%"
    options = [
        "--url",
        f"{backend.url}/base/",
        "--protocol",
        protocol,
        "-l",
        f"odd={odd}",
        "--hostname",
        "n1",
    ]
    service = Service(harness, *options, "--series-labels", "", *busy(*names), program=SANITIZED)
    service.wait_for_metric("samples_total", lambda samples: samples > 40)
    assert_nothing_lost(service, backend)
    assert {(urlsplit(r.path).path, r.headers["Content-Type"]) for r in backend.requests} == {
        ROUTES[protocol]
    }
    found = set()
    for profile in [*backend.series(2), *(request.profile for request in backend.accepted)]:
        assert profile.types == [("cpu", "nanoseconds")]
        for sample in profile:
            labels = {
                k: v for k, v in (profile.labels | sample.labels).items() if not k.startswith("__")
            }
            found.add(labels.pop("service_name"))
            assert labels == {"host": "n1", "odd": odd}
    assert found == names
    if protocol == "ingest":
        query = parse_qs(urlsplit(backend.requests[0].path).query)
        assert (
            query["format"] == ["pprof"]
            and int(query["from"][0]) == backend.requests[0].profile.time // 10**9
        )


def test_a_plain_post_keeps_its_query_out_of_the_log(harness, backend, busy):
    backend.answer = lambda request: Answer(404, f"Cannot POST {request.path}".encode())
    service = Service(
        harness, "--url", f"{backend.url}/up?key=hunter2", "--protocol", "pprof", *busy("api")
    )
    service.wait_for_log("cannot push")
    assert backend.requests[0].path == "/up?key=hunter2"
    assert "hunter2" not in str(service.status()) + service.stop()


def test_a_password_a_tenant_and_headers_that_rotate(harness, pushing, backend):
    credentials = harness.directory / "credentials"
    credentials.mkdir()
    (credentials / "password").write_text("first pass \n")
    (credentials / "headers").write_text("# ours\r\nX-Key : key-one; b=c\r\n\r\nx-other:a: b\r\n")
    options = [
        "--username",
        "me",
        "--password-file",
        "password",
        "--header-file",
        "headers",
        "--tenant",
        "team-a",
    ]
    service = pushing(
        *options, before=["env", f"CREDENTIALS_DIRECTORY={credentials}"], program=SANITIZED
    )

    def last_sent():
        headers = wait_until(lambda: backend.requests)[-1].headers
        basic = base64.b64decode(headers["Authorization"].removeprefix("Basic ")).decode()
        return basic, headers["X-Key"], headers["X-Other"], headers["X-Scope-OrgID"]

    assert last_sent() == ("me:first pass ", "key-one; b=c", "a: b", "team-a")
    backend.answer = lambda r: Answer(403, " ".join([str(r.headers), last_sent()[0]]).encode())
    service.wait_for_log("HTTP 403")
    for name, text in (("password", "second"), ("headers", "X-Key: key-two\nX-Scope-OrgID: b")):
        (credentials / "new").write_text(text)
        (credentials / "new").rename(credentials / name)
    backend.answer = 200
    wait_until(lambda: last_sent() == ("me:second", "key-two", None, "b"))
    assert_nothing_lost(service, backend)
    assert "X-Key: ****" in service.log
    assert not any(secret in service.log for secret in ("first pass", "key-one", "bWU6Zmlyc3Q"))


def test_a_redirect_is_not_followed(harness, pushing, backend):
    with Backend(harness.directory) as elsewhere:
        backend.answer = Answer(307, headers={"Location": elsewhere.url})
        service = pushing()
        service.wait_for_log("HTTP 307")
        backend.answer = 200
        assert_nothing_lost(service, backend)
    assert not elsewhere.requests


def tls_backend(harness, keys, name="server", wants_client=False):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "ca.pem")
    context.load_cert_chain(keys / f"{name}.pem", keys / f"{name}.key")
    context.verify_mode = ssl.CERT_REQUIRED if wants_client else ssl.CERT_NONE
    return Backend(harness.directory, tls=context)


@pytest.mark.parametrize(
    ("server", "options", "complaint"),
    [
        ("server", "", "certificate"),
        ("server", "--ca-file other-ca.pem", "certificate"),
        ("elsewhere", "--ca-file ca.pem", "subject name"),
        ("server", "--ca-file ca.key", "ca.key"),
        ("server", "--ca-file ca.pem", None),
        ("elsewhere", "--insecure", None),
    ],
)
def test_the_server_is_verified(harness, keys, server, options, complaint):
    with tls_backend(harness, keys, server) as backend:
        done = harness.run(LSPROFD, "check", "--url", backend.url, *options.split(), cwd=keys)
    assert (done.returncode, bool(backend.requests)) == ((1, False) if complaint else (0, True))
    assert not complaint or complaint in done.stderr.split("; ")[0]


def test_certificates_that_are_wrong_and_then_rotated(harness, busy, keys):
    def install(source, target):
        shutil.copy(keys / source, harness.directory / "new").rename(harness.directory / target)

    for source, target in (
        ("other-ca.pem", "ca"),
        ("stranger.pem", "cert"),
        ("stranger.key", "key"),
    ):
        install(source, target)
    with tls_backend(harness, keys, wants_client=True) as backend:
        options = [
            "--url",
            backend.url,
            "--ca-file",
            "ca",
            "--cert-file",
            "cert",
            "--key-file",
            "key",
        ]
        service = Service(harness, *options, *busy("api"))
        service.wait_for_log("SSL certificate problem")
        install("ca.pem", "ca")
        service.wait_for_log("cannot push", 2)
        assert not backend.requests
        install("client.pem", "cert")
        install("client.key", "key")
        assert_nothing_lost(service, backend)
    assert {request.client for request in backend.requests} == {"client"}


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.seen.append((self.path, self.headers))
        is_let_in = self.headers["Proxy-Authorization"] == "Basic c2VjcmV0"
        self.send_response(200 if is_let_in else 407)
        self.end_headers()
        if not is_let_in:
            return
        with socket.create_connection(("127.0.0.1", self.server.target)) as far:
            ends = {self.connection: far, far: self.connection}
            while data := (end := select.select(ends, [], [])[0][0]).recv(65536):
                ends[end].sendall(data)

    def log_message(self, *_):
        pass


def test_tls_through_a_proxy_that_asks_who_is_there(harness, busy, keys):
    headers = harness.directory / "headers"
    headers.write_text("X-Key: for-the-backend\n")
    with (
        tls_backend(harness, keys) as backend,
        ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as proxy,
    ):
        proxy.seen, proxy.target = [], backend.server_port
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        options = ["--url", backend.url, "--ca-file", keys / "ca.pem", "--header-file", headers]
        service = Service(
            harness, *options, "--proxy", f"http://127.0.0.1:{proxy.server_port}", *busy("api")
        )
        service.wait_for_log("HTTP 407 from the proxy")
        with headers.open("a") as file:
            file.write("Proxy-Authorization: Basic c2VjcmV0\n")
        assert_nothing_lost(service, backend)
        proxy.shutdown()
    assert {(path, given["X-Key"]) for path, given in proxy.seen} == {
        (urlsplit(backend.url).netloc, None)
    }
    assert {(r.headers["X-Key"], r.headers["Proxy-Authorization"]) for r in backend.requests} == {
        ("for-the-backend", None)
    }


def test_plain_http_through_a_proxy(harness, backend):
    done = harness.run(LSPROFD, "check", "--url", "http://127.0.0.1:1/base", "--proxy", backend.url)
    assert done.returncode == 0
    assert {request.path for request in backend.requests} == {
        "http://127.0.0.1:1/base/push.v1.PusherService/Push"
    }
