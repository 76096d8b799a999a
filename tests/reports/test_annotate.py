"""Counts beside source lines, and which files may be shown."""

import os
import re
import shutil
from collections import Counter

import pytest

from support import inlined
from support.builder import LSPROFD
from support.made import KERNEL, Call, cpu
from support.views import annotated

SOURCE = "int walk(int n)\n{\n\tif (n)\n\t\treturn walk(n - 1);\n\treturn work();\n}\n"


def at(file, *lines):
    return [Call("walk", file=str(file), line=line) for line in lines]


def test_each_line_of_a_recording(report, recording):
    self, total = Counter(), Counter()
    for sample in recording:
        places = [(frame.file, frame.line) for frame in sample.frames if frame.line]
        self.update(dict.fromkeys(places[-1:], sample.count))
        total.update(dict.fromkeys(places, sample.count))
    path = str(inlined.SOURCE)
    files = annotated(report("-f", "annotate", recording.path))
    assert files[path] == {
        n: (self[path, n], total[path, n], text.expandtabs())
        for n, text in enumerate(inlined.SOURCE.read_text().splitlines(), 1)
    }
    assert files[path][inlined.line_of("calls outer")][1] > 100
    weights = [sum(row[0] for row in lines.values()) for lines in files.values()]
    assert len(weights) > 3 and weights == sorted(weights, reverse=True)


def test_recursion_counts_once_and_a_missing_source_is_named(report, tmp_path):
    source = tmp_path / "walk.c"
    source.write_text(SOURCE)
    samples = [cpu(at(source, 4, 4, 4, 5), 7), cpu(at(source, 4, 4), 2), cpu(at("/gone.c", 1), 50)]
    text = report("-f", "annotate", report.made("p", samples))
    (lines,) = annotated(text).values()
    assert (lines[3][:2], lines[4][:2], lines[5][:2]) == ((0, 0), (2, 9), (7, 7))
    assert f"{source}: 9 self (15.3%), 9 total (15.3%)" in text
    assert text.endswith(" /gone.c: not found\n") and "skipped /gone.c" in report.stderr


def test_a_leaf_without_a_line_counts_for_its_nearest_caller_with_one(report, tmp_path):
    source = tmp_path / "walk.c"
    source.write_text(SOURCE)
    native = [Call("sum", "numpy.so"), Call("add", "numpy.so", "add.c"), Call("fault", KERNEL)]
    samples = [cpu(at(source, 4, 5) + native, 78), cpu(at(source, 3), 2), cpu(native, 20)]
    text = report("-f", "annotate", report.made("p", samples))
    (lines,) = annotated(text).values()
    assert (lines[3][:2], lines[4][:2], lines[5][:2]) == ((2, 2), (0, 78), (78, 78))
    assert "HOTTEST LINES\n   78    78  walk.c:5" in text
    assert "20 (20.0%) in stacks without line numbers\nSELF includes 78 (78.0%)" in text


def test_a_function_without_a_position_has_its_time_at_its_first_line(report, tmp_path):
    path = tmp_path / "shop.php"
    path.write_text("<?php\nfunction heavy() {}\nheavy();\n")
    calls = [Call("{main}", "[php]", str(path), 3, 1), Call("heavy", "[php]", str(path), 0, 2)]
    text = report("-f", "annotate", report.made("p", [cpu(calls, 7)]))
    assert re.search(r"^ *7 +7 .*function heavy", text, re.M), text
    assert "in callees that have no line" not in text


def test_a_source_folder_takes_the_longest_end_of_the_path(report, tmp_path):
    for place in ("tree/lib/walk.c", "tree/walk.c", "other/walk.c"):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / place).write_text(SOURCE.replace("work", place).replace("\n", "\r\n"))
    path = report.made("p", [cpu(at("/build/src/lib/walk.c", 5), 1)])
    text = report("-f", "annotate", "--source-dir", "other", "--source-dir", "tree", path)
    assert annotated(text)["/build/src/lib/walk.c"][5] == (
        1,
        1,
        "        return tree/lib/walk.c();",
    )


def test_a_namesake_in_a_source_folder_is_not_taken(report, tmp_path):
    files = {"lib/walk.c": SOURCE, "tree/walk.c": "walk\n" * 9, "tree/lib/walk.c": "short"}
    files["tree/server.go"] = 'import "net/http"\nfunc server() {}\n'
    for place, text in files.items():
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / place).write_text(text)
    source = tmp_path / "lib/walk.c"
    serve = Call("net/http.(*conn).serve", file="/go/net/http/server.go", line=2)
    path = report.made("p", [cpu(at(source, 5), 1), cpu([serve], 1)])
    text = report("-f", "annotate", "--source-dir", "tree", path)
    assert annotated(text)[str(source)][5][2].strip() == "return work();"
    assert text.endswith("server.go: the file that was found has other functions\n")


def test_a_long_file_is_shown_around_its_samples(report, tmp_path):
    source = tmp_path / "long.c"
    source.write_text("walk\n" * 1000)
    path = report.made("p", [cpu(at(source, 2, 500), 1)])
    for options, expected in [
        ([], [*range(1, 8), *range(495, 506)]),
        (["--context", 0], [2, 500]),
        (["--context", "all"], list(range(1, 1001))),
    ]:
        assert list(annotated(report("-f", "annotate", *options, path))[str(source)]) == expected


def test_source_text_stays_inert_and_a_newer_file_is_pointed_out(report, tmp_path):
    source = tmp_path / "walk.c"
    source.write_bytes(b"\x1b[2J\xff\x07\n" + b"x" * 99999)
    path = report.made("p", [cpu(at(source, 1, 2), 1)], time=10**18, duration=1)
    text = report("-f", "annotate", path)
    assert annotated(text)[str(source)][1][2] == "\ufffd[2J\ufffd\ufffd" and len(text) < 3000
    assert "written after the recording" in text


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("/dev/zero", "not a source file"),
        ("/proc/self/environ", "not a source file"),
        ("pipe", "not a source file"),
        ("secret.c", "private, and not under --source-dir"),
        ("closed/credentials", "private, and not under --source-dir"),
        ("tree/link.c", "private, and not under --source-dir"),
        ("tree/../secret.c", "private, and not under --source-dir"),
        ("binary.c", "not text"),
        ("huge.c", "larger than 16 MiB"),
        ("short.c", "the file that was found is too short"),
        ("/elsewhere/util.c", "the file that was found has other functions"),
    ],
)
def test_a_profile_cannot_make_it_show_or_wait_for_other_files(report, tmp_path, name, why):
    (tmp_path / "tree").mkdir()
    (tmp_path / "closed").mkdir(0o700)
    (tmp_path / "closed/credentials").write_text(SOURCE)
    os.mkfifo(tmp_path / "pipe")
    contents = {"secret.c": SOURCE, "binary.c": SOURCE + "\0", "huge.c": SOURCE, "short.c": "walk"}
    for file, text in (contents | {"tree/util.c": "other\n" * 9}).items():
        (tmp_path / file).write_text(text)
    (tmp_path / "secret.c").chmod(0o600)
    (tmp_path / "tree/link.c").symlink_to("../secret.c")
    os.truncate(tmp_path / "huge.c", 1 << 40)
    path = report.made("p", [cpu(at(tmp_path / name, 5), 1)])
    text = report("-f", "annotate", "--source-dir", "tree", path)
    assert text.endswith(f"{name}: {why}\n") and not annotated(text)


def test_a_snapshot_reads_sources_as_the_owner_of_its_output(harness, build):
    private = harness.directory / "private"
    private.mkdir(0o700)
    shutil.copy(inlined.SOURCE, private)
    program = build("inlined", "-g", f"-fdebug-prefix-map={inlined.SOURCE.parent}=/gone")
    for user, is_shown in [("root", True), ("nobody", False)]:
        options = ["-f", "annotate", "-o", "-", "--source-dir", private, "--user", user]
        done = harness.run(LSPROFD, *options, "--", program, 0.2)
        assert done.returncode == 0 and ("calls inner" in done.stdout) == is_shown, done


def test_without_line_numbers_it_says_what_to_do(report):
    assert "Total samples: 3, of which 3 (100.0%)" in report("-f", "annotate", "-", input="a;b 3")
    assert "build the program with -g" in report.stderr
