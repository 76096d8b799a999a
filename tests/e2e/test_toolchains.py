"""Other compilers and libraries than the build's own, and what is said when they do not serve."""

import os
import struct

import pytest

from support.builder import BUILD, LSPROFD, ROOT


@pytest.mark.parametrize("kind", ["cpu", "wall", "heap"])
def test_the_programs_of_a_recent_clang_load_and_walk(harness, build, kind):
    command = [build("spin"), 0.3]
    if kind == "heap":
        command = ["sh", "-c", "x=$(head -c 8M /dev/zero | tr '\\0' x)"]
    arguments = ["--profile", kind]
    profile = harness.snapshot(*arguments, "--", *command, program=BUILD / "lsprofd-new-clang")
    assert profile.counters["stacks_whole"] > 0.9 * profile.counters["samples"] > 0


def test_a_refusal_of_the_verifier_is_told_with_its_reason(harness):
    """Each program's call for its CPU's number becomes a read of a register that does not exist."""
    image, whole = LSPROFD.read_bytes(), (BUILD / "generated/sampler.bpf.o").read_bytes()
    call, move = struct.pack("<BBhi", 0x85, 0, 0, 8), struct.pack("<BBhi", 0xBF, 0xF0, 0, 0)
    broken = harness.directory / "lsprofd"
    broken.write_bytes(image.replace(whole, whole.replace(call, move)))
    broken.chmod(0o755)
    done = harness.run(broken, "-d", 0.1, "-p", os.getpid(), "-o", "out.pb.gz")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 78
    assert "verifier refused lsprofd_sample (R15 is invalid)" in line and "another clang" in line


OLD_LIBRARIES = {
    "libbpf 1.0": ("libbpf.pc", "Name: libbpf\nDescription: old\nVersion: 0.5.0\n"),
    "Zydis 4.0": ("Zydis/Zydis.h", "#define ZYDIS_VERSION (ZyanU64)0x0003000200010000\n"),
}


@pytest.mark.parametrize("needed", list(OLD_LIBRARIES)[: 1 + (os.uname().machine == "x86_64")])
def test_a_library_that_is_too_old_is_named_in_one_line(harness, needed):
    here, (name, text) = harness.directory, OLD_LIBRARIES[needed]
    (here / "Zydis").mkdir()
    (here / name).write_text(text)
    environment = {"PATH": os.environ["PATH"], "PKG_CONFIG_PATH": here, "CPPFLAGS": f"-I{here}"}
    done = harness.run("make", "-j4", f"BUILD={here}/build", cwd=ROOT, env=environment)
    (line,) = (done.stdout + done.stderr).splitlines()
    assert done.returncode and f"needs {needed} or later" in line
