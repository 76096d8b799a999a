"""Names against those of llvm-symbolizer, objdump and the Go runtime. Run with -s for figures."""

import os
import re

import pytest

from support import symbolizers
from support.builder import BUILD
from support.subjects import SUBJECTS, cpp
from support.symbolizers import output

# Go 1.20 changed the tables. GO_TOOLS lists the go commands of further releases.
GO_TOOLS = ["go", str(BUILD / "packages/old-go/usr/lib/go-1.19/bin/go")]
GO_TOOLS += os.environ.get("GO_TOOLS", "").split()


@pytest.mark.parametrize("name", SUBJECTS)
def test_function_file_line_and_inlined_calls(build, name):
    path, symbols = SUBJECTS[name](build)
    addresses = symbolizers.seeded_addresses(symbols)
    wrong = symbolizers.disagreements(path, symbols, addresses)
    answers = symbolizers.ours(path, addresses)
    inlined = sum(len(answer.frames) > 1 for answer in answers)
    print(f"\n{name}: {len(wrong)} of {len(addresses)} differ; {inlined} are in inlined code")
    assert len(wrong) <= len(addresses) / 1000, wrong[:3]
    assert inlined > 1000


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_name_holds_for_all_the_range_that_is_cached(build, name):
    path, symbols = SUBJECTS[name](build)
    answers = symbolizers.ours(path, symbolizers.seeded_addresses(symbols, 500))
    assert sum(answer.end - answer.start for answer in answers) > 4 * len(answers)
    for ends in ([a.start for a in answers], [a.end - 1 for a in answers]):
        assert [a.frames for a in symbolizers.ours(path, ends)] == [a.frames for a in answers]


@pytest.mark.parametrize("name", [*SUBJECTS, "stripped"])
def test_what_is_read_ahead_is_what_would_be_read_later(build, harness, name):
    path, symbols = SUBJECTS.get(name, SUBJECTS["C++ by gcc"])(build)
    if name == "stripped":
        output("strip", "-o", path := harness.directory / name, symbols)
    seeds = symbolizers.seeded_addresses(symbols, 10)
    steps = [0, *range(-300, 300)] if name in SUBJECTS else [0, *range(-3000, 3000, 7)]
    addresses = [seed + step for seed in seeds for step in steps]
    ahead = symbolizers.ours(path, addresses, stride=len(steps))
    later = symbolizers.ours(path, addresses)
    known = [(one, other) for one, other in zip(ahead, later, strict=True) if one.end]
    assert len({one.start for one, _ in known}) > 4 * len(seeds)
    assert [one.frames for one, _ in known] == [other.frames for _, other in known]
    assert all(other.start <= one.start and one.end <= other.end for one, other in known)


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_warm_reader_gives_the_names_of_a_new_one(build, name):
    path, symbols = SUBJECTS[name](build)
    addresses = symbolizers.seeded_addresses(symbols, 500)
    warm = symbolizers.ours(path, addresses, stride=1, batches=7)
    assert [one.frames for one in warm] == [one.frames for one in symbolizers.ours(path, addresses)]


def test_reading_ahead_costs_no_label_its_name(harness):
    source, path = harness.directory / "odd.s", harness.directory / "odd.so"
    functions = {"before": 17 if os.uname().machine == "x86_64" else 20, "odd": 100}
    body = "{}: .cfi_startproc\n.fill {}, 1, 0x90\n.cfi_endproc\n"
    source.write_text(".text\n.balign 16\n" + "".join(body.format(*f) for f in functions.items()))
    output("gcc", "-shared", "-nostdlib", source, "-o", path)
    start = int(re.search(r"(\w+) t odd", output("nm", path))[1], 16)
    for addresses, stride in (([start + 40], 1), ([start - 1, start + 40], None)):
        assert symbolizers.ours(path, addresses, stride=stride)[-1].frames[0].name == "odd"


def test_the_lines_of_discarded_functions_are_not_lent(build, harness):
    source = harness.directory / "discarded.c"
    source.write_text("volatile int x;\nvoid unused(void) {\n" + "x++;\n" * 3000 + "}\n")
    source.write_text(source.read_text() + "int main(void) {\n" + "x--;\n" * 50 + "}\n")
    output("gcc", "-g", "-ffunction-sections", "-Wl,--gc-sections", source, "-o", f"{source}.out")
    ((start, size),) = [k for k, v in symbolizers.functions(f"{source}.out").items() if "main" in v]
    for answer in symbolizers.ours(f"{source}.out", range(start, start + size)):
        (frame,) = answer.frames
        assert frame.name == "main" and (frame.line == 0 or frame.line > 3003)


def test_folded_functions_have_the_name_that_goes_with_their_lines(harness):
    source, path = harness.directory / "folded.cc", harness.directory / "folded"
    source.write_text("""int zebra(int x) { return x * 7; }
        int ant(int) __attribute__((alias("_Z5zebrai")));
        int main(int n, char **) { return ant(n); }""")
    output("g++", "-g", source, "-o", path)
    (start,) = [start for (start, _), n in symbolizers.functions(path).items() if len(n) == 2]
    (frame,) = symbolizers.ours(path, [start], "short")[0].frames
    assert (frame.name, frame.line) == ("zebra", 1)


@pytest.mark.parametrize(
    "flags",
    [(), ("-fuse-ld=lld",), ("-fuse-ld=gold",), ("-Wl,-z,now", "-no-pie"), ("-Wl,-z,ibtplt",)],
    ids=str,
)
def test_plt_stubs(build, flags):
    code = cpp(build, "g++", "-g0", "-O0", "-c")
    path = build.cached("linked", flags, lambda out: ["g++", "-pthread", code, *flags, "-o", out])
    stubs = re.findall(r"^(\w+) <([^*]+@plt)>:$", output("objdump", "-d", path), re.M)
    addresses = [int(address, 16) + inside for address, _ in stubs for inside in (0, 4)]
    names = [answer.frames[0].name for answer in symbolizers.ours(path, addresses)]
    assert len(stubs) > 50 and names == [name for _, name in stubs for _ in (0, 4)]
    assert "operator new@plt" in [
        answer.frames[0].name for answer in symbolizers.ours(path, addresses, "short")
    ]


@pytest.mark.parametrize("name", ["C++ by gcc", "C++ by clang, DWARF 4"])
def test_full_names_are_those_of_cxxfilt_and_short_ones_are_plain(build, name):
    path, _ = SUBJECTS[name](build)
    addresses = symbolizers.seeded_addresses(path, 1000)
    full = {f.symbol: f.name for a in symbolizers.ours(path, addresses, "full") for f in a.frames}
    assert output("c++filt", "--no-verbose", "--no-recurse-limit", *full).splitlines() == list(
        full.values()
    )
    for short in {f.name for a in symbolizers.ours(path, addresses, "short") for f in a.frames}:
        plain = re.sub(r"operator(\(\)|->|[<>=]+)|\(anonymous namespace\)", "", short)
        assert not re.search(r"^_Z|[<>()]", plain), short


@pytest.mark.parametrize("tool", GO_TOOLS)
@pytest.mark.parametrize("mode", ["exe", "pie", "external"])
def test_stripped_go_agrees_with_its_runtime(build, tool, mode):
    external = mode == "external"
    flags = ["-buildmode=pie"] * (mode != "exe") + ["-ldflags=-linkmode=external"] * external
    whole = build.go(*flags, tool=tool, folder="go_names", CGO_ENABLED=str(int(external)), CC="gcc")
    (origin,) = [
        start for (start, _), n in symbolizers.functions(whole).items() if "main.main" in n
    ]
    output("strip", "-o", f"{whole}-stripped", whole)
    rows = [line.split("\t") for line in output(f"{whole}-stripped").splitlines()]
    answers = symbolizers.ours(f"{whole}-stripped", [origin + int(r[0]) for r in rows], "short")
    chains = 0
    for (_, is_chain, *theirs), answer in zip(rows, answers, strict=True):
        ours = [text for f in answer.frames for text in (f.name, f.file, str(f.line))]
        # The runtime leaves out the wrappers that the compiler has generated.
        if is_chain == "true" and "<autogenerated>" not in ours:
            assert ours == theirs
            chains += len(answer.frames) > 1
        assert ours[:3] == theirs[:3]
    assert len(rows) > 8000 and chains >= 5


def test_a_chain_of_huge_names_keeps_its_outer_end(harness):
    names = [f"f{number}_" + "x" * 4000 for number in range(100)]
    source, path = harness.directory / "deep.c", harness.directory / "deep"
    inline = "static inline __attribute__((always_inline)) void"
    calls = [f"{inline} {a}(void) {{ {b}(); }}" for a, b in zip(names[1:], names, strict=False)]
    first = f"volatile int x; {inline} {names[0]}(void) {{ x++; }}"
    source.write_text("\n".join([first, *calls, f"int main(void) {{ {names[-1]}(); }}"]))
    output("gcc", "-O1", "-g", source, "-o", path)
    (start,) = [start for (start, _), n in symbolizers.functions(path).items() if "main" in n]
    frames = symbolizers.ours(path, [start])[0].frames[::-1]
    assert 20 < len(frames) < 40
    expected = zip(["main", *names[::-1]], range(101, 0, -1), strict=True)
    assert [(frame.name, frame.line) for frame in frames] == list(expected)[: len(frames)]
