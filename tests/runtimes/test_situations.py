"""How interpreters are installed and what they run, with Debian's."""

import json
import re
import shutil
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.harness import shell
from support.interpreters import (
    DEBIAN,
    DEBIAN_PYTHON,
    DEBIAN_RUBY,
    GAP,
    Backtraces,
    assert_no_silent_gap,
    interpreted,
    names,
)

PYTHON, RUBY = DEBIAN_PYTHON.path, DEBIAN_RUBY.path
FRAMES = [WORKLOADS / "frames.py", 0.6, 0.15, "methods", "callbacks", "forks"]
LIBPYTHON = Path(sysconfig.get_config_var("LIBDIR")) / sysconfig.get_config_var("INSTSONAME")
PYTHON_SPIN = "import time\ndef spin(until):\n  while time.process_time() < until: pass\n"
RUBY_SPIN = (
    "def spin(last) = (i = 0; i += 1 while i % 9999 > 0 || Process.clock_gettime(2) < last)\n"
)


def libruby():
    return Path(re.search(r"=> (\S*libruby\S*)", subprocess.getoutput(f"ldd {RUBY}"))[1])


def test_a_library_that_a_program_loads_as_it_runs(harness, build):
    profile = harness.snapshot("--", build("embedder"), LIBPYTHON.name, *FRAMES)
    Backtraces(profile.stdout, "python").judge(profile)
    burning = profile.through("burn")
    burning.assert_whole()
    # A fork that is sampled while it copies a page is rightly marked, and has no main.
    whole = burning.where(lambda sample: sample.is_whole)
    whole.assert_share(lambda sample: sample.after("main")[1] == "Py_BytesMain", 1)


def test_a_libruby_that_a_program_loads_as_it_runs(harness, build):
    """Its thread-local variables are on the heap, at another distance for each thread."""
    scenarios = ["methods", "fibers", "threads"]
    _, *arguments = DEBIAN_RUBY.frames_command(0.6, 0.15, *scenarios)
    profile = harness.snapshot("--", build("embedder"), libruby(), "--disable-gems", *arguments)
    Backtraces(profile.stdout, "ruby").judge(profile)


def test_a_renamed_copy_that_only_its_container_has(harness):
    script = f"""mkdir inside; mount -t tmpfs none inside; cp {PYTHON} inside/api
        PYTHONHOME=/usr inside/api {shell(*FRAMES)}; :"""
    profile = harness.snapshot("--", "unshare", "--mount", "sh", "-ec", script)
    Backtraces(profile.stdout, "python").judge(profile)
    assert any(mapping.path.endswith("/inside/api") for mapping in profile.mappings)


def test_calls_through_a_c_library_and_into_the_kernel(harness):
    script = f"""{PYTHON_SPIN}
import ctypes, mmap
libc = ctypes.CDLL(None)
def touch():
    while time.process_time() < 1: mmap.mmap(-1, 1 << 22).write(bytes(1 << 22))
def search(depth):
    def compare(a, b):
        search(depth - 1) if depth else touch()
        return 0
    libc.bsearch(None, None, 1, 1, ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 2)(compare))
spin(0.6)
search(2)
"""
    faulting = harness.snapshot("--", PYTHON, "-c", script).through("touch")
    faulting = faulting.where(lambda s: any("fault" in name for name in s.kernel))
    wanted = ["<module>", *["search", "bsearch", "search.<locals>.compare"] * 3, "touch"]

    def is_in_order(sample):
        found = [name.removeprefix("__GI_") for name in sample.user]
        found = [name for name in found if name in wanted]
        return sample.is_whole and found == wanted

    faulting.assert_share(is_in_order, 0.99, 30)


@pytest.mark.parametrize("interpreter", DEBIAN, ids=lambda each: each.name)
def test_a_stack_that_is_too_deep_keeps_its_leaf_end(harness, interpreter):
    script = {
        "python": [
            "-c",
            f"{PYTHON_SPIN}import sys; sys.setrecursionlimit(9999)\n"
            "def down(n, until): down(n - 1, until) if n else spin(until)\n"
            "def whole(): down(4000, 0.9)\nspin(0.6); whole(); down(5000, 1.2)",
        ],
        "ruby": [
            "-e",
            f"{RUBY_SPIN}def down(n, last) = n > 0 ? down(n - 1, last) : spin(last)\n"
            "def whole = down(4000, 0.9)\nspin(0.6); whole; down(5000, 1.2)",
        ],
    }[interpreter.language]
    profile = harness.snapshot("-F", 199, "--", interpreter.path, *script)
    deep = profile.where(lambda sample: len(sample.user) > 4000 and "spin" in "".join(sample.user))
    whole = deep.where(lambda sample: any(name.endswith("whole") for name in sample.user))
    whole.assert_share(lambda s: s.is_whole and sum("down" in n for n in s.user) == 4001, 1, 10)
    cut = deep.where(lambda sample: sample not in whole)
    cut.assert_share(lambda s: s.user[0] == "[truncated: too deep]" and len(s.user) > 4096, 1, 10)


def test_names_are_inert_and_bounded(harness):
    script = f"""{PYTHON_SPIN}
spin(0.6)
for until, name in [(0.7, "a\\x1b[2J\\n\\0b"), (0.8, "\\u20ac" * 5000), (0.9, "")]:
    spin.__code__ = spin.__code__.replace(co_name=name, co_qualname=name, co_filename="/\\udcff")
    spin(until)
"""
    profile = harness.snapshot("--", PYTHON, "-c", script)
    found = {(frame.name, frame.file) for s in profile for frame in interpreted(s)}
    for name in ("a\ufffd[2J\ufffd\ufffdb", "\u20ac" * 1024, "[python]"):
        assert (name, "/\ufffd") in found


def test_functions_that_outgrow_their_memory_keep_their_names(harness):
    script = f"""{PYTHON_SPIN}
def outer():
    for i in range(1500):
        source = f"def f{{i}}_{{'x' * 900}}(): spin(time.process_time() + 0.001)"
        exec(source, globals(), scope := {{}})
        scope.popitem()[1]()
spin(0.6)
outer()
"""
    profile = harness.snapshot("--memory-limit", "40M", "--", PYTHON, "-c", script)
    assert profile.counters["definition_resets"] >= 1
    made = profile.through("outer").through("spin")
    made.assert_share(lambda sample: re.fullmatch(r"f\d+_x+", names(sample)[-2]), 0.99)
    assert len({names(sample)[-2] for sample in made}) > 1000


def patched(source, target, symbol, data):
    """A copy of a file with other contents in one of its variables."""
    symbols = subprocess.check_output(["nm", "-D", source], text=True)
    address = int(re.search(rf"^(\w+) \w {symbol}$", symbols, re.M)[1], 16)
    headers = subprocess.check_output(["readelf", "-lW", source], text=True)
    segments = [[int(n, 16) for n in row] for row in re.findall(r"LOAD +(\w+) (\w+)", headers)]
    offset, start = max((row for row in segments if row[1] <= address), key=lambda row: row[1])
    with open(shutil.copy(source, target), "r+b") as file:
        file.seek(address - start + offset)
        file.write(data)


@pytest.mark.parametrize("number", [0x036300F0, 0x030B00A1], ids=["future", "alpha"])
def test_an_unknown_python_has_native_stacks_and_one_line(harness, number):
    """From 3.13 the version is read from the table of offsets, which begins with a cookie."""
    has_table = sys.version_info >= (3, 13)
    symbol, prefix = ("_PyRuntime", b"xdebugpy") if has_table else ("Py_Version", b"")
    for name in ("first", "second"):
        patched(PYTHON, harness.directory / name, symbol, prefix + struct.pack("<Q", number))
    both = 'export PYTHONHOME=/usr; ./first -c "$0"; ./second -c "$0"'
    profile = harness.snapshot("--", "sh", "-c", both, f"{PYTHON_SPIN}spin(0.4)")
    profile.through("_PyEval_EvalFrameDefault").assert_whole()
    assert_no_silent_gap(profile)
    assert not profile.where(interpreted)
    (line,) = [line for line in profile.stderr.splitlines() if "CPython" in line]
    assert re.search(r"first is CPython 3\.(99\.0|11\.0 preview), .* native frames only", line)


def test_an_unknown_ruby_has_native_stacks_and_check_says_so(harness):
    library = harness.directory / libruby().name
    patched(libruby(), library, "ruby_patchlevel", struct.pack("<i", -1))
    script = f"{RUBY_SPIN}puts; $stdout.flush; spin(100)"
    ruby = harness.start("env", f"LD_LIBRARY_PATH={harness.directory}", RUBY, "-e", script)
    assert ruby.stdout.readline(), ruby.stderr.read()
    profile = harness.snapshot("--pid", ruby.pid, "-d", 0.7, "-F", 997)
    profile.assert_whole()
    assert not profile.where(interpreted)
    profile.assert_share(lambda sample: GAP in sample.user, 0.99)
    assert profile.stderr.count("native frames only") == 1
    report = json.loads(harness.run(LSPROFD, "check", "--json", "--pid", ruby.pid).stdout)
    (found,) = [file for file in report["processes"][0]["files"] if "runtime" in file]
    assert found["runtime"].startswith("CRuby 3.") and "native frames only" in found["problem"][0]


def test_a_running_program_whose_frames_are_broken_gets_a_marker(harness):
    """The link from one frame to its caller is made to point at nothing, and then at itself."""
    script = f"""{PYTHON_SPIN}
import ctypes, os, sys
def words(address, count): return (ctypes.c_uint64 * count).from_address(address)
def inner(caller):
    own = words(id(sys._getframe()), 4)[3]
    frame = words(own, 10)
    link = list(frame).index(words(id(caller), 4)[3])
    frame[link] = 0xdead000
    spin(0.8)
    frame[link] = own
    spin(1)
    os._exit(0)
def outer(): inner(sys._getframe())
spin(0.6)
outer()
"""
    profile = harness.snapshot("--", PYTHON, "-c", script)
    broken = profile.through("[truncated: interpreter state unreadable]")
    assert broken.seconds > 0.3
    broken.assert_share(lambda sample: names(sample) in (["inner", "spin"], ["spin"]), 0.98)
    assert broken.through("inner").seconds > 0.1
    assert not profile.through("outer").through("spin")
