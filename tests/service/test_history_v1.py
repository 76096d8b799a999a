"""History that release c8824e9 wrote must open, and be delivered from its position.

history_v1/history is that daemon's folder, after it profiled two programs with all three kinds and
its backend failed. history_v1/delivered has the parts that the backend had taken by then, named by
service: the first three windows, and some of the fourth. Never write these files anew.
"""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from support import history, profiles
from support.builder import LSPROFD
from support.service import Service

FIXTURE = Path(__file__).with_name("history_v1")
THIRTY_YEARS = "262800h"
PUSHED_TYPES = {"cpu", "wall", "alloc_objects", "alloc_space", "inuse_objects", "inuse_space"}


@pytest.fixture
def state(harness):
    folder = shutil.copytree(FIXTURE / "history", harness.directory / "state/history")
    folder.chmod(0o750)
    return folder.parent


def stacks(profile, types, service=None):
    found = Counter()
    for sample in profile:
        for name in types & sample.values.keys():
            key = name, service or sample.labels["service_name"], *sample.user
            found[key] += sample.values[name]
    return +found


@pytest.mark.parametrize(
    ("kind", "summed"), [("cpu", "cpu"), ("wall", "wall"), ("heap", "alloc_space")]
)
def test_it_opens_whole(harness, state, kind, summed):
    done = harness.run(LSPROFD, "report", "--state-dir", state, "--profile", kind, "-o", "r.pb.gz")
    assert done.returncode == 0 and "damaged" not in done.stderr, done.stderr
    windows = [w for w in history.read_windows(state) if f".{kind}." in w.path.name]
    expected = sum((stacks(window, {summed}) for window in windows), Counter())
    assert len(windows) == 4 and {service for _, service, *_ in expected} == {"api", "db"}
    assert stacks(profiles.load(harness.directory / "r.pb.gz"), {summed}) == expected


def test_it_is_delivered_from_its_position(harness, state, backend):
    windows = history.read_windows(state)
    options = ["--push-max-age", THIRTY_YEARS, "--retention-time", THIRTY_YEARS]
    service = Service(harness, "--url", backend.url, "-p", harness.start("sleep", 60).pid, *options)
    service.wait_for_metric("push_windows_delivered_total", bool)
    assert service.stop().endswith(" 0 waiting, 0 given up\n") and "damaged" not in service.log

    parts = [(r.profile, r.profile.labels["service_name"]) for r in backend.accepted]
    for path in (FIXTURE / "delivered").iterdir():
        parts.append((profiles.Profile(path.read_bytes()), path.name[3:].removesuffix(".pb.gz")))
    arrived = {window.sequence: Counter() for window in windows}
    for part, name in parts:
        (window,) = [
            window
            for window in windows
            if window.default_type == part.default_type and 0 <= part.time - window.time < 30e6
        ]
        arrived[window.sequence] += stacks(part, PUSHED_TYPES, name)
    assert arrived == {window.sequence: stacks(window, PUSHED_TYPES) for window in windows}
    # A backend keeps one profile for each series and millisecond.
    assert len({(name, p.default_type, p.time // 10**6) for p, name in parts}) == len(parts)
    assert {(p.labels["host"], p.labels["env"]) for p, _ in parts[: len(backend.accepted)]} == {
        ("web-1", "prod")
    }
