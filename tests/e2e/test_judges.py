"""The unwinder against libdw, and against the calls that a program is seen to make."""

import platform
import re
import subprocess

import pytest

from support.builder import BUILD

JUDGES = BUILD / "judges"


def library(name):
    libraries = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    return re.search(rf"^\t{name}.*64.* => (.*)", libraries, re.M)[1]


@pytest.mark.parametrize("name", [r"libc\.so", "ld-linux", r"libstdc\+\+", "libcrypto", "libLLVM"])
def test_every_rule_agrees_with_libdw(name):
    done = subprocess.run(
        [JUDGES / "compare_cfi", library(name)], capture_output=True, text=True, check=True
    )
    rows, unsupported, wrong = map(int, done.stdout.split()[:3])
    assert rows > 1000
    assert (unsupported, wrong) == (0, 0), done.stderr


@pytest.mark.parametrize("kind", ["libLLVM", "glibc", "go", "no index", "debug frame", "no CFI"])
def test_rules_that_are_read_in_parts_are_those_of_the_whole_table(build, kind):
    path = {
        "libLLVM": lambda: library("libLLVM"),
        "glibc": lambda: library(r"libc\.so"),
        "go": build.go,
        "no index": lambda: build("spin", "-static", "-Wl,--no-eh-frame-hdr"),
        "debug frame": lambda: build("inlined", "-g", "-fno-asynchronous-unwind-tables"),
        "no CFI": lambda: build("large_code", "-DFUNCTIONS=64000", "-s"),
    }[kind]()
    done = subprocess.run(
        [JUDGES / "compare_parts", path, "300" if kind == "libLLVM" else "1000"],
        capture_output=True,
        text=True,
        check=True,
    )
    known, different, unread = map(int, done.stdout.split())
    assert known > 100 and (different, unread) == (0, 0), done.stderr


def step_through(harness, *command):
    lines = harness.run(JUDGES / "single_step", *command).stdout.splitlines()
    totals = {name: int(value) for name, value in re.findall(r"(\w+)=(-?\d+)", lines[-1])}
    assert totals["status"] == 0
    assert totals["wrong"] == 0, lines
    return totals, lines


@pytest.mark.parametrize("toolchain", [("g++",), ("clang++", "-fuse-ld=lld")])
def test_true_callers_at_every_instruction(harness, build, toolchain):
    program = build("lifecycle", "-static-libstdc++", *toolchain[1:], compiler=toolchain[0])
    totals, lines = step_through(harness, program)
    assert totals["steps"] > 100000
    assert (totals["threads"], totals["signals"]) == (2, 1) and totals["unwinds"] >= 2
    # The only stacks that are not whole are those in which libgcc has overwritten the callers.
    assert totals["marked"] == totals["landing"] < 1500, lines


def test_true_callers_in_hand_written_kernels(harness, build):
    totals, lines = step_through(harness, "--from-entry", build("hand_written"))
    assert totals["steps"] > 100 and totals["marked"] == 0, lines


def test_true_callers_in_musl_which_has_no_cfi(harness, build):
    program = build("processes", compiler="musl-gcc")
    totals, lines = step_through(harness, program, "two_threads", 0)
    assert totals["steps"] > 20000
    assert totals["marked"] <= 5, lines


@pytest.mark.parametrize("function", ["shapes", "obscure"])
def test_true_callers_or_a_marker_in_generated_code(harness, build, function):
    # It saves the loader's steps, but on arm64 the way to main then has the CFI of _start.
    static = ["-static"] * (platform.machine() == "x86_64")
    program = build("generated", *static, "-fno-omit-frame-pointer")
    totals, lines = step_through(harness, program, function, 0)
    assert totals["signals"] == 1
    assert (totals["marked"] > 0) == (function == "obscure"), lines
