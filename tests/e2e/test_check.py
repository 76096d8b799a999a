"""lsprofd check, and the parts of the manual that the program can vouch for."""

import re
import shutil
import subprocess

from support.builder import LSPROFD, ROOT
from support.harness import counters, wait_for_cpu_time


def check(harness, *command):
    process = harness.start(*command)
    wait_for_cpu_time(process.pid, 0.1)
    done = harness.run(LSPROFD, "check", "--pid", process.pid)
    assert done.returncode == 0 and done.stdout.startswith("This host can be profiled")
    return {block.split("\n")[0]: block for block in done.stdout.split("\n\n")}


def test_each_mapped_file_is_explained(harness, build):
    files = check(harness, build("stacks"), "jit", 60)
    (libc,) = [path for path in files if path.endswith("/libc.so.6")]
    for path in (libc, str(build("stacks"))):
        notes = subprocess.check_output(["readelf", "-n", path], text=True)
        assert f"build ID  {re.search('Build ID: (.*)', notes)[1]}\n" in files[path]
        assert "unwind    .eh_frame " in files[path]
    assert "names     .symtab" in files[str(build("stacks"))]
    assert "names     DWARF, .symtab\n  debug     /usr/lib/debug/" in files[libc]
    assert "[vdso]" in files and any(name.startswith("[jit]") for name in files)


def test_what_would_improve_a_bare_program(harness, build):
    flags = ["-s", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-Wl,--build-id=none"]
    path = shutil.copy(build("stacks", *flags), harness.directory / "bare\x1b[2J")
    text = check(harness, path, "vdso", 60)[str(path).replace("\x1b", "\ufffd")]
    for advice in ("-fasynchronous-unwind-tables", "not stripped", "--build-id", ".dynsym"):
        assert advice in text


def test_a_stripped_go_program_needs_nothing(harness, build):
    program = build.go("-ldflags=-s -w")
    text = check(harness, program, "mixed", 60)[str(program)]
    assert re.search(r"unwind    Go's function table (99|100)", text)
    assert "names     Go's function table" in text and "not stripped" not in text


def test_each_reason_has_a_counter_and_a_row_in_the_manual(harness):
    reasons = re.findall(r'X\(\w+, "(\w+)", "(.+)"\)', (ROOT / "bpf/abi/stop.h").read_text())
    counted = counters(harness.snapshot("--", "true").stderr)
    rows = re.findall(
        r"^\| `([^`]+)` \| `truncated_(\w+)` \|", (ROOT / "docs/stacks.md").read_text(), re.M
    )
    assert {f"truncated_{name}" for name, _ in reasons} == {
        n for n in counted if n.startswith("truncated_")
    }
    assert sorted(rows) == sorted((text, name) for name, text in reasons)


def test_a_kernel_without_the_oom_tracepoint_loses_only_that(harness, build):
    preload = f"LD_PRELOAD={build('no_oom_tracepoint', '-shared', '-fPIC')}"
    done = harness.run("env", preload, LSPROFD, "check")
    assert done.returncode == 0 and re.search(r"^  ok +sample ", done.stdout, re.M)
    assert re.search(r"^  warning +oom +OOM kills are not recorded", done.stdout, re.M)
