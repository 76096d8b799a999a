"""Known call chains come back exactly, wherever the sample lands."""

import platform
import shutil
import subprocess

import pytest

CHAIN = ["main", "a", "b", "c"]
NO_EH_FRAME = ["-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
TOOLCHAINS = {
    "gcc": ("gcc",),
    "gcc-no-pie": ("gcc", "-no-pie"),
    "gcc-static": ("gcc", "-static"),
    "gcc-static-pie": ("gcc", "-static-pie"),
    "clang": ("clang",),
    "clang-lld": ("clang", "-fuse-ld=lld"),
    "clang-lld-static": ("clang", "-fuse-ld=lld", "-static"),
    "musl": ("musl-gcc",),
    "musl-static": ("musl-gcc", "-static"),
    "debug-frame": ("gcc", *NO_EH_FRAME),
    "compressed-debug-frame": ("gcc", *NO_EH_FRAME, "-gz"),
    "frame-pointers-only": ("gcc", *NO_EH_FRAME, "-g0", "-fno-omit-frame-pointer"),
}


def test_the_known_chain_is_in_99_percent_of_all_samples(harness, build):
    profile = harness.snapshot("--", build("spin"), 2)
    profile.assert_share(lambda s: s.is_whole and s.after("main")[:4] == CHAIN, 0.99, 1500)
    assert profile.through("c")[0].user[0] == "_start"
    # All but the first were walked in the kernel.
    assert profile.counters["samples_copied"] < profile.total / 4


@pytest.mark.parametrize("name", TOOLCHAINS)
def test_every_toolchain(harness, build, name):
    compiler, *flags = TOOLCHAINS[name]
    profile = harness.snapshot("--", build("spin", *flags, compiler=compiler), 0.3)
    profile.assert_chain(*CHAIN)
    profile.assert_whole()


def test_a_file_without_section_headers(harness, build):
    path = harness.directory / "bare"
    subprocess.run(["llvm-objcopy", "--strip-sections", build("spin"), path], check=True)
    harness.snapshot("--", path, 0.3).assert_whole()


@pytest.mark.parametrize("depth", [100, 3000, 4091])
def test_deep_recursion_is_whole(harness, build, depth):
    profile = harness.snapshot("--", build("stacks"), "recursion", 0.4, depth - 1)
    in_leaf = profile.where(lambda sample: sample.user[-1:] == ["leaf"])
    in_leaf.assert_chain("main", "recursion", *["descend"] * (depth - 1), "leaf")


def test_deeper_recursion_keeps_its_leaf_end(harness, build):
    profile = harness.snapshot("--", build("stacks"), "recursion", 0.4, 10000)
    expected = ["[truncated: too deep]", *["descend"] * 4095, "leaf"]
    profile.where(lambda s: s.user[-1:] == ["leaf"]).assert_share(
        lambda s: s.user == expected, 0.99
    )


@pytest.fixture(params=["gcc", "musl-gcc"])
def stacks(request, build):
    return build("stacks", compiler=request.param)


def test_in_a_system_call(harness, stacks):
    profile = harness.snapshot("--", stacks, "system_calls", 0.3)
    profile.where(lambda s: s.kernel).assert_chain("main", "system_calls", "read")
    assert profile.where(lambda s: any("zero" in name for name in s.kernel)).total > 100


def test_in_a_page_fault(harness, stacks):
    profile = harness.snapshot("--", stacks, "page_faults", 0.5)
    in_fault = profile.where(lambda s: any("fault" in name for name in s.kernel))
    in_fault.assert_chain("main", "page_faults", "touch", at_least_samples=50)


def test_in_the_vdso(harness, stacks):
    profile = harness.snapshot("--", stacks, "vdso", 0.5)
    in_vdso = profile.where(
        lambda s: any(f.mapping and f.mapping.path == "[vdso]" for f in s.frames)
    )
    in_vdso.assert_share(lambda s: s.is_whole and s.after("main")[:2] == ["main", "vdso"], 0.99)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_in_prologues_epilogues_and_the_plt(harness, build, linker):
    profile = harness.snapshot("--", build("stacks", f"-fuse-ld={linker}"), "short_calls", 1)
    profile.assert_whole()
    profile.assert_chain("main", "short_calls", "outer", "inner")
    profile.assert_chain("outer", "inner", "getpagesize", at_least_samples=5)


def test_in_the_dynamic_loader(harness):
    loop = "for i in $(seq 30); do clang --version; done"
    profile = harness.snapshot("--", "sh", "-c", loop)
    loading = profile.where(
        lambda s: any("/ld-linux" in f.mapping.path for f in s.frames if f.mapping)
    )
    loading.assert_whole()


@pytest.mark.parametrize("stack", [[], ["alternate"]])
def test_in_nested_signal_handlers(harness, stacks, stack):
    profile = harness.snapshot("--", stacks, "signals", 0.3, *stack)
    ours = ["main", "signals", "interrupted", "outer_handler", "inner_handler", "leaf"]
    profile.through("leaf").assert_share(
        lambda s: s.is_whole and [name for name in s.user if name in ours] == ours, 0.99
    )


def test_hand_written_assembly(harness, build):
    profile = harness.snapshot("--", build("stacks"), "assembly", 1.5)
    for function in ("frame_in_register", "frame_in_memory"):
        profile.assert_chain("main", "assembly", function, at_least_samples=30)
    assert {s.user[s.user.index("callback") - 1] for s in profile.through("callback")} == {
        "frame_in_register",
        "frame_in_memory",
    }
    profile.through("callback").assert_whole(at_least_samples=30)
    for function, reason in [
        ("without_cfi", "no unwind information"),
        ("moves_its_return", "no unwind information"),
        ("with_unknown_opcode", "unsupported unwind rule"),
    ]:
        marked = [f"[truncated: {reason}]", function]
        profile.through(function).assert_share(lambda s, m=marked: s.user == m, 0.99, 30)


@pytest.mark.parametrize("memory", [[], ["memfd"]])
def test_generated_code_by_its_frame_pointer(harness, build, memory):
    profile = harness.snapshot("--", build("stacks"), "jit", 0.8, *memory)
    profile.assert_chain("main", "jit", "[jit]")
    profile.assert_chain("main", "jit", "[jit]", "callback", at_least_samples=30)


def test_generated_code_without_a_frame_skips_no_caller(harness, build):
    program = build("generated", "-fno-omit-frame-pointer")
    profile = harness.snapshot("--no-kernel", "--", program, "shapes", 0.6)
    generated = profile.through("[jit]")
    # A stack copy has only its leaf's code.
    whole = generated.where(lambda sample: sample.is_whole)
    assert generated.total - whole.total <= profile.counters["samples_copied"]
    whole.assert_share(lambda s: s.after("main")[:3] == ["main", "enter", "[jit]"], 1)
    depth = 7 if platform.machine() == "x86_64" else 3
    called_back = whole.through("callback").where(lambda s: "handler" not in s.user)
    called_back.assert_share(lambda s: s.user.count("[jit]") == depth, 1, 20)
    assert whole.through("handler").total > 20


def test_generated_blocks_that_share_one_frame(harness, build):
    """The caller needs its frame pointer back, which the blocks use for their data."""
    program = build("generated", "-fno-omit-frame-pointer")
    profile = harness.snapshot("--no-kernel", "--", program, "blocks", 0.5)
    generated = profile.through("[jit]")
    whole = generated.where(lambda sample: sample.is_whole)
    assert generated.total - whole.total <= profile.counters["samples_copied"] + 10
    whole.assert_share(lambda s: s.after("main")[:3] == ["main", "enter", "[jit]"], 1, 100)


def test_the_first_stacks_of_a_child_that_a_thread_has_forked(harness, build):
    profile = harness.snapshot("-F", 997, "--", build("stacks"), "forking_thread", 0.1)
    profile.assert_chain("forking_main", "leaf", at_least_samples=30)
    assert profile.counters["samples_copied"] > 0 == profile.counters["truncated_copy_short"]


def test_a_large_aligned_frame(harness, build):
    harness.snapshot("--", build("stacks"), "big_frame", 0.3).assert_chain(
        "main", "big_frame", "leaf"
    )


@pytest.mark.alone
def test_threads_from_their_birth(harness, stacks):
    profile = harness.snapshot("--", stacks, "short_threads", 1)
    profile.assert_whole(0.98)
    assert not profile.where(lambda sample: "exit_mm" in sample.kernel and sample.user)
    assert not profile.through("main").where(lambda s: s.labels["tid"] != s.labels["pid"])


def test_in_longjmp(harness, build):
    harness.snapshot("--", build("stacks"), "long_jumps", 0.5).assert_whole()


def test_a_stripped_function_is_one_frame_named_by_its_start(harness, build):
    path = shutil.copy(build("spin", "-no-pie"), harness.directory / "bare")
    symbols = map(str.split, subprocess.check_output(["nm", path], text=True).splitlines())
    starts = {words[2]: int(words[0], 16) for words in symbols if len(words) == 3}
    subprocess.run(["strip", path], check=True)
    harness.snapshot("--", path, 0.3).assert_chain(*(f"bare+{starts[name]:#x}" for name in CHAIN))


if platform.machine() == "x86_64":

    def test_a_32_bit_process_has_callers_by_its_frame_pointer(harness, build):
        """Wall time has both the timer's samples and those of waits."""
        flags = ["-m32", "-O0", "-fno-omit-frame-pointer", "-fno-pie", "-nostdlib", "-static"]
        program = build("compat", *flags, "-Wl,--entry=run")
        profile = harness.snapshot("--profile", "wall", "-F", 997, "--", program)
        callers = {"inner": ["run", "outer"], "outer": ["run"], "nap": ["run"], "misled": []}
        for leaves in (["inner", "outer"], ["nap"], ["misled"]):
            own = profile.where(lambda s, leaves=leaves: s.user and s.user[-1] in leaves)
            own.where(lambda s: "moved on" not in s.user[0]).assert_share(
                lambda s: s.user[:-1] == ["[truncated: 32-bit process]", *callers[s.user[-1]]],
                0.99,
                10,
            )
            assert own.label_values("compat") == {"true"}
