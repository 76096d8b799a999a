"""A large file's rules are read as samples need them, and kept on disk."""

import os
import re
import shutil
import subprocess

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.harness import wait_for_cpu_time


@pytest.fixture
def large(build):
    return build("large_code", "-DFUNCTIONS=70000", "-s", "-rdynamic")


def rule_files(harness):
    return list(harness.cache_home.glob("lsprofd/*.rules"))


def test_code_without_cfi_is_read_only_where_samples_fall(harness, large):
    profile = harness.snapshot("--", large, "wander", 0.3)
    profile.assert_chain("main", "wander")
    profile.assert_whole()
    leaves = [s.user[-1] for s in profile if s.user[-2:-1] == ["wander"]]
    starts = [int(name.partition("+")[2], 16) for name in leaves if name.startswith("large_code+")]
    assert len(set(starts)) > 50 and all(start % 64 == 0 for start in starts)
    # Rows for all 70,000 functions would take 1.6 MB.
    (stored,) = harness.cache_home.glob(f"lsprofd/*-{large.stat().st_ino:x}-*.rules")
    assert stored.stat().st_size < 100_000


def steady_run(harness, workload):
    profile = harness.snapshot("-F", 997, "-p", workload.pid, "--", "sleep", 0.4)
    profile.assert_chain("main", "described", at_least_samples=30)
    return profile.counters


@pytest.fixture
def workload(harness, large):
    process = harness.start(large, "described", 600)
    wait_for_cpu_time(process.pid, 0.02)
    return process


def test_a_second_snapshot_reads_no_rule_again(harness, workload):
    first, second = steady_run(harness, workload), steady_run(harness, workload)
    assert first["table_parts"] > 0 and first["tables_from_disk"] == 0
    assert second["table_parts"] == 0 and second["tables_from_disk"] >= 2
    assert (harness.cache_home / "lsprofd").stat().st_mode & 0o777 == 0o700


def test_damaged_rules_are_made_again(harness, workload):
    steady_run(harness, workload)
    for damage in (lambda data: data[:-3], lambda data: data[:900] + b"\xff" + data[901:]):
        for path in rule_files(harness):
            path.write_bytes(damage(path.read_bytes()))
        assert steady_run(harness, workload)["table_parts"] > 0
        assert steady_run(harness, workload)["table_parts"] == 0


def test_the_rules_of_another_file_or_build_are_not_taken(harness, workload):
    steady_run(harness, workload)
    paths = rule_files(harness)
    contents = [path.read_bytes() for path in paths]
    for path, content in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)
    assert steady_run(harness, workload)["tables_from_disk"] == 0
    other = shutil.copy(LSPROFD, harness.directory)
    profile = harness.snapshot("-F", 997, "-p", workload.pid, "-d", 0.3, program=other)
    assert profile.counters["table_loads"] > 0 == profile.counters["tables_from_disk"]


def test_a_cache_that_someone_else_owns_is_not_used(harness, workload):
    steady_run(harness, workload)
    os.chown(harness.cache_home / "lsprofd", 65534, 65534)
    assert steady_run(harness, workload)["tables_from_disk"] == 0


def test_without_a_cache_nothing_is_written(harness, large):
    harness.snapshot("--cache-size", 0, "--", large, "described", 0.2).assert_whole()
    assert not list(harness.cache_home.iterdir())


@pytest.mark.alone
def test_a_first_run_of_rustc(harness):
    """Its two libraries have 200 MB, and one of its frames takes half a megabyte."""
    rustc = (
        subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip() + "/bin/rustc"
    )
    script = f"for i in 1 2 3; do {rustc} -O {WORKLOADS}/words.rs; done"
    profile = harness.snapshot("--", "sh", "-ec", script).where(comm="rustc")
    profile.where(lambda sample: sample.user).assert_claim(lambda s: s.is_whole, 0.99, 200)


def test_the_summary_names_the_main_cause_and_what_helps(harness, build):
    quiet = harness.snapshot("--", build("spin"), 0.2).stderr
    assert "end with" not in quiet and "without a name" not in quiet
    said = harness.snapshot("--", build("spin", "-s"), 0.2).stderr
    assert re.search(r"\d+% of samples are in .* without a name, most often in spin; if it", said)
    said = harness.snapshot("--", build("stacks"), "assembly", 0.3).stderr
    assert re.search(r'stacks end with "no unwind information", most often in stacks; build', said)
