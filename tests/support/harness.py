"""Runs lsprofd, and only ever on processes that the tests have started."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

from support import profiles
from support.builder import LSPROFD

# In there, "the whole host" is the test's own processes, and they all end with the first.
OWN_NAMESPACE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]


def words(arguments):
    return [word if isinstance(word, bytes) else str(word) for word in arguments]


def shell(*arguments):
    return shlex.join(words(arguments))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def descriptors(pid):
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(link))
    return found


def children(pid):
    """A process or thread may end at any point of the look, and then has none."""
    found, gone = [], (FileNotFoundError, ProcessLookupError)
    with contextlib.suppress(*gone):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(*gone):
                found += map(int, (thread / "children").read_text().split())
    return found


def family(pid):
    return [pid, *(member for child in children(pid) for member in family(child))]


def kibibytes(pid, field):
    """0 for a process that is exiting."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def wait_for_sampling(pid):
    """lsprofd first waits on its epoll descriptor when its timers run."""
    wait_until(lambda: "anon_inode:[perf_event]" in descriptors(pid))
    wait_until(lambda: re.search("epoll|ep_poll", Path(f"/proc/{pid}/wchan").read_text()))


def wait_for_cpu_time(pid, seconds):
    """Waits until the process has used that much more, however busy the machine is."""

    def used():
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
        return sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK")

    wanted = used() + seconds
    wait_until(lambda: used() >= wanted, 60)


def cgroup_mount(controller):
    """Where the hierarchy with this controller is mounted, if it is. "" is the unified one."""
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, path, kind, options, *_ = line.split()
        if (kind == "cgroup" and controller in options.split(",")) or (
            kind == "cgroup2" and not controller
        ):
            return Path(path)
    return None


def own_cgroup(controller):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(",") and cgroup_mount(controller):
            return cgroup_mount(controller) / path.lstrip("/")
    return None


def counters(text):
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", text, re.M)}


class Harness:
    def __init__(self, directory):
        self.directory, self.started, self.outputs = directory, [], 0
        # Each test starts with an empty cache, and leaves the machine's alone.
        self.cache_home = directory.with_name(directory.name + "-cache")
        self.cache_home.mkdir(mode=0o755, exist_ok=True)

    def start(self, *arguments, **options):
        defaults = {"cwd": self.directory, "text": True, "stdin": subprocess.PIPE}
        defaults |= {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options["env"] = {**options.get("env", os.environ), "XDG_CACHE_HOME": str(self.cache_home)}
        process = subprocess.Popen(words(arguments), start_new_session=True, **defaults | options)
        self.started.append(process)
        return process

    def finish(self, process, seconds=120):
        stdout, stderr = process.communicate(timeout=seconds)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def start_snapshot(self, *arguments, before=(), program=LSPROFD):
        self.outputs += 1
        path = self.directory / f"{self.outputs}.pb.gz"
        process = self.start(*before, program, "--stats", "-o", path, *arguments)
        process.output = path
        return process

    def finish_snapshot(self, process):
        done = self.finish(process)
        assert done.returncode == 0, done.stderr
        profile = profiles.load(process.output)
        profile.stdout, profile.stderr = done.stdout, done.stderr
        profile.counters, profile.path = counters(done.stderr), process.output
        return profile

    def snapshot(self, *arguments, **options):
        return self.finish_snapshot(self.start_snapshot(*arguments, **options))

    def snapshot_in_namespace(self, setup, *arguments):
        """Runs a shell script first, whose background jobs are the host that lsprofd meets."""
        script = f'{setup}\nexec "$@"'
        return self.snapshot(*arguments, before=[*OWN_NAMESPACE, "sh", "-ec", script, "sh"])

    def close(self):
        for process in self.started:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
