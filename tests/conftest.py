import os
import shutil
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support.backend import Backend  # noqa: E402
from support.builder import LSPROFD, PART, Builder  # noqa: E402
from support.harness import Harness, own_cgroup  # noqa: E402

TESTS = Path(__file__).resolve().parent
QUICK = {line for line in (TESTS / "quick.txt").read_text().splitlines() if line[:1].isalpha()}
# In seconds, for the folders where that of pytest.ini is too short. 0 is none.
TIMEOUTS = {"vm": 1200, "packaging": 600, "portable": 1800, "interop": 900}
TIMEOUTS |= {"engines": 900, "soak": 0, "kubernetes": 0}

# In a background job these are ignored, and a shell that inherits that cannot trap them.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
# Under nohup, the tests' programs would inherit an ignored SIGHUP. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)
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


def is_quick(item):
    listed = {item.nodeid, item.nodeid.partition("[")[0]}
    if not profiles_something(item) and not item.get_closest_marker("go"):
        listed.add(item.nodeid.partition("::")[0])
    return listed & QUICK


def profiles_something(item):
    return "host_can_be_profiled" in item.fixturenames


def what_is_lacking(item):
    if os.geteuid() and (profiles_something(item) or item.get_closest_marker("root")):
        return "root"
    if "servers" in item.fixturenames and not shutil.which("apt-get"):
        return "apt-get"
    return None


def pytest_ignore_collect(collection_path):
    """The other files may import what only `make test-all` installs."""
    if PART == "quick":
        paths = (TESTS / line.partition("::")[0] for line in QUICK)
        return not any(path.is_relative_to(collection_path) for path in paths) or None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        seconds = 0 if os.environ.get("FULL_LENGTH") else TIMEOUTS.get(item.path.parent.name)
        if seconds is not None:
            item.add_marker(pytest.mark.timeout(seconds))
    if PART == "rest":
        items[:] = [item for item in items if not is_quick(item)]
    if PART == "quick":
        if unknown := QUICK.difference(*map(is_quick, items)):
            raise pytest.UsageError(f"tests/quick.txt names no test in {sorted(unknown)}")
        chosen = [(item, what_is_lacking(item)) for item in items if is_quick(item)]
        items[:] = [item for item, lacking in chosen if not lacking]
        config.left_out = Counter(
            (lacking, item.nodeid.partition("[")[0]) for item, lacking in chosen if lacking
        )


def pytest_terminal_summary(terminalreporter, config):
    for (lacking, name), count in getattr(config, "left_out", {}).items():
        cases = f" ({count} cases)" * (count > 1)
        terminalreporter.line(f"Left out, for want of {lacking}: {name}{cases}")


def pytest_sessionfinish(session):
    """A test that did not run has not passed."""
    if session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped"):
        session.exitstatus = 1
