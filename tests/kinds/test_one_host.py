"""All kinds of profile share one model of the host."""

import time

import pytest

from support import history
from support.builder import LSPROFD
from support.harness import OWN_NAMESPACE, shell, wait_until
from support.heaps import PRELOADED, take_turn
from support.service import Service


def kinds_with(service, function):
    return {window.default_type for window in service.windows() if window.through(function)}


def test_three_kinds_read_each_file_once(harness, allocations):
    subject = harness.start(allocations, "turn", "early", "turn", **PRELOADED)
    service = Service(harness, "--profile", "cpu,wall,heap", "-p", subject.pid)
    take_turn(subject)
    wait_until(lambda: {"wall", "inuse_space"} <= kinds_with(service, "main") or time.sleep(0.1))
    service.stop()
    frames = [frame for window in service.windows() for sample in window for frame in sample.frames]
    paths = {f.mapping.path for f in frames if f.mapping and f.mapping.path.startswith("/")}
    # The heap library's own frames are left out of stacks, and the vDSO is no file.
    assert len(paths) >= 2 and len(paths) <= service.counters["table_loads"] <= len(paths) + 2
    assert service.counters["maps_scans"] == 1


def test_one_kind_gets_another_selection_while_the_others_go_on(harness, build):
    first, second = (harness.start(build("waits"), 600, "sleeper") for _ in range(2))
    busy = harness.start("nice", build("spin"), 600, 0.2)
    path = harness.directory / "lsprofd.conf"
    common = f"interval = 200ms\nfrequency = 199\nprofile = cpu,wall\npid = {busy.pid}\n"
    path.write_text(f"{common}wall-select = pid={first.pid}\n")
    service = Service(harness, "-c", path)

    def newest_pids():
        walls = [window for window in service.windows() if window.default_type == "wall"]
        return {int(pid) for pid in walls[-1].label_values("pid") if pid} if walls else None

    for subject in (first, second, first, second):
        path.write_text(f"{common}wall-select = pid={subject.pid}\n")
        assert service.reload()
        wait_until(lambda pid=subject.pid: newest_pids() == {pid} or time.sleep(0.1))
    service.stop()
    # A new host would have read the processes' mappings again.
    assert service.counters["maps_scans"] == 3
    for window in service.windows():
        if window.default_type == "cpu":
            assert window.label_values("comm") <= {"spin"}


def test_what_one_kind_ignores_another_still_samples(harness, build):
    options = ["--profile", "cpu,wall", "--comm", "spin", "--wall-select", "comm=waits", "-F", 199]
    daemon = shell(LSPROFD, *options, "--cpu-limit", "off", "--state-dir", "state")
    spin, waits = shell(build("spin"), 1), shell(build("waits"), 600, "sleeper")
    script = f"""{waits} & mkfifo log; {daemon} 2>log & daemon=$!
        {{ grep -qm1 'sampling at'; {spin}; kill $daemon; cat; }} <log"""
    harness.run(*OWN_NAMESPACE, "sh", "-c", script)
    windows = history.read_windows(harness.directory / "state")
    seen = {(w.default_type, comm) for w in windows for comm in w.label_values("comm")}
    assert seen == {("cpu", "spin"), ("wall", "waits")}
    used = sum(window.seconds for window in windows if window.default_type == "cpu")
    assert used == pytest.approx(1, rel=0.25)
