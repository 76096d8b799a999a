"""Reads what `lsprofd dump --json` prints, and knows what tests/workloads/locks.c does."""

import json

from support.builder import WORKLOADS

MUTEX, RWLOCK, PI = "pthread mutex", "pthread rwlock", "PI futex"
# By thread: the type of its lock, and its holder's name or else what is said of the holder.
NATIVE_LOCKS = {
    **dict.fromkeys(["on_plain", "on_timed", "on_recursive", "on_robust"], (MUTEX, "keeper")),
    **dict.fromkeys(["on_inheriting", "on_raw_pi"], (PI, "keeper")),
    **dict.fromkeys(["reader", "writer"], (RWLOCK, "keeper")),
    **dict.fromkeys(["backward", "bystander"], (MUTEX, "forward")),
    "forward": (MUTEX, "backward"),
    "on_itself": (MUTEX, "on_itself"),
    "on_abandoned": (MUTEX, "gone"),
    "after_readers": (RWLOCK, "readers"),
}


class Dump:
    def __init__(self, text):
        self.document = json.loads(text)
        self.groups = [group for each in self.document["processes"] for group in each["groups"]]
        self.threads = {
            thread["tid"]: {**group, **thread}
            for group in self.groups
            for thread in group["threads"]
        }
        self.named = {thread["name"]: thread for thread in self.threads.values()}

    def holder(self, lock):
        return self.threads[lock["holder_tid"]]["name"] if lock["holder_tid"] else lock["holder"]

    @property
    def locks(self):
        waiting = (thread for thread in self.threads.values() if thread["lock"])
        return {each["name"]: (each["lock"]["type"], self.holder(each["lock"])) for each in waiting}

    @property
    def deadlocks(self):
        cycles = self.document["deadlocks"]
        return sorted(sorted(self.threads[tid]["name"] for tid in cycle) for cycle in cycles)

    def assert_whole(self):
        for group in self.groups:
            assert group["frames"], group
            assert all(frame["language"] != "gap" for frame in group["frames"]), group


def java_classes(build):
    options = ["-J-XX:TieredStopAtLevel=1", "-nowarn", "--release", "8"]
    return build.cached(
        "locks", "java", lambda out: ["javac", *options, "-d", out, WORKLOADS / "Locks.java"]
    )


def start(harness, *command):
    """Returns a workload once its threads wait. `told` is what it has printed."""
    process = harness.start(*command)
    process.told = ""
    while not process.told.endswith(("ready\n", "}\n")):
        line = process.stdout.readline()
        assert line, process.stderr.read()
        process.told += line
    return process


def functions(thread, language=None):
    frames = thread["frames"]
    return [frame["function"] for frame in frames if language in (None, frame["language"])]


def assert_native_locks(dump, told):
    """`told` is what the workload has printed."""
    threads = {(name, int(tid)) for name, tid in map(str.split, told.splitlines()[:-1])}
    assert threads < {(each["name"], each["namespace_tid"]) for each in dump.threads.values()}
    assert dump.locks == NATIVE_LOCKS
    assert dump.deadlocks == [["backward", "forward"], ["on_itself"]]
    dump.assert_whole()
    for name, _ in threads:
        assert name in functions(dump.named[name])
    assert len(dump.named["bystander"]["threads"]) == 3
    assert dump.named["on_condition"]["wait"] == "condition"
