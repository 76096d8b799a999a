"""The state folder: its files, its caps, its lock, and disks that fail."""

import gzip
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from support import history, profiles, stored
from support.builder import LSPROFD
from support.harness import shell, wait_until
from support.profiles import Samples
from support.service import PERIOD, SANITIZED, Service, assert_each_arrived_once


def test_a_flight_recorder_keeps_ordinary_pprof_for_owner_and_group(harness, build):
    pid = harness.start(shutil.copy(build("spin"), harness.directory / "api"), 600).pid
    service = Service(harness, "-p", pid, "-l", "env=prod", umask=0)
    service.wait_for_metric("samples_total", lambda samples: samples > 120)
    folder = service.state / "history"
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode)
        for path in (folder, folder / "status", folder / "lock")
    }
    assert modes == {"history": 0o750, "status": 0o660, "lock": 0o600}
    service.stop()
    assert (folder / "format").read_text() == "lsprofd history 1\n"
    paths = history.window_paths(service.state)
    assert {path.name for path in folder.iterdir()} == {
        "format",
        "lock",
        *(path.name for path in paths),
    }
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o640}
    samples = Samples(sample for window in service.windows() for sample in window)
    samples.where(env="prod", comm="api").assert_chain("main", "a", "b", "c")
    merged = profiles.pprof("-top", "-unit=ns", "-nodecount=1", *paths)
    assert f" of {service.counters['samples'] * PERIOD}ns total" in merged


def test_pprof_names_a_window_of_addresses_later(harness, build):
    pid = harness.start("nice", build("inlined", "-g"), 600).pid
    service = Service(harness, "-p", pid, "--no-symbolize")
    service.wait_for_metric("samples_total", lambda samples: samples > 50)
    service.stop()
    window = max(service.windows(), key=lambda window: window.total)
    assert "inlined.c:" in profiles.pprof("-top", "-lines", window.path)


@pytest.mark.parametrize(
    "cap", [("--retention-size", "20K"), ("--retention-time", "1s")], ids=" ".join
)
def test_the_oldest_go_past_a_cap_and_nothing_else_does(harness, busy, cap):
    (harness.directory / "state/history").mkdir(parents=True, mode=0o700)
    strangers = [harness.directory / "state/history" / name for name in ("notes", "1-x.cpu.pb")]
    for path in strangers:
        path.write_text("mine")
    service = Service(harness, *busy("api"), *cap, "--no-kernel")
    service.wait_for_windows(16)
    log = service.stop()
    sequences = [window.sequence for window in service.windows()]
    assert sequences == list(range(sequences[0], sequences[-1] + 1)) and sequences[-1] > 15
    assert len(sequences) == 5 if "size" in cap[0] else sequences[0] > 2
    assert all(path.exists() for path in strangers)
    assert "giving up" not in log


def test_windows_that_leave_history_unsent_are_counted(pushing, backend):
    backend.answer = 503
    service = pushing("--retention-size", "12K")
    service.wait_for_windows(10)
    assert service.metrics()["push_windows_lost_total:evicted"] >= 5
    assert service.stop().count("left history before they were sent") == 1


def test_one_daemon_holds_the_folder_and_a_snapshot_needs_none(harness, busy):
    selection = busy("api")
    service = Service(harness, *selection)
    done = harness.run(LSPROFD, "--state-dir", service.state, *selection)
    assert done.returncode == 1 and "another lsprofd is using it" in done.stderr
    assert harness.snapshot("--state-dir", service.state, *selection, "-d", 0.5).total
    assert service.status()[0] == 0


def test_a_later_format_is_left_alone(harness, busy):
    folder = harness.directory / "state/history"
    folder.mkdir(parents=True, mode=0o750)
    (folder / "format").write_text("lsprofd history 2\n")
    done = harness.run(
        LSPROFD, "--state-dir", folder.parent, "--url", "http://127.0.0.1:1", *busy("api")
    )
    assert done.returncode == 2 and "upgrade lsprofd" in done.stderr
    assert {path.name for path in folder.iterdir()} == {"format", "lock"}


def test_damaged_files_cost_only_themselves(state, replaying, backend):
    stored.write(state, [stored.of_services("api", "db")] * 6)
    history.write_position(state, "next 7\nowed 1-6\n")
    _, cut, bomb, noise, gone, _ = history.window_paths(state)
    cut.write_bytes(cut.read_bytes()[:-20])
    bomb.write_bytes(gzip.compress(bytes(100 << 20), 1))
    noise.write_bytes(gzip.compress(b"\x12\x04\x0a\x02\x63\x63"))
    gone.unlink()
    service = replaying(program=SANITIZED)
    service.wait_for_metric("push_windows_delivered_total", lambda count: count == 2)
    metrics = service.metrics()
    assert metrics["push_windows_lost_total:unreadable"] == 3
    assert metrics["push_windows_lost_total:evicted"] == 1
    assert service.stop().count("are damaged") == 1
    for path in (cut, bomb, noise):
        path.unlink()
    assert_each_arrived_once(service.windows(), backend.accepted)


def test_after_a_damaged_position_all_is_sent(state, replaying, backend):
    stored.write(state, [stored.of_services("api")] * 4)
    history.write_position(state, "next 5\nowed 2-3\n")
    position = state / "history/position"
    position.write_text(position.read_text().replace("2-3", "3-3"))
    service = replaying()
    assert service.stop().count("position is damaged") == 1
    assert_each_arrived_once(service.windows(), backend.accepted)


def test_a_folder_that_is_removed_is_made_again(pushing, backend):
    service = pushing(program=SANITIZED)
    service.wait_for_windows(3)
    service.wait_until_caught_up()
    wait_until(
        lambda: (
            shutil.rmtree(service.state / "history", ignore_errors=True)
            or not (service.state / "history/lock").exists()
        )
    )
    wait_until(lambda: len(history.window_paths(service.state)) >= 3)
    assert service.status()[0] == 0
    service.stop()
    windows = service.windows()[1:]
    assert windows[0].sequence > 3
    assert_each_arrived_once(
        windows, [r for r in backend.accepted if r.profile.time >= windows[0].time]
    )


class Disk:
    """A small file system under the state folder, which only the daemon's namespace has."""

    def __init__(self, harness):
        path = harness.directory / "state"
        path.mkdir()
        script = f"mount -t tmpfs -o size=1m,mode=755 none {shell(path)}; echo; exec sleep 600"
        holder = harness.start("unshare", "--mount", "sh", "-ec", script)
        holder.stdout.readline()
        self.enter = ["nsenter", "--mount", "--target", str(holder.pid)]
        self.inner, self.outer = path, Path(f"/proc/{holder.pid}/root{path}")

    def fail(self, how):
        if how == "full":
            subprocess.run(
                ["dd", "if=/dev/zero", f"of={self.outer}/filler", "bs=4k"], capture_output=True
            )
        else:
            wait_until(lambda: self.remount("ro") == 0)

    def remount(self, mode):
        return subprocess.run(
            [*self.enter, "mount", "-o", f"remount,{mode}", self.inner], capture_output=True
        ).returncode

    def mend(self):
        assert self.remount("rw") == 0
        (self.outer / "filler").unlink(missing_ok=True)


@pytest.mark.parametrize("from_the_start", [False, True])
@pytest.mark.parametrize("how", ["full", "read-only"])
def test_pushing_goes_on_while_the_disk_fails(harness, pushing, backend, how, from_the_start):
    disk = Disk(harness)
    if from_the_start:
        disk.fail(how)
    service = pushing(before=disk.enter, program=SANITIZED)
    if not from_the_start:
        service.wait_for_windows(2)
        disk.fail(how)
    delivered = service.metrics()["push_windows_delivered_total"]
    service.wait_for_metric("push_windows_delivered_total", lambda count: count > delivered + 8)
    metrics = service.metrics()
    # On a disk that others have filled, there may be room where its own windows were.
    assert metrics["healthy"] and (
        not metrics["store_writable"] or (how, from_the_start) == ("full", False)
    )
    disk.mend()
    service.wait_for_windows(2)
    if not metrics["store_writable"]:
        service.wait_for_log("history is being written again")
    service.state = disk.outer
    service.wait_for_metric("store_windows:memory", lambda count: count <= 1)
    assert service.status()[0] == 0
    service.wait_until_caught_up()
    log = service.stop()
    assert log.count("cannot ") == log.count("cannot keep ") == 1, log
    assert sum(r.profile.total for r in backend.accepted) == service.counters["samples"]
    # Those that waited in memory are on disk now.
    sequences = [window.sequence for window in service.windows()]
    assert sequences == list(range(sequences[0], sequences[-1] + 1))
    assert len(sequences) > metrics["store_windows:memory"] + metrics["store_windows:disk"]


def test_history_stops_growing_before_the_disk_is_full(harness, busy):
    disk = Disk(harness)
    (disk.outer / "filler").write_bytes(bytes(880 << 10))
    service = Service(harness, *busy("api"), "--interval", 0.1, "--no-kernel", before=disk.enter)
    service.wait_for_windows(40)
    status, why = service.get("/healthz")
    assert status == 200, why
    assert service.stop().count("all but full") == 1
    windows = history.read_windows(disk.outer)
    assert 5 < len(windows) < 25 and windows[-1].sequence > 40
    assert shutil.disk_usage(disk.outer).free >= (1 << 20) / 20 - 16384


def test_a_recorder_without_a_disk_is_not_healthy(harness, busy):
    disk = Disk(harness)
    disk.fail("read-only")
    service = Service(harness, *busy("api"), before=disk.enter)
    status, text = service.get("/healthz")
    assert status == 503 and "Read-only file system" in text
    disk.mend()
    wait_until(lambda: service.get("/healthz")[0] == 200)


def test_a_folder_that_others_can_write_to_is_not_used(harness, pushing, backend):
    folder = harness.directory / "state/history"
    folder.mkdir(parents=True)
    folder.chmod(0o777)
    service = pushing()
    wait_until(lambda: len(backend.accepted) > 4)
    assert service.stop().count("others may write to it") == 1 and not list(folder.iterdir())
