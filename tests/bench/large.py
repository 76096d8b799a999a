"""What large programs cost: a build with rustc's 200 MB of libraries, and a browser."""

import shutil
import subprocess
import time

from bench.meter import Watch, row, spread
from support.builder import LSPROFD, WORKLOADS
from support.harness import counters

ROUNDS = 7
CRATES = ["one", "two", "three"]
CHROMIUM = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-port=0"]


def workspace_make(folder):
    for name in CRATES:
        (folder / name / "src").mkdir(parents=True, exist_ok=True)
        shutil.copy(WORKLOADS / "words.rs", folder / name / "src/main.rs")
        manifest = f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'
        (folder / name / "Cargo.toml").write_text(manifest)
    (folder / "Cargo.toml").write_text(f'[workspace]\nresolver = "2"\nmembers = {CRATES}\n')


def build_once(harness, *before):
    """getrusage() would miss the children that nobody waits for, so perf stat counts the time."""
    shutil.rmtree(harness.directory / "target", ignore_errors=True)
    counter = ["perf", "stat", "-x,", "-e", "task-clock", "-o", "times", "--"]
    done = harness.run(*counter, *before, "cargo", "build", "--quiet", "--offline", "--release")
    assert done.returncode == 0, done.stderr
    times = (harness.directory / "times").read_text().splitlines()
    return float(times[-1].partition(",")[0]) / 1e3, counters(done.stderr)


def whole_share(counted):
    cut = sum(count for name, count in counted.items() if name.startswith("truncated_"))
    return 100 * counted["stacks_whole"] / (counted["stacks_whole"] + cut)


def build_cost(harness, *_):
    workspace_make(harness.directory)
    profiler = [LSPROFD, "--stats", "-o", "out.pb.gz", "--"]
    alone, runs = [], {"first": [], "second": []}
    for _ in range(ROUNDS):
        shutil.rmtree(harness.cache_home / "lsprofd", ignore_errors=True)
        alone.append(build_once(harness)[0])
        for results in runs.values():
            seconds, counted = build_once(harness, *profiler)
            results.append((100 * (seconds / alone[-1] - 1), whole_share(counted)))
    row("", "median", "quartiles", width=16)
    row("CPU seconds of the build", *spread(alone, 2), width=16)
    for name, results in runs.items():
        row(f"{name} run, % more CPU", *spread((added for added, _ in results), 0), width=16)
        row(f"{name} run, % whole", *spread(whole for _, whole in results), width=16)


def perf_whole_share(harness, pid, seconds):
    """A stack counts as whole if it ends in libc's start of a thread or of main()."""
    pids = subprocess.check_output(["pgrep", "-d,", "-s", str(pid)], text=True).strip()
    harness.run(
        "perf", "record", "-o", "perf.data", "-g", "-F", 997, "-p", pids, "--", "sleep", seconds
    )
    stacks = (
        harness.run("perf", "script", "-i", "perf.data", "-F", "ip,dso")
        .stdout.strip()
        .split("\n\n")
    )
    roots = [stack.splitlines()[-1] for stack in stacks if stack]
    return 100 * sum("libc.so" in root for root in roots) / len(roots)


def chromium(harness, _, seconds):
    page = (WORKLOADS / "animation.html").as_uri()
    command = [*CHROMIUM, f"--user-data-dir={harness.directory}/browser", page]
    browser = harness.start(*command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(3)
    shutil.rmtree(harness.cache_home / "lsprofd", ignore_errors=True)
    profile = harness.snapshot("-F", 997, "-d", seconds, "--comm", "chromium")
    row("first snapshot, % whole", f"{whole_share(profile.counters):.1f}")
    row("perf record -g, % whole", f"{perf_whole_share(harness, browser.pid, seconds):.1f}")
    daemon = Watch(harness, [LSPROFD, "--state-dir", "state", "--listen", "127.0.0.1:0"])
    for stretch in range(4):
        before = daemon.cpu_seconds()
        time.sleep(6 * seconds)
        share = 100 * (daemon.cpu_seconds() - before) / (6 * seconds)
        row(f"daemon, stretch {stretch + 1}, % core", f"{share:.2f}")
    daemon.stop()
