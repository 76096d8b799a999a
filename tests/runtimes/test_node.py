"""Each build of Node.js, judged by its own stacks. Run with -s for figures."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from support.builder import BUILD, LSPROFD, WORKLOADS
from support.harness import OWN_NAMESPACE, shell, wait_until
from support.node import (
    MACHINES_NODE,
    NODES,
    SCRIPT,
    UNNAMED,
    Stacks,
    script_frames,
    unknown_node,
)
from support.profiles import Samples
from support.service import Service
from support.symbolizers import output

each_node = pytest.mark.parametrize("node", NODES, ids=lambda each: each.name)
SCENARIOS = ["methods", "calls", "loops", "caches", "generators", "memory", "deoptimised"]
MORE_SCENARIOS = ["recursion", "callbacks", "patterns", "wasm", "lines", "reuse", "addon"]
MORE_SCENARIOS += ["fields", "promises", "workers"]
TIERS = {
    "ignition": ["--jitless"],
    "sparkplug": ["--always-sparkplug", "--no-opt"],
    "maglev": ["--maglev", "--no-turbofan"],
    "compacting": ["--stress-compaction"],
}
COLLECTING = "[garbage collection]"
OLDEST_WITH_MAGLEV = 24


def judge(harness, command, name):
    profile = harness.snapshot("--no-kernel", "--", *command)
    stacks = Stacks(profile.stdout)
    judged = stacks.judge(profile.where(lambda sample: sample.user, thread_name="judged"))
    print(f"\n{name}: {100 * judged.where(stacks.is_right).total / judged.total:.2f}% of", end=" ")
    print(judged.total)
    return profile, judged, stacks


def order_of(sample, *names):
    return [name for name in sample.user if name in names]


@each_node
def test_frames_and_lines_are_those_of_its_stacks(harness, build, node):
    addon = f"ADDON={build('addon', '-shared', '-fPIC')}"
    # One round of "memory" has only a few samples in a scavenge, and may have none.
    flags = ["--expose-gc", "--max-semi-space-size=4"]
    command = ["env", addon, node.path, *flags, SCRIPT, 0.5, 0.15, *["memory"] * 3]
    profile, judged, stacks = judge(harness, command + SCENARIOS + MORE_SCENARIOS, node.name)
    seen = {place for stack in stacks.told & set(stacks.seen) for place in stack}
    assert {name for name, *_ in seen} >= {"legacy.pay", "get total", "#price", "Till", "計算"}
    assert {name for name, *_ in seen} >= {"produce", "believe", "imported"}
    assert sum(name.startswith("made1") for name, *_ in seen) >= 8
    for name in ("Shop.get total", "Shop.#price", "Till.open", "Till", "Till.計算", "Stock"):
        assert judged.through(name).through("burn"), name
    assert max(map(len, stacks.told & set(stacks.seen))) > 2000
    # Each script of "lines" has three calls. The last two have 70,000 lines or 9 MB between them.
    lines = Counter(file for name, file, _ in seen if name == "made")
    assert len(lines) == 6 and lines.total() >= 15, lines
    assert len(judged.label_values("tid")) == 3

    assert judged.through("burnPattern").through("[regular expression]").total > 20
    judged.through("imported").assert_share(
        lambda s: order_of(s, "burnWasm", "[WebAssembly]") == ["burnWasm", "[WebAssembly]"], 1, 5
    )
    judged.through("back").assert_share(
        lambda s: order_of(s, "repeat", "addon_bounce", "back")[1:2] == ["addon_bounce"], 1, 5
    )
    # A builtin is a frame without a file. This one calls C++, which calls back.
    parser = "v8::internal::Builtin_JsonParse"
    bouncing = judged.where(lambda s: s.is_whole and s.user.count("bounce") == 21)
    bouncing.assert_share(
        lambda s: order_of(s, "parse", parser, "revive") == ["parse", parser, "revive"] * 20, 1, 20
    )
    assert judged.through("burnCaches").where(lambda s: "Megamorphic" in s.user[-1]).total > 10

    scavenging = profile.where(lambda s: any("Scavenger::" in name for name in s.user))
    scavenging.assert_share(lambda sample: sample.user.count(COLLECTING) == 1, 0.99, 10)
    assert scavenging.through("burnMemory")
    judged.through("burn").assert_share(lambda sample: COLLECTING not in sample.user, 0.9)


@pytest.mark.parametrize(
    ("node", "tier"),
    [
        pytest.param(node, tier, id=f"{node.name}-{tier}")
        for node in NODES
        for tier in TIERS
        if tier != "maglev" or node.version >= OLDEST_WITH_MAGLEV
    ],
)
def test_each_tier(harness, node, tier):
    options = TIERS[tier]
    if tier == "sparkplug" and node.version >= OLDEST_WITH_MAGLEV:
        options = [*options, "--no-maglev"]
    command = [node.path, *options, SCRIPT, 0.1, 0.1, *SCENARIOS]
    _, judged, _ = judge(harness, command, f"{node.name} {tier}")
    assert judged.through(COLLECTING if tier == "compacting" else "tiny3").total > 4
    # The judge allows any part of a stack, but an inlined function must keep its own time.
    looping = judged.through("loop").where(lambda sample: COLLECTING not in sample.user)
    assert tier == "compacting" or looping.through("burn").total > 0.8 * looping.total > 20


@each_node
def test_a_thread_that_was_asleep_from_the_start(harness, node):
    process = harness.start(node.path, SCRIPT, 0, 0, "asleep")
    stacks = Stacks("".join(iter(process.stdout.readline, "\n")))
    wait_until(lambda: "futex" in Path(f"/proc/{process.pid}/wchan").read_text())
    profile = harness.snapshot("--profile", "wall", "-d", 0.2, "-p", process.pid)
    asleep = profile.where(tid=process.pid)
    assert asleep and all(map(stacks.is_right, asleep)), asleep.commonest()
    assert set(stacks.seen) == stacks.told
    assert all(sample.is_whole and not UNNAMED & set(sample.user) for sample in profile)


NAPPERS = """
const { Worker, isMainThread, threadId } = require("node:worker_threads");
function nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10 + threadId); }
if (isMainThread) for (let i = 0; i < 12; i++) new Worker(__filename);
else for (require("node:fs").writeSync(1, "\\n"); ; ) nap();
"""


def test_a_thread_that_wakes_between_two_reads_keeps_its_frames_and_its_time(harness):
    """A sleeper's JavaScript is read after its native stack. Some thread wakes in most windows."""
    (harness.directory / "nappers.js").write_text(NAPPERS)
    process = harness.start(MACHINES_NODE.path, "nappers.js")
    assert [process.stdout.readline() for _ in range(12)] == ["\n"] * 12
    service = Service(harness, "--profile", "wall", "-F", 997, "-p", process.pid)
    service.wait_for_windows(16)
    service.stop()
    windows = service.windows()
    samples = Samples(sample for window in windows for sample in window)
    napping = samples.through("nap")
    assert len(napping.label_values("tid")) == 12
    for tid in napping.label_values("tid"):
        own = samples.where(tid=tid)
        assert own.sum("wall") == pytest.approx(sum(w.duration for w in windows), rel=0.05)
    lacking = samples.where(thread_state="sleeping").through("[interpreted frames missing]")
    assert not lacking, lacking.commonest()


def test_native_memory_has_the_functions_that_allocated_it(harness):
    profile = harness.snapshot(
        "--profile", "heap", "--", MACHINES_NODE.path, SCRIPT, 0, 0, "buffers"
    )
    buffers = profile.through("buffers").through("alloc")
    assert all(sample.is_whole for sample in buffers)
    assert buffers.sum("alloc_space") == pytest.approx(64 << 20, rel=0.05)


def test_a_stripped_and_renamed_build_in_a_container(harness):
    """Only the container has the file. The script is a module, which V8 knows by its URL."""
    subprocess.run(["strip", "-o", harness.directory / "shop", MACHINES_NODE.path], check=True)
    (harness.directory / "the shop.mjs").write_text(
        "function price() {\n"
        "  for (let x = 1, i = 0; i < 1e6; i++) x = Math.imul(x, i) + 1;\n}\n"
        "while (process.cpuUsage().user < 1.5e6) price();\n"
    )
    script = f'mount --bind {harness.directory} /mnt; exec /mnt/shop "/mnt/the shop.mjs"'
    profile = harness.snapshot("--no-kernel", "--", *OWN_NAMESPACE, "sh", "-ec", script)
    pricing = profile.through("price")
    assert pricing.total > 0.3 * profile.total
    place = [("(anonymous)", "/mnt/the shop.mjs", 4), ("price", "/mnt/the shop.mjs", 2)]
    pricing.assert_share(
        lambda s: [(f.name, f.file, f.line) for f in script_frames(s)[-2:]] == place, 0.98
    )
    pricing.assert_claim(lambda s: s.is_whole and not UNNAMED & set(s.user), 0.99, 100)


def test_a_compiler_of_9_mb_is_whole_and_agrees_with_the_profiler_of_v8(harness):
    """TypeScript's compiler checks its own declarations."""
    library = BUILD / "npm/typescript/node_modules/typescript/lib"
    # V8's profiler counts wall time, in which its background threads would stretch some phases.
    command = [MACHINES_NODE.path, "--single-threaded", "--cpu-prof", "--cpu-prof-name=own.json"]
    command += [library / "tsc.js"]
    command += ["--noEmit", "--lib", "es2020,dom", "--types", "[]", library / "typescript.d.ts"]
    profile = harness.snapshot(
        "-F", 2999, "--no-kernel", "--", "sh", "-c", f"{shell(*command)}; true"
    )
    main = profile.through("executeCommandLine")
    profile.where(lambda s: s.user).assert_claim(lambda s: s.is_whole, 0.99, 500)
    main.assert_claim(lambda sample: not UNNAMED & set(sample.user), 0.99, 500)

    own = json.loads((harness.directory / "own.json").read_text())
    nodes = {node["id"]: node for node in own["nodes"]}
    callers = {child: node["id"] for node in own["nodes"] for child in node.get("children", [])}
    theirs = Counter()
    for number in own["samples"]:
        places = set()
        while number in callers:
            frame, number = nodes[number]["callFrame"], callers[number]
            places.add((frame["functionName"], frame["url"][-7:], frame["lineNumber"] + 1))
        if any(name == "executeCommandLine" for name, *_ in places):
            theirs.update(place for place in places if place[0] and place[1] == "_tsc.js")
    # V8's profiler has no stack during a collection.
    ours, running = Counter(), main.where(lambda sample: COLLECTING not in sample.user)
    for sample in running:
        for place in {(f.name, f.file[-7:], f.start_line) for f in script_frames(sample)}:
            ours[place] += sample.count
    total = max(theirs.values())
    for place, count in theirs.most_common(25):
        assert ours[place] / running.total == pytest.approx(count / total, abs=0.15), place


def test_an_unknown_build_has_native_frames_and_the_names_of_its_perf_map(harness):
    # A perf map does not name a function once that is inlined into its caller.
    node = [*unknown_node(), "--perf-basic-prof", "--no-turbo-inlining", SCRIPT, 0, 0.5, "caches"]
    profile = harness.snapshot("--", *node)
    for pid in profile.label_values("pid"):
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
    assert len(re.findall(r"is V8 \S+ a version .* does not know", profile.stderr)) == 1
    assert not profile.where(script_frames)
    assert profile.where(lambda s: any("burnCaches" in name for name in s.user)).total > 100


def test_a_running_process_is_checked_annotated_and_replayed_with_damage(harness):
    node = harness.start(MACHINES_NODE.path, SCRIPT, 0, 600, "methods", stdout=subprocess.DEVNULL)
    wait_until(lambda: Path(f"/proc/{node.pid}/comm").read_text() == "judged\n")

    answer = harness.run(LSPROFD, "check", "--json", "-p", node.pid).stdout
    (process,) = json.loads(answer)["processes"]
    (file,) = [file for file in process["files"] if "runtime" in file]
    version = output(MACHINES_NODE.path, "-p", "process.versions.v8")
    assert file["runtime"] == "V8 " + ".".join(version.split(".")[:3])
    assert "perf-basic-prof" not in answer and '"problem"' not in answer

    profile = harness.snapshot("-F", 997, "-d", 0.5, "-p", node.pid)
    profile.where(thread_name="judged").assert_claim(script_frames, 0.995, 20)
    annotate = [LSPROFD, "report", "-f", "annotate", "--source-dir", WORKLOADS, profile.path]
    assert "function burn(n) {" in harness.run(*annotate).stdout

    maps = Path(f"/proc/{node.pid}/maps").read_text()
    start, path = re.search(r"^(\w+)-\S+ \S+ 0+ .* (\S*libnode\S*)$", maps, re.M), file["path"]
    is_fixed = "EXEC" in output("readelf", "-h", path)
    base = "0" if is_fixed else (start or re.match(r"(\w+)", maps))[1]
    done = harness.run(BUILD / "judges/replay_walks", path, base, node.pid, 12)
    totals = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", done.stdout)}
    assert totals["whole"] >= 6 and totals["marked"] > 20 and not totals["broken"], done
