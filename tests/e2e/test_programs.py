"""Debian's own stripped programs, counted from their first instruction. Run with -s for figures."""

import functools
import http.client
import os
import signal
import socket
import subprocess
import time

import pytest

from support import scripts
from support.builder import BUILD, LSPROFD, WORKLOADS
from support.harness import children, free_port, wait_until
from support.node import unknown_node

SERVERS = BUILD / "packages" / "servers"
GO_ROOTS = {f"runtime.{n}" for n in ("goexit", "rt0_go", "mstart", "clone", "mcall", "morestack")}
THREE_SECONDS = 3 * os.sysconf("SC_CLK_TCK")
SQL = """
create table t as select i, md5(i::text) as s from generate_series(1, 300000) i;
create index on t (s);
select count(distinct substr(s, 1, 5)) from t;
select count(*) from t a join t b on a.s = b.s;
"""


def judge(name, profile):
    with_stack = profile.where(lambda sample: sample.user)
    whole = with_stack.where(lambda sample: sample.is_whole)
    print(
        f"\n{name}: {100 * whole.total / with_stack.total:.2f}% of {with_stack.total} whole;",
        f"{profile.total - with_stack.total} without a user stack",
    )
    with_stack.assert_claim(lambda sample: sample.is_whole, 0.999, 2000)
    assert profile.counters["stacks_whole"] == whole.total
    # A program's stacks begin in few places: its own start, the loader's, and those of threads.
    roots = {(s.labels["comm"], s.user[0]) for s in whole if s.user[0] not in GO_ROOTS}
    assert len(roots) <= 5 * len({comm for comm, _ in roots}), roots


def repeated(command):
    """A shell that runs the command until three seconds of CPU time have gone into it."""
    ticks = "$(cut -d ' ' -f 16 /proc/$$/stat)"
    return ["sh", "-ec", f"while [ {ticks} -lt {THREE_SECONDS} ]; do {command}; done"]


COMMANDS = {
    "python3": scripts.python(3),
    "ruby": scripts.ruby(3),
    "xz": repeated("xz -T2 --block-size=1MiB -c /usr/bin/python3 | xz -d >/dev/null"),
    "g++": repeated(f"g++ -O2 -include regex -c {WORKLOADS}/lifecycle.cc -o /dev/null"),
    "openssl": ["openssl", "speed", "-seconds", 1, "-bytes", 4096, "-evp", "aes-128-gcm"]
    + ["sha256", "sha512", "rsa2048", "ecdhp256", "ecdhx25519"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command(harness, name):
    judge(name, harness.snapshot("--", *COMMANDS[name]))


@pytest.mark.alone
def test_rust(harness, build):
    profile = harness.snapshot("--", build.rust(), 3)
    judge("rust", profile)
    profile.assert_share(lambda s: any("count_words" in name for name in s.user), 0.95)


def test_go(harness, build):
    judge("go", harness.snapshot("--", build.go("-ldflags=-s -w"), "mixed", 4))


def test_an_unknown_node_by_frame_pointers(harness):
    profile = harness.snapshot("--", *unknown_node(), *scripts.node(1)[1:])
    profile.through("[jit]").assert_whole(0.95, 500)


def test_node_through_its_calls_into_native_code(harness):
    script = """const hash = require("crypto").createHash("sha512"), bytes = Buffer.alloc(1e5);
        while (process.cpuUsage().user < 1e6) hash.update(bytes);"""
    harness.snapshot("--", "node", "-e", script).assert_whole(0.95, 500)


@pytest.mark.alone
def test_millisecond_commands(harness, build):
    # Until the children have had three seconds, which is enough samples on a machine of any speed.
    loop = f"""until read -a stat </proc/$$/stat; ((stat[15] + stat[16] >= {THREE_SECONDS})); do
        for i in $(seq 100); do /bin/true; ls / >/dev/null; done; done"""
    profile = harness.snapshot("--", build("measure"), "seconds", "bash", "-c", loop)
    judge("short commands", profile)
    expected = float((harness.directory / "seconds").read_text())
    print(f"CPU time is {profile.seconds / expected:.3f} of getrusage's")
    assert profile.seconds == pytest.approx(expected, rel=0.05)
    assert profile.where(comm="ls").through("__libc_start_main").total > 50
    assert profile.counters["table_loads"] < 20


def serve(harness, command, port, load, options=()):
    """Profiles a server from its start until the load has cost it three seconds."""

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def seconds_used(pid):
        with open(f"/proc/{pid}/stat") as stat:
            own = sum(map(int, stat.read().rsplit(")")[-1].split()[11:15])) / os.sysconf(
                "SC_CLK_TCK"
            )
        return own + sum(map(seconds_used, children(pid)))

    lsprofd = harness.start_snapshot(*options, "--", *command)
    wait_until(is_listening)
    server = children(lsprofd.pid)[0]
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        load()
        try:
            if seconds_used(server) > 3:
                break
        except (FileNotFoundError, ProcessLookupError):
            continue
    os.kill(server, signal.SIGTERM)
    return harness.finish_snapshot(lsprofd)


def test_redis(harness):
    port = free_port()
    # Debian's redis-server is a link to this program, which goes by the name that it is called.
    (harness.directory / "redis-server").symlink_to("/usr/bin/redis-check-rdb")
    command = ["./redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    client = ["redis-benchmark", "-h", "127.0.0.1", "-p", port, "-q", "-n", 30000, "-P", 8]
    client += ["-t", "set,get,lpush,lrange_100,sadd"]
    judge("redis-server", serve(harness, command, port, lambda: harness.run(*client)))


@pytest.fixture
def servers(harness):
    """A copy that the user nobody can reach, with the libraries that came with it."""
    subprocess.run(["cp", "-a", SERVERS, harness.directory / "root"], check=True)
    (harness.directory / "root").chmod(0o755)
    libraries = ":".join(map(str, harness.directory.glob("root/usr/lib/*-linux-gnu")))
    return harness.directory / "root", ["env", f"LD_LIBRARY_PATH={libraries}"]


def test_nginx(harness, servers):
    (root, environment), port = servers, free_port()
    (harness.directory / "page.html").write_text(" ".join(str(i * i) for i in range(2000)))
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (harness.directory / "nginx.conf").write_text(f"""
        daemon off; worker_processes 2; pid nginx.pid; events {{}}
        http {{
            access_log off; gzip on; {" ".join(f"{kind}_temp_path temp;" for kind in kinds)}
            server {{ listen 127.0.0.1:{port}; root .; }}
        }}""")

    def load():
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for _ in range(500):
            connection.request("GET", "/page.html", headers={"Accept-Encoding": "gzip"})
            response = connection.getresponse()
            assert response.read() and response.status == 200

    command = [root / "usr/sbin/nginx", "-p", harness.directory, "-c", "nginx.conf", "-e", "stderr"]
    judge("nginx", serve(harness, [*environment, *command], port, load))


def test_postgresql(harness, servers):
    (root, environment), port = servers, free_port()
    programs = max(root.glob("usr/lib/postgresql/*/bin"))
    data = harness.directory / "data"
    data.mkdir()
    os.chown(data, 65534, 65534)
    done = harness.run(
        *environment, programs / "initdb", "-NA", "trust", "-U", "test", data, user=65534
    )
    assert done.returncode == 0, done.stderr
    command = [programs / "postgres", "-D", data, "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]
    client = [programs / "psql", "-h", "127.0.0.1", "-p", port, "-U", "test", "postgres"]

    @functools.cache
    def wait_for_a_lock():
        """PostgreSQL waits for it in epoll, as it does for a client."""
        take = "select pg_advisory_lock(1);\n"
        holder = harness.start(*environment, *client, "-At")
        holder.stdin.write(take)
        holder.stdin.flush()
        holder.stdout.readline()
        waiter = harness.start(*environment, *client, "-Atc", take)
        query = "select pid from pg_stat_activity where wait_event_type = 'Lock'"
        pid = wait_until(lambda: harness.run(*environment, *client, "-Atc", query).stdout.strip())
        assert "sleeping (lock)" in harness.run(LSPROFD, "dump", pid).stdout
        holder.communicate()
        waiter.communicate()

    def load():
        if not harness.run(*environment, *client, "-c", f"begin; {SQL} rollback").returncode:
            wait_for_a_lock()

    judge("postgresql", serve(harness, [*environment, *command], port, load, ["--user", 65534]))
    assert wait_for_a_lock.cache_info().currsize
