"""Starts and stops the daemon, with a state folder of the test's own."""

import time

from support.builder import LSPROFD
from support.harness import wait_until

FREQUENCY = 199


def start_daemon(harness, url, *options, program=LSPROFD, before=()):
    common = ["--url", url, "-F", FREQUENCY, "--stats", "--state-dir", harness.directory / "state"]
    daemon = harness.start(*before, program, *common, "--cpu-limit", "off", *options)
    assert daemon.stderr.readline().startswith("lsprofd: sampling at")
    return daemon


def stop(harness, daemon):
    started = time.monotonic()
    daemon.terminate()
    done = harness.finish(daemon)
    assert done.returncode == 0, done.stderr
    assert time.monotonic() - started < 5
    return done.stderr


def wait_for_windows(backend, count):
    wanted = len(backend.bodies) + count
    wait_until(lambda: len(backend.bodies) >= wanted)
