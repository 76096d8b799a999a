"""The profilers that are compared, each as a command that samples the benchmark's PID namespace."""

import contextlib
import functools
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench import outputs
from support.backend import Backend
from support.builder import BUILD, LSPROFD

# The peers' own default.
WINDOW_SECONDS = 5


@dataclass
class Places:
    http: str
    grpc: str
    posts: list
    calls: list
    pids: str = ""  # perf has no mode for a namespace, so it follows these and their children

    def pushed_bytes(self):
        return sum(len(r.body) for r in self.posts) + sum(len(body) for _, body in self.calls)

    def received(self, name, start, end):
        if name == "lightswitch":
            read, requests = outputs.of_plain_pprof, [(r.time, r.body) for r in self.posts]
        else:
            read, requests = outputs.of_otlp, self.calls
        return outputs.of_requests(read, [one for one in requests if start < one[0] < end])


@functools.cache
def installed():
    """As a package has it. lsprofd samples itself, and would copy a new file and read its DWARF."""
    path = BUILD / "bench/installed/lsprofd"
    path.parent.mkdir(exist_ok=True)
    subprocess.run(["strip", "-o", path, LSPROFD], check=True)
    os.utime(path, (0, time.time() - 86400))
    return path


def lsprofd(rate, places, window=WINDOW_SECONDS, limit="off"):
    options = ["--no-config", "--state-dir", "state", "--interval", window]
    return [installed(), "-F", rate, "--cpu-limit", limit, "--url", places.http, *options]


def opentelemetry(rate, places):
    options = [f"-collection-agent={places.grpc}", "-disable-tls", f"-samples-per-second={rate}"]
    return [os.environ["OTEL_PROFILER"], *options]


def lightswitch(rate, places):
    options = ["--sender", "remote", "--server-url", places.http, "--profile-format", "pprof"]
    return [os.environ["LIGHTSWITCH"], "--sample-freq", rate, "--cache-dir-base", ".", *options]


def perf(walk):
    def command(rate, places):
        options = ["-q", "--no-buildid-cache", "-e", "cpu-clock", "-o", "perf.data"]
        return ["perf", "record", *options, "-F", rate, "--call-graph", walk, "-p", places.pids]

    return command


def available():
    found = {"lsprofd": lsprofd, "perf fp": perf("fp"), "perf dwarf": perf("dwarf")}
    for variable, command in (("OTEL_PROFILER", opentelemetry), ("LIGHTSWITCH", lightswitch)):
        if os.environ.get(variable):
            found[command.__name__] = command
        else:
            print(f"{command.__name__} is left out; {variable} gives its path")
    return {name: found[name] for name in found if re.search(os.environ.get("TOOLS", ""), name)}


@contextlib.contextmanager
def receivers(directory):
    """Servers on loopback that take whatever they are sent."""
    import grpc

    calls = []

    def take(body, _):
        calls.append((time.time(), body))
        return b""

    class Anything(grpc.GenericRpcHandler):
        def service(self, _):
            return grpc.unary_unary_rpc_method_handler(take)

    server = grpc.server(ThreadPoolExecutor(2), handlers=[Anything()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with Backend(directory) as backend:
            yield Places(backend.url, f"127.0.0.1:{port}", backend.requests, calls)
    finally:
        server.stop(None)
