"""The daemon's exit status says whether its last windows were saved."""

import pytest
from test_history import Disk

from support.service import Service


@pytest.fixture
def service(harness, build, busy):
    library = build("slow_disk", "-shared", "-fPIC")
    return Service(
        harness, *busy("api"), "--interval", 1800, before=["env", f"LD_PRELOAD={library}"]
    )


def test_the_folder_is_synced_after_a_window_gets_its_name(harness, service):
    service.wait_for_metric("samples_total", bool)
    service.stop()
    calls = (harness.directory / "calls").read_text().splitlines()
    (at,) = [number for number, call in enumerate(calls) if call.endswith(".cpu.pb.gz")]
    assert "sync folder" in calls[at:]


def test_a_stop_fails_if_the_disk_hangs(harness, service):
    (harness.directory / "hang").touch()
    service.process.terminate()
    assert harness.finish(service.process, 15).returncode == 1
    assert "the last window may be lost" in service.log and not service.windows()


def test_a_stop_fails_if_windows_are_only_in_memory(harness, busy):
    disk = Disk(harness)
    disk.fail("read-only")
    service = Service(harness, *busy("api"), before=disk.enter)
    service.wait_for_windows(1)
    service.process.terminate()
    assert harness.finish(service.process).returncode == 1
    assert "windows are lost, since they were only in memory" in service.log
