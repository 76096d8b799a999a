"""The fixed workloads. Each command that works prints the time whenever it has done a round."""

import contextlib
import os
import signal
import statistics

from support import scripts
from support.builder import WORKLOADS
from support.harness import shell


def forever(script):
    return ["bash", "-c", f"while :; do ({script}) >/dev/null; echo $EPOCHREALTIME; done"]


REDIS = "--port 0 --unixsocket redis.socket --save '' >/dev/null"
PYTHON = scripts.PYTHON + "    print(time.time(), flush=True)\n"
RUBY = "$stdout.sync = true" + scripts.RUBY.replace("\nend", "\n  puts Time.now.to_f\nend")
LOADS = {
    "services": [
        ["sh", "-c", f"cp /usr/bin/redis-check-rdb redis-server; exec ./redis-server {REDIS}"],
        forever("redis-benchmark -s redis.socket -q -P 16 -t set,get,lrange_100 || sleep 0.1"),
    ],
    "build": [forever(f"g++ -O2 -c {WORKLOADS}/lifecycle.cc -o /dev/null")] * 2,
    "commands": [forever("for i in {1..100}; do /bin/true; ls /; done")] * 2,
    "interpreters": [["/usr/bin/python3", "-c", PYTHON, 1e6], ["ruby", "-e", RUBY, 1e6]],
    "idle": [["sh", "-c", f"for i in $(seq 500); do {shell('sleep', 10**6)} & done; wait"]],
}


def chosen():
    return {name: LOADS[name] for name in os.environ.get("LOADS", " ".join(LOADS)).split()}


class Load:
    def __init__(self, harness, commands):
        self.logs = [harness.directory / f"rounds{n}" for n in range(len(commands))]
        self.processes = []
        for command, path in zip(commands, self.logs, strict=True):
            with path.open("w") as log, open(os.devnull, "w") as nowhere:
                self.processes.append(harness.start(*command, stdout=log, stderr=nowhere))
        self.pids = ",".join(str(process.pid) for process in self.processes)

    def pace(self, start, end):
        """Rounds a second between two times of day, or None if none is told."""
        paces = []
        for path in self.logs:
            times = [t for t in map(float, path.read_text().split()) if start <= t <= end]
            paces += [(len(times) - 1) / (times[-1] - times[0])] if len(times) > 1 else []
        return statistics.geometric_mean(paces) if paces else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
