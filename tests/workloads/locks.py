"""Threads that wait in known ways. Once all wait, it prints what Python says of each, as JSON.

With a number, that many more threads wait for an event. With "busy", one more thread runs.
"""

import json
import sys
import threading
import time
import traceback

left, right, kept, plain = threading.RLock(), threading.RLock(), threading.RLock(), threading.Lock()
never, crossing = threading.Event(), threading.Barrier(2)


def keep():
    with kept, plain:
        time.sleep(9999)  # waits


def cross(first, second):
    with first:
        crossing.wait()
        with second:  # waits
            pass


def acquire(lock):
    lock.acquire(timeout=9999)  # waits


def idle():
    never.wait()  # waits


def spin():
    while True:
        pass


class Worker(threading.Thread):
    """Its attributes are in a dictionary of their own, which a plain Thread's need not be."""

    def run(self):
        vars(self).update({f"extra{i}": i for i in range(50)})
        self.name = "renamed while it runs"
        idle()


def frames_of(thread):
    frame = sys._current_frames()[thread.ident]
    return [[each.name, each.lineno] for each in reversed(traceback.extract_stack(frame))]


def is_waiting(thread):
    """A thread that only waits for the GIL wakes every 5 ms, and so is seen to have run."""

    def status():
        with open(f"/proc/self/task/{thread.native_id}/status", errors="replace") as file:
            return [line for line in file if "ctxt" in line or line.startswith("State")]

    before = status()
    time.sleep(0.01)
    return "sleeping" in before[0] and status() == before and is_marked(thread)


def is_marked(thread):
    stack = traceback.extract_stack(sys._current_frames()[thread.ident])
    return any(each.line.endswith("# waits") for each in stack)


def start(name, target=None, *arguments, kind=threading.Thread):
    thread = kind(name=name, target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def settle(*threads):
    while not all(map(is_waiting, threads)):
        pass
    return threads


threading.stack_size(256 << 10)
threads = settle(start("keeper of both locks", keep))
threads += settle(
    start("forward", cross, left, right),
    start("backward", cross, right, left),
    start("on RLock", acquire, kept),
    start("on Lock", acquire, plain),
    start("naïve 名前 🧵", idle),
    start("escape \x1b[2J", idle),
    start("unnamed", kind=Worker),
)
told = {each.name: {"tid": each.native_id, "frames": frames_of(each)} for each in threads}
for argument in sys.argv[1:]:
    if argument == "busy":
        start("spinner", spin)
    else:
        for number in range(int(argument)):
            start(f"idle worker number {number}", idle)
print(json.dumps(told), flush=True)
sys.stdin.read()
