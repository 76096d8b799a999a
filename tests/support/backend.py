"""A stand-in for Pyroscope's Push route, on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import profiles

STALL = "stall"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        backend = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = backend.answer
        backend.requests.append((self.path, self.headers["Content-Type"], answer))
        if answer == STALL:
            backend.closing.wait()
            return
        if answer == 200:
            backend.bodies.append(body)
        reason = b"" if answer == 200 else b"the reason\x1b[2J\n"
        self.send_response(answer)
        self.send_header("Content-Length", str(len(reason)))
        self.end_headers()
        self.wfile.write(reason)

    def log_message(self, *_):
        pass


class Backend(ThreadingHTTPServer):
    def __init__(self, directory, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.directory, self.answer, self.requests, self.bodies = directory, 200, [], []
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def series(self):
        """Each accepted profile, with its series' labels."""
        found = []
        for body in self.bodies:
            for series in map(profiles.fields, profiles.fields(body)[1]):
                pairs = [profiles.fields(pair) for pair in series[1]]
                path = self.directory / "pushed.pb.gz"
                path.write_bytes(profiles.fields(series[2][0])[1][0])
                profile = profiles.load(path)
                profile.labels = {pair[1][0].decode(): pair[2][0].decode() for pair in pairs}
                assert len(profile.labels) == len(pairs)
                found.append(profile)
        return found

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
