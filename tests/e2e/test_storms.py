"""Storms of processes and mappings. perf's records are of the whole host, so each runs alone."""

import os
import re
import time

import pytest

from support.builder import LSPROFD
from support.dumps import Dump, start
from support.harness import wait_until
from support.profiles import Samples
from support.service import Service, percent_for
from support.storm import FRAMES, Storm

CPUS = os.cpu_count()
pytestmark = pytest.mark.alone


def test_a_storm_lowers_the_rate_and_the_total_stays_true(harness, build):
    storm, limit = Storm(harness, build, 6, 500), percent_for(1.5)
    service = Service(harness, "-F", 997, "--interval", 2, "-p", storm.pid, "--cpu-limit", limit)
    storm.start()
    service.wait_for_log(f"near the cpu-limit, {limit:.3g}% of the machine: ")
    text = harness.run(LSPROFD, "status", "--state-dir", service.state).stdout
    assert "  limited   " in text and f"of {limit:.3g}% that cpu-limit allows" in text
    wait_until(storm.has_ended)

    metrics, status = service.metrics(), service.status()[1]
    used = sum(metrics[f"cpu_seconds_total:{part}"] for part in ("daemon", "helpers", "bpf"))
    assert metrics["cpu_limited:rate"] == 1 and "rate" in status["cpu_limit"]["measures"]
    assert metrics["cpu_limit_ratio"] == status["cpu_limit"]["ratio"] == pytest.approx(limit / 100)
    assert metrics["cpu_recent_ratio"] * 60 * CPUS == pytest.approx(used, rel=0.2)
    assert used < limit / 100 * 60 * CPUS

    service.stop()
    samples = Samples([sample for window in service.windows() for sample in window])
    assert service.counters["kernel_samples"] < 0.8 * samples.total
    assert samples.seconds == pytest.approx(storm.seconds, rel=0.15)
    assert max(len(sample.user) for sample in samples) > FRAMES
    report = harness.run(LSPROFD, "report", "--state-dir", service.state)
    assert re.search(r"the CPU limit lowered the rate in \d+ window", report.stderr), report.stderr


def test_a_flood_of_records_is_shed_and_a_bystander_keeps_its_stacks(harness, build):
    flood, bystander = harness.start(build("flood")), harness.start(build("spin"), 3600)
    options = ["-F", 19, "--interval", 3, "--cpu-limit", percent_for(0.8), "-p", bystander.pid]
    service = Service(harness, *options)
    print("flip 1000000000", file=flood.stdin, flush=True)
    service.wait_for_log("a storm of new processes is not followed")
    shed = time.time_ns()
    later = wait_until(lambda: [w for w in service.windows() if w.time > shed] or time.sleep(0.5))
    metrics = service.metrics()
    assert metrics["cpu_limited:records"] == 1 and metrics["stats_total:process_event_gaps"] > 1
    assert metrics["cpu_recent_ratio"] < metrics["cpu_limit_ratio"]
    later[0].assert_chain("main", "a", "b", "c", least=0.8, at_least_samples=5)


def test_records_that_are_lost_at_the_start_cost_a_dump_no_stack(harness, build):
    """Other processes' threads fill perf's buffers while lsprofd loads its programs."""
    process = start(harness, build("locks", "-g"), "crowd", 2)
    for _ in range(2):
        harness.start(build("stacks"), "short_threads", 60)
    Dump(harness.run(LSPROFD, "dump", "--json", process.pid).stdout).assert_whole()
