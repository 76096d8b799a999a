import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.backend import Backend  # noqa: E402
from support.builder import LSPROFD, Builder  # noqa: E402
from support.harness import Harness, own_cgroup  # noqa: E402

# sudo must not change who runs the workloads, nor a proxy where profiles go.
for name in list(os.environ):
    if name.startswith("SUDO_") or name.lower().endswith("_proxy"):
        del os.environ[name]
# Nor may the configuration or the manager of an lsprofd that is installed here have any say.
os.environ["LSPROFD_CONFIG"] = "/nonexistent/lsprofd.conf"
for name in ("NOTIFY_SOCKET", "JOURNAL_STREAM", "CREDENTIALS_DIRECTORY"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def workspace():
    """Unlike pytest's own, other users can reach it."""
    path = Path(tempfile.mkdtemp(prefix="lsprofd-test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def build(workspace):
    return Builder(workspace / "built")


@pytest.fixture(scope="session")
def own_scope():
    """Under a systemd service, every workload would be named after that service."""
    own = own_cgroup("") or own_cgroup("name=systemd")
    if not own or ".service" not in str(own):
        yield
        return
    scope = own / f"lsprofd-test-{os.getpid()}.scope"
    scope.mkdir()
    (scope / "cgroup.procs").write_text(str(os.getpid()))
    yield
    (own / "cgroup.procs").write_text(str(os.getpid()))
    scope.rmdir()


@pytest.fixture(scope="session")
def host_can_be_profiled():
    done = subprocess.run([LSPROFD, "check"], capture_output=True, text=True)
    if done.returncode:
        pytest.exit(f"these tests load the real BPF programs: {done.stderr}", returncode=1)


@pytest.fixture
def harness(workspace, host_can_be_profiled, own_scope):
    directory = Path(tempfile.mkdtemp(dir=workspace))
    directory.chmod(0o755)
    harness = Harness(directory)
    yield harness
    harness.close()


@pytest.fixture
def backend(harness):
    with Backend(harness.directory) as backend:
        yield backend


def pytest_sessionfinish(session):
    """A test that did not run has not passed."""
    if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
        session.exitstatus = 1
