"""The costliest load that a host can put on the daemon, with the CPU time that it took."""

import os
import shutil

from support.harness import shell

FRAMES = 3000


class Storm:
    """A fork storm, new binaries and deep stacks at once. It waits for start()."""

    def __init__(self, harness, build, seconds, binaries):
        for number in range(binaries):
            shutil.copy(build("spin"), harness.directory / f"p{number}")
        each = seconds / binaries / 3
        script = f"""
            read go
            {shell(build("stacks"), "recursion", 1e6, FRAMES)} & deep=$!
            (trap exit TERM; while :; do /bin/true; done) & forks=$!
            (trap exit TERM; while :; do for p in ./p[0-9]*; do $p {each}; done; done) & new=$!
            sleep {seconds}; kill $deep $forks $new; wait
        """
        self.process = harness.start("sh", "-c", script, stdout=None, stderr=None)
        self.pid, self.seconds = self.process.pid, None

    def start(self):
        print(file=self.process.stdin, flush=True)

    def has_ended(self):
        """From then on, `seconds` is its CPU time by getrusage()."""
        if self.seconds is None:
            pid, status, usage = os.wait4(self.pid, os.WNOHANG)
            if pid:
                self.process.returncode, self.seconds = status, usage.ru_utime + usage.ru_stime
        return self.seconds is not None
