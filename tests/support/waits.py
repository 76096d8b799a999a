"""Judges the labels of waits by the names of the threads in reasons.c."""

from collections import Counter

TIMER = "[timer interrupt]"
# By thread: what it waits for, and what ends that.
REASONS = {
    "tcp": ("network", "[network interrupt]"),
    "unix_socket": ("network", "ringer"),
    "poll_socket": ("network", "ringer"),
    "select_socket": ("network", "ringer"),
    "acceptor": ("network", None),
    "pipe_read": ("pipe", "ringer"),
    "poll_pipe": ("pipe", "ringer"),
    "poll_several": ("poll", "ringer"),
    "poll_listener": ("poll", TIMER),
    "event_loop": ("poll", TIMER),
    "poll_nothing": ("timer", TIMER),
    "nap": ("timer", TIMER),
    "pool": ("condition", "ringer"),
    "join": ("child", "worker"),
    "parent": ("child", "offspring"),
    "spawner": ("child", "borrower"),
    "want_rwlock": ("lock", "holder"),
}


def shares(samples, key):
    """Each value's share of the time. Samples without the label count under None."""
    found, total = Counter(), samples.sum("wall")
    for sample in samples:
        found[sample.labels.get(key)] += sample.values["wall"] / total
    return found


def asleep(profile, name):
    return profile.where(thread_name=name, thread_state="sleeping")


def assert_reasons(profile, text, ends=True, least=0.8):
    """A thread also waits in passing, as for a page or a mutex, and its last wait has no end."""
    reasons = REASONS | ({"fault": ("page fault", "ringer")} if "userfaultfd" in text else {})
    for name, (wait, waker) in reasons.items():
        waits = asleep(profile, name)
        if name == "want_rwlock":
            waits = waits.where(lambda sample: sample.labels["wait"] != "timer")
        assert shares(waits, "wait")[wait] > least, (name, shares(waits, "wait"))
        # The exit of the main thread ends every wait.
        ended = waits.where(lambda s: s.labels.get("woken_by", "reasons") != "reasons", wait=wait)
        wakers = shares(ended, "woken_by")
        if ends and waker:
            assert wakers[waker] + wakers["ksoftirqd"] > least, (name, wakers)
        elif not ends:
            assert not wakers, name
    for sample in profile:
        state, wait = sample.labels["thread_state"], sample.labels.get("wait")
        assert (state == "running") == (wait is None)
        assert (state == "runnable") == (wait in ("cpu", "throttled"))
        assert wait != "futex" and (wait == "lock" or "holder" not in sample.labels)
