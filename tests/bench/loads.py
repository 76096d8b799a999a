"""The fixed workloads. Each command that works prints the time whenever it has done a round."""

import bisect
import contextlib
import os
import signal
import statistics

from support import scripts
from support.builder import WORKLOADS
from support.harness import shell
from support.php import MACHINES_PHP


def forever(script):
    return ["bash", "-c", f"while :; do ({script}) >/dev/null; echo $EPOCHREALTIME; done"]


def served(server, port):
    """The benchmarks that use these have a network namespace of their own."""
    return [server, forever(f"wrk -t 1 -c 4 -d 600 http://127.0.0.1:{port} || sleep 0.2")]


JAVA = ["java", "-XX:-UsePerfData", "-Xmx256m", WORKLOADS / "Catalog.java"]
PHP = [*MACHINES_PHP.command("opcache"), "-q", "-S", "127.0.0.1:8003", WORKLOADS / "catalog.php"]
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
    "java": served([*JAVA, 8001], 8001),
    "node": served(["node", WORKLOADS / "catalog.js", 8002], 8002),
    "php": served(["env", "PHP_CLI_SERVER_WORKERS=2", *PHP], 8003),
    "idle": [["sh", "-c", f"for i in $(seq 500); do {shell('sleep', 10**6)} & done; wait"]],
}
LOADS["mixed"] = [command for commands in LOADS.values() for command in commands]

COLD_LOADS = {
    "services": LOADS["services"],
    "compiler+script": [LOADS["build"][0], LOADS["interpreters"][0]],
    "java+node+php": LOADS["java"] + LOADS["node"] + LOADS["php"],
    "mixed": LOADS["mixed"],
}

# The same, with rounds short enough to tell the pace of a tenth of a second.
FINE_LOADS = {
    "services": [
        LOADS["services"][0],
        forever("redis-benchmark -s redis.socket -q -n 4000 -P 16 -t set,get || sleep 0.1"),
    ],
    "commands": [forever("for i in {1..5}; do /bin/true; ls /; done")] * 2,
    "interpreters": LOADS["interpreters"],
}


def chosen(loads=LOADS):
    names = os.environ.get("LOADS", " ".join(loads)).split()
    return {name: loads[name] for name in names if name in loads}


class Load:
    def __init__(self, harness, commands):
        self.logs = [harness.directory / f"rounds{n}" for n in range(len(commands))]
        self.processes = []
        for command, path in zip(commands, self.logs, strict=True):
            with path.open("w") as log, open(os.devnull, "w") as nowhere:
                self.processes.append(harness.start(*command, stdout=log, stderr=nowhere))
        self.pids = ",".join(str(process.pid) for process in self.processes)

    def paces(self, stretches):
        """Rounds a second, between each pair of times of day. A round may count in part."""
        logs = [list(map(float, path.read_text().split())) for path in self.logs]

        def rounds_by(times, moment):
            done = bisect.bisect(times, moment)
            return done + (moment - times[done - 1]) / (times[done] - times[done - 1])

        return [
            statistics.geometric_mean(
                (rounds_by(times, end) - rounds_by(times, start)) / (end - start)
                for times in logs
                if times
            )
            for start, end in stretches
        ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
