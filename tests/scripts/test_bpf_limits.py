"""The build's check of Linux 5.10's limits, with a program at each limit and one just past it."""

import subprocess

import pytest

from support.builder import BUILD

CHECKER = BUILD / "check_bpf_limits"
FUNCTION = "__attribute__((noinline)) int"
PROGRAM = '__attribute__((section("raw_tp/sys_enter"))) int program(void)'
# Clang may copy the frame pointer before a branch, and add each local's offset after it.
HOISTED = 'asm volatile("r2 = r10; if r1 == 0 goto +2; r2 += -8; goto +1; r2 += -{}" ::: "r2");'
# The function never touches this buffer itself, and only hands a helper its address.
BUFFER = "char buffer[{}]; ((long (*)(void *, int))16)(buffer, sizeof(buffer));"


def locals_of(size):
    return "".join(f"volatile long local{i} = n;" for i in range(size // 8))


def chain(bodies, linkage=""):
    """The program calls the first body's function, which calls the second's, and so on."""
    source, call = "", "n"
    for number, body in reversed(list(enumerate(bodies))):
        source += f"{linkage} {FUNCTION} f{number}(int n) {{ {body} return {call} * n; }}\n"
        call = f"f{number}(n + 1)"
    return f"volatile int n;\n{source}{PROGRAM} {{ return {call}; }}"


def fan(count):
    """The program calls each of so many functions twice."""
    source = "".join(f"{FUNCTION} f{i}(int n) {{ return n + {i + 1}; }}\n" for i in range(count))
    calls = "".join(f"n = f{i}(n);" for i in range(count))
    return f"volatile int n;\n{source}{PROGRAM} {{ {calls * 2} return 0; }}"


def check(source, folder):
    path = folder / "program.o"
    command = ["clang", "-target", "bpf", "-O2", "-c", "-xc", "-o", path, "-"]
    subprocess.run(command, input=source, text=True, check=True)
    return subprocess.run([CHECKER, path], capture_output=True, text=True)


# The program is a frame of 32 bytes, and a function.
CASES = {
    "global calls": (chain([""] * 7), chain([""] * 8), "9 nested calls"),
    "static calls": (chain([""] * 7, "static"), chain([""] * 8, "static"), "9 nested calls"),
    "locals": (
        chain([locals_of(224), locals_of(256)]),
        chain([locals_of(232), locals_of(232)]),
        "544 bytes of stack",
    ),
    "buffers": (chain([BUFFER.format(480)]), chain([BUFFER.format(481)]), "544 bytes of stack"),
    "hoisted": (chain([HOISTED.format(480)]), chain([HOISTED.format(488)]), "544 bytes of stack"),
    "functions": (fan(255), fan(256), "257 functions"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_program_may_reach_a_limit_and_not_pass_it(case, tmp_path):
    at_limit, past_limit, complaint = CASES[case]
    accepted = check(at_limit, tmp_path)
    assert (accepted.returncode, accepted.stderr) == (0, "")
    refused = check(past_limit, tmp_path)
    assert refused.returncode == 1
    assert f"program has {complaint}" in refused.stderr


def test_an_object_without_a_program_does_not_pass(tmp_path):
    assert check(f"{FUNCTION} f(void) {{ return 0; }}", tmp_path).returncode == 2
