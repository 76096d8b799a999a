"""Real stacks on each supported kernel, and what only a whole host can show."""

import functools
import json
import os
import re
import shlex
import subprocess

import pytest
from guest import IS_PORTABLE, LOADED_RUNTIMES, NATIVE, Guest

from support.builder import LSPROFD
from support.dumps import Dump, assert_native_locks
from support.fibers import FIBERS, assert_fibers
from support.inlined import assert_lines
from support.interpreters import Backtraces, names
from support.java import Traces
from support.kinds import assert_exact_heap, assert_heap, assert_request_shares, seconds, told
from support.memory import SIZE, assert_resident, resident
from support.node import Stacks
from support.php import Backtraces as PhpBacktraces
from support.waits import assert_reasons

CHAIN = ["main", "a", "b", "c"]
GO_MAIN = ["runtime.goexit", "runtime.main", "main.main"]

# Emulation is slow, so the whole host is staged on the oldest and the newest kernel.
EVERYWHERE = ["stacks", "go", "interpreters", "wall", "heap", "paranoid", "lockdown"]
WHOLE_HOST = ["host", "kernel_code", "hotplug", "restricted", "cgroup_v2", "cgroup_v1", "hung"]
WHOLE_HOST += ["quota"]
SITUATIONS = {
    "5.10-x86_64": [*WHOLE_HOST, "throttled", "labels", "java", "oom", *EVERYWHERE],
    "6.1-x86_64": ["stacks", "wall", "heap"],
    "6.12-x86_64": [*WHOLE_HOST, *EVERYWHERE],
    "6.1-arm64": ["host", "kernel_code", "labels", *EVERYWHERE],
    # The oldest verifier and JIT of arm64, with the programs of each kind.
    "5.10-arm64": ["stacks", "java", "wall", "heap"],
}
for oldest in ("5.10-x86_64", "5.10-arm64"):
    SITUATIONS[oldest][1:1] = ["probes", "node", "php", "dump", "samplers"]
for name in ("5.10-x86_64", "6.12-x86_64", "5.10-arm64"):
    SITUATIONS[name].insert(SITUATIONS[name].index("heap") + 1, "memory")
# Of the newer kernels, tests/run-all has time only for each kind of profile, and arm64's runtimes.
if os.environ.get("BRIEF_GUESTS"):
    del SITUATIONS["6.1-x86_64"]
    SITUATIONS["6.12-x86_64"] = ["stacks", "wall", "heap", "memory"]
    SITUATIONS["6.1-arm64"] = ["labels", "stacks", "go", "interpreters", "wall", "heap"]
if NATIVE == "x86_64":
    SITUATIONS["5.10-x86_64"].insert(0, "new_clang")
if IS_PORTABLE:
    SITUATIONS["6.1-arm64"].insert(0, "daemon")
# The native judges run on the host.
JUDGED = "6.1-arm64" if NATIVE == "x86_64" else "6.1-x86_64"


@functools.cache
def boot(name, workspace):
    return Guest(name, SITUATIONS[name], workspace).finish()


@pytest.fixture(scope="module", autouse=True)
def judges(request, workspace):
    """They take minutes and mind no delay, so they run beside the other guests."""
    if not any("judges" in item.name for item in request.session.items):
        yield None
        return
    guest = Guest(JUDGED, ["judges"], workspace, in_background=True)
    yield guest
    guest.process.terminate()


@pytest.fixture(scope="module")
def guest(request, workspace):
    return boot(request.param, workspace)


@pytest.fixture(scope="module")
def stacks(guest):
    return guest.profile("stacks")


def staged(situation):
    names = [name for name, situations in SITUATIONS.items() if situation in situations]
    return pytest.mark.parametrize("guest", names, indirect=True)


@staged("stacks")
def test_the_kernel_is_that_version_and_has_no_complaint(guest):
    assert guest.text("release").startswith(f"{guest.version}.")
    assert not re.search(r"BUG:|Oops|Call [Tt]race", guest.text("kernel.log"))


@staged("stacks")
def test_a_known_chain_is_walked_in_the_kernel(stacks):
    for name in ("spin", "spin-static"):
        stacks.where(comm=name).assert_chain(*CHAIN, at_least_samples=50)
    assert stacks.counters["samples_copied"] < stacks.total * 0.7
    assert stacks.counters["kernel_frames"] > 20 * 3000


@staged("stacks")
def test_samples_in_the_kernel_have_both_stacks(stacks):
    in_kernel = stacks.where(lambda sample: sample.kernel)
    in_kernel.assert_chain("main", "system_calls", "read", at_least_samples=30)
    in_kernel.assert_chain("main", "page_faults", "touch", at_least_samples=10)
    assert any("vfs_read" in sample.kernel for sample in in_kernel.through("read"))


@staged("stacks")
def test_hard_places(stacks):
    for chain in [
        ["main", "vdso"],
        ["main", "assembly", "frame_in_register"],
        ["main", "assembly", "frame_in_memory"],
        ["main", "jit", "[jit]"],
        ["main", "forks", "forked_child"],
    ]:
        stacks.assert_chain(*chain, at_least_samples=10)
    stacks.through("inner_handler").assert_share(lambda s: "interrupted" in s.after("main"), 1, 30)
    deep = stacks.through("descend").through("leaf")
    deep.assert_chain(
        "main", "recursion", *["descend"] * 3000, "leaf", least=0.9, at_least_samples=30
    )
    stacks.where(lambda s: s.labels["pid"] != s.labels["tid"], comm="stacks").assert_whole(0.98, 10)


@staged("stacks")
def test_fibers(stacks):
    """Emulated timers are uneven, so one case or another may go without a sample.

    Beside 14 busy threads, an emulated daemon can fall behind the new program's first stack copies.
    """
    every = stacks.where(comm="fibers")
    fibers = every.where(lambda sample: "[truncated: profiler busy]" not in sample.user)
    assert fibers.total > 0.9 * every.total
    assert len(fibers.through("leaf").label_values("thread_name")) > len(FIBERS)
    assert_fibers(fibers, at_least_samples=0)


@staged("stacks")
def test_names_from_dwarf_the_plt_and_the_vdso(stacks):
    assert_lines(stacks.where(comm="inlined"))
    assert any(name.endswith("@plt") for sample in stacks for name in sample.user)
    in_vdso = [f for s in stacks.through("vdso") for f in s.frames if f.mapping.path == "[vdso]"]
    assert sum("clock_gettime" in frame.name for frame in in_vdso) > len(in_vdso) / 2


@staged("kernel_code")
def test_a_module_and_bpf_programs_that_come_and_go(guest):
    profile = guest.profile("kernel_code")
    frames = [frame for sample in profile for frame in sample.frames if frame.mapping]
    in_module = {frame.name for frame in frames if frame.mapping.path == "[brd]"}
    assert any(name.startswith("brd_") for name in in_module)
    assert not profile.where(lambda s: "cleanup_module" in s.kernel, comm="insmod")
    for phase in ("early", "late"):
        leaves = {sample.frames[-1].name for sample in profile.through(f"run_{phase}")}
        (name,) = [name for name in leaves if name.startswith("bpf_prog_") and "test" not in name]
        assert name.endswith(phase)


@staged("go")
def test_go(guest):
    profile = guest.profile("go")
    profile.where(lambda sample: not sample.frames[0].in_kernel, comm="go").assert_whole(0.95)
    for function in ("main.mixed", "main.clock"):
        profile.assert_chain(*GO_MAIN, function, at_least_samples=30)
    into_c = [
        "main.callC",
        "main._Cfunc_c_outer",
        "runtime.cgocall",
        "runtime.asmcgocall",
        "c_outer",
    ]
    profile.assert_chain(*GO_MAIN, *into_c, least=0.9, at_least_samples=30)
    profile.through("runtime.copystack").assert_share(
        lambda s: s.user[0] == "runtime.goexit", 0.9, 10
    )


@staged("interpreters")
@pytest.mark.parametrize("language", ["python", "ruby"])
def test_interpreters(guest, language):
    backtraces = Backtraces(guest.text(f"{language}.txt"), language)
    profile = guest.profile("interpreters")
    pids = profile.where(lambda s: s.labels["tid"] in backtraces.by_thread).label_values("pid")
    backtraces.judge(profile.where(pid=pids.pop()), least_seen=0.5, least_burning=0.3)
    if language == "ruby":
        assert {"Shop::Till.open", "Kernel#catch"} <= {n for s in profile for n in names(s)}


@staged("java")
def test_java(guest):
    judged = guest.profile("java").where(lambda sample: sample.user, thread_name="judged")
    # Under emulation the JVM is still compiling, and a sample more often finds it between frames.
    Traces(guest.text("java.txt")).judge(judged, 0.98, at_least_samples=200, least_burning=0.2)
    assert judged.through("Java_Frames_bounce").through("Frames.burn")
    log = guest.text("java-kinds.log")
    assert re.findall(r"^runtime_loads (\d+)$", log, re.M) == ["1"] * 2, log


@staged("samplers")
def test_the_other_runtimes_samplers_load(guest):
    log = guest.text("samplers.log")
    assert re.findall(r"^runtime_loads (\d+)$", log, re.M) == ["1"] * 2 * len(LOADED_RUNTIMES), log


@staged("node")
def test_node(guest):
    profile = guest.profile("node")
    told = "\n".join(line for line in profile.log.splitlines() if line.startswith("[["))
    judged = Stacks(told).judge(profile.where(lambda s: s.user, thread_name="judged"), 0.98, 150)
    assert judged.through("Till.計算") and judged.through("revive") and judged.through("tiny1")
    assert judged.through("[WebAssembly]")
    loads = re.findall(r"^runtime_loads (\d+)$", guest.text("node-kinds.log"), re.M)
    assert loads == ["1"] * (2 + (guest.arch == NATIVE)), guest.text("node-kinds.log")


@staged("php")
def test_php(guest):
    profile = guest.profile("php")
    pids = sorted(profile.where(comm="judged").label_values("pid"))
    for mode, pid in zip(("plain", "tracing"), pids, strict=True):
        backtraces = PhpBacktraces(guest.text(f"php-{mode}.txt"), mode == "tracing")
        backtraces.judge(profile.where(pid=pid), 0.98, at_least_samples=80, least_seen=0.5)
    log = guest.text("php-kinds.log")
    loads = re.findall(r"^runtime_loads (\d+)$", log, re.M)
    assert loads == ["1"] * (2 + (guest.arch == NATIVE)), log


@staged("host")
def test_kernel_threads_and_softirqs_are_kept_and_idle_is_not(guest):
    profile = guest.profile("host")
    kernel = profile.where(service_name="kernel")
    assert not kernel.where(lambda sample: sample.user)
    assert kernel.where(
        lambda s: s.labels["comm"].startswith("kworker") and "worker_thread" in s.kernel
    )
    idle = kernel.where(lambda sample: sample.labels["comm"].startswith("swapper"))
    idle.assert_share(lambda s: any("softirq" in name for name in s.kernel), 0.8, 20)
    assert profile.seconds < 2 * profile.duration / 1e9 - 4


@staged("hotplug")
def test_sampling_resumes_on_a_cpu_that_was_offline(guest):
    profile = guest.profile("hotplug")
    for name in ("spin", "spin-static"):
        profile.where(comm=name).assert_chain(*CHAIN, at_least_samples=80)


@staged("restricted")
def test_hidden_kernel_addresses(guest):
    profile = guest.profile("restricted")
    assert profile.log.count("kptr_restrict") == 1
    profile.assert_chain("main", "system_calls", "read", at_least_samples=50)
    assert {tuple(sample.kernel) for sample in profile if sample.kernel} == {("[kernel]",)}


@staged("cgroup_v1")
@pytest.mark.parametrize("name", ["cgroup_v1", "cgroup_v2"])
def test_one_kind_of_cgroup_inside_a_pid_namespace(guest, name):
    profile = guest.profile(name)
    profile.assert_chain(*CHAIN, at_least_samples=50)
    assert profile.through("c").label_values("comm") == {"spin"}
    assert profile.label_values("service_name") == {"api"}


@staged("oom")
def test_oom_kills_are_those_of_the_kernels_log(guest):
    def report(*arguments):
        return json.loads(subprocess.check_output([LSPROFD, *arguments, "-f", "json"]))

    log, told = guest.text("oom.log"), guest.text("oom-kernel.log")
    assert log.endswith("status 0\n") and not re.search("BUG:|Oops", told), log
    pattern = r"Killed process (\d+) .* anon-rss:(\d+)kB, file-rss:(\d+)kB, shmem-rss:(\d+)kB"
    # A group's first victim is in the log again, under its own id or a thread's.
    logged = {pid: sizes for pid, *sizes in reversed(re.findall(pattern, told))}
    victims = {
        int(pid): [int(n) << 10 for n in logged[pid]] for pid in guest.text("oom.txt").split()
    }
    assert guest.text("oom-excluded.txt").strip() in logged
    assert len(victims) == log.count("the OOM killer killed glutton") == 4
    assert "\nlsprofd_oom_kills_total 4\n" in guest.text("oom.metrics")
    for kind in ("cpu", "heap"):
        kills = report("report", "--state-dir", guest.directory / "oom", "--profile", kind)
        kills = kills["oom_kills"]
        assert sorted(kill["pid"] for kill in kills) == sorted(victims)
        for kill in kills:
            sizes = [kill[f"{part}_bytes"] for part in ("anonymous", "file", "shared")]
            assert sizes == pytest.approx(victims[kill["pid"]], abs=1 << 19)
            assert (kill["service"], kill["cgroup"]) == ("cart", "/shop.slice/cart.service")
            limit = kill["cause"], kill["limit_cgroup"], kill["limit_bytes"]
            assert limit == ("cgroup", "/shop.slice", 16 << 20)
    assert [len(kill["stacks"]) for kill in kills] == [1, 0, 0, 0]
    stacks = report(*shlex.split(kills[0]["stacks"][0]["command"])[1:])
    assert stacks["total"] >= 10 << 20


@staged("hung")
def test_a_hung_mount_holds_up_nothing_else(guest):
    profile = guest.profile("hung")
    profile.where(comm="spin").assert_chain(*CHAIN)
    victim = profile.where(comm="program")
    victim.assert_share(lambda sample: sample.user[0].startswith("[truncated: "), 1)
    assert victim.through("[truncated: file unavailable]")


@staged("paranoid")
def test_debians_paranoid_setting_is_explained(guest):
    log = guest.text("paranoid.log")
    assert log.startswith("This host cannot be profiled") and log.endswith(
        "lsprofd: cannot open perf events: Permission denied; add CAP_SYS_ADMIN, "
        "or lower the sysctl kernel.perf_event_paranoid to 2\nstatus 78\n"
    )


@staged("lockdown")
def test_lockdown_is_explained(guest):
    message, status = guest.text("lockdown.log").splitlines()
    assert "kernel lockdown" in message and "lockdown=integrity" in message
    assert status == "status 78"


@staged("throttled")
def test_a_throttled_idle_cpu_is_not_taken_for_offline(guest):
    assert guest.profile("throttled").counters["process_event_gaps"] == 0


@staged("new_clang")
def test_the_programs_of_a_recent_clang_load(guest):
    log = guest.text("new_clang.log")
    assert re.findall(r"^\w+: status (\d+)$", log, re.M) == ["0"] * 4, log
    assert re.findall(r"^runtime_loads (\d+)$", log, re.M) == ["1"] * 3, log


def test_the_judges_on_the_other_architecture(judges):
    guest = judges.finish()
    steps = guest.text("steps.log")
    totals = dict(re.findall(r"(\w+)=(\d+)", steps))
    assert (totals["wrong"], totals["status"], totals["threads"]) == ("0", "0", "2"), steps
    assert totals["marked"] == totals["landing"], steps
    files = re.findall(r"^(\d+) (\d+) (\d+) /", guest.text("cfi.log"), re.M)
    assert len(files) == 4 and all(int(rows) > 500 and wrong == "0" for rows, _, wrong in files)


@staged("wall")
def test_wall_time(guest):
    profile = guest.profile("wall")
    for name in ("duty", "migrant", "sleeper"):
        elapsed, _ = told(guest.text("wall.txt"))[name]
        thread = profile.where(thread_name=name)
        assert seconds(thread) == pytest.approx(elapsed, rel=0.1)
        waits = thread.where(wait="timer")
        assert seconds(waits.through(name).where(lambda s: s.is_whole)) > 0.9 * seconds(waits) > 0
    (locker,) = profile.through("locker")
    assert locker.is_whole and any("futex" in name for name in locker.kernel)
    assert locker.values["wall"] == pytest.approx(profile.duration, rel=0.02)


@staged("dump")
def test_a_dump(guest):
    assert guest.text("dump.log") == ""
    dump = Dump(guest.text("dump.json"))
    assert_native_locks(dump, guest.text("locks.txt"))
    first, last = dump.named["keeper"], dump.named["bystander"]
    assert 600 > first["asleep_seconds"] > last["asleep_seconds"] - 0.05 > 0


@staged("wall")
def test_the_reasons_of_waits(guest):
    assert_reasons(
        guest.profile("wall").where(comm="reasons"), guest.text("reasons.txt"), least=0.6
    )


@staged("quota")
def test_throttled_time(guest):
    (truth,) = told(guest.text("cpu.stat"))["throttled_usec"]
    throttled = guest.profile("quota").where(wait="throttled")
    assert truth > 5e5 and seconds(throttled) == pytest.approx(truth / 1e6, rel=0.1, abs=0.2)


@staged("heap")
def test_heap(guest):
    assert_heap(guest.profile("heap"), guest.text("heap.txt"))


@staged("memory")
def test_memory(guest):
    profile, events = guest.profile("memory"), told(guest.text("memory.vmstat"))
    assert_resident(profile, guest.text("memory.txt"))
    (moved_before,) = told(guest.text("memory-before.vmstat"))["pgmigrate_success"]
    assert events["pgmigrate_success"][0] > moved_before + 1000
    assert events["thp_collapse_alloc"][0] >= 4
    moved, truth = profile.where(killed_by="SIGKILL"), told(guest.text("moved.txt"))
    assert moved.sum("resident") == pytest.approx(truth["total"][0], rel=0.05)
    # Which pages stay is a matter of chance, with a standard deviation of 4.4%.
    assert resident(moved, "scattered") == pytest.approx(2 * SIZE, rel=0.2)
    # The process's size bounds the sum, so what that has too much may come out of moved pages.
    excess, (collapsed,) = max(resident(moved, "scattered") - 2 * SIZE, 0), truth["collapsed"]
    assert 0.9 * collapsed - excess <= resident(moved, "collapsed") <= 1.1 * collapsed


@staged("probes")
def test_heap_by_probes(guest):
    assert_exact_heap(guest.profile("probes"), guest.text("probes.txt"), 3)


if IS_PORTABLE:

    @staged("daemon")
    def test_the_daemon_keeps_serves_and_pushes(guest):
        assert guest.text("daemon.log").endswith("status 0\n")
        assert re.search(r"_start;.*;main;a;b;c \d+$", guest.text("daemon.folded"), re.M)
        assert re.search(r"^lsprofd_windows_total [1-9]", guest.text("daemon.metrics"), re.M)


@staged("labels")
def test_labels_from_programs(guest):
    for name, leaf in (("requests", "serve"), ("go_requests", "main.serve")):
        own = guest.profile("labels").where(comm=name)
        assert_request_shares(own, guest.text(f"{name}.txt"), leaf, 50)
