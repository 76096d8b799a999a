"""A daemon that a test can watch while it runs, and the sums that say that nothing was lost."""

import json
import os
import re
import signal
import time
import urllib.error
import urllib.request
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from support import history
from support.builder import BUILD, LSPROFD
from support.harness import counters, wait_until

SANITIZED = BUILD / "sanitized/lsprofd-unconfined"
FREQUENCY = 199
PERIOD = 10**9 // FREQUENCY

# With it, outages and pauses last as long as they do in life.
FULL_LENGTH = bool(os.environ.get("FULL_LENGTH"))


class Service:
    def __init__(
        self, harness, *options, program=LSPROFD, before=(), waits=True, is_limited=False, **popen
    ):
        self.harness, self.state = harness, harness.directory / "state"
        self.log_path = harness.directory / f"{len(harness.started)}.log"
        common = ["--stats", "--state-dir", self.state, "--listen", "127.0.0.1:0"]
        if "-c" not in options:
            common += ["-F", FREQUENCY, "--interval", 0.2]
        # Tests sample fast, in short windows.
        common += [] if is_limited else ["--cpu-limit", "off"]
        with self.log_path.open("w") as log:
            self.process = harness.start(*before, program, *common, *options, stderr=log, **popen)
        self.pid = self.process.pid
        if waits:
            self.wait_for_log("sampling at")

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def address(self):
        return re.findall(r"listening on (\S+)", self.log)[-1]

    def wait_for_log(self, phrase, count=1, seconds=120):
        wait_until(
            lambda: self.log.count(phrase) >= count or self.process.poll() is not None, seconds
        )
        assert self.log.count(phrase) >= count, self.log

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://{self.address}{path}", timeout=30) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metrics(self):
        """By name without lsprofd_, or by that and the value of the one label."""
        return {
            ":".join([sample.name.removeprefix("lsprofd_"), *sample.labels.values()]): sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
        }

    def wait_for_metric(self, name, condition, seconds=120):
        wait_until(lambda: condition(self.metrics()[name]) or time.sleep(0.1), seconds)

    def wait_for_windows(self, count):
        wanted = self.metrics()["windows_total"] + count
        self.wait_for_metric("windows_total", lambda total: total >= wanted)

    def wait_until_caught_up(self, seconds=180):
        self.wait_for_metric("push_windows_waiting", lambda waiting: not waiting, seconds)

    def status(self):
        done = self.harness.run(LSPROFD, "status", "--json", "--state-dir", self.state)
        return done.returncode, json.loads(done.stdout)

    def reload(self):
        """Returns whether it was applied."""
        applied, refused = (self.log.count(text) for text in ("reloaded: ", "configuration stays"))
        self.process.send_signal(signal.SIGHUP)
        wait_until(
            lambda: len(re.findall("reloaded: |configuration stays", self.log)) > applied + refused
        )
        return self.log.count("reloaded: ") > applied

    def stop(self):
        started = time.monotonic()
        self.process.terminate()
        assert self.harness.finish(self.process).returncode == 0, self.log
        assert time.monotonic() - started < 5
        self.counters = counters(self.log)
        return self.log

    def kill(self):
        self.process.kill()
        assert self.harness.finish(self.process).returncode == -signal.SIGKILL, self.log

    def windows(self):
        return history.read_windows(self.state)


def percent_for(allowance):
    """The limit that allows so many CPU seconds in a minute."""
    return max(100 * allowance / 60 / os.cpu_count(), 0.1)


def cpu_ticks(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return sum(map(int, stat.read().split()[13:15]))


def weights(profile, service=None):
    """CPU time by service and stack."""
    found = Counter()
    for sample in profile:
        key = sample.labels.get("service_name", service), *(frame.name for frame in sample.frames)
        found[key] += sample.values["cpu"]
    return found


def arrivals(windows, requests):
    """The weights that came for each window. A part is less than half a window later than that."""
    found = {window.sequence: Counter() for window in windows}
    for profile in (request.profile for request in requests):
        window = min(
            windows, key=lambda w: (w.duration != profile.duration, abs(w.time - profile.time))
        )
        assert profile.duration == window.duration and 0 <= profile.time - window.time < 10**9
        found[window.sequence] += weights(profile, profile.labels.get("service_name"))
    return found


def assert_each_arrived_once(windows, requests):
    assert sum(window.total for window in windows) > 0
    assert len({request.identity for request in requests}) == len(requests)
    assert arrivals(windows, requests) == {window.sequence: weights(window) for window in windows}


def assert_nothing_lost(service, backend):
    """Stops the service, which must be the only one that its state folder has had."""
    service.wait_until_caught_up()
    assert service.stop().endswith(" 0 waiting, 0 given up\n")
    windows = service.windows()
    assert sum(window.total for window in windows) == service.counters["samples"]
    assert_each_arrived_once(windows, backend.accepted)
