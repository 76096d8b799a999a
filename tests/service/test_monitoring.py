"""What the daemon says of itself: metrics, health, status, its log and its service manager."""

import contextlib
import ctypes
import http.client
import json
import os
import re
import resource
import shutil
import signal
import socket
import stat
import threading
import time
from pathlib import Path

import pytest

from support import history
from support.builder import LSPROFD, ROOT
from support.harness import children, family, kibibytes, wait_until
from support.service import SANITIZED, Service, cpu_ticks


def test_metrics_and_status_agree_with_what_was_stored_and_sent(harness, backend, build):
    spin = harness.start("sh", "-c", f"read go; exec {build('spin')} 0.7")
    service = Service(harness, "--url", backend.url, "-p", spin.pid)
    print(file=spin.stdin, flush=True)
    spin.wait()
    service.wait_for_windows(8)
    service.wait_until_caught_up()
    metrics, (code, status) = service.metrics(), service.status()
    samples = sum(window.total for window in service.windows())
    whole = sum(window.where(lambda s: s.is_whole).total for window in service.windows())
    with_user_stack = sum(window.where(lambda s: s.user).total for window in service.windows())
    assert metrics["samples_total"] == status["sampling"]["samples"] == samples > 50
    assert metrics["stacks_whole_total"] == whole and metrics[
        "stacks_whole_ratio"
    ] == pytest.approx(whole / with_user_stack)
    assert metrics["push_requests_total:accepted"] == len(backend.requests)
    assert metrics["push_bytes_total"] == status["push"]["bytes"] == sum(map(len, backend.bodies))
    assert 0 <= metrics["push_last_success_timestamp_seconds"] - backend.requests[-1].time < 2
    assert metrics["store_oldest_timestamp_seconds"] == pytest.approx(
        service.windows()[0].time / 1e9, abs=0.002
    )
    assert (
        4096 * metrics["store_windows:disk"] <= metrics["store_bytes:disk"]
        and metrics["store_windows:disk"] >= 8
    )
    assert (code, status["pid"], status["healthy"], status["push"]["url"]) == (
        0,
        service.pid,
        True,
        backend.url,
    )
    text = harness.run(LSPROFD, "status", "--state-dir", service.state).stdout
    assert text.startswith("lsprofd is healthy") and f" {samples} samples, " in text

    maps = re.findall(
        r"map_type:.*?memlock:\s+(\d+)",
        "".join(map(read_if_there, Path(f"/proc/{service.pid}/fdinfo").iterdir())),
        re.S,
    )
    assert 0.95 < metrics["memory_bytes:bpf_maps"] / sum(map(int, maps)) < 1.4
    assert metrics["memory_bytes:daemon"] == pytest.approx(
        kibibytes(service.pid, "RssAnon") * 1024, rel=0.2
    )
    assert (
        sum(metrics[f"memory_bytes:{part}"] for part in ("daemon", "bpf_maps", "perf_buffers"))
        < metrics["memory_limit_bytes"]
    )

    metrics = service.metrics()
    service.process.terminate()
    usage = os.wait4(service.pid, 0)[2]
    service.process.returncode = 0
    reported = metrics["cpu_seconds_total:daemon"] + metrics["cpu_seconds_total:helpers"]
    assert reported == pytest.approx(usage.ru_utime + usage.ru_stime, abs=0.12)
    assert metrics["cpu_seconds_total:bpf"] > 0
    assert service.status() == (1, {"running": False, "healthy": False, "trouble": ANY_TEXT})


class AnyText:
    def __eq__(self, other):
        return isinstance(other, str)


ANY_TEXT = AnyText()


def read_if_there(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def test_each_metric_is_in_the_manual(harness):
    service = Service(harness, "-p", harness.start("sleep", 60).pid)
    served = set(re.findall(r"# TYPE (\w+)", service.get("/metrics")[1]))
    assert served == set(
        re.findall(r"`((?:lsprofd|process)_\w+)", (ROOT / "docs/monitoring.md").read_text())
    )


class Manager:
    """The socket of a service manager."""

    def __init__(self, harness):
        self.socket, self.messages = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), []
        self.socket.bind(str(harness.directory / "notify"))
        self.socket.setblocking(False)
        self.before = ["env", f"NOTIFY_SOCKET={harness.directory}/notify", "WATCHDOG_USEC=1000000"]

    def take(self):
        found = []
        while True:
            try:
                found.append(self.socket.recv(4096).decode().split("=")[0])
            except BlockingIOError:
                return found


def test_the_manager_is_told_each_step(harness):
    manager = Manager(harness)
    service = Service(harness, "-p", harness.start("sleep", 60).pid, before=manager.before)
    steps = []
    wait_until(lambda: steps.extend(manager.take()) or steps.count("WATCHDOG") >= 2)
    assert steps[0] == "READY" and service.reload()
    service.stop()
    steps += manager.take()
    assert [step for step in steps if step != "WATCHDOG"] == [
        "READY",
        "RELOADING",
        "READY",
        "STOPPING",
    ]


def test_health_fails_when_timers_stop_and_not_when_the_host_is_idle(harness, build):
    manager = Manager(harness)
    options = ["-p", harness.start("sleep", 600).pid, "--url", "http://127.0.0.1:1"]
    service = Service(harness, *options, before=manager.before)
    connection = http.client.HTTPConnection(service.address)

    def health():
        connection.request("GET", "/healthz")
        answer = connection.getresponse()
        return answer.status, answer.read().decode()

    deadline = time.monotonic() + 12
    while time.monotonic() < deadline:
        assert health() == (200, "ok\n")
        manager.take()
        time.sleep(0.5)
    assert service.metrics()["samples_total"] == 0

    # The daemon would open a stopped timer again, if it could have a descriptor.
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = resource.prlimit(service.pid, resource.RLIMIT_NOFILE, (4, limit[1]))
    assert harness.run(build("stop_timers"), service.pid).returncode == 0
    wait_until(lambda: health() == (503, "a CPU's timer cannot be opened: Too many open files\n"))
    manager.take()
    time.sleep(1)
    assert not manager.take()
    resource.prlimit(service.pid, resource.RLIMIT_NOFILE, limit)
    wait_until(lambda: health()[0] == 200)
    wait_until(manager.take)
    log = service.stop()
    assert log.count("sampling is broken") == log.count("sampling works again") == 1


PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


def test_a_slow_turn_is_borne_and_a_stuck_loop_is_not(harness):
    manager, ptrace = Manager(harness), ctypes.CDLL(None).ptrace
    service = Service(harness, "-p", harness.start("sleep", 60).pid, before=manager.before)
    wait_until(lambda: "WATCHDOG" in manager.take())
    # This stops the loop's thread alone.
    assert ptrace(PTRACE_SEIZE, service.pid, None, None) == 0
    assert ptrace(PTRACE_INTERRUPT, service.pid, None, None) == 0
    os.waitpid(service.pid, 0)
    manager.take()
    wait_until(lambda: "WATCHDOG" in manager.take(), 5)
    stuck = 503, "the event loop is stuck\n"
    wait_until(lambda: service.get("/healthz") == stuck or time.sleep(0.2))
    time.sleep(0.3)
    manager.take()
    time.sleep(0.7)
    assert not manager.take()
    assert ptrace(PTRACE_DETACH, service.pid, None, None) == 0
    wait_until(lambda: "WATCHDOG" in manager.take())
    assert service.get("/healthz")[0] == 200


def assert_degraded(service, cause, phrase):
    """It is still alive, so nothing restarts it."""
    service.wait_for_log("profiles are degraded: ", seconds=20)
    service.wait_for_metric(f"degraded:{cause}", bool, 20)
    code, status = service.status()
    assert status["degraded"] and cause in status["quality"]["causes"]
    text = service.harness.run(LSPROFD, "status", "--state-dir", service.state).stdout
    assert text.startswith("lsprofd is degraded") and phrase in text
    assert (code, status["healthy"], service.get("/healthz")[0]) == (0, True, 200)


def readers_of(service):
    helpers = family(service.pid)[1:]
    return [pid for pid in helpers if "reader" in read_if_there(Path(f"/proc/{pid}/comm"))]


def test_killed_readers_degrade_it(harness):
    # Its files are large, so no reader is done before it is found.
    node = harness.start("sh", "-c", "read go; exec nice node -e 'for (;;);'")
    service, is_over = Service(harness, "-p", node.pid), threading.Event()

    def readers_kill():
        while not is_over.wait(0.003):
            for pid in readers_of(service):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    killer = threading.Thread(target=readers_kill)
    killer.start()
    try:
        print(file=node.stdin, flush=True)
        assert_degraded(service, "readers_killed", "are being killed")
    finally:
        is_over.set()
        killer.join()


def test_a_program_that_cannot_be_unwound_does_not_degrade_it(harness, build):
    bare = harness.start("sh", "-c", f"read go; exec {build('stacks')} assembly 1")
    service = Service(harness, "-p", bare.pid)
    harness.finish(bare)
    service.wait_for_metric("stacks_truncated_total:no_rule", lambda count: count > 20, 10)
    metrics, (_, status) = service.metrics(), service.status()
    assert metrics["recent_whole_ratio"] < 0.9 and not status["degraded"]


def test_the_server_tells_nothing_else_and_outlasts_bad_clients(harness, busy):
    service = Service(harness, *busy("api"), program=SANITIZED)
    host, port = service.address.split(":")
    assert [service.get(path)[0] for path in ("/index.html", "/status", "/metrics/../status")] == [
        404
    ] * 3
    for request, status in [
        (b"POST /metrics HTTP/1.1\r\nHost: a\r\nContent-Length: 999999999\r\n\r\n", b"405"),
        (b"GET /" + b"a" * 20000 + b"<script> HTTP/1.0\r\n\r\n", b"4"),
        (b"HEAD /healthz?x HTTP/1.0\r\n\r\n", b"200"),
    ]:
        with socket.create_connection((host, port), 10) as client:
            client.sendall(request)
            answer = client.recv(4096)
            assert answer[9:].startswith(status) and b"<script>" not in answer
    idlers = [socket.create_connection((host, port), 10, ("127.0.0.2", 0)) for _ in range(50)]
    service.wait_for_windows(3)
    service.stop()
    for idler in idlers:
        idler.close()


def test_an_address_that_is_taken(harness, backend):
    options = [
        "-p",
        os.getpid(),
        "--state-dir",
        "state",
        "--listen",
        f"127.0.0.1:{backend.server_port}",
    ]
    done = harness.run(SANITIZED, *options)
    assert (
        done.returncode == 1 and done.stderr.count("\n") == done.stderr.count("already in use") == 1
    )


def test_the_journal_gets_priorities_in_place_of_the_name(harness, busy):
    log = harness.directory / "journal"
    with log.open("w") as file:
        stream = f"JOURNAL_STREAM={log.stat().st_dev}:{log.stat().st_ino}"
        options = [
            *busy("api"),
            "--state-dir",
            "state",
            "--interval",
            0.1,
            "--url",
            "http://127.0.0.1:1",
        ]
        daemon = harness.start("env", stream, LSPROFD, *options, stderr=file)
        wait_until(lambda: "cannot push" in log.read_text())
        harness.run("env", stream, LSPROFD, *options, stderr=file)
        windows = len(history.window_paths(harness.directory / "state"))
        wait_until(lambda: len(history.window_paths(harness.directory / "state")) > windows + 8)
        daemon.terminate()
        harness.finish(daemon)
    starts = [line[:14] for line in log.read_text().splitlines()]
    assert starts == [
        "<6>sampling at",
        "<4>cannot push",
        "<3>cannot keep",
        "<6>stopped: " + starts[-1][12:],
    ]
    assert harness.run("env", stream, LSPROFD, "--bogus").stderr.startswith("lsprofd: ")


def test_status_is_for_the_daemons_group(harness, busy):
    service = Service(harness, *busy("api"), group=4242)
    program = shutil.copy(LSPROFD, harness.directory)
    command = [program, "status", "--state-dir", service.state]
    assert harness.run(*command, user=65534, group=4242, extra_groups=[]).returncode == 0
    done = harness.run(*command, user=65534, group=65534, extra_groups=[])
    assert done.returncode == 1 and "in the daemon's group" in done.stderr
    service.process.send_signal(signal.SIGSTOP)
    assert "Connection timed out; look at its log" in harness.run(*command).stderr
    service.kill()
    assert stat.S_ISSOCK((service.state / "history/status").stat().st_mode)
    assert "no daemon answers" in harness.run(*command).stderr


def test_an_unprivileged_daemon_gives_up_sys_admin(harness, busy):
    wanted = "+sys_admin,+bpf,+perfmon,+checkpoint_restore,+sys_ptrace,+dac_read_search,+syslog"
    wanted += ",+ipc_lock"
    before = [
        "setpriv",
        "--reuid=4242",
        "--regid=4242",
        "--clear-groups",
        f"--inh-caps={wanted}",
        f"--ambient-caps={wanted}",
    ]
    (harness.directory / "state").mkdir()
    os.chown(harness.directory / "state", 4242, 4242)
    service = Service(
        harness, *busy("api"), before=before, program=shutil.copy(LSPROFD, harness.directory)
    )
    service.wait_for_metric("stacks_whole_total", lambda whole: whole > 20)
    statuses = [read_if_there(Path(f"/proc/{pid}/status")) for pid in family(service.pid)]
    holders = [
        text.split()[1]
        for text in statuses
        if text and int(re.search(r"CapPrm:\s+(\w+)", text)[1], 16) >> 21 & 1
    ]
    assert set(holders) <= {"lsprofd-timers"} and children(service.pid)


CHECKS = ["configuration", "kernel", "btf", "capabilities", "kallsyms", "sample", "oom", "push"]


@pytest.mark.parametrize(("answer", "status"), [(200, 0), (401, 1)])
def test_check_takes_a_sample_and_pushes_it(harness, backend, answer, status):
    backend.answer = answer
    done = harness.run(SANITIZED, "check", "--json", "--url", backend.url)
    checks = {check.pop("name"): check for check in json.loads(done.stdout)["checks"]}
    assert done.returncode == status and list(checks) == CHECKS
    assert [check["result"] for check in checks.values()] == ["ok"] * (len(CHECKS) - 1) + [
        "failed" if status else "ok"
    ]
    assert not status or (
        "HTTP 401" in checks["push"]["detail"] and "credentials" in checks["push"]["fix"]
    )
    profile = backend.requests[0].profile
    assert profile.labels["mode"] == "check" and profile.through("test_work").where(
        lambda s: s.is_whole
    )


@pytest.mark.parametrize(
    ("dropped", "status", "name", "result", "fix"),
    [
        ("-sys_ptrace", 0, "capabilities", "warning", "add it"),
        ("-sys_admin,-bpf", 78, "capabilities", "failed", "CAP_BPF"),
        ("-sys_admin,-perfmon", 78, "capabilities", "failed", "CAP_PERFMON"),
    ],
)
def test_check_names_a_missing_capability(harness, dropped, status, name, result, fix):
    done = harness.run(
        "setpriv", f"--bounding-set={dropped}", "--inh-caps=-all", LSPROFD, "check", "--json"
    )
    (check,) = [check for check in json.loads(done.stdout)["checks"] if check["name"] == name]
    assert (done.returncode, check["result"]) == (status, result) and fix in check["fix"]


def test_check_explains_a_process_in_json(harness, build):
    spin = harness.start(build("spin"), 60)
    wait_until(lambda: cpu_ticks(spin.pid))
    (process,) = json.loads(harness.run(LSPROFD, "check", "--json", "-p", spin.pid).stdout)[
        "processes"
    ]
    assert (process["pid"], process["executable"]) == (spin.pid, str(build("spin")))
    assert process["files"][0]["names"] == ".symtab" and "-g" in process["files"][0]["improve"][0]
