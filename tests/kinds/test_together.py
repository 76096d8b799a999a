"""Several kinds in one daemon, and the options that choose them."""

import os
from collections import Counter

import pytest

from support.builder import LSPROFD
from support.harness import descriptors
from support.kinds import HEAP_LIBRARY, allocated_by
from support.service import Service

PUSHED = {
    "cpu": ("process_cpu", ["cpu"], ("cpu", "nanoseconds")),
    "wall": ("wall", ["wall"], ("wall", "nanoseconds")),
    "inuse_space": (
        "memory",
        ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"],
        ("space", "bytes"),
    ),
}


@pytest.fixture
def programs(harness, build, allocations):
    preloaded = os.environ | {"LD_PRELOAD": str(HEAP_LIBRARY)}
    return (
        harness.start("nice", build("spin"), 600),
        harness.start(build("waits"), 600, "sleeper"),
        harness.start(allocations, "turn", "early", "turn", env=preloaded),
    )


def allocate(process):
    process.stdin.write("\n")
    process.stdin.flush()
    process.stdout.readline()


def programs_loaded(service):
    return descriptors(service.pid).count("anon_inode:bpf-prog")


def test_each_kind_has_its_own_selection_and_all_of_it_is_pushed(harness, backend, programs):
    spinning, waiting, allocating = programs
    options = ["--profile", "cpu,wall,heap", "-p", spinning.pid, "--url", backend.url]
    options += ["--wall-select", f"pid={waiting.pid}", "--heap-select", f"pid={allocating.pid}"]
    service = Service(harness, *options)
    allocate(allocating)
    service.wait_for_windows(12)
    metrics = service.metrics()
    assert metrics["profile_enabled:wall"] == metrics["healthy"] == 1
    assert service.stop().endswith(" 0 waiting, 0 given up\n")

    stored, pushed, comms = Counter(), Counter(), {}
    for window in service.windows():
        assert window.path.name.split(".")[2] == window.default_type.replace("inuse_space", "heap")
        comms.setdefault(window.default_type, set()).update(window.label_values("comm"))
        stored.update({name: window.sum(name) for name in PUSHED[window.default_type][1]})
    assert comms == {"cpu": {"spin"}, "wall": {"waits"}, "inuse_space": {"allocations"}}
    for part in (request.profile for request in backend.accepted):
        types = [name for name, _ in part.types]
        assert (part.labels["__name__"], types, part.period_type) == PUSHED[part.default_type]
        assert part.labels["__delta__"] == "false"
        pushed.update({name: part.sum(name) for name in types})
    assert pushed == stored and all(stored.values())

    report = [LSPROFD, "report", "--state-dir", service.state, "-f", "folded"]
    assert harness.run(*report).stdout.startswith("spin;")
    assert harness.run(*report, "--sample-type", "wall_idle").stdout.startswith("waits;")


def test_a_reload_turns_a_kind_on_and_off_and_leaves_the_others_running(harness, programs):
    _, waiting, allocating = programs
    path = harness.directory / "lsprofd.conf"
    common = f"interval = 200ms\npid = {allocating.pid}\nlisten-open\n"
    path.write_text(f"{common}profile = heap\n")
    service = Service(harness, "-c", path)
    alone = programs_loaded(service)
    allocate(allocating)
    assert service.get("/debug/pprof/profile?seconds=1")[0] == 404

    path.write_text(f"{common}Profile = Wall, heap\nwall_select = pid = {waiting.pid}\n")
    assert service.reload() and programs_loaded(service) > alone
    service.wait_for_windows(4)
    path.write_text(f"{common}profile = heap\n")
    assert service.reload() and programs_loaded(service) == alone
    service.wait_for_windows(2)
    service.stop()
    windows = service.windows()
    assert allocated_by(windows[-1], "early").sum("inuse_space") == 100 * 2**20
    assert any(window.through("sleeper") for window in windows)
    done = harness.run(LSPROFD, "report", "--state-dir", service.state)
    assert done.returncode == 1 and "has no cpu window" in done.stderr


def test_kinds_that_are_off_load_nothing(harness, programs):
    service = Service(harness, "-p", programs[0].pid)
    # The dispatcher, the native sampler, the program that follows forks, and two for OOM kills.
    assert programs_loaded(service) == 5
    assert descriptors(service.pid).count("anon_inode:[perf_event]") == 2 * os.cpu_count()


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ("--profile lock -p 1", "give cpu, wall, heap or memory"),
        ("--profile cpu, -p 1", "give cpu, wall, heap or memory"),
        ("--profile cpu,wall -- true", "only the daemon"),
        ("report --profile cpu,wall", "only the daemon"),
        ("--heap-interval 64K -- true", "--profile heap -- CMD"),
        ("--profile heap --heap-interval 0 -- true", "from 1 byte to 1G"),
        ("--profile heap --heap-interval 2G -- true", "from 1 byte to 1G"),
        ("--profile heap -F 97 -- true", "sampled by bytes"),
        ("check --config-only --wall-select unit=api", "add wall to profile"),
        ("check --config-only --profile wall --wall-select api", "give KEY=VALUE"),
        ("check --config-only --profile wall --wall-select url=x", "give KEY=VALUE"),
        ("check --config-only --profile wall --wall-select pid=x", "give ids"),
        ("check --config-only --profile cpu,wall,heap --memory-limit 64M", "too low"),
        ("--profile wall --wall-select comm=x -- true", "does not apply"),
    ],
)
def test_mistakes(harness, options, phrase):
    done = harness.run(LSPROFD, *options.split())
    assert done.returncode in (2, 125) and phrase in done.stderr, done.stderr
    assert done.stderr.count("\n") == 1
