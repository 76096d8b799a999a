import subprocess

import pytest

from support import made, profiles
from support.builder import LSPROFD, REPORTER
from support.harness import words


class Reporter:
    def __init__(self, directory):
        self.directory = directory

    def run(self, *arguments, program=REPORTER, **options):
        defaults = {"cwd": self.directory, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(words([program, "report", *arguments]), **defaults | options)

    def __call__(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr
        self.stderr = done.stderr
        return done.stdout

    def write(self, name, *arguments):
        assert self("-o", name, *arguments) == ""
        return self.directory / name

    def refusal(self, status, *arguments, **options):
        done = self.run(*arguments, **options)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        (line,) = done.stderr.splitlines()
        assert line.startswith("lsprofd: ")
        return line

    def made(self, name, samples, **header):
        return made.write(self.directory / name, samples, **header)


@pytest.fixture
def report(tmp_path):
    return Reporter(tmp_path)


@pytest.fixture(scope="session")
def recording(workspace, build, host_can_be_profiled):
    """Of C with inlined calls, then Go with threads and its own profiler, then system calls."""
    path, own = workspace / "recording.pb.gz", workspace / "go.pprof"
    script = f"{build('inlined', '-g')} 0.4; {build.go()} mixed 0.7 {own}"
    script += f"; exec {build('stacks')} system_calls 0.3"
    subprocess.run([LSPROFD, "--timestamps", "-o", path, "--", "sh", "-c", script], check=True)
    profile = profiles.load(path)
    profile.path, profile.go_path = path, own
    return profile


@pytest.fixture(scope="module")
def browser():
    from support.browser import Browser  # `make test` does without Selenium

    with Browser() as browser:
        yield browser
