"""Each way of choosing what to profile. Every test has two busy programs, and wants one."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from support.harness import (
    OWN_NAMESPACE,
    cgroup_mount,
    children,
    own_cgroup,
    shell,
    wait_for_sampling,
    wait_until,
)

SAMPLING = ["-F", 997, "-d", 0.8]


@pytest.fixture
def programs(harness, build):
    for name in ("wanted", "other"):
        shutil.copy(build("spin"), harness.directory / name)


def busy(profile):
    return profile.through("c").label_values("comm")


def test_the_host_is_the_pid_namespace(harness, build, programs):
    harness.start(build("spin"), 60)
    setup = "./wanted 60 & echo $!; unshare --pid --fork ./other 60 & sleep 0.1"
    profile = harness.snapshot_in_namespace(setup, *SAMPLING)
    assert busy(profile) == {"wanted", "other"}
    assert profile.where(comm="wanted").label_values("pid") == {int(profile.stdout)}
    assert 2 < profile.where(comm="other")[0].labels["pid"] < 10
    profile.assert_chain("main", "a", "b", "c")


@pytest.mark.parametrize(
    "selection",
    [
        ["--comm", "want*"],
        ["--exe", "*/wanted"],
        ["--exe", "wanted"],
        ["--service", "wan?ed"],
        ["--exclude-comm", "other"],
        ["--exclude-exe", "*/other"],
        ["--exclude-service", "other"],
        ["--comm", "wanted", "--comm", "other", "--exclude-exe", "oth*"],
        ["--pid", "2,3", "--exclude-comm", "other"],
    ],
    ids=" ".join,
)
def test_by_name(harness, programs, selection):
    profile = harness.snapshot_in_namespace("./wanted 60 & ./other 60 &", *selection, *SAMPLING)
    assert busy(profile) == {"wanted"}
    profile.assert_chain("main", "a", "b", "c")


@pytest.mark.alone
def test_the_kernel_side_learns_to_skip_what_is_not_wanted(harness, programs):
    profile = harness.snapshot_in_namespace("./other 60 &", "--comm", "wanted", "-F", 997, "-d", 1)
    assert profile.total == 0
    assert 0 < profile.counters["kernel_samples"] < 300


def test_choices_add_up(harness, programs):
    profile = harness.snapshot_in_namespace(
        "./wanted 60 & ./other 60 &", "-p", 2, "--comm", "other", *SAMPLING
    )
    assert busy(profile) == {"wanted", "other"}


@pytest.mark.parametrize(
    "selection", [["--pid", 2], ["--comm", "parent"], ["--exe", "parent"]], ids=str
)
def test_children_present_and_future(harness, programs, selection):
    shutil.copy("/bin/dash", harness.directory / "parent")
    shutil.copy(harness.directory / "wanted", harness.directory / "later")
    parent = "./wanted 60 & sleep 1; sh -c './later 60; true'; wait"
    setup = f"{shell('./parent', '-c', parent)} & ./other 60 & sleep 0.2"
    profile = harness.snapshot_in_namespace(setup, *selection, "-F", 499, "-d", 2)
    assert busy(profile) == {"wanted", "later"}


def test_a_child_whose_fork_record_is_lost(harness, build, programs):
    shutil.copy("/bin/dash", harness.directory / "parent")
    flood = shell(build("processes"), "many_mappings", 0, 30000)
    # lsprofd is process 1, which only a signal from outside can stop.
    script = f"read go <&3; {flood} >/dev/null; ./wanted 60 & echo; wait"
    parent = shell("taskset", "-c", min(os.sched_getaffinity(0)), "./parent", "-c", script)
    before = [*OWN_NAMESPACE, "sh", "-c", f'exec 3<&0; {parent} & sleep 0.1; exec "$@"', "sh"]
    outer = harness.start_snapshot("--comm", "parent", "-F", 499, "-d", 60, before=before)
    (lsprofd,) = wait_until(lambda: children(outer.pid))
    wait_for_sampling(lsprofd)
    os.kill(lsprofd, signal.SIGSTOP)
    print(file=outer.stdin, flush=True)
    outer.stdout.readline()
    os.kill(lsprofd, signal.SIGCONT)
    time.sleep(2)
    os.kill(lsprofd, signal.SIGINT)
    assert busy(harness.finish_snapshot(outer)) == {"wanted"}


def test_by_process_and_by_thread(harness, build):
    harness.start(build("spin"), 60)
    process = harness.start(build("processes"), "two_threads", 60)
    worker = int(process.stdout.readline())
    assert harness.snapshot("-p", process.pid, *SAMPLING).label_values("tid") == {
        process.pid,
        worker,
    }
    profile = harness.snapshot("-t", worker, *SAMPLING)
    assert profile.label_values("tid") == {worker} and profile.label_values("pid") == {process.pid}
    assert profile.label_values("comm") == {"processes"}
    assert profile.label_values("thread_name") == {"worker"}


def test_with_a_selection_the_command_is_only_the_timer(harness, programs):
    wanted = harness.start("./wanted", 60)
    assert busy(harness.snapshot("-p", wanted.pid, "--", "./other", 0.5)) == {"wanted"}
    profile = harness.snapshot_in_namespace("./wanted 60 &", "--all", "--", "./other", 0.5)
    assert busy(profile) == {"wanted", "other"}


@pytest.fixture(
    params=[name for name in ("", "pids") if own_cgroup(name)],
    ids=lambda name: "v1" if name else "v2",
)
def cgroups(request, harness):
    """In each kind of hierarchy that this machine mounts. The guests have each kind alone."""
    mount = cgroup_mount(request.param)
    top = own_cgroup(request.param) / f"lsprofd-test-{os.getpid()}"
    for name in ("api@3.service", "other.service"):
        (top / name).mkdir(parents=True)
    yield mount, top
    harness.close()
    for directory, _, _ in os.walk(top, topdown=False):
        wait_until(lambda d=directory: not Path(d, "cgroup.procs").read_text())
        os.rmdir(directory)


def in_cgroup(directory, command):
    return shell(
        "sh", "-ec", f"mkdir -p {directory}; echo $$ >{directory}/cgroup.procs; exec {command}"
    )


@pytest.mark.parametrize(
    "selection",
    [
        "--cgroup {top}/api@3.service",
        "--cgroup /{path}/api@3.service",
        "--unit api@3.service",
        "--unit api@*",
        "--service api",
        "--exclude-unit other",
        "--cgroup {top} --exclude-cgroup {top}/other.service",
    ],
)
def test_by_cgroup(harness, programs, cgroups, selection):
    mount, top = cgroups
    setup = f"{in_cgroup(top / 'other.service', './other 60')} & sleep 0.1;"
    # This cgroup does not exist yet when lsprofd starts.
    setup += f"(sleep 0.5; {in_cgroup(top / 'api@3.service/later', './wanted 60')}) &"
    options = selection.format(top=top, path=top.relative_to(mount)).split()
    profile = harness.snapshot_in_namespace(setup, *options, "-F", 499, "-d", 1)
    assert busy(profile) == {"wanted"}
    assert profile.through("c").label_values("unit") == {"api@3.service"}
    assert profile.through("c").label_values("service_name") == {"api"}


def test_a_unit_that_only_sleeps_has_its_wall_time(harness, cgroups):
    units = (cgroups[1] / name for name in ("api@3.service", "other.service"))
    setup = "".join(f"{in_cgroup(unit, 'sleep 60')} & " for unit in units) + "sleep 0.3"
    profile = harness.snapshot_in_namespace(
        setup, "--profile", "wall", "-d", 0.5, "--unit", "api@*"
    )
    assert profile.label_values("unit") == {"api@3.service"}
    assert profile.sum("wall_idle") == pytest.approx(profile.duration, rel=0.05)


def test_a_short_process_has_its_containers_id(harness, programs, cgroups):
    container = "f" * 63 + "0"
    command = in_cgroup(cgroups[1] / f"docker-{container}.scope", "./wanted 0.01")
    samples = harness.snapshot("--", "sh", "-c", command).through("c")
    assert samples.label_values("container_id") == {container}
    assert samples.label_values("service_name") == {"wanted"}


def test_inside_a_container_with_its_own_cgroup_root_and_clock(harness, programs, cgroups):
    mount, top = cgroups
    kind = "cgroup2" if (mount / "cgroup.controllers").exists() else "cgroup -o pids"
    inside = f"mkdir view; mount -t {kind} none view; ./other 60 &"
    inside += f'{in_cgroup("view/inner", "./wanted 60")} & sleep 0.2; exec "$@"'
    enter = ["sh", "-ec", f'echo $$ >{top}/cgroup.procs; exec "$@"', "sh"]
    container = [
        *OWN_NAMESPACE,
        "--cgroup",
        "--time",
        "--monotonic",
        86400,
        "sh",
        "-ec",
        inside,
        "sh",
    ]
    started = time.monotonic()
    profile = harness.snapshot("--cgroup", "/inner", *SAMPLING, before=enter + container)
    assert busy(profile) == {"wanted"}
    profile.assert_chain("main", "a", "b", "c")
    assert time.monotonic() - started < 15
