"""Each JVM, judged by its own traces. Run with -s for figures."""

import json
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from support.builder import BUILD, LSPROFD, WORKLOADS
from support.harness import OWN_NAMESPACE, shell, wait_until
from support.interpreters import DEBIAN_PYTHON, names
from support.java import (
    JVMS,
    MACHINES_JVM,
    SCENARIOS,
    Traces,
    frames_command,
    is_burning,
    java_frames,
)
from support.symbolizers import output

each_jvm = pytest.mark.parametrize("jvm", JVMS, ids=lambda each: each.name)
# Without exact positions, the innermost frame is only sure to be the compiled method's own.
NOT_INLINED = ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Frames::burn*"]
NOT_INLINED += ["-XX:CompileCommand=dontinline,Frames::report"]
# The versions whose frozen frames are read.
FROZEN = {21, 23, 24, 25}
EXACT = "-XX:+DebugNonSafepoints"


def judge(harness, build, jvm, *arguments, options):
    command = frames_command(build, jvm, *arguments, options=options)
    profile = harness.snapshot("--no-kernel", "--", *command)
    traces = Traces(profile.stdout)
    judged = profile.where(lambda sample: sample.user, thread_name="judged")
    print(f"\n{jvm.version} {options[-1]}: {100 * traces.judge(judged):.2f}% of {judged.total}")
    return judged, traces


@each_jvm
def test_frames_and_lines_are_those_of_its_traces(harness, build, jvm):
    judged, traces = judge(harness, build, jvm, 0.5, 0.2, *SCENARIOS, options=NOT_INLINED)
    seen = {name for trace in traces.seen if trace for name, _, _ in trace}
    assert seen >= {"Frames$Till.<init>", "Frames$Till.計算", "Frames$$Lambda.applyAsInt"}
    assert seen >= {"Frames.handles", "Frames.speculate", "Frames.burnCalls", "Frames.burnStubs"}
    assert max(len(trace or ()) for trace in traces.seen) > 2000
    assert judged.through("vtable chunks") and judged.through("Frames$Line.area")

    # The C function stands between the native method and what it calls back.
    bouncing = judged.where(lambda s: s.is_whole and s.user.count("Frames.back") == 41)
    bouncing.assert_share(
        lambda s: (
            re.findall(r"Frames.b(?:ounce|ack)|Java_Frames_bounce", " ".join(s.user))
            == ["Frames.bounce", "Java_Frames_bounce", "Frames.back"] * 41
        ),
        1,
        20,
    )


@pytest.mark.parametrize(
    "option",
    [
        "-Xint",
        "-XX:TieredStopAtLevel=3",
        *(f"-XX:+Use{name}GC" for name in ("Serial", "Parallel", "Shenandoah", "Z")),
    ],
)
def test_each_tier_and_collector(harness, build, option):
    options = [EXACT, "-Drounds=100000", option]
    judge(harness, build, JVMS[-1], 0.3, 0.25, "methods", "calls", "stubs", options=options)


@each_jvm
def test_a_class_at_the_addresses_of_an_unloaded_one_has_its_own_name(harness, build, jvm):
    options = [*NOT_INLINED, "-XX:+UseSerialGC", "-Xmx32m"]
    command = frames_command(build, jvm, 0, 0.5, "unloaded", options=options)
    copies = harness.snapshot("--no-kernel", "--", *command).where(is_burning)
    assert len(copies.label_values("thread_name")) >= 3
    copies.assert_share(lambda s: f"Frames${s.labels['thread_name']}.run" in s.user, 1, 20)


@pytest.mark.parametrize(
    "options",
    [["-Xint", "-XX:+UseZGC"], [EXACT, "-Xbatch", "-XX:TieredStopAtLevel=1"]],
    ids=["zgc", "compiled"],
)
@pytest.mark.parametrize(
    "jvm", [jvm for jvm in JVMS if jvm.version in FROZEN], ids=lambda j: j.name
)
def test_a_virtual_thread_has_its_frozen_frames_and_its_carriers(harness, build, jvm, options):
    command = frames_command(build, jvm, 0.4, 0.8, "virtual", options=options)
    profile = harness.snapshot("--no-kernel", "--", *command)
    burning, traces = profile.where(is_burning), Traces(profile.stdout)
    burning.assert_claim(traces.is_right, 0.995, 50)
    profile.through("Frames.yieldAt").assert_whole(0.98)
    assert burning.through("Frames.yieldAt").through("java.lang.VirtualThread.runContinuation")


@pytest.mark.parametrize("jvm", [jvm for jvm in JVMS if jvm.version >= 24], ids=lambda j: j.name)
def test_an_upcall_stands_under_the_c_function_that_made_it(harness, jvm):
    options = ["--enable-native-access=ALL-UNNAMED", "-XX:TieredStopAtLevel=1"]
    profile = harness.snapshot("--", jvm.path, *options, WORKLOADS / "Upcalls.java", 4000)
    called = profile.through("upcall_stub")
    # Between 1 and 4% fall where the stub itself shows no caller, and are marked.
    called.assert_share(lambda s: s.is_whole and "Upcalls.main" in s.user, 0.9)
    assert called.through("UpcallLinker::on_entry") and called.through("qsort_r")


@each_jvm
def test_threads_that_were_asleep_from_the_start(harness, build, jvm):
    java = harness.start(*frames_command(build, jvm, "asleep"))
    traces = Traces("".join(iter(java.stdout.readline, "\n")))
    profile = harness.snapshot("--profile", "wall", "-d", 0.2, "-p", java.pid)
    for name, method, count in (("locker", "Frames.lock", 2), ("napper", "Frames.nap", 1)):
        threads = profile.where(thread_name=name) or profile.through(method)
        # A thread that waits for a monitor wakes now and then, to look at it.
        threads = threads.where(lambda sample: "[truncated: thread moved on]" not in sample.user)
        assert len(threads.label_values("tid")) == count
        assert all(s.is_whole and traces.find(s, {method}) for s in threads), threads.commonest()
    assert not profile.through("[jit]")


def test_native_memory_has_the_java_frames_that_allocated_it(harness, build):
    command = frames_command(build, MACHINES_JVM, 0, 0.01, "buffers")
    profile = harness.snapshot("--profile", "heap", "--", *command)
    buffers = profile.through("java.nio.ByteBuffer.allocateDirect").through("Frames.buffers")
    assert all(sample.is_whole for sample in buffers)
    assert buffers.sum("inuse_space") == pytest.approx(64 << 20, rel=0.05)


def test_javac_in_a_container_is_whole_and_named_after_its_exit(harness):
    """Only the container has the JDK at that path, and nothing says that its command is Java."""
    home = MACHINES_JVM.path.resolve().parents[1]
    javac = shell("/mnt/bin/javac", "-encoding", "utf8", "-d", ".", WORKLOADS / "Frames.java")
    script = f"mount --bind {home} /mnt; {javac}; sleep 0.5; exec {javac}"
    profile = harness.snapshot("--no-kernel", "--", *OWN_NAMESPACE, "sh", "-ec", script)
    compiling = profile.through("com.sun.tools.javac.main.Main.compile")
    second = profile.where(lambda s: s.user, pid=min(compiling.label_values("pid")))
    second.assert_claim(lambda sample: sample.is_whole, 0.99, 300)
    second.assert_claim(lambda sample: not {"[jit]", "[java]"} & set(sample.user), 0.99, 300)


def libjvm_of(jvm):
    return next(jvm.path.resolve().parents[1].glob("**/server/libjvm.so"))


def test_an_unknown_version_has_native_frames_and_the_names_of_its_perf_map(harness, build):
    library, later = libjvm_of(MACHINES_JVM), harness.directory / "libjvm.so"
    symbols = output("nm", library)
    address = int(re.search(r"(\w+) d _ZN19Abstract_VM_Version17_vm_major_version", symbols)[1], 16)
    data = re.search(r"\.data +PROGBITS +(\w+) (\w+)", output("readelf", "-SW", library))
    image = bytearray(library.read_bytes())
    struct.pack_into("<I", image, address - int(data[1], 16) + int(data[2], 16), 99)
    later.write_bytes(image)
    options = [*NOT_INLINED, "-XX:+PreserveFramePointer", "-XX:+DumpPerfMapAtExit", "-Xbatch"]
    java = frames_command(build, MACHINES_JVM, 0.2, 0.4, "methods", options=options)
    script = f'mount --bind {later} {library}; exec "$@"'
    profile = harness.snapshot("--", "unshare", "--mount", "sh", "-ec", script, "sh", *java)
    for pid in profile.label_values("pid"):
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    assert len(re.findall(r"is HotSpot 99\.\S+ a version .* does not know", profile.stderr)) == 1
    assert not profile.where(java_frames)
    assert profile.through("void Frames.burn() [?]").total > 100


def test_a_program_that_does_not_load_costs_only_its_runtimes_frames(harness, build):
    """Each call for the CPU's number in Java's object becomes a read of no register."""
    image, whole = LSPROFD.read_bytes(), (BUILD / "generated/java.bpf.o").read_bytes()
    call, move = struct.pack("<BBhi", 0x85, 0, 0, 8), struct.pack("<BBhi", 0xBF, 0xF0, 0, 0)
    broken = harness.directory / "lsprofd"
    broken.write_bytes(image.replace(whole, whole.replace(call, move)))
    shutil.copymode(LSPROFD, broken)
    java = shell(*frames_command(build, MACHINES_JVM, 0, 1.2, "methods"))
    script = "import time\nwhile time.process_time() < 1.2: pass"
    command = ["sh", "-c", f"{java} & {shell(DEBIAN_PYTHON.path, '-c', script)}; wait"]
    profile = harness.snapshot("--", *command, program=broken)
    assert profile.stderr.count("cannot load the BPF program for HotSpot (R15 is invalid)") == 1
    assert not profile.where(java_frames) and profile.through("JavaCalls::call_helper")
    assert profile.where(lambda sample: names(sample) == ["<module>"]).total > 100
    assert profile.counters["runtime_loads"] == 1


def test_a_host_without_a_runtime_loads_no_program_for_one(harness, build):
    profile = harness.snapshot("--", build("spin"), 0.1)
    assert profile.total and not profile.counters["runtime_loads"]


def thread_named(pid, name):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return next((int(t.name) for t in tasks if (t / "comm").read_text() == f"{name}\n"), None)


def test_a_running_jvm_is_checked_annotated_and_replayed_with_damage(harness, build):
    command = frames_command(build, MACHINES_JVM, 0.2, 600, "methods", options=NOT_INLINED)
    java = harness.start(*command, stdout=subprocess.DEVNULL)
    tid = wait_until(lambda: thread_named(java.pid, "judged"))

    (process,) = json.loads(harness.run(LSPROFD, "check", "--json", "-p", java.pid).stdout)[
        "processes"
    ]
    runtimes = [file["runtime"] for file in process["files"] if "runtime" in file]
    assert [name.split(".")[0] for name in runtimes] == [f"HotSpot {MACHINES_JVM.version}"]
    assert "PreserveFramePointer" not in json.dumps(process)

    profile = harness.snapshot("-F", 997, "-d", 0.5, "-p", java.pid)
    profile.where(thread_name="judged").assert_claim(java_frames, 0.995, 20)
    annotate = [LSPROFD, "report", "-f", "annotate", "--source-dir", WORKLOADS, profile.path]
    assert "public static void burn()" in harness.run(*annotate).stdout

    library = libjvm_of(MACHINES_JVM)
    base = re.search(rf"^(\w+)-.*{library}$", Path(f"/proc/{java.pid}/maps").read_text(), re.M)[1]
    done = harness.run(BUILD / "judges/replay_walks", library, base, tid, 12)
    totals = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", done.stdout)}
    assert totals["whole"] >= 6 and totals["marked"] > 20 and not totals["broken"], done
