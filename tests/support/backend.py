"""A stand-in for every kind of backend, on loopback, that misbehaves as it is told to."""

import base64
import contextlib
import functools
import gzip
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from support import otlp, profiles

STALL, HANG_UP = "stall", "hang up"


@dataclass
class Answer:
    status: int
    text: bytes = b""
    headers: dict = field(default_factory=dict)


# By the end of the route, as the real servers give them.
RECEIPTS = {
    "Push": Answer(200, headers={"Content-Type": "application/proto"}),
    "profiles": Answer(200, headers={"Content-Type": "application/x-protobuf"}),
    "writeraw": Answer(200, b"{}", {"Content-Type": "application/json"}),
}


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    time: float
    client: str | None  # the name in its certificate
    status: int | str | None = None

    @functools.cached_property
    def export(self):
        is_gzipped = self.headers.get("Content-Encoding") == "gzip"
        return otlp.Export(
            gzip.decompress(self.body) if is_gzipped else self.body, "ProfilesService" in self.path
        )

    @functools.cached_property
    def parts(self):
        """The labels of its one series, and the pprof. A heap has more for Parca and OTLP."""
        url = urlsplit(self.path)
        if url.path.endswith("/push.v1.PusherService/Push"):
            (series,) = map(profiles.fields, profiles.fields(self.body)[1])
            pairs = [(p[1][0].decode(), p[2][0].decode()) for p in map(profiles.fields, series[1])]
            (sample,) = series[2]
            data = [profiles.fields(sample)[1][0]]
        elif url.path.endswith("/api/profiles/writeraw"):
            (series,) = json.loads(self.body)["series"]
            pairs = [(pair["name"], pair["value"]) for pair in series["labels"]["labels"]]
            data = [base64.b64decode(one["rawProfile"], validate=True) for one in series["samples"]]
        elif url.path.endswith("/WriteRaw"):
            (series,) = map(profiles.fields, profiles.fields(self.body)[2])
            labels = map(profiles.fields, profiles.fields(series[1][0])[1])
            pairs = [(label[1][0].decode(), label[2][0].decode()) for label in labels]
            data = [profiles.fields(sample)[1][0] for sample in series[2]]
        elif url.path.endswith(("/v1development/profiles", "/Export")):
            pairs = [(k.replace(".", "_"), v) for k, v in self.export.attributes.items()]
            data = self.export.pprofs
        elif url.path.endswith("/ingest"):
            (name,) = parse_qs(url.query)["name"]
            service, rest = re.fullmatch(r"([\w./-]+)\{([^}]*)\}", name, re.A).groups()
            given = dict(pair.split("=", 1) for pair in rest.split(","))
            pairs, data = list(({"service_name": service} | given).items()), [self.body]
        else:
            pairs, data = [], [self.body]
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs), *data

    @functools.cached_property
    def profile(self):
        labels, data = self.parts
        profile = profiles.Profile(data)
        profile.labels = labels
        return profile

    @property
    def identity(self):
        """What a backend tells profiles apart by."""
        return tuple(sorted(self.profile.labels.items())), self.profile.time // 10**6


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def client_name(self):
        certificate = getattr(self.connection, "getpeercert", dict)()
        return certificate["subject"][0][0][1] if certificate else None

    def do_POST(self):
        backend, size = self.server, int(self.headers["Content-Length"])
        request = Request(
            self.path, self.headers, self.rfile.read(size), time.time(), self.client_name()
        )
        if len(request.body) < size:
            return
        answer = backend.answer(request) if callable(backend.answer) else backend.answer
        if answer == 200:
            answer = RECEIPTS.get(urlsplit(self.path).path.rpartition("/")[2], Answer(200))
        elif isinstance(answer, int):
            answer = Answer(answer, b"the reason\x1b[2J\n")
        request.status = getattr(answer, "status", answer)
        backend.requests.append(request)
        if answer == STALL:
            backend.closing.wait()
        if answer in (STALL, HANG_UP):
            self.close_connection = True
            return
        time.sleep(backend.delay)
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.text), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer.text)

    def log_message(self, *_):
        pass


class Recorder:
    """What a backend has been sent. It has a directory and a list of requests."""

    @property
    def accepted(self):
        return [request for request in list(self.requests) if request.status == 200]

    @property
    def bodies(self):
        return [request.body for request in self.accepted]

    def series(self, count=None):
        """The first accepted profiles, with their series' labels. Go's pprof must agree on each."""
        found = []
        for labels, data in (request.parts for request in self.accepted[:count]):
            path = self.directory / "pushed.pb.gz"
            path.write_bytes(data)
            found.append(profiles.load(path))
            found[-1].labels = dict(labels)
        return found


class Backend(Recorder, ThreadingHTTPServer):
    """Its answer is a status, an Answer, STALL, HANG_UP, or a function from a request to one."""

    request_queue_size = 64

    def __init__(self, directory, port=0, tls=None):
        super().__init__(("127.0.0.1", port), Handler)
        self.directory, self.answer, self.delay, self.requests = directory, 200, 0, []
        self.closing = threading.Event()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
