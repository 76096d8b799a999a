"""lsprofd push, on histories and files whose content the tests know."""

import itertools
import re
import signal
import subprocess

import pytest

from support import history, made, oom, stored
from support.backend import Answer, Backend
from support.builder import LSPROFD
from support.harness import free_port, wait_until
from support.service import SANITIZED, Service, assert_each_arrived_once


@pytest.fixture
def push(harness, backend, state):
    def run(*arguments, url=backend.url, **more):
        return harness.run(
            SANITIZED, "push", "--url", url, "--state-dir", state, *arguments, **more
        )

    return run


def test_a_range_of_any_age_and_kind_through_passing_faults(state, push, backend):
    starts = stored.write(state, [stored.of_services("api", "db")] * 5, age=5 * 3600)
    heap = [("main", (1, 8, 1, 8), {"service_name": "api"})]
    stored.write(state, [heap], age=5 * 3600 - 30, first=6, kind="heap", types=stored.HEAP)
    answers = itertools.chain([503, 429, 400], itertools.repeat(200))
    backend.answer = lambda _: next(answers)
    done = push("--since", f"@{starts[1]}", "--until", f"@{starts[4]}")
    assert done.returncode == 0 and "pushed 4 of 4 windows" in done.stderr
    cpu = [
        request for request in backend.accepted if request.profile.labels["__name__"] != "memory"
    ]
    assert len(cpu) == len(backend.accepted) - 1
    assert_each_arrived_once(history.read_windows(state)[1:4], cpu)
    assert {key for request in cpu for key in request.profile.labels} == {
        "__name__",
        "__delta__",
        "service_name",
    }


def test_an_oom_kill_changes_no_request(state, push, backend):
    samples = stored.of_services("api")
    (start,) = stored.write(state, [samples])
    assert push().returncode == 0
    (path,) = history.window_paths(state)
    path.write_bytes(stored.encode(samples, start, comments=oom.comments([oom.kill(start)])))
    assert push().returncode == 0
    plain, with_kill = backend.bodies
    assert plain == with_kill


def test_it_is_paced_and_leaves_the_state_folder_alone(state, push, backend):
    stored.write(state, [stored.of_services("api")] * 5)
    history.write_position(state, "next 6\nowed 2-2\n")
    before = {path: path.read_bytes() for path in state.glob("*/*")}
    assert push().returncode == 0
    assert {path: path.read_bytes() for path in state.glob("*/*")} == before
    assert_each_arrived_once(history.read_windows(state), backend.accepted)
    assert backend.requests[-1].time - backend.requests[0].time > 0.2 * 3


def test_beside_a_daemon_it_sends_the_same_bytes(harness, pushing, backend, push):
    service = pushing()
    service.wait_for_windows(3)
    with Backend(harness.directory) as second:
        assert push(url=second.url).returncode == 0
    service.wait_until_caught_up()
    service.stop()
    assert_each_arrived_once(service.windows(), backend.accepted)
    assert set() < set(second.bodies) <= set(backend.bodies)


def test_the_daemon_names_the_range_that_an_outage_has_cost(harness, state, backend, push):
    """The first window was delivered earlier, three have expired, and the last is young."""
    stored.write(state, [stored.of_services("api")] * 4, age=2 * 3600)
    stored.write(state, [stored.of_services("api")], first=5)
    history.write_position(state, "next 2\nowed\n")
    missing = history.read_windows(state)[1:]
    service = Service(harness, "--url", backend.url, "-p", harness.start("sleep", 600).pid)
    service.wait_for_log("run lsprofd push", seconds=15)
    (arguments,) = re.findall(r"run lsprofd push (.*)", service.stop())
    assert len(backend.accepted) == 1
    assert push(*arguments.split()).returncode == 0
    assert_each_arrived_once(missing, backend.accepted)


def test_the_configurations_credentials_go_only_to_its_backend(harness, state, backend):
    stored.write(state, [stored.of_services("api")])
    (harness.directory / "token").write_text("secret")
    keys = f"url = {backend.url}\nbearer-token-file = token\nstate-dir = {state}\n"
    (harness.directory / "c").write_text(keys + "label = env=now\nprofile = wall\n")
    with Backend(harness.directory) as other:
        for more in ([], ["--url", other.url]):
            assert harness.run(LSPROFD, "push", "-c", "c", *more).returncode == 0
    (ours,), (theirs,) = backend.requests, other.requests
    assert [r.headers["Authorization"] for r in (ours, theirs)] == ["Bearer secret", None]
    assert "env" not in ours.profile.labels


def test_files_get_the_labels_that_are_typed_and_a_time(harness, push, backend):
    path = made.write(harness.directory / "a.pb.gz", stored.of_services("api", "db"))
    piped = made.write(harness.directory / "b.pb.gz", [made.cpu("main", 3)], time=made.SECOND)
    command = [SANITIZED, "push", "--url", backend.url, "-l", "service_name=job", path, "-"]
    subprocess.run([*command, "--hostname", "n1"], input=piped.read_bytes(), check=True)
    found = {
        (p.labels["service_name"], p.labels["host"], p.total, p.time // made.SECOND)
        for p in backend.series()
    }
    assert found == {("job", "n1", 14, int(path.stat().st_mtime)), ("job", "n1", 3, 1)}


def test_what_is_too_old_for_the_backend_holds_up_nothing(state, push, backend):
    starts = stored.write(state, [stored.of_services("api")] * 8, age=2 * 3600)
    refusal = Answer(400, b"outside of ingestion window")
    backend.answer = lambda r: 200 if r.profile.time >= starts[6] * made.SECOND else refusal
    done = push()
    assert done.returncode == 1 and "pushed 2 of 8 windows" in done.stderr
    assert "6 left" in done.stderr and "reject-older-than" in done.stderr
    assert len(backend.requests) <= 10


def test_a_backend_that_is_not_there_and_a_damaged_window(state, push):
    stored.write(state, [stored.of_services("api")] * 2)
    history.window_paths(state)[0].write_bytes(b"\x1f\x8b junk")
    done = push(url=f"http://127.0.0.1:{free_port()}")
    assert done.returncode == 1 and "it is damaged" in done.stderr
    assert "1 left" in done.stderr and "pushed 0 of 2 windows" in done.stderr


def test_an_interrupt_says_what_is_left(harness, state, backend):
    stored.write(state, [stored.of_services("api")] * 200)
    process = harness.start(LSPROFD, "push", "--url", backend.url, "--state-dir", state)
    wait_until(lambda: backend.accepted)
    process.terminate()
    done = harness.finish(process)
    assert done.returncode == -signal.SIGTERM
    assert f"{200 - len(backend.accepted)} left" in done.stderr


def test_mistakes_are_found_before_anything_is_sent(harness, state, push, backend):
    assert "there is no history" in push().stderr
    stored.write(state, [stored.of_services("api")])
    made.write(harness.directory / "good", stored.of_services("api"))
    made.write(harness.directory / "less", [made.cpu("main", -1)])
    made.write(harness.directory / "locks", [("main", [1], {})], types=[("delay", "nanoseconds")])
    (harness.directory / "folded").write_text("main;work 3\n")
    for arguments, status, phrase in [
        ("good missing", 1, "No such file"),
        ("good less", 1, "it is a difference"),
        ("good locks", 1, "no profile of CPU time"),
        ("good folded", 1, "period type"),
        ("--since 1m", 1, "it covers"),
        ("--profile wall", 1, "no window to push"),
        ("--since 1m --until 2m", 2, "swap them"),
        ("--since 1h good", 2, "leave them or the files out"),
        ("-F 19", 2, "does not apply to push"),
    ]:
        done = push(*arguments.split())
        assert (done.returncode, phrase in done.stderr) == (status, True), done.stderr
    done = harness.run(LSPROFD, "push", "good")
    assert done.returncode == 2 and "give --url" in done.stderr and not backend.requests
