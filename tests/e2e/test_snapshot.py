"""What a snapshot writes and prints, and how it ends."""

import fcntl
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import termios
import time
from pathlib import Path

import pytest

from support import profiles
from support.builder import LSPROFD, ROOT
from support.harness import children, wait_for_cpu_time, wait_for_sampling, wait_until

SUMMARY = r"lsprofd: (.+): (\d+) samples, ([\d.]+) CPU seconds, ([\d.]+)% whole stacks, (\d+) lost"


def test_types_labels_and_mappings(harness, build):
    program, before = build("stacks", "-Wl,--build-id"), time.time()
    profile = harness.snapshot("-F", 500, "-l", "env=test", "--", program, "page_faults", 0.5)
    assert profile.types == [("samples", "count")] + [
        (name, "nanoseconds") for name in ("cpu", "cpu_user", "cpu_system")
    ]
    assert (profile.default_type, profile.period_type) == ("cpu", ("cpu", "nanoseconds"))
    assert profile.period == 2_000_000
    assert before < profile.time / 1e9 < time.time() - profile.duration / 1e9
    assert profile.duration > 0.5e9
    for sample in profile:
        assert sample.values["cpu"] == sample.count * profile.period
        assert sample.values["cpu_system" if sample.kernel else "cpu_user"] == sample.values["cpu"]
        assert sample.labels["pid"] == sample.labels["tid"] > 0

    labels = profile.through("touch")[0].labels
    assert labels["comm"] == labels["thread_name"] == "stacks"
    assert (labels["env"], labels["host"]) == ("test", socket.gethostname())
    notes = subprocess.check_output(["readelf", "-n", program], text=True)
    assert profile.mappings[0].path == str(program)
    assert f"Build ID: {profile.mappings[0].build_id}\n" in notes
    assert {f.mapping.path for s in profile for f in s.frames if f.in_kernel} >= {"[kernel]"}


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-fuse-ld=lld"]])
def test_names_and_addresses_agree_with_llvm_symbolizer(harness, build, flags):
    program = build("stacks", *flags)
    profile = harness.snapshot("--", program, "short_calls", 0.5)
    mapping = profile.mappings[0]
    frames = {
        f.address: f.name
        for s in profile
        for f in s.frames
        if f.mapping == mapping and "+0x" not in f.name and not f.name.endswith("@plt")
    }
    assert len(frames) > 8 and all(mapping.start <= address < mapping.limit for address in frames)
    command = ["llvm-symbolizer", "--no-inlines", "--obj", program, *map(hex, frames)]
    assert subprocess.check_output(command, text=True).splitlines()[::3] == list(frames.values())

    segments = subprocess.check_output(["readelf", "-lW", program], text=True)
    offset, address = re.search(r"LOAD +(\w+) (\w+) .* R E", segments).groups()
    assert mapping.start - mapping.offset == int(address, 16) - int(offset, 16)


def test_kernel_names_agree_with_kallsyms(harness, build):
    profile = harness.snapshot("--", build("stacks"), "page_faults", 0.3)
    symbols = {}
    for line in Path("/proc/kallsyms").read_text().splitlines():
        address, _, name, *_ = line.split()
        symbols.setdefault(int(address, 16), set()).add(name)
    frames = {f.address: f.name for s in profile for f in s.frames if f.in_kernel and f.address}
    assert len(frames) > 20
    for address, name in list(frames.items())[:40]:
        assert name in symbols[max(start for start in symbols if start <= address)]


def test_the_table_and_the_summary(harness, build):
    done = harness.run(LSPROFD, "--", build("spin"), 0.5)
    (path,) = harness.directory.iterdir()
    assert re.fullmatch(r"lsprofd-\d{8}-\d{6}\.pb\.gz", path.name)
    assert path.stat().st_mode & 0o777 == 0o600
    profile = profiles.load(path)
    name, samples, seconds, whole, lost = re.fullmatch(
        SUMMARY, done.stderr.splitlines()[-1]
    ).groups()
    assert (name, int(samples), lost, done.stdout) == (path.name, profile.total, "0", "")
    assert float(seconds) == pytest.approx(profile.seconds, abs=0.006) and float(whole) > 98
    assert re.search(rf"100(\.0)?% +spin +\(pid {profile[0].labels['pid']}\)", done.stderr)
    assert re.search(r"FUNCTION\n *\S+s +(9\d|100)(\.\d)?% +\S+s +\S+%  c  \(spin\)\n", done.stderr)


def test_snapshots_side_by_side_keep_their_own_files(harness):
    for process in [harness.start(LSPROFD, "--", "sleep", 0.5) for _ in range(3)]:
        assert harness.finish(process).returncode == 0
    assert len([profiles.load(path) for path in harness.directory.iterdir()]) == 3


def test_folded_on_standard_output(harness, build):
    script = f"echo from the command; exec {build('stacks')} system_calls 0.3"
    done = harness.run(LSPROFD, "-f", "folded", "-o", "-", "--", "sh", "-c", script)
    assert done.stderr.startswith("from the command\n")
    lines = dict(line.rsplit(" ", 1) for line in done.stdout.splitlines())
    assert len(lines) == len(done.stdout.splitlines())
    assert sum(map(int, lines.values())) == int(re.search(SUMMARY, done.stderr)[2])
    hottest = max(lines, key=lambda stack: int(lines[stack]))
    assert re.fullmatch(r"stacks;stacks;_start;.*;main;system_calls;read(;[^;]+_\[k\])+", hottest)


def test_without_kernel_frames_the_time_stays(harness, build):
    profile = harness.snapshot("--no-kernel", "--", build("stacks"), "system_calls", 0.3)
    profile.assert_chain("main", "system_calls", "read")
    assert not profile.through("read").where(lambda sample: sample.kernel)
    assert sum(sample.values["cpu_system"] for sample in profile) > 0.2e9


def test_a_hostile_name_stays_text(harness, build):
    command = ["--", build("processes"), "renamed", 0.2, b"a;b\n\x1b[2J\xff'\"\xe6\x97"]
    inert = "a;b\ufffd\ufffd[2J\ufffd'\"\ufffd\ufffd"
    profile = harness.snapshot(*command)
    assert profile.through("leaf").label_values("comm") == {inert}
    assert inert in profile.stderr and "\x1b" not in profile.stderr
    harness.run(LSPROFD, "-o", "out.folded", *command)
    folded = inert.replace(";", ":")
    assert f"\n{folded};{folded};_start;" in "\n" + (harness.directory / "out.folded").read_text()


def test_a_sleeping_process_gives_a_valid_empty_profile(harness):
    sleeper = harness.start("sleep", 60)
    wait_until(lambda: "nanosleep" in Path(f"/proc/{sleeper.pid}/wchan").read_text())
    profile = harness.snapshot("-p", sleeper.pid, "-d", "100ms")
    assert profile.total == 0 and ": 0 samples, 0.00 CPU seconds, 0 lost" in profile.stderr
    assert f"sleep (pid {sleeper.pid}) matched, but was asleep" in profile.stderr


@pytest.mark.parametrize(
    ("selection", "phrase"),
    [
        ("--comm slepe --unit ngnix", "no process matches --comm slepe or --unit ngnix;"),
        ("--comm sleep --exclude-exe sleep", "matches --comm sleep without being excluded"),
        ("--service sleep", "sleep (pid 2) matched, but was asleep"),
    ],
)
def test_a_selection_without_samples_says_whether_it_matched(harness, selection, phrase):
    setup = "sleep 60 & until grep -q nanosleep /proc/$!/wchan; do :; done"
    profile = harness.snapshot_in_namespace(setup, *selection.split(), "-d", "50ms")
    assert phrase in profile.stderr and "% whole" not in profile.stderr


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill -USR1 $$", -signal.SIGUSR1)]
)
def test_the_commands_status_becomes_ours(harness, script, status):
    assert harness.run(LSPROFD, "-o", "out.pb.gz", "--", "sh", "-c", script).returncode == status
    profiles.load(harness.directory / "out.pb.gz")


def test_the_command_starts_as_it_would_without_us(harness):
    probe = ["sh", "-c", "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; ulimit -n"]
    assert harness.snapshot("--", *probe).stdout == harness.run(*probe).stdout


@pytest.mark.parametrize("way", ["-o -", "-o /dev/fd/7 7>&1 >&2"])
def test_a_duration_ends_the_profile_and_its_pipe_and_not_the_command(harness, way):
    script = f"exec {LSPROFD} -d 0.1 {way} -- sh -c 'read go; echo survived'"
    lsprofd = harness.start("sh", "-c", script, text=False)
    received = harness.run("timeout", 20, "cat", stdin=lsprofd.stdout, text=False)
    assert received.returncode == 0 and profiles.Profile(received.stdout).duration < 1e9
    assert lsprofd.poll() is None
    done = harness.finish(lsprofd)
    assert done.returncode == 0 and b"survived\n" in done.stderr
    assert b"lsprofd exits when sh does" in done.stderr


def test_a_command_that_daemonises_is_pointed_out(harness):
    script = (
        "setsid sh -c 'echo $$ >pid; exec sleep 60' <&- >&- 2>&- & until [ -s pid ]; do :; done"
    )
    profile = harness.snapshot("--", "sh", "-c", script)
    pid = int((harness.directory / "pid").read_text())
    os.kill(pid, signal.SIGKILL)
    assert re.search(rf"ended when sh exited, and \w+ \(pid {pid}\) still runs", profile.stderr)


@pytest.mark.parametrize(
    "script", ["rm -r out; mkdir -p out/in", "rm -r out", "mv out old; mkdir -p out/in"]
)
def test_the_command_may_replace_the_folder_of_the_output(harness, script):
    (harness.directory / "out/in").mkdir(parents=True)
    done = harness.run(LSPROFD, "-o", "out/in/p.pb.gz", "--", "sh", "-c", script)
    assert done.returncode == 0 and "still run" not in done.stderr, done.stderr
    (path,) = harness.directory.glob("*/in/*")
    assert path == harness.directory / "out/in/p.pb.gz" and profiles.load(path).duration


def test_a_replaced_folder_is_written_only_with_the_owners_rights(harness):
    (harness.directory / "home/out").mkdir(parents=True)
    (harness.directory / "roots").mkdir()
    os.chown(harness.directory / "home", 65534, 65534)
    command = "sh", "-c", "rmdir home/out; ln -s ../roots home/out"
    done = harness.run(LSPROFD, "--user", "nobody", "-o", "home/out/p.pb.gz", "--", *command)
    assert done.returncode == 0 and not os.listdir(harness.directory / "roots"), done.stderr
    kept = re.search(r"^lsprofd: (/tmp/\S+): \d+ samples", done.stderr, re.M)[1]
    assert profiles.load(Path(shutil.move(kept, harness.directory))).duration


@pytest.mark.parametrize(("trap", "status"), [("-", -signal.SIGQUIT), ("'$0 0.1; exit 3'", 3)])
def test_the_terminals_quit_key_goes_to_the_command(harness, build, trap, status):
    ours, theirs = pty.openpty()
    script = f"ulimit -c 0; trap {trap} QUIT; echo ready; read never"
    lsprofd = harness.start(
        *[LSPROFD, "-o", "out.pb.gz", "--", "sh", "-c", script, build("spin")],
        stdin=theirs,
        preexec_fn=lambda: (
            fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            signal.signal(signal.SIGQUIT, signal.SIG_DFL),
        ),
    )
    assert lsprofd.stdout.readline() == "ready\n"
    os.write(ours, b"\x1c")
    assert harness.finish(lsprofd).returncode == status
    os.close(ours), os.close(theirs)
    after = profiles.load(harness.directory / "out.pb.gz").where(comm="spin")
    assert (after.seconds > 0.05) == (status == 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGQUIT, signal.SIGTERM])
def test_a_signal_ends_a_snapshot_early_and_keeps_it(harness, build, number):
    pid = harness.start(build("spin"), 60).pid
    lsprofd = harness.start_snapshot("-p", pid, "-F", 997, "-d", "1h")
    wait_for_sampling(lsprofd.pid)
    wait_for_cpu_time(pid, 0.15)
    lsprofd.send_signal(number)
    harness.finish_snapshot(lsprofd).assert_chain("main", "a", "b", "c", at_least_samples=50)


def test_the_command_outlives_a_signal_to_us(harness, build):
    lsprofd = harness.start_snapshot("--", build("spin"), 60)
    wait_for_sampling(lsprofd.pid)
    command = children(lsprofd.pid)[0]
    wait_for_cpu_time(command, 0.15)
    lsprofd.terminate()
    assert lsprofd.wait(30) == -signal.SIGTERM
    assert Path(f"/proc/{command}/stat").read_text().split()[2] == "R"
    os.kill(command, signal.SIGKILL)
    assert profiles.load(lsprofd.output).total > 50


@pytest.mark.parametrize(
    "how", [["env", "SUDO_UID=65534", "SUDO_GID=65534", LSPROFD], [LSPROFD, "--user", "nobody"]]
)
def test_the_user_runs_the_command_and_owns_the_file(harness, how):
    done = harness.run(
        *how, "-o", "out.pb.gz", "--", "sh", "-c", "id -u; id -G; grep CapEff /proc/self/status"
    )
    assert done.stdout.split() == ["65534", "65534", "CapEff:", "0" * 16]
    assert (harness.directory / "out.pb.gz").stat().st_uid == 65534


def test_a_terminal_gets_progress_and_never_binary_data(harness, build):
    pid = harness.start(build("spin"), 60).pid
    ours, theirs = pty.openpty()
    refused = harness.run(LSPROFD, "-p", pid, "-o", "-", stdout=theirs)
    assert refused.returncode == 2 and "terminal" in refused.stderr
    assert harness.run(LSPROFD, "-p", pid, "-d", 1.5, stderr=theirs).returncode == 0
    os.close(theirs)
    assert re.search(rb"\r\x1b\[Klsprofd: 1 of 1.5 s, \d+ samples", os.read(ours, 4000))
    os.close(ours)


def test_a_link_and_a_pipe_stay_what_they_are(harness):
    (harness.directory / "target").write_text("old")
    (harness.directory / "link").symlink_to("target")
    harness.run(LSPROFD, "-o", "link", "--", "true")
    assert (harness.directory / "link").is_symlink()
    profiles.load(harness.directory / "target")

    (harness.directory / "target").unlink()
    assert harness.run(LSPROFD, "-o", "link", "--", "/no/such/program").returncode == 127
    assert os.listdir(harness.directory) == ["link"]
    harness.run(LSPROFD, "-o", "link", "--", "true")
    assert (harness.directory / "link").is_symlink()
    profiles.load(harness.directory / "target")

    os.mkfifo(harness.directory / "pipe")
    reader = harness.start("sh", "-c", "cat pipe >copy")
    assert harness.run(LSPROFD, "-o", "pipe", "--", "true").returncode == reader.wait(10) == 0
    profiles.load(harness.directory / "copy")


@pytest.mark.alone
def test_make_snapshot_and_make_install(harness, build):
    make = ["env", "-u", "MAKEFLAGS", "make", "-s", "-C", ROOT]
    done = harness.run(*make, "snapshot", f"ARGS=-f folded -o - -- {build('spin')} 0.2")
    assert done.returncode == 0 and ";main;a;b;c " in done.stdout
    harness.run(*make, "install", f"DESTDIR={harness.directory}", "PREFIX=/opt/x")
    installed = shutil.which("lsprofd", path=harness.directory / "opt/x/bin")
    assert harness.run(installed, "--version").stdout.startswith("lsprofd ")
