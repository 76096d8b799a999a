"""These tests mostly wait, so several run at once, and none counts on a share of the CPUs."""

import shutil

import pytest

from support.service import Service


@pytest.fixture
def busy(harness, build):
    """Starts programs with these names, and gives the options that select them."""

    def start(*names, workload="spin"):
        paths = [shutil.copy(build(workload), harness.directory / name) for name in names]
        pids = [harness.start("nice", "-n", 10, path, 3600).pid for path in paths]
        return "-p", ",".join(map(str, pids))

    return start


@pytest.fixture
def pushing(harness, backend, busy):
    """Starts a daemon that pushes two services to the backend."""
    selection = busy("api", "db")
    return lambda *options, **more: Service(
        harness, "--url", backend.url, *selection, *options, **more
    )


def pytest_collection_modifyitems(items):
    """The longest starts first."""
    items.sort(key=lambda item: item.path.name != "test_kills.py")
