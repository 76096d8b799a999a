"""These tests mostly wait, so several run at once, and none counts on a share of the CPUs."""

import shutil
import subprocess

import pytest

from support.service import Service

# The share of a CPU that a busy program takes, which gives it a few samples in each window.
DUTY = 0.15

# Each of these takes ten seconds or more, from the longest.
SLOW = [
    "test_no_closed_window_is_lost_or_damaged",
    "test_a_starved_daemon_whose_helpers_are_killed_recovers",
    "test_a_container_that_never_gets_a_name",
    "test_the_container_that_lsprofd_runs_in_needs_no_name",
    "test_many_queries_and_slow_clients_do_not_delay_sampling",
    "test_a_request_that_stalls_times_out",
    "test_health_fails_when_timers_stop_and_not_when_the_host_is_idle",
    "test_a_window_that_is_due_goes_with_the_names_that_it_has",
    "test_samples_that_wait_count_at_their_own_time_and_show_as_degraded",
    "test_a_slow_turn_is_borne_and_a_stuck_loop_is_not",
    "test_new_addresses_do_not_have_a_file_decoded_again",
    "test_the_default_is_one_percent_or_a_lower_quota",
]


@pytest.fixture
def state(harness):
    return harness.directory / "state"


@pytest.fixture
def busy(harness, build):
    """Starts programs with these names, and gives the options that select them."""

    def start(*names):
        paths = [shutil.copy(build("spin"), harness.directory / name) for name in names]
        return "-p", ",".join(str(harness.start(path, 3600, DUTY).pid) for path in paths)

    return start


@pytest.fixture
def pushing(harness, backend, busy):
    """Starts a daemon that pushes two services to the backend."""
    selection = busy("api", "db")
    return lambda *options, **more: Service(
        harness, "--url", backend.url, *selection, *options, **more
    )


@pytest.fixture
def replaying(harness, backend):
    """Starts a daemon whose own windows are empty, so that it pushes only what was stored."""
    idle = ["-p", harness.start("sleep", 600).pid]
    return lambda *options, url=backend.url, **more: Service(
        harness, "--url", url, *idle, *options, **more
    )


@pytest.fixture(scope="session")
def keys(workspace):
    """Each NAME.pem has a certificate, and NAME.key its key."""
    folder = workspace / "keys"
    folder.mkdir()
    for name, signer, host in [
        ("ca", None, None),
        ("other-ca", None, None),
        ("server", "ca", "IP:127.0.0.1"),
        ("elsewhere", "ca", "DNS:elsewhere.invalid"),
        ("client", "ca", None),
        ("stranger", "other-ca", None),
    ]:
        command = [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]
        command += [
            "-nodes",
            "-subj",
            f"/CN={name}",
            "-keyout",
            f"{name}.key",
            "-out",
            f"{name}.pem",
        ]
        command += ["-CA", f"{signer}.pem", "-CAkey", f"{signer}.key"] if signer else []
        command += ["-addext", f"subjectAltName={host}"] if host else []
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def pytest_collection_modifyitems(items):
    """Slow tests start early. xdist deals out neighbours together, so they also stand apart."""
    slow = [item for name in SLOW for item in items if item.name == name]
    items[:] = [item for item in items if item not in slow]
    stride = len(items) // 24 + 1
    for number, item in enumerate(slow):
        items.insert(number * stride, item)
