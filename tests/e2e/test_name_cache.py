"""The cache of names, and what a file that is hard to read can cost."""

import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support.builder import BUILD, LSPROFD, WORKLOADS
from support.daemon import start_daemon, stop, wait_for_windows
from support.harness import counters, family, wait_for_cpu_time, wait_until
from support.inlined import assert_lines
from support.symbolizers import output

CHAIN = ["main", "a", "b", "c"]


@pytest.fixture
def steady(harness, build):
    """The options that choose a process whose samples soon fall on no new address."""
    return ["--no-kernel", "-p", harness.start(build("steady", "-g")).pid]


def test_a_window_with_no_new_address_reads_no_file(harness, backend, steady):
    reads = []
    for windows in (2, 12):
        shutil.rmtree(harness.directory / "state", ignore_errors=True)
        daemon = start_daemon(harness, backend.url, "--interval", 0.3, *steady)
        wait_for_windows(backend, windows)
        counted = counters(stop(harness, daemon))
        reads.append([counted[name] for name in ("name_reads", "file_opens", "table_loads")])
    assert reads[0] == reads[1] and all(reads[0])


def cached_run(harness, steady, *options):
    profile = harness.snapshot("--state-dir", "state", "-d", 0.3, *options, *steady)
    assert profile.frames("main")[0].line == 5
    return profile.counters


def test_names_outlast_a_restart(harness, steady):
    assert cached_run(harness, steady)["name_reads"] > 0
    again = cached_run(harness, steady)
    assert again["name_reads"] == 0 and again["names_from_disk"] > 0
    assert cached_run(harness, steady, "--demangle", "full")["names_from_disk"] == 0
    assert (harness.directory / "state/cache").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-3],
        lambda data: data.replace(b"main", b"evil"),
        lambda data: data.replace(b"lsprofd names 2", b"lsprofd names 0"),
        lambda data: b"",
    ],
    ids=["torn", "changed", "other version", "empty"],
)
def test_a_bad_cache_file_is_rebuilt(harness, steady, damage):
    cached_run(harness, steady)
    for path in harness.directory.glob("state/cache/*.names"):
        path.write_bytes(damage(path.read_bytes()))
    assert cached_run(harness, steady)["name_reads"] > 0
    assert cached_run(harness, steady)["name_reads"] == 0


@pytest.mark.parametrize(
    "program", [LSPROFD, BUILD / "sanitized/lsprofd-unconfined"], ids=["plain", "sanitized"]
)
def test_sections_are_decompressed_for_good_at_the_second_read(harness, build, backend, program):
    def run():
        """Returns the file of the workload's sections."""
        for path in harness.directory.glob("state/cache/*.names"):
            path.unlink()
        workload = harness.start(binary)
        options = ["--interval", 0.3, "--no-kernel", "-p", workload.pid]
        daemon = start_daemon(harness, backend.url, *options, program=program)
        for function, line in (("early", 13), ("late", 19)):
            backend.requests.clear()
            frames = wait_until(
                lambda f=function: [x for s in backend.series() for x in s.frames(f)]
            )
            assert frames[0].start_line == line
            workload.send_signal(signal.SIGUSR1)
        stop(harness, daemon)
        workload.kill()
        (path,) = harness.directory.glob(f"state/cache/*-{binary.stat().st_ino:x}-*.unpacked")
        return path

    binary = build("phases", "-g", "-gz")
    path = run()
    right, written = path.read_bytes(), path.stat().st_mtime_ns
    assert b"late_note" in right and run().stat().st_mtime_ns == written
    for damaged in (right.replace(b"late", b"evil"), right[: len(right) // 2], b""):
        path.write_bytes(damaged)
        assert run().read_bytes() == right


def test_the_sections_of_a_debug_file_are_kept_from_the_first_read(harness, build):
    program = harness.directory / "spin"
    built = build("spin", "-g")
    output("objcopy", "--only-keep-debug", "--compress-debug-sections", built, f"{program}.debug")
    output("objcopy", "--strip-debug", f"--add-gnu-debuglink={program}.debug", built, program)
    assert harness.snapshot("--", program, 0.1).frames("main")[0].line
    assert list(harness.cache_home.glob(f"lsprofd/*-{program.stat().st_ino:x}-*.unpacked"))


def test_kernel_names_are_kept_without_the_kernels_place(harness, build):
    def run():
        profile = harness.snapshot("--", build("stacks"), "page_faults", 0.1)
        return {f.address: f.name for s in profile for f in s.frames if f.in_kernel and f.address}

    first = run()
    (path,) = harness.cache_home.glob("lsprofd/*.kernel")
    stored, written = path.read_bytes(), path.stat().st_mtime_ns
    start = re.search(r"(\w+) T _stext\n", Path("/proc/kallsyms").read_text())[1]
    assert bytes.fromhex(start)[::-1] not in stored and path.stat().st_mode & 0o777 == 0o600
    second = run()
    shared = first.keys() & second.keys()
    assert len(shared) > 3 and all(first[address] == second[address] for address in shared)
    assert path.stat().st_mtime_ns == written
    path.write_bytes(stored[:-3])
    assert run() and path.read_bytes() == stored


def test_a_new_build_at_the_same_path_gets_its_own_names(harness, build):
    for leaf in ("old_leaf", "new_leaf"):
        program = harness.directory / "spin"
        shutil.copy(build("spin", f"-DLEAF={leaf}", "-Wl,--build-id=0xabcd"), program)
        harness.snapshot("--state-dir", "state", "--", program, 0.2).assert_chain("b", leaf)


def test_the_cache_keeps_to_its_size(harness, steady):
    cached_run(harness, steady, "--cache-size", "1M")
    folder = harness.directory / "state/cache"
    for number in range(50):
        (folder / f"{number}.names").write_bytes(bytes(100_000))
        os.utime(folder / f"{number}.names", (number, number))
    cached_run(harness, steady, "--cache-size", "1M", "--demangle", "none")
    assert sum(path.stat().st_size for path in folder.iterdir()) < 1 << 20
    assert (folder / "49.names").exists() and cached_run(harness, steady)["name_reads"] == 0


@pytest.mark.parametrize("fault", ["a file", "open to all", "full"])
def test_a_cache_that_cannot_be_used_costs_one_line(harness, build, fault):
    script = {
        "a file": "touch state",
        "open to all": "mkdir -p state/cache; chmod 777 state/cache",
        "full": "mkdir state; mount -t tmpfs -o size=4k none state; echo >state/filler",
    }[fault]
    before = ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]
    command = ["--state-dir", "state", "--", build("inlined", "-g"), 0.2]
    profile = harness.snapshot(*command, before=before)
    assert_lines(profile)
    assert profile.stderr.count("state/cache") == 1


def test_under_the_sanitizers(harness, build):
    program = BUILD / "sanitized/lsprofd-unconfined"
    for _ in range(2):
        command = ["--state-dir", "state", "--", build("inlined", "-g"), 0.2]
        assert_lines(harness.snapshot(*command, program=program))


def busy_reader(pid):
    for member in family(pid):
        with contextlib.suppress(OSError):
            name, rest = Path(f"/proc/{member}/stat").read_text().split(") ")
            if name.endswith("lsprofd-reader") and int(rest.split()[11]) > 30:
                return member
    return None


def assert_only_its_dwarf_is_lost(profile, program):
    profile.where(comm="spin").assert_chain(*CHAIN)
    assert_lines(profile)
    assert len(re.findall(rf"cannot read the debug information of {program}:", profile.stderr)) == 1
    assert profile.counters["file_failures"] == 1


@pytest.fixture
def slow(build):
    return build("spin", WORKLOADS / "slow_dwarf.S")


@pytest.mark.parametrize("fault", ["hang", "crash"])
def test_a_reader_that_fails_costs_the_dwarf_of_one_file(harness, build, slow, fault):
    script = f"{slow} 0.2; {slow} 0.2; {build('inlined', '-g')} 0.2"
    snapshot = harness.start_snapshot("--", "sh", "-c", script)
    reader = wait_until(lambda: busy_reader(snapshot.pid))
    status = Path(f"/proc/{reader}/status").read_text()
    assert re.search(r"Uid:\t65534.*CapPrm:\t0+\n.*Seccomp:\t2", status, re.S)
    for fd in Path(f"/proc/{reader}/fd").iterdir():
        if not os.readlink(fd).startswith(("socket:", "/dev/null")):
            # The mode of the link is that of the descriptor.
            assert fd.read_bytes() == slow.read_bytes() and not fd.lstat().st_mode & 0o200
    if fault == "crash":
        # The first death gets a second try.
        os.kill(reader, signal.SIGSEGV)
        wait_until(lambda: busy_reader(snapshot.pid) not in (None, reader))
        os.kill(busy_reader(snapshot.pid), signal.SIGSEGV)
    profile = harness.finish_snapshot(snapshot)
    assert_only_its_dwarf_is_lost(profile, slow)
    assert {"hang": "timed out", "crash": "killed or has crashed"}[fault] in profile.stderr


def test_dwarf_that_outgrows_the_helper(harness, build):
    program, padding = harness.directory / "spin", harness.directory / "padding"
    padding.write_bytes(b"".join(b"%d\0" % (n // 50) for n in range(6_000_000)))
    output("objcopy", f"--update-section=.debug_str={padding}", build("spin", "-g"), program)
    output("objcopy", "--compress-debug-sections", program)
    script = f"{program} 0.2; {build('inlined', '-g')} 0.2"
    profile = harness.snapshot("--helper-memory-limit", "32M", "--", "sh", "-c", script)
    assert_only_its_dwarf_is_lost(profile, program)


def test_the_daemon_stops_in_time_with_names_however_slow_the_dwarf(harness, backend, slow):
    pid = harness.start(slow, 60).pid
    daemon = start_daemon(harness, backend.url, "-p", pid)
    wait_for_cpu_time(pid, 0.8)
    daemon.terminate()
    reader = wait_until(lambda: busy_reader(daemon.pid))
    assert counters(stop(harness, daemon))["names_without_dwarf"] > 0
    assert backend.series()[0].through("c")
    wait_until(lambda: not Path(f"/proc/{reader}/exe").exists(), 2)
