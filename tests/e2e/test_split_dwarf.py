"""Lines and inlined calls from .dwo files and .dwp packages."""

import shutil
import signal

import pytest

from support import symbolizers
from support.builder import ROOT
from support.harness import wait_for_cpu_time, wait_for_sampling
from support.inlined import SOURCE, assert_lines

UNITS = [ROOT / "base/text.c", ROOT / "symbolize/elf/dwarf_package.c"]


def compile_in(harness, *command):
    """A compiler puts its .dwo files in the current folder."""
    done = harness.run(*command, "-O2", "-g", "-D_GNU_SOURCE")
    assert done.returncode == 0, done.stderr


def pack(harness, name):
    assert harness.run("llvm-dwp", "-e", name, "-o", f"{name}.dwp").returncode == 0
    for path in harness.directory.glob("*.dwo"):
        path.unlink()


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -gdwarf-5 -fdebug-types-section",
        "clang -gdwarf-5",
        "clang -gdwarf-4 -fsplit-dwarf-inlining",
    ],
)
def test_names_are_those_of_llvm_symbolizer(harness, compiler):
    """LLVM 14 misreads the ranges of a split unit, so it gets a twin that is not split."""
    split, twin = harness.directory / "split", harness.directory / "twin"
    command = [*compiler.split(), f"-I{ROOT}", "-shared", "-fPIC", *UNITS]
    compile_in(harness, *command, "-o", twin)
    compile_in(harness, *command, "-gsplit-dwarf", "-o", split)
    assert symbolizers.functions(split) == symbolizers.functions(twin)
    addresses = symbolizers.seeded_addresses(twin, 1000)
    assert sum(len(frames) > 1 for frames in symbolizers.llvm(twin, addresses)) > 200
    assert not symbolizers.disagreements(split, twin, addresses)
    # llvm-dwp 14 never ends on GCC's DWARF 5.
    if "clang" in compiler:
        pack(harness, "split")
        assert not symbolizers.disagreements(split, twin, addresses)


def test_a_file_from_another_build_is_not_used(harness):
    other = harness.directory / "other.c"
    other.write_text(SOURCE.read_text().replace("middle", "centre"))
    command = ["gcc", "-gsplit-dwarf", f"-I{SOURCE.parent}", "-c", "-o", "unit.o"]
    compile_in(harness, *command, SOURCE)
    compile_in(harness, "gcc", "unit.o", "-o", program := harness.directory / "program")
    addresses = symbolizers.seeded_addresses(program, 200)

    def names():
        return {f.name for answer in symbolizers.ours(program, addresses) for f in answer.frames}

    assert {"outer", "middle"} <= names()
    compile_in(harness, *command, other)
    assert names() & {"outer", "middle", "centre"} == {"outer"}


def test_a_file_that_only_a_container_has_and_that_comes_late(harness):
    root, state = harness.directory / "root", harness.directory / "state"
    compile_in(harness, "gcc", "-gsplit-dwarf", "-static", SOURCE, "-o", "app")
    root.mkdir()
    shutil.move(harness.directory / "app", root)
    (unit,) = harness.directory.glob("*.dwo")
    hidden = unit.rename(harness.directory / "hidden")
    process = harness.start("chroot", root, "/app", 60)

    def snapshot():
        lsprofd = harness.start_snapshot(
            "--state-dir", state, "-p", process.pid, "-F", 997, "-d", 60
        )
        wait_for_sampling(lsprofd.pid)
        wait_for_cpu_time(process.pid, 0.15)
        lsprofd.send_signal(signal.SIGINT)
        return harness.finish_snapshot(lsprofd)

    without = snapshot()
    without.assert_chain("main", "outer", at_least_samples=50)
    assert not without.through("inner")
    hidden.rename(root / unit.name)
    assert_lines(snapshot())
