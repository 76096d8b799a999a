"""What a profile says of native code, of the kernel's, and of neither with --no-symbolize."""

import re
import subprocess

import pytest

from support import profiles, scripts, symbolizers
from support.builder import LSPROFD, WORKLOADS
from support.daemon import start_daemon, stop, wait_for_windows
from support.harness import wait_for_sampling
from support.inlined import CHAIN, assert_lines
from support.symbolizers import output


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("version", [4, 5])
def test_inlined_calls_are_those_of_addr2line(harness, build, compiler, version):
    program = build("inlined", f"-gdwarf-{version}", compiler=compiler)
    profile = harness.snapshot("--", program, 0.3)
    assert_lines(profile)
    assert profile.mappings[0].has_lines
    for frames in profile.locations:
        if frames[0].name in CHAIN:
            # GNU's does not know the ranges of clang's DWARF 5.
            tool = "addr2line" if compiler == "gcc" else "llvm-addr2line"
            text = output(tool, "-if", "-e", program, hex(frames[0].address))
            theirs = re.findall(r"(.+)\n(.+):(\d+|\?)", text)
            theirs = [(name, file, int(line.replace("?", "0"))) for name, file, line in theirs]
            assert [(f.name, f.file, f.line) for f in reversed(frames)] == theirs


def test_an_index_of_units_that_is_wrong_costs_no_line(harness, build):
    program, index = harness.directory / "inlined", harness.directory / "index"
    output("objcopy", f"--dump-section=.debug_aranges={index}", build("inlined", "-g"), program)
    header = index.read_bytes()[:16]
    index.write_bytes(header.ljust(index.stat().st_size, b"\0"))
    output("objcopy", f"--update-section=.debug_aranges={index}", program)
    assert_lines(harness.snapshot("--", program, 0.3))


def test_every_format_shows_inlined_calls(harness, build, backend):
    program = build("inlined", "-g")
    folded = harness.run(LSPROFD, "-o", "-", "-f", "folded", "--", program, 0.2)
    assert re.search(r";main;outer;middle;inner \d\d", folded.stdout)
    assert re.search(r"%  inner  \(inlined\)", folded.stderr)
    daemon = start_daemon(
        harness, backend.url, "--interval", 1, "-p", harness.start(program, 60).pid
    )
    wait_for_windows(backend, 1)
    stop(harness, daemon)
    frames = backend.series()[0].through("inner")[0].frames
    assert [(f.name, f.line > 0) for f in frames if f.name in CHAIN] == [(n, True) for n in CHAIN]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names(harness, build, compiler):
    program = build("templates", compiler=compiler)
    profile = harness.snapshot("--", program, 0.3)
    operator = "shop::(anonymous namespace)::Meter::operator<<"
    fill = "shop::Store::fill"
    profile.assert_chain("main", fill, f"{fill}::{{lambda#1}}::operator()", operator)
    (symbol,) = {frame.symbol for frame in profile.frames(fill)}
    assert symbol.startswith("_ZN4shop5Store")

    full = harness.snapshot("--demangle", "full", "--", program, 0.1)
    assert full.through(output("c++filt", "--no-verbose", symbol).strip())
    assert harness.snapshot("--demangle", "none", "--", program, 0.1).through(symbol)


@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",)], ids=["default", "v0"])
def test_rust_names(harness, build, flags):
    profile = harness.snapshot("--", build.rust("-g", *flags), 0.5)
    assert profile.through("words::count_words").total > profile.total / 2
    for name in {name for sample in profile for name in sample.user}:
        assert not re.search(r"^_[RZ]|[0-9a-f]{16}|\$LT\$|\.llvm\.", name)


def test_the_vdso(harness, build):
    profile = harness.snapshot("--", build("stacks"), "vdso", 1.5)
    in_vdso = profile.where(
        lambda s: s.frames[-1].mapping and s.frames[-1].mapping.path == "[vdso]"
    )
    in_vdso.assert_share(lambda sample: "clock_gettime" in sample.user[-1], 0.99)


def test_the_trampoline_of_a_signal(harness, build):
    profile = harness.snapshot("--", build("stacks"), "signals", 0.3, "own")
    callers = {s.user[s.user.index("inner_handler") - 1] for s in profile.through("inner_handler")}
    assert callers in ({"__restore_rt"}, {"__kernel_rt_sigreturn"})


def test_a_plt_stub(harness, build):
    profile = harness.snapshot("-F", 4999, "--", build("stacks"), "short_calls", 1)
    profile.assert_chain("outer", "inner", "getpagesize@plt", at_least_samples=5)


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-fuse-ld=lld",)], ids=str)
def test_pprof_names_a_profile_of_addresses_later(harness, build, flags):
    program = build("inlined", "-g", *flags)
    profile = harness.snapshot("--no-symbolize", "--", program, 0.3)
    main = profile.mappings[0]
    assert (main.build_id, main.has_functions) == (symbolizers.build_id(program), False)
    assert not any(f.name for frames in profile.locations for f in frames if f.mapping is main)
    assert profile.counters["name_reads"] <= 1 and profile.counters["debug_searches"] == 0
    assert re.search(r"%  inlined\+0x", profile.stderr)
    # The pprof that comes with Go knows no inlined calls.
    report = profiles.pprof("-top", "-lines", "-nodecount=1", profile.path)
    assert re.search(r"%  (outer|inner) \S+/inlined.c:[678]\b", report), report


def test_pushed_addresses_still_have_frames(harness, build, backend):
    pid = harness.start(build("spin"), 60).pid
    daemon = start_daemon(harness, backend.url, "--no-symbolize", "--interval", 0.5, "-p", pid)
    wait_for_windows(backend, 1)
    stop(harness, daemon)
    assert any(sample.user[-1].startswith("spin+0x") for sample in backend.series()[0])


def test_memory_follows_what_was_sampled(harness, build):
    function = "{0}: .cfi_startproc; ret; .cfi_endproc; .type {0}, %function; .size {0}, .-{0}\n"
    cold = "".join(function.format(f"f{number:0499}") for number in range(300_000))
    cold += '.section .note.GNU-stack, "", %progbits\n'
    symbols, program = harness.directory / "cold.o", harness.directory / "spin"
    subprocess.run(["as", "-o", symbols], input=cold, text=True, check=True)
    output("gcc", "-O2", WORKLOADS / "spin.c", symbols, "-o", program)
    assert program.stat().st_size > 150e6
    limits = ["--memory-limit", "40M", "--helper-memory-limit", "64M"]
    profile = harness.snapshot(*limits, "--", program, 0.3)
    profile.assert_chain("main", "a", "b", "c")
    assert profile.counters["file_failures"] == 0


@pytest.mark.alone
def test_large_runtimes_fit_in_the_default_budgets(harness):
    profile = harness.snapshot("--", "sh", "-c", scripts.compilers(harness.directory))
    assert {"node", "rustc"} <= profile.label_values("comm")
    for counter in ("file_failures", "truncated_memory_limit", "names_without_dwarf"):
        assert profile.counters[counter] == 0, profile.stderr
    names = {name for sample in profile for name in sample.user}
    assert any(n.startswith("llvm::") for n in names) and any("fibonacci" in n for n in names)


def assert_bpf_programs_named(profile):
    for phase in ("early", "late"):
        in_program = profile.through(f"run_{phase}").where(
            lambda s: "bpf_test_run" in s.kernel[:-1] or s.frames[-1].mapping.path == "[bpf]"
        )
        named = in_program.where(lambda s: any(name.startswith("bpf_prog_") for name in s.kernel))
        names = {f.name for s in in_program for f in s.frames if f.mapping.path == "[bpf]"}
        assert len(names) == 1 and re.fullmatch(rf"bpf_prog_\w+_{phase}", names.pop())
        assert named.total > 100 and not in_program.where(lambda s: "[kernel]" in s.kernel)


@pytest.mark.alone
def test_bpf_programs_that_come_and_go(harness, build):
    assert_bpf_programs_named(harness.snapshot("--", build("bpf_programs"), 0.4))


@pytest.mark.parametrize("seconds", [0.3, 2.5])
@pytest.mark.alone
def test_a_bpf_program_that_is_older_than_the_profiler(harness, build, seconds):
    workload = harness.start(build("bpf_programs"), seconds, "wait")
    assert workload.stdout.readline() == "loaded\n"
    snapshot = harness.start_snapshot("-F", 997, "-d", 60, "-p", workload.pid)
    wait_for_sampling(snapshot.pid)
    workload.communicate("\n")
    snapshot.terminate()
    assert_bpf_programs_named(harness.finish_snapshot(snapshot))
