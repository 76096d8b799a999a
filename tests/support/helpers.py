"""Looks at lsprofd's helper processes, and makes trouble for them."""

import contextlib
import os
import signal
from pathlib import Path

from support.harness import cgroup_mount, family, kibibytes, own_cgroup, wait_until


def stat(pid):
    """The name, and the fields of /proc/PID/stat from the state on. Empty if it has gone."""
    with contextlib.suppress(OSError):
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
        return name.partition("(")[2], rest.split()
    return "", []


def schedstat(pid):
    return Path(f"/proc/{pid}/schedstat").read_text().split()


def named(lsprofd, *names):
    return [pid for pid in family(lsprofd) if stat(pid)[0] in names]


def reader_of(lsprofd, path):
    for pid in named(lsprofd, "lsprofd-reader"):
        with contextlib.suppress(OSError):
            if str(path) in Path(f"/proc/{pid}/maps").read_text():
                return pid
    return None


def decoder_of(lsprofd, path):
    """The reader of a large file, once it is well into the code without CFI."""
    pid = reader_of(lsprofd, path)
    return pid if pid and resident_kibibytes(pid) > 20000 else None


def readers_seconds(lsprofd):
    """The CPU time of the readers that have ended, by the kernel's account."""
    (helper,) = named(lsprofd, "lsprofd-helper")
    return sum(map(int, stat(helper)[1][13:15])) / os.sysconf("SC_CLK_TCK")


def kill(pid, number=signal.SIGKILL):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


@contextlib.contextmanager
def cpu_quota(lsprofd, percent):
    """Holds a process and its descendants to that share of one CPU, in the cgroup that it gives."""
    home = own_cgroup("cpu")
    file, limited, free = "cpu.cfs_quota_us", f"{1000 * percent}", "-1"
    if not home:
        # In the unified hierarchy, only the root may have both processes and such children.
        home = own_cgroup("")
        file, limited, free = "cpu.max", f"{1000 * percent} 100000", "max"
    group = (home if file != "cpu.max" else cgroup_mount("")) / f"lsprofd-quota-{lsprofd}"
    group.mkdir()
    try:
        (group / file).write_text(limited)
        move(family(lsprofd), group)
        yield group
    finally:
        (group / file).write_text(free)
        while members := (group / "cgroup.procs").read_text().split():
            move(members, home)
        wait_until(lambda: removed(group))


def move(pids, group):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            (group / "cgroup.procs").write_text(str(pid))


def removed(group):
    with contextlib.suppress(OSError):
        group.rmdir()
    return not group.exists()


def resident_kibibytes(pid):
    with contextlib.suppress(OSError):
        return kibibytes(pid, "RssAnon")
    return 0
