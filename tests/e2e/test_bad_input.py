"""Each mistake gets one line and the right status, and leaves nothing behind."""

import json
import os
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from support.builder import LSPROFD, ROOT
from support.harness import OWN_NAMESPACE, children, wait_for_sampling, wait_until
from support.service import FULL_LENGTH


def assert_refused(harness, done, status, *phrases, leaving=()):
    assert done.returncode == status, done.stderr
    (line,) = done.stderr.splitlines()
    assert line.startswith("lsprofd: ") and all(phrase in line for phrase in phrases), line
    assert done.stdout == ""
    assert sorted(os.listdir(harness.directory)) == sorted(leaving)


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [
        ("--once --bogus", 2, "unknown option --bogus; see"),
        ("--once --dur 1", 2, "unknown option --dur"),
        ("--once -Z", 2, "unknown option -Z"),
        ("--once=yes", 2, "takes no value"),
        ("--once -d", 2, "--duration needs a value"),
        ("-d soon", 2, "such as 500ms"),
        ("-d 0", 2, "above zero"),
        ("--once -F 0", 2, "whole number"),
        ("--once -p 1,x", 2, "give ids"),
        ("--once -f png", 2, "top, callers, timeline"),
        ("reprot", 2, "did you mean report?"),
        ("-o x.png", 2, "no format makes such a file; end the name in .html (flamegraph), .svg"),
        ("-o x.PNG -- touch ran", 125, "no format makes such a file"),
        ("report -o x.csv.gz", 2, "no format makes such a file"),
        ("--once -l novalue", 2, "KEY=VALUE"),
        ("--once -l __name__=x", 2, "KEY=VALUE"),
        ("--once --cgroup /no/such/group", 2, "no such cgroup"),
        ("--once --memory-limit 1M", 2, "give at least"),
        ("--once --user no-such-user", 2, "no user is called"),
        ("--once --interval 1s", 2, "does not apply"),
        ("--once -a -p 1", 2, "contradicts"),
        ("--once ls", 2, "put -- before a command"),
        ("--once --", 2, "no command"),
        ("--json", 2, "is for check"),
        ("status -F 1", 2, "does not apply to status"),
        ("--protocol jaeger", 2, "give pyroscope, ingest, otlp, otlp-grpc"),
        ("--url http://127.0.0.1:1?a=b", 2, "only the protocol pprof takes a query"),
        ("--listen 9474", 2, "such as 127.0.0.1:9474"),
        ("--listen example.org:80", 2, "give an IP address"),
        ("--retention-size 1", 2, "at least 4K"),
        ("--tenant a/b", 2, "up to 150 letters"),
        ("--username me", 2, "needs a password-file"),
        ("--key-file key", 2, "needs a cert-file"),
        (
            "--url http://127.0.0.1:1 --bearer-token-file none",
            2,
            "cannot read the bearer-token-file none",
        ),
        ("--url http://127.0.0.1:1 --bearer-token-file /etc/passwd", 2, "on one line"),
        ("--url http://127.0.0.1:1 --header-file /dev/zero", 2, "must be a regular file"),
        ("-c none", 2, "cannot read none: No such file"),
        ("-c /dev/zero", 2, "larger than 256K"),
        ("-c none --no-config", 2, "contradicts"),
        ("--state-dir /proc/state", 2, "cannot keep history in /proc/state/history"),
        ("status --state-dir none", 1, "no daemon answers in none"),
        ("--url localhost:4040", 2, "must start with http://"),
        ("--url http://[", 2, "malformed"),
        ("--once -p 4194304", 1, "no process has the id 4194304"),
        ("--once -t 4194304", 1, "no thread has the id"),
        ("check --pid 4194304", 1, "no process has the id"),
        ("-o /no/such/dir/out", 1, "No such file or directory; choose another"),
        ("-o /proc/out", 1, "cannot write /proc/out"),
        ("-o .", 1, "Is a directory"),
        ("-o /dev/full", 1, "No space left on device; free some"),
        ("-o /dev/full -- touch ran", 125, "No space left"),
        ("--bogus -- touch ran", 125, "unknown option"),
        ("-- /no/such/program", 127, "not found"),
        ("-- /etc/passwd", 126, "Permission denied"),
    ],
)
def test_a_mistake(harness, arguments, status, phrase):
    assert_refused(
        harness, harness.run(*OWN_NAMESPACE, LSPROFD, *arguments.split()), status, phrase
    )


def test_a_secret_in_an_argument_is_not_repeated(harness):
    for argument in (
        "--url=http://me:hunter2@127.0.0.1:1",
        "--password=hunter2",
        "--url=http://127.0.0.1:1 --bearer-token-file=hunter2hunter2hunter2",
        "--proxy=http://me:hunter2@127.0.0.1:1",
        "--username=me:hunter2",
    ):
        done = harness.run(*OWN_NAMESPACE, LSPROFD, *argument.split())
        assert done.returncode == 2 and "hunter2" not in done.stderr


def test_without_privileges(harness):
    program = shutil.copy(LSPROFD, harness.directory)
    done = harness.run(program, "--once", user=65534)
    assert_refused(harness, done, 78, "no privileges", "sudo", leaving=["lsprofd"])


def test_with_only_the_two_capabilities(harness, build):
    only = ["setpriv", "--bounding-set=-all,+bpf,+perfmon,+ipc_lock", "--inh-caps=-all"]
    profile = harness.snapshot("--", build("spin"), 0.3, before=only)
    assert "without CAP_SYS_PTRACE" in profile.stderr
    profile.assert_chain("main", "a", "b", "c")


def after_mounting(script):
    return [*OWN_NAMESPACE, "sh", "-ec", f'{script}; exec "$@"', "sh"]


def test_without_btf(harness):
    done = harness.run(*after_mounting("mount -t tmpfs none /sys/kernel/btf"), LSPROFD, "--once")
    assert_refused(harness, done, 78, "no BTF", "CONFIG_DEBUG_INFO_BTF")


def test_with_another_namespaces_proc(harness):
    done = harness.run("unshare", "--pid", "--fork", LSPROFD, "--once")
    assert_refused(harness, done, 78, "--mount-proc")


def test_on_a_kernel_that_can_deadlock(harness, build):
    disguise = [*OWN_NAMESPACE, "env", f"LD_PRELOAD={build('old_kernel', '-shared', '-fPIC')}"]
    done = harness.run(*disguise, LSPROFD, "--once")
    assert_refused(harness, done, 78, "Linux 6.1.27 can deadlock", "--allow-unsafe-kernel")
    assert harness.snapshot(
        "--allow-unsafe-kernel", "--", build("spin"), 0.1, before=disguise
    ).total


def test_a_disk_that_fills_up_keeps_the_old_file(harness):
    script = f"""mount -t tmpfs -o size=64k none disk; echo old >disk/out
        {LSPROFD} -o disk/out -- sh -c 'cat /dev/zero >disk/filler 2>/dev/null' || echo $?
        {LSPROFD} -o disk/out -d 1h || echo $?
        ls -A disk; cat disk/out"""
    (harness.directory / "disk").mkdir()
    done = harness.run(*OWN_NAMESPACE, "sh", "-ec", script)
    assert done.stdout.split() == ["125", "1", "filler", "out", "old"]
    assert [line.count("No space left") for line in done.stderr.splitlines()] == [1, 1]


def bpf_objects(kind):
    tool = subprocess.check_output([ROOT / "scripts/find-bpftool"], text=True).strip()
    return {item["id"] for item in json.loads(subprocess.check_output([tool, "-j", kind, "show"]))}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_lsprofd(harness, build, number):
    lsprofd = harness.start_snapshot("-p", harness.start(build("spin"), 60).pid, "-d", "1h")
    wait_for_sampling(lsprofd.pid)
    details = [
        line.split()
        for path in Path(f"/proc/{lsprofd.pid}/fdinfo").iterdir()
        for line in path.read_text().splitlines()
    ]
    ours = {
        kind: {int(words[1]) for words in details if words[0] == f"{kind}_id:"}
        for kind in ("prog", "map", "link")
    }
    (helper,) = children(lsprofd.pid)
    helpers = [helper, *children(helper)]
    assert all(ids and ids <= bpf_objects(kind) for kind, ids in ours.items())

    lsprofd.send_signal(number)
    harness.finish(lsprofd)
    wait_until(lambda: not any(ids & bpf_objects(kind) for kind, ids in ours.items()))
    wait_until(lambda: not any(os.path.exists(f"/proc/{pid}/exe") for pid in helpers))
    assert len(os.listdir(harness.directory)) == (number == signal.SIGTERM)


def section_range(path, name):
    for line in subprocess.check_output(["readelf", "-SW", path], text=True).splitlines():
        words = line.partition("]")[2].split()
        if words[:1] == [name]:
            return slice(int(words[3], 16), int(words[3], 16) + int(words[4], 16))
    raise LookupError(name)


@pytest.mark.parametrize("damage", ["eh_frame", "symtab", "section table", "cut short"])
def test_a_damaged_file_costs_only_its_own_frames(harness, build, damage):
    path = harness.directory / "damaged"
    data = bytearray(Path(shutil.copy(build("spin"), path)).read_bytes())
    if damage == "section table":
        struct.pack_into("<Q", data, 40, 1 << 62)
    elif damage == "cut short":
        del data[section_range(path, ".symtab").start + 40 :]
    else:
        part = section_range(path, f".{damage}")
        data[part] = b"\xfe" * (part.stop - part.start)
    path.write_bytes(data)
    profile = harness.snapshot("--", "sh", "-c", f"./damaged 0.3; {build('spin')} 0.3")
    profile.where(comm="spin").assert_chain("main", "a", "b", "c")
    samples = profile.where(comm="damaged")
    assert samples.seconds == pytest.approx(0.3, rel=0.3)
    if damage == "eh_frame":
        samples.through("c").assert_share(
            lambda s: not s.is_whole or s.after("main")[:4] == ["main", "a", "b", "c"], 1
        )
    else:
        samples.assert_whole()


def test_code_in_a_file_that_is_no_elf_is_reported_once(harness, build):
    script = (
        f"for i in $(seq {1000 if FULL_LENGTH else 100}); do {build('stacks')} jit 0.004 code; done"
    )
    profile = harness.snapshot("--", "sh", "-c", script)
    assert profile.stderr.count("lsprofd: cannot read") == profile.counters["file_failures"] == 1
    assert "/code: it is not a valid ELF program" in profile.stderr
    assert (
        profile.through("[truncated: file unreadable]").total
        == profile.counters["truncated_file_unreadable"]
        > 100
    )


def test_a_reader_that_runs_out_of_memory_costs_one_file(harness, build):
    script = f"{build('large_code', '-DFUNCTIONS=64000')} wander 0.03; {build('spin')} 0.3"
    profile = harness.snapshot("--helper-memory-limit", "16M", "--", "sh", "-c", script)
    assert "too large for --helper-memory-limit" in profile.stderr
    profile.assert_chain("main", "a", "b", "c")


def test_a_helper_that_is_killed_comes_back(harness, build):
    lsprofd = harness.start_snapshot("--", "sh", "-c", f"read go; {build('spin')} 0.3")
    wait_for_sampling(lsprofd.pid)
    helper = children(lsprofd.pid)[1]
    for pid in [*children(helper), helper]:
        os.kill(pid, signal.SIGKILL)
    print(file=lsprofd.stdin, flush=True)
    harness.finish_snapshot(lsprofd).assert_chain("main", "a", "b", "c")
