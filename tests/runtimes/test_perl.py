"""Perl's frames, judged by caller(). Run with -s for figures."""

import json
import re

import pytest

from support.builder import LSPROFD
from support.dumps import Dump, functions
from support.interpreters import GAP
from support.perl import (
    LOOP,
    MACHINES_PERL,
    PERLS,
    Backtraces,
    is_clean,
    perl_frames,
    perl_names,
)

PERL = MACHINES_PERL
EACH_PERL = pytest.mark.parametrize("perl", PERLS, ids=lambda perl: perl.name)


@EACH_PERL
def test_frames_and_lines_are_those_of_caller(harness, perl):
    profile = harness.snapshot("-F", 1999, "--", *perl.frames_command(0.4, 0.03))
    share, total = Backtraces(profile.stdout).judge(profile, least_seen=0.95)
    print(f"\n{perl.name} {perl.release}: {100 * share:.2f}% of {total} match")

    def is_interleaved(sample):
        """Each callback is under the native frames of the XS sub that has called it."""
        own = {"main::bounce", "main::__ANON__"}
        called = [i for i, name in enumerate(sample.user) if name == "main::__ANON__"]
        return len(called) == 10 and not any(sample.user[i - 1] in own for i in called)

    if perl.has_xs:
        profile.through("main::xs").through("main::burn").assert_share(is_interleaved, 0.99, 20)


TRANSITIONS = """
    package T { sub TIESCALAR { bless [] } sub FETCH { 1 } sub DESTROY { 1 } }
    sub leaf { 1 }
    sub order { eval { leaf() }; $a <=> $b }
    sub step {
        my @sorted = sort order 3, 1, 2;
        @sorted = sort { leaf() } 3, 1, 2;
        tie my $tied, 'T'; my $copy = $tied;
        for (1 .. 3) { leaf() }
    }
    1 while (times)[0] < 0.4;
    $0 = 'judged';
    while ((times)[0] < 0.9) { step() for 1 .. 200 }
    $0 = 'done';"""
CALLEES = r"main::order( \(eval\)( main::leaf)?)?|\(sort\)( main::leaf)?|main::leaf|T::[TF]\w+"
POSSIBLE = re.compile(rf"\(main\)( main::step( ({CALLEES}|\(eval\)( T::DESTROY)?))?)?")
LINES = {"T": {2}, "main::leaf": {3}, "main::order": {4}, "main::step": {6, 7, 8, 9}}


@EACH_PERL
def test_a_stack_in_transition_is_right_or_marked(harness, perl):
    profile = harness.snapshot("-F", 4999, "--", *perl.command, "-e", TRANSITIONS)
    judged = profile.where(lambda sample: sample.user, comm="judged")
    judged.assert_share(is_clean, 0.99, 500)

    def has_its_own_lines(sample):
        lines = [(LINES.get(f.name) or LINES.get(f.name[0]), f.line) for f in perl_frames(sample)]
        return all(line in own for own, line in lines if own)

    unmarked = judged.where(is_clean)
    unmarked.assert_share(lambda s: POSSIBLE.fullmatch(" ".join(perl_names(s))), 0.999)
    unmarked.assert_share(has_its_own_lines, 0.99)
    print(f"\n{perl.name}: {unmarked.where(has_its_own_lines).total} of {judged.total} are right")


SLEEPERS = """use threads;
    sub nap { sleep 9999 }
    threads->create(sub { syswrite STDOUT, "\\n"; nap() });
    sub Queue::wait { <STDIN> }
    my @sorted = sort { Queue::wait() } 1, 2;"""


def test_sleepers_are_read_dumped_and_checked(harness):
    process = harness.start(*PERL.command, "-e", SLEEPERS)
    process.stdout.readline()
    profile = harness.snapshot("--profile", "wall", "--pid", process.pid, "-d", 0.5)
    found = {tuple((f.name, f.line) for f in perl_frames(s)) for s in profile.where(is_clean)}
    assert found >= {
        (("(main)", 5), ("(sort)", 5), ("Queue::wait", 4)),
        (("main::__ANON__", 3), ("main::nap", 2)),
    }

    dump = Dump(harness.run(LSPROFD, "dump", process.pid, "--json").stdout)
    dumped = {name for thread in dump.threads.values() for name in functions(thread, "perl")}
    assert dumped >= {"Queue::wait", "main::nap"}

    report = json.loads(harness.run(LSPROFD, "check", "--json", "--pid", process.pid).stdout)
    files = report["processes"][0]["files"]
    assert [file["runtime"] for file in files if "runtime" in file] == [f"Perl {PERL.release}"]
    assert not any("problem" in file for file in files)


@pytest.mark.parametrize(
    ("kind", "value", "name", "least"),
    [
        ("wall", "wall", "main::nap", 0.3e9),
        ("heap", "alloc_space", "main::fill", 20 << 20),
        ("memory", "resident", "main::fill", 20 << 20),
    ],
)
def test_the_other_kinds_have_frames(harness, kind, value, name, least):
    script = """sub fill { push @kept, 'x' x (shift() + 1e6) } sub nap { select $a, $a, $a, 0.01 }
        for (1 .. 60) { fill($_); nap() }"""
    profile = harness.snapshot("--profile", kind, "--", *PERL.command, "-e", script)
    found = profile.where(lambda s: is_clean(s) and perl_names(s) == ["(main)", name])
    assert found.sum(value) > least


def test_an_unknown_perl_has_native_stacks_and_one_line(harness):
    original, copy = PERL.command[0], harness.directory / "perl"
    symbols = harness.run("nm", "--dynamic", original).stdout
    offset = int(re.search(r"^(\w+) R PL_version\b", symbols, re.M)[1], 16)
    data = bytearray(original.read_bytes())
    assert data[offset] == int(PERL.release.split(".")[1])
    data[offset] = 99
    copy.write_bytes(data)
    copy.chmod(0o755)
    profile = harness.snapshot("--", copy, "-e", "1 while ++$i & 0xffff or (times)[0] < 0.3")
    assert not profile.where(perl_frames)
    profile.through(LOOP).assert_share(lambda s: s.is_whole and GAP in s.user, 0.99)
    assert len(re.findall(r"is Perl 5\.99\.\d+, .* native frames only", profile.stderr)) == 1
