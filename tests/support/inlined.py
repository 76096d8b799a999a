"""What a profile of the workload inlined.c says, if its DWARF has been read."""

from support.builder import WORKLOADS

SOURCE = WORKLOADS / "inlined.c"
CHAIN = ["main", "outer", "middle", "inner"]


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


def assert_lines(profile):
    profile.assert_chain(*CHAIN, at_least_samples=50)
    for caller, callee in zip(CHAIN, CHAIN[1:], strict=False):
        places = {(f.file, f.line, f.start_line) for f in profile.through(callee).frames(caller)}
        assert places == {(str(SOURCE), line_of(f"calls {callee}"), line_of(f" {caller}("))}
