"""Web servers with forked workers and threads. PEERS names a folder with py-spy and rbspy."""

import http.client
import os
import re
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.builder import WORKLOADS
from support.harness import children, free_port, wait_for_sampling, wait_until
from support.interpreters import interpreted, names, ruby_label

PEERS = os.environ.get("PEERS")
SECONDS = 10 if PEERS else 2.5
HOTTEST = ["checksum", "prices", "render"]


def gunicorn(port):
    options = ["--workers", 2, "--threads", 3, "--preload", "--chdir", WORKLOADS]
    return ["/usr/bin/gunicorn", "--bind", f"127.0.0.1:{port}", *options, "web:application"]


def puma(port):
    options = ["--workers", 2, "--threads", "3:3", "--preload", "--quiet", WORKLOADS / "web.ru"]
    return ["/usr/bin/puma", "--bind", f"tcp://127.0.0.1:{port}", *options]


def peer(server, pid):
    if server is gunicorn:
        options = ["--gil", "--function", "--format", "raw", "--output", "peer"]
        return [Path(PEERS) / "py-spy", "record", "--subprocesses", "--pid", pid, *options]
    options = ["--on-cpu", "--silent", "--format", "collapsed", "--file", "peer", "--raw-file", "r"]
    return [Path(PEERS) / "rbspy", "record", "--subprocesses", "--pid", pid, *options]


def load(port, seconds):
    def client(deadline):
        while True:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            for _ in range(10):
                connection.request("GET", "/")
                assert b"<li>" in connection.getresponse().read()
            connection.close()
            if time.monotonic() > deadline:
                return

    with ThreadPoolExecutor() as pool:
        list(pool.map(client, [time.monotonic() + seconds] * 6))


def is_serving(port):
    try:
        load(port, 0)
    except ConnectionError:
        return False
    return True


def shares(counts):
    return {name: round(100 * count / counts.total()) for name, count in counts.most_common(5)}


def assert_hottest(counts):
    """A peer also counts some threads that wait."""
    first, *others = shares(counts)
    assert first == HOTTEST[0] and set(HOTTEST[1:]) <= set(others)


@pytest.mark.parametrize("server", [gunicorn, puma])
def test_whole_mixed_stacks_and_the_hottest_functions(harness, server):
    port = free_port()
    pid = harness.start(*server(port)).pid
    wait_until(lambda: len(children(pid)) == 2 and is_serving(port))
    lsprofd = harness.start_snapshot("--pid", pid, "-d", 100, "-F", 997, "--timestamps")
    wait_for_sampling(lsprofd.pid)
    load(port, SECONDS)
    lsprofd.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(lsprofd).where(lambda sample: sample.user)

    # Until the interpreter has been learnt, there are only native frames.
    profile.assert_whole()
    learnt = min(sample.labels["timestamp"] for sample in profile.where(interpreted))
    early = profile.where(lambda sample: sample.labels["timestamp"] < learnt).total
    assert early < profile.total / 2
    mixed = profile.where(lambda sample: sample.is_whole and interpreted(sample))
    print(f"\n{server.__name__}: {mixed.total} of {profile.total} mixed; {early} came too early")
    assert mixed.total > 0.99 * (profile.total - early), profile.commonest()
    working = mixed.where(lambda sample: ruby_label(names(sample)[-1]) in HOTTEST)
    assert len(working.label_values("pid")) == 2 and len(working.label_values("tid")) > 2
    working.assert_share(lambda s: {"application", "Shop#call"} & set(s.user), 1)
    assert not mixed.where(lambda sample: {"[python]", "[ruby]"} & set(sample.user))
    ours = Counter()
    for sample in mixed:
        ours[ruby_label(names(sample)[-1])] += sample.count
    assert_hottest(ours)
    if not PEERS:
        return

    recorder = harness.start(*peer(server, pid), "--duration", SECONDS)
    load(port, SECONDS)
    assert harness.finish(recorder).returncode == 0
    theirs = Counter()
    for stack, count in re.findall(r"^(.*) (\d+)$", (harness.directory / "peer").read_text(), re.M):
        theirs[ruby_label(stack.split(";")[-1]).split(" ")[0]] += int(count)
    print(f"lsprofd finds {shares(ours)}, and its peer {shares(theirs)}")
    assert_hottest(theirs)
