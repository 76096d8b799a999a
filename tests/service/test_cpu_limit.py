"""The CPU limit makes the daemon coarser and later, and its totals stay true."""

import os
import signal
import time

import pytest

from support import helpers
from support.builder import LSPROFD, WORKLOADS
from support.harness import shell, wait_until
from support.kinds import seconds
from support.profiles import Samples
from support.service import Service, percent_for

CPUS = os.cpu_count()


def configure(harness, text):
    path = harness.directory / "lsprofd.conf"
    path.write_text(text)
    return "-c", path


@pytest.mark.parametrize("kind", ["cpu", "wall"])
def test_a_lowered_rate_has_true_weights(harness, build, kind):
    """The subject sleeps half of the time. Its own clock and the time of day judge."""
    subject = harness.start("sh", "-c", f"read go; exec {shell(build('spin'), 3600, 0.5)}")
    options = ["-F", 19997, "--interval", 3, "--profile", kind, "--cpu-limit", percent_for(1)]
    service = Service(harness, *options, "-p", subject.pid)
    print(file=subject.stdin, flush=True)
    # Asking for metrics all the time would cost more than sampling does.
    service.wait_for_log("the rate is lowered")
    lowered = time.time_ns()
    wait_until(lambda: any(w.time > lowered for w in service.windows()) or time.sleep(0.5))
    subject.send_signal(signal.SIGSTOP)
    used = int(helpers.schedstat(subject.pid)[0]) / 1e9
    service.stop()
    windows = service.windows()
    samples = Samples([sample for window in windows for sample in window])
    if kind == "wall":
        assert seconds(samples) == pytest.approx(sum(w.duration for w in windows) / 1e9, rel=0.1)
        assert seconds(samples.where(thread_state="running")) == pytest.approx(used, rel=0.1)
    else:
        assert samples.seconds == pytest.approx(used, rel=0.1)
        # The rate was halved, at least, in the windows that began after it was lowered.
        spared = samples.total - service.counters["kernel_samples"]
        assert spared > 0.3 * next(w for w in windows if w.time > lowered).total > 0


def test_a_snapshot_has_a_limit_only_if_it_is_given(harness, build):
    command = ["-F", 19997, "--", build("stacks"), "recursion", 1.5, 100]
    assert "CPU limit" not in harness.snapshot(*command).stderr
    assert "CPU limit lowered the rate" in harness.snapshot("--cpu-limit", 0.1, *command).stderr


def test_a_long_read_pauses_and_goes_on_when_a_reload_lifts_the_limit(harness, build):
    program = build("spin", "-DFUNCTIONS=64000", WORKLOADS / "code_without_cfi.S")
    subject = harness.start("sh", "-c", f"read go; exec {shell(program, 3600, 0.3)}")
    settings = "frequency = 199\ninterval = 1s\ncpu-limit = "
    service = Service(
        harness, *configure(harness, f"{settings}0.1%\n"), "-p", subject.pid, is_limited=True
    )
    print(file=subject.stdin, flush=True)
    service.wait_for_metric("cpu_limited:reads", bool)
    assert not any(window.through("c") for window in service.windows())

    configure(harness, f"{settings}off\n")
    assert service.reload()
    wait_until(lambda: any(w.through("c") for w in service.windows()) or time.sleep(0.2))
    metrics = service.metrics()
    assert metrics["cpu_limit_ratio"] == 0 and metrics["sampling_actual_frequency_hertz"] == 199
    service.stop()
    assert service.counters["reader_timeouts"] == service.counters["file_failures"] == 0


def test_a_runtime_is_loaded_without_waiting_for_the_limit(harness):
    """Nothing is left of the allowance after the start."""
    subject = harness.start("sh", "-c", "read go; exec perl -e '1 while 1'")
    service = Service(harness, "--interval", 15, "--cpu-limit", 0.1, "-p", subject.pid)
    print(file=subject.stdin, flush=True)
    service.wait_for_metric("stats_total:runtime_loads", bool, 30)


def test_the_default_is_one_percent_or_a_lower_quota(harness, busy):
    service = Service(harness, *configure(harness, ""), *busy("api"), is_limited=True)
    assert service.metrics()["cpu_limit_ratio"] == 0.01
    service.stop()

    service = Service(harness, *busy("db"), "--cpu-limit", 50)
    with helpers.cpu_quota(service.pid, 20):
        service.wait_for_metric("cpu_limit_ratio", lambda ratio: ratio == pytest.approx(0.2 / CPUS))
        assert service.status()[1]["cpu_limit"]["is_quota"]


@pytest.mark.parametrize("value", ["0", "0.05", "101", "-1", "0,5", "1e0", "nan", "half", "1%%"])
def test_a_bad_limit_is_refused(harness, value):
    done = harness.run(LSPROFD, "check", "--no-config", "--config-only", f"--cpu-limit={value}")
    assert done.returncode == 2 and "from 0.1 to 100" in done.stdout + done.stderr
