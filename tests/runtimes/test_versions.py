"""Each version, judged by its own backtraces. Run with -s for figures."""

import dataclasses
import subprocess

import pytest

from support.interpreters import ALL, LOOPS, Backtraces, interpreted, names
from support.profiles import Samples

RUBIES = [each for each in ALL if each.language == "ruby"]
CALLBACKS = {"<lambda>", "bounce.<locals>.<lambda>", "block in Object#bounce"}


def has_yjit(ruby):
    question = [ruby.path, "--yjit", "-e", "exit RubyVM::YJIT.enabled?"]
    return subprocess.run(question, capture_output=True).returncode == 0


COMPILING = [
    dataclasses.replace(ruby, name=f"{ruby.name}-yjit", options=("--yjit-call-threshold=1",))
    for ruby in RUBIES
    if has_yjit(ruby)
]


def each_of(interpreters):
    return pytest.mark.parametrize("interpreter", interpreters, ids=lambda each: each.name)


@each_of(ALL + COMPILING)
def test_frames_and_lines_are_those_of_its_backtraces(harness, interpreter):
    profile = harness.snapshot("--", *interpreter.frames_command(0.6, 0.2))
    backtraces = Backtraces(profile.stdout, interpreter.language)
    share, total = backtraces.judge(profile, is_compiled=bool(interpreter.options), claim=0.998)
    version = subprocess.check_output([interpreter.path, "--version"], text=True).split()[1]
    print(f"\n{interpreter.name} {version}: {100 * share:.2f}% of {total} match")

    # A native frame stands between a function and what it has C call back.
    bouncing = profile.where(lambda s: sum(name in CALLBACKS for name in names(s)) == 40)

    def is_interleaved(sample):
        frames, own = sample.frames, set(map(id, interpreted(sample)))
        called = [i for i, f in enumerate(frames) if f.name in CALLBACKS and id(f) in own]
        return all(id(frames[i - 1]) not in own for i in called)

    bouncing.where(lambda sample: sample.is_whole).assert_share(is_interleaved, 0.99)
    if interpreter.options:
        assert profile.where(lambda s: any(f.file and not f.line for f in interpreted(s)[-1:]))
    if interpreter.language == "ruby":
        assert_ruby_names(profile)


def assert_ruby_names(profile):
    found = {name for sample in profile for name in names(sample)}
    assert found >= {
        "<main>",
        "Priced#total",
        "Shop::Till.open",
        "block (2 levels) in Shop::Till#initialize",
        "Shop::Till#計算",
        "Enumerable#map",
        "Range#each",
        "Kernel#catch",
        "IO#sysread",
        "plain",
    }


@each_of(RUBIES)
def test_garbage_collection_is_shown_as_such(harness, interpreter):
    """While it goes on, another thread is in the kernel without the lock."""
    script = """
        def collect = GC.start
        def read(file, text) = loop { file.sysread(1 << 22, text) }
        Thread.new { read(File.open("/dev/urandom"), +"") }
        kept = Array.new(200_000) { +"" }
        nil while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < 0.5
        (collect; Thread.pass) while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < 0.9
    """
    profile = harness.snapshot("--", *interpreter.command, "-e", script)
    collecting = "[garbage collection]"
    profile.through("Object#collect").assert_share(lambda s: names(s)[-1] == collecting, 0.95)
    profile.through("IO#sysread").assert_share(lambda s: collecting not in s.user, 0.99)


@each_of(ALL)
def test_scripts_that_live_100_ms(harness, interpreter):
    """There are no frames while it is loaded and sets itself up. The benchmark has that share."""
    if interpreter.language == "ruby":
        interpreter = dataclasses.replace(interpreter, options=("--disable-gems",))
    profile = harness.snapshot("--", *interpreter.short_scripts(14))
    scripts = profile.where(comm=interpreter.path.name)
    later = [line.split() for line in profile.stdout.splitlines()[8:]]
    in_scripts = Samples(s for pid, _ in later for s in scripts.where(pid=int(pid)))
    in_scripts.assert_whole()
    expected = sum(float(seconds) for _, seconds in later)
    assert in_scripts.where(interpreted).seconds > 0.85 * expected > 0.1
    # Those too which the kernel side met before the daemon had told it of their process.
    looping = in_scripts.where(lambda sample: interpreted(sample) or LOOPS & set(sample.user))
    looping.assert_share(interpreted, 0.99)
    assert profile.counters["samples_copied"] > 14
