"""What waits are for and who ends them, against workloads that wait in known ways."""

import re
from pathlib import Path

import pytest

from support import helpers
from support.builder import LSPROFD, WORKLOADS
from support.harness import own_cgroup, wait_for_sampling, wait_until
from support.interpreters import ALL, DEBIAN_PYTHON, DEBIAN_RUBY
from support.java import JVMS, MACHINES_JVM
from support.kinds import seconds
from support.service import Service
from support.waits import asleep, assert_reasons, shares

WALL = ["--profile", "wall"]
# Each function is named after its reason.
SCRIPTS = {
    "python": [
        "-c",
        "import concurrent.futures, queue, socket, threading, time\n"
        "lock, rlock = threading.Lock(), threading.RLock(); lock.acquire(); rlock.acquire()\n"
        "def lock_plain(): lock.acquire()\n"
        "def lock_reentrant(): rlock.acquire()\n"
        "def condition_queue(): queue.Queue().get()\n"
        "def condition_event(): threading.Event().wait(600)\n"
        "def timer_sleep(): time.sleep(600)\n"
        "def child_join(): threads[0].join()\n"
        "def network_reply(): a, b = socket.socketpair(); a.settimeout(600); a.recv(1)\n"
        "pool = concurrent.futures.ThreadPoolExecutor(1); pool.submit(int).result()\n"
        "threads = [threading.Thread(target=way) for way in (lock_plain, lock_reentrant,\n"
        "    condition_queue, condition_event, child_join, network_reply)]\n"
        "for thread in threads: thread.start()\n"
        "print(flush=True); timer_sleep()",
    ],
    "ruby": [
        "-e",
        "$mutex = Mutex.new; $mutex.lock\n"
        "def lock_mutex = $mutex.synchronize {}\ndef condition_queue = Queue.new.pop\n"
        "def timer_sleep = sleep(600)\ndef child_join = $first.join\n"
        "$first = Thread.new { lock_mutex }\n"
        "threads = %i[condition_queue timer_sleep child_join].map { |m| Thread.new { send m } }\n"
        "Thread.pass until threads.all?(&:stop?); puts; $stdout.flush; $stdin.read",
    ],
}


def java_classes(build):
    options = ["-J-XX:TieredStopAtLevel=1", "-nowarn", "--release", "8"]
    return build.cached(
        "waits", (), lambda out: ["javac", *options, "-d", out, WORKLOADS / "Waits.java"]
    )


def is_quiet(pid):
    return all(
        helpers.stat(task.name)[1][0] in "SD" for task in Path(f"/proc/{pid}/task").iterdir()
    )


def assert_functions_name_their_waits(harness, process, count):
    process.stdout.readline()
    wait_until(lambda: is_quiet(process.pid))
    profile = harness.snapshot(*WALL, "-d", 0.2, "-p", process.pid).where(thread_state="sleeping")
    found = {
        (way[0], sample.labels["wait"])
        for sample in profile
        for frame in sample.frames
        if frame.mapping and frame.mapping.path in ("[python]", "[ruby]", "[java]")
        if (way := re.search(r"\b(lock|condition|timer|child|network)_\w+$", frame.name))
    }
    assert len(found) == count and all(way.startswith(wait + "_") for way, wait in found), found
    return profile


def test_each_wait_has_its_reason_and_its_waker(harness, build):
    profile = harness.snapshot(*WALL, "--", build("reasons", "-g"), 1.5, 20)
    assert_reasons(profile, profile.stdout)
    on_disk = asleep(profile, "sync_file").through("fsync")
    assert on_disk.label_values("wait") == {"disk"}


def test_a_wait_that_goes_on_has_its_reason(harness, build):
    process = harness.start(build("reasons", "-g"), 600, 600000)
    text = process.stdout.readline()
    wait_until(lambda: is_quiet(process.pid))
    profile = harness.snapshot(*WALL, "-d", 0.3, "-p", process.pid)
    assert_reasons(profile, text, ends=False)
    assert profile.where(comm="stopped").label_values("wait") == {"stopped"}
    assert not profile.where(lambda sample: "holder" in sample.labels)


def test_a_lock_s_time_goes_to_what_its_holder_did(harness, build):
    """One waiter wakes the other, and yet the time is the holder's."""
    process = harness.start(build("reasons", "-g"), 600, 20)
    service = Service(harness, *WALL, "-F", 97, "-p", process.pid, "--interval", 4)
    service.wait_for_windows(1)
    service.stop()
    locks = service.windows()[0].where(thread_name="want_mutex", wait="lock")
    assert locks.label_values("woken_by") >= {"holder", "want_mutex"}
    holders = shares(locks.where(lambda sample: "holder" in sample.labels), "holder")
    assert shares(locks, "holder")[None] < 0.3
    for text, share in ("network in slow_read", 0.75), ("timer in slow_sleep", 0.25):
        pattern = rf"{text} \(reasons.c:\d+\), from holder \(reasons.c:\d+\)"
        found = sum(part for name, part in holders.items() if re.fullmatch(pattern, name))
        assert found == pytest.approx(share, abs=0.1), holders

    report = harness.run(
        LSPROFD, "report", "--state-dir", service.state, *WALL, "--rows", 50
    ).stdout
    waits, threads, idle = (
        re.search(rf"TOTAL%  {title}\n(.*?)\n\n", report, re.S)[1]
        for title in ("WAIT", "THREAD", "IDLE")
    )
    lock = r"lock in want_mutex \(reasons.c:\d+\) .*2 threads\n.* holder: network in slow_read"
    assert re.search(lock, waits), report
    assert re.search(r"want_mutex \d+: lock \d+%", threads), report
    for name in ("condition in pool", "poll in event_loop", "network in acceptor"):
        assert name not in waits and name in idle, report


@pytest.mark.parametrize("interpreter", ALL, ids=lambda interpreter: interpreter.name)
def test_an_interpreter_s_locks_are_told_from_its_conditions(harness, interpreter):
    process = harness.start(*interpreter.command, *SCRIPTS[interpreter.language])
    is_python = interpreter.language == "python"
    profile = assert_functions_name_their_waits(harness, process, 7 if is_python else 4)
    if is_python:
        assert profile.through("_worker").label_values("wait") == {"condition"}


@pytest.mark.parametrize("jvm", JVMS, ids=lambda jvm: jvm.name)
def test_java_s_locks_are_told_from_its_conditions(harness, build, jvm):
    process = harness.start(jvm.path, "-XX:-UsePerfData", "-cp", java_classes(build), "Waits")
    profile = assert_functions_name_their_waits(harness, process, 5)
    assert len(profile.where(wait="lock").label_values("tid")) == 2


HELD = {
    "java": "timer in Waits$Held.slow",
    "ruby": "timer in ",
    "python": "another thread, with the interpreter's global lock",
}


@pytest.mark.parametrize("language", HELD)
def test_the_holder_of_a_lock_whose_waiters_time_out_or_queue(harness, build, language):
    """Waiters for a monitor or the GIL check again by a timer. Ruby's each have their own futex."""
    if language == "java":
        command = [MACHINES_JVM.path, "-cp", java_classes(build), "Waits$Held"]
    elif language == "ruby":
        work = "loop { m.synchronize { sleep 0.05 }; sleep 0.01 }"
        # The first thread to sleep watches for signals, and so waits on no futex.
        start = f"Thread.pass until Thread.main.stop?; 4.times {{ Thread.new {{ {work} }} }}"
        script = f"m = Mutex.new; Thread.new {{ {start}; puts; $stdout.flush }}; sleep"
        command = [*DEBIAN_RUBY.command, "-e", script]
    else:
        script = (
            "import threading, time\nthreading.Thread(target=exec, args=['while 1: 0']).start()"
        )
        command = [
            *DEBIAN_PYTHON.command,
            "-c",
            f"{script}\nprint(flush=True)\nwhile 1: time.sleep(0.01)",
        ]
    process = harness.start(*command)
    process.stdout.readline()
    profile = harness.snapshot(*WALL, "-d", 1.2, "-p", process.pid)
    locks = profile.where(wait="lock")
    assert all(sample.values["wall"] > 0 for sample in locks)
    holders = shares(locks.where(lambda sample: "holder" in sample.labels), "holder")
    assert sum(part for name, part in holders.items() if HELD[language] in name) > 0.55, holders
    # Waits at the start and at the end have none.
    assert shares(locks, "holder")[None] < 0.6


def test_throttled_time_is_that_of_the_cgroup(harness, build):
    shell = harness.start(
        "sh", "-c", 'read line; "$@"; read line', "sh", build("waits"), 2, "rival"
    )
    snapshot = harness.start_snapshot(*WALL, "-p", shell.pid)
    wait_for_sampling(snapshot.pid)
    with helpers.cpu_quota(shell.pid, 10) as group:
        shell.stdin.write("\n")
        shell.stdin.flush()
        shell.stdout.readline()
        stat = dict(line.split() for line in (group / "cpu.stat").read_text().splitlines())
    shell.communicate("\n")
    profile = harness.finish_snapshot(snapshot).where(thread_name="rival")
    truth = (
        int(stat["throttled_time"]) / 1e9
        if own_cgroup("cpu")
        else int(stat["throttled_usec"]) / 1e6
    )
    assert truth > 0.3
    assert seconds(profile.where(wait="throttled")) == pytest.approx(truth, rel=0.1, abs=0.2)
