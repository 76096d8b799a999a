"""Resident memory, against the page tables and the kernel's own count."""

import json
import re
import signal

import pytest

from support.builder import LSPROFD
from support.harness import kibibytes, wait_for_sampling
from support.interpreters import DEBIAN_PYTHON
from support.memory import (
    BEFORE,
    INHERITED,
    MEMORY,
    MIB,
    SIZE,
    UNTRACKED,
    assert_resident,
    resident,
    told,
)
from support.service import Service


@pytest.fixture
def touches(harness, build):
    (harness.directory / "data").write_bytes(bytes(4 * SIZE))
    return build("touches")


def go_on(process):
    """Lets it run up to the end of its next "tell"."""
    print(file=process.stdin, flush=True)
    return read_told(process)


def read_told(process):
    text = ""
    while "total" not in text:
        text += process.stdout.readline() or pytest.fail("it has ended")
    return text


def test_each_way_to_touch_and_release_at_the_exit(harness, touches):
    profile = harness.snapshot(*MEMORY, "--", touches, "everything", "tell")
    assert (profile.types, profile.period) == ([("resident", "bytes")], 128 * 1024)
    assert_resident(profile, profile.stdout)
    assert all(sample.values["resident"] > 0 for sample in profile)
    assert resident(profile, UNTRACKED) < profile.sum("resident") / 20
    text = harness.run(LSPROFD, "report", profile.path).stdout
    assert "first touched" in text and re.search(r"^ *1[4-7]\.\d+MiB .* read_into ", text, re.M)


def test_a_running_process_has_one_frame_for_its_past(harness, touches):
    process = harness.start(touches, "shared", "tell", "wait", "everything", "tell", "wait")
    before = told(read_told(process))["total"]
    snapshot = harness.start_snapshot(*MEMORY, "-d", 600, "-p", process.pid)
    wait_for_sampling(snapshot.pid)
    text = go_on(process)
    snapshot.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(snapshot)
    assert_resident(profile, text)
    assert profile.sum("resident") == pytest.approx(
        kibibytes(process.pid, "VmRSS") * 1024, rel=0.01
    )
    assert [sample.user for sample in profile.through(BEFORE)] == [[BEFORE]]
    assert resident(profile, BEFORE) == pytest.approx(before, rel=0.1)


def test_a_child_has_what_it_copies_and_inherits_the_rest(harness, touches):
    profile = harness.snapshot(*MEMORY, "--", touches, "kept", "fork", "copied", "tell")
    truth = told(profile.stdout)
    child = profile.where(pid=truth["pid"])
    assert child.sum("resident") == pytest.approx(truth["total"], rel=0.05)
    assert resident(child, "copied") == pytest.approx(SIZE / 2, rel=0.1)
    assert resident(child, INHERITED) == pytest.approx(SIZE / 2, rel=0.1)
    assert resident(profile, "kept") == pytest.approx(SIZE, rel=0.1)


def test_exec_releases_everything(harness, touches):
    profile = harness.snapshot(*MEMORY, "--", touches, "kept", "exec", "shared", "tell")
    assert_resident(profile, profile.stdout)
    assert not profile.through("kept")


def test_a_killed_command_has_its_memory_at_its_death(harness, touches):
    script = f"{touches} kept shared tell die; true"
    profile = harness.snapshot(*MEMORY, "--", "sh", "-c", script)
    assert_resident(profile.where(killed_by="SIGKILL"), profile.stdout)
    assert profile.where(comm="sh").label_values("killed_by") <= {None}
    assert "killed processes had" in harness.run(LSPROFD, "report", profile.path).stdout


def test_a_command_that_releases_its_memory_is_told_of_its_peak(harness):
    script = "kept = bytes([1]) * (200 << 20)"
    profile = harness.snapshot(*MEMORY, "--", *DEBIAN_PYTHON.command, "-c", script)
    assert re.search(r"had 2\d\d\.\d+MiB resident at its peak.* -d SECONDS", profile.stderr)


def test_short_processes_add_up_in_tables_too_small_for_them_all(harness, touches):
    script = f"for i in $(seq 20); do {touches} kept; sleep 0.1; done"
    options = ["--memory-limit", "40M", "--memory-interval", "16K"]
    profile = harness.snapshot(*MEMORY, *options, "--", "sh", "-c", script)
    assert resident(profile, "kept") == pytest.approx(20 * SIZE, rel=0.1)


LEAKS = """
import mmap, os, time
kept = []
def objects():
    for n in range(10000): kept.append((str(n), [n]))
def mappings():
    kept.append(mmap.mmap(-1, 2 ** 20))
    kept[-1].write(block)
def churn(): mmap.mmap(-1, 2 ** 20).write(block)
block = b"x" * 2 ** 20
while time.process_time() < 0.5: churn()
for _ in range(30): objects(), mappings(), churn()
os._exit(0)
"""


def test_leaks_in_python_lead(harness):
    profile = harness.snapshot(*MEMORY, "--", DEBIAN_PYTHON.path, "-c", LEAKS)
    objects, mappings, churn = (
        profile.through(name).sum("resident") for name in ("objects", "mappings", "churn")
    )
    assert mappings == pytest.approx(30 * MIB, rel=0.1)
    assert objects > 40 * MIB and churn < MIB
    tables = json.loads(harness.run(LSPROFD, "report", profile.path, "-f", "json").stdout)
    assert [row["name"] for row in tables["functions"][:2]] == ["objects", "mappings"]


def test_the_daemon_keeps_and_pushes_a_level(harness, backend, touches):
    process = harness.start(touches, "wait", "kept", "tell", "wait", "halve", "tell", "wait", "die")
    options = ["-p", process.pid, "--url", backend.url, "--memory-interval", "128K"]
    options.append("--listen-open")
    service = Service(harness, *MEMORY, *options, waits=False)
    service.wait_for_log("sampling at allocations (memory)")

    def report(*more):
        command = [LSPROFD, "report", "--state-dir", service.state, *MEMORY, "-f", "folded", *more]
        lines = harness.run(*command).stdout.splitlines()
        return sum(int(line.split()[-1]) for line in lines if ";kept " in line)

    for size in (SIZE, SIZE / 2):
        text = go_on(process)
        service.wait_for_windows(4)
        assert_resident(service.windows()[-1], text)
        assert report() == pytest.approx(size, rel=0.1)
    process.stdin.write("\n")
    harness.finish(process)
    service.wait_for_windows(4)
    assert service.metrics()["profile_enabled:memory"] == service.metrics()["healthy"] == 1
    chart = json.loads(service.get("/history/chart?profile=memory")[1])
    highest = max(value for row in chart["services"] for value in row["values"])
    assert highest == pytest.approx(SIZE, rel=0.2)
    service.wait_until_caught_up()
    assert service.stop().endswith(" 0 waiting, 0 given up\n")

    windows, parts = service.windows(), [request.profile for request in backend.accepted]
    assert not windows[-1] and windows[-1].path.name.endswith(".memory.pb.gz")
    assert report() == report("--select", "killed_by=SIGKILL") == pytest.approx(SIZE / 2, rel=0.1)
    assert {(part.labels["__name__"], *part.types) for part in parts} == {
        ("memory", ("resident", "bytes"))
    }
    assert sum(p.sum("resident") for p in parts) == sum(w.sum("resident") for w in windows)


def test_check_tries_it(harness):
    done = harness.run(LSPROFD, "check", *MEMORY)
    assert done.returncode == 0 and "ok       memory profile" in done.stdout


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ([*MEMORY, "--memory-interval", "100K"], "a power of two from 4K to 64M"),
        ([*MEMORY, "--memory-interval", "1K"], "a power of two from 4K to 64M"),
        ([*MEMORY, "-F", 99], "see --memory-interval"),
        (["--memory-interval", "1M"], "it is for --profile memory"),
    ],
)
def test_a_mistake(harness, options, advice):
    done = harness.run(LSPROFD, *options, "--", "true")
    assert done.returncode != 0 and advice in done.stderr
