"""lsprofd top, in a terminal of 80 by 24 and in a pipe."""

import fcntl
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import profiles
from support.builder import LSPROFD
from support.harness import OWN_NAMESPACE, children, counters, shell, wait_until
from support.heaps import preloaded
from support.terminal import (
    CTRL_BACKSLASH,
    CTRL_C,
    CTRL_Q,
    CTRL_S,
    CTRL_Z,
    DOWN,
    END,
    ENTER,
    ESCAPE,
    LEFT,
    UP,
    Terminal,
)

TOP = [LSPROFD, "top", "--interval", "200ms"]
TITLE = re.compile(r"^here, .*\d\d:\d\d:\d\d", re.M)

# All that top may send: its modes, a move to the start of a line, styles, and erasing to the right.
OWN_SEQUENCES = re.compile(rb"\x1b\[(\?(1049|25|7)[hl]|\d+;1H|0(;(1|2|7|33))?m|K)")


@pytest.fixture
def terminal(harness):
    opened = []

    def start(*arguments, **options):
        opened.append(Terminal(harness, *arguments, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.hang_up()


def state(pid):
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(") ")[2][0]


def table(screen, heading):
    """The last words of the rows under a heading, without their remarks."""
    lines = [*screen.lines, ""]
    start = next((i + 1 for i, line in enumerate(lines) if f" {heading}" in line), len(lines) - 1)
    return [line.split("  (")[0].split()[-1] for line in lines[start : lines.index("", start)]]


def choose(screen, name):
    screen.type(f"/{name}{ENTER}")
    screen.wait(lambda: "Esc end the" in screen.lines[-1] and f" {name}" in screen.highlighted)


def test_keys_lead_to_a_function_and_back(harness, build, terminal):
    api = harness.start(
        shutil.copy(build("spin", "-DLEAF=parse"), harness.directory / "api"), 99, 0.3
    )
    db = harness.start(
        shutil.copy(build("spin", "-DLEAF=query"), harness.directory / "db"), 99, 0.1
    )
    screen = terminal(*TOP, "-F", 499, "-p", f"{api.pid},{db.pid}", "--user", 4321)
    screen.wait_for(" parse  (api)", " query  (db)", f"db  (pid {db.pid})", "q quit")
    screen.wait(lambda: table(screen, "SERVICE") == ["api", "db"])
    screen.type("p")
    screen.wait_for("PAUSED", "p go on")
    paused = screen.lines[:2]

    services = table(screen, "SERVICE")
    screen.type(DOWN)
    screen.wait(lambda: screen.highlighted.endswith(services[1]))
    screen.type(DOWN)
    screen.wait(lambda: "(pid " in screen.highlighted)
    screen.type(UP + UP)
    screen.wait(lambda: screen.highlighted.endswith(services[0]))

    assert table(screen, "FUNCTION by self")[0] == "parse"
    screen.type("s")
    screen.wait(lambda: table(screen, "FUNCTION by total")[:1] == ["__libc_start_call_main"])
    screen.type("s")

    choose(screen, "db")
    screen.type(ENTER)
    screen.wait_for("> db", "THREAD", " query  (db)")
    screen.wait(lambda: "parse" not in screen.text and table(screen, "FUNCTION")[0] == "query")
    choose(screen, "query")
    screen.type(ENTER)
    screen.wait(lambda: "> db > query" in screen.text and table(screen, "CALLED BY") == ["b"])
    screen.type(ENTER)
    screen.wait(lambda: (table(screen, "CALLED BY"), table(screen, "CALLS")) == (["a"], ["query"]))
    screen.type(LEFT * 4)
    screen.wait_for("Search: db")
    screen.type(ESCAPE)
    screen.wait_for(" parse  (api)")
    screen.type("/nothing")
    screen.wait_for("Nothing fits")
    screen.type(ESCAPE + "?")
    screen.wait_for("save the samples as pprof")
    screen.type("qw")
    screen.wait_for("saved lsprofd-")
    assert screen.lines[:2] == paused

    [path] = harness.directory.glob("lsprofd-*.pb.gz")
    assert (path.stat().st_uid, path.stat().st_mode & 0o777) == (4321, 0o600)
    saved = profiles.load(path)
    assert f"; {saved.total} samples in all" in paused[1]
    assert saved.where(service_name="db").through("query")

    screen.type("p")
    screen.wait(lambda: "PAUSED" not in screen.text and screen.lines[1] != paused[1])
    screen.type("q")
    assert screen.finish() == 0
    assert screen.is_restored and f"lsprofd: saved {path.name}" in screen.text


def test_the_screen_follows_a_resize_and_rewrites_only_what_changed(busy, terminal):
    screen = terminal(*TOP, *busy("api"), COLUMNS="200", LINES="50")
    screen.wait_for(" c  (api)", "q quit")
    for columns, rows in [(132, 40), (40, 8), (1, 1), (80, 24)]:
        screen.resize(columns, rows)
        screen.type(END + DOWN)
        if rows > 1:
            screen.wait(
                lambda columns=columns: (
                    len(screen.lines[0]) == columns - 1
                    and screen.lines[-1].endswith("q quit")
                    and screen.highlighted
                )
            )
    screen.type("p")
    screen.wait_for("PAUSED", "p go on")
    before = len(screen.received)
    screen.type("/")
    screen.wait_for("Search:")
    assert re.findall(rb"\x1b\[(\d+);1H", screen.received[before:]) == [b"24"]
    assert b"\x1b" not in OWN_SEQUENCES.sub(b"", screen.received)


def test_a_service_offers_only_its_own_languages(harness, busy, terminal):
    script = harness.start(
        sys.executable, "-c", "import time\nwhile 1: sum(range(99999)); time.sleep(.01)"
    )
    screen = terminal(*TOP, "--no-kernel", "-p", script.pid, *busy("api"))
    screen.wait(
        lambda: len(table(screen, "SERVICE")) == 2 and re.search(r"; \d\d+ samples", screen.text)
    )
    screen.type("l")
    screen.wait(lambda: ", python" in screen.lines[0] and "(api)" not in screen.text)
    screen.type("l")
    screen.wait(lambda: ", native" in screen.lines[0] and "[python]" not in screen.text)
    screen.type("l")
    choose(screen, "api")
    screen.type(ENTER + "l")
    screen.wait_for(", native > api", " c  (api)")


HOSTILE = """
import ctypes, time
ctypes.CDLL(None).prctl(15, b"~\\x1b[41m\\x9b\\n\\xff(")
def work():
    end = time.thread_time() + 0.002
    while time.thread_time() < end:
        pass
names = ["\\x1b]0;title\\x07\\x9b2J", "one\\r\\nfake", "%n%s\\u202e", "\\u6f22\\u00db" * 99]
codes = [work.__code__.replace(co_name=n, co_qualname=n, co_filename=n) for n in names]
print(flush=True)
while True:
    for code in codes:
        exec(code)
    time.sleep(0.02)
"""


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_no_name_steers_the_terminal(harness, terminal, locale):
    program = harness.start(sys.executable, "-c", HOSTILE)
    program.stdout.readline()
    screen = terminal(*TOP, "-F", 499, "--by", "comm", "-p", program.pid, LC_ALL=locale)
    screen.wait(lambda: re.search(r"of \d\d", screen.text))
    screen.type("l")
    screen.wait(lambda: ", python" in screen.lines[0] and " of " not in screen.text)
    names = ["]0;title", "fake", "%n%s", "漢Û漢" if locale != "C" else "?????????"]
    screen.wait_for(*names, "[41m")
    # A name that begins with ~ is no pattern either.
    screen.type(ENTER)
    screen.wait(lambda: "> ~" in screen.lines[0] and "PROCESS" not in screen.text)
    screen.wait_for(*names)
    choose(screen, "one")
    screen.type(ENTER)
    screen.wait_for("> one", "CALLED BY")
    assert screen.lines[-1].endswith("q quit")
    text = OWN_SEQUENCES.sub(b"", screen.received.rpartition(b"\x1b[K")[0])
    assert text.decode("ascii" if locale == "C" else "utf-8").isprintable()


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (CTRL_C, 0),
        (CTRL_BACKSLASH, 0),
        (signal.SIGTERM, 0),
        (signal.SIGHUP, 0),
        (signal.SIGABRT, -signal.SIGABRT),
        (signal.SIGSEGV, -signal.SIGSEGV),
        (signal.SIGUSR1, -signal.SIGUSR1),
    ],
)
def test_each_ending_restores_the_terminal(harness, terminal, ending, status):
    screen = terminal(*TOP, "-p", harness.start("sleep", 99).pid)
    screen.wait_for("q quit")
    assert not screen.is_restored
    if isinstance(ending, str):
        screen.type(ending)
    else:
        screen.process.send_signal(ending)
    assert screen.finish() == status
    assert screen.is_restored


def test_a_stopped_terminal_is_restored_too(busy, terminal):
    screen = terminal(*TOP, *busy("api"))
    screen.wait_for("q quit")
    screen.type(CTRL_S + "?q")
    screen.type("q")
    assert screen.finish() == 0
    assert screen.is_restored


def test_it_ends_with_its_terminal_even_under_nohup(busy, terminal):
    screen = terminal("sh", "-c", f"trap '' HUP; exec {shell(*TOP, *busy('api'))}")
    screen.wait_for("q quit")
    screen.hang_up()
    assert screen.process.wait(30) == 0


def test_a_shell_can_suspend_resume_and_kill_it(busy, terminal):
    screen = terminal("bash", "--norc", "--noediting", "+o", "history", "-i", PS1="$ ")
    screen.type(shell(*TOP, *busy("api")) + ENTER)
    screen.wait_for("q quit")
    [top] = children(screen.process.pid)
    try:
        screen.type(CTRL_Z)
        screen.wait(lambda: "Stopped" in screen.text and screen.is_restored)
        screen.type("bg; wait; jobs -l" + ENTER)
        screen.wait_for("Stopped (tty output)")
        assert screen.is_restored
        screen.type("fg" + ENTER)
        screen.wait(lambda: screen.is_taken and "Stopped" not in screen.text)
        screen.type("z")
        screen.wait_for(" c  (api)", "q quit")
        screen.type(CTRL_Z)
        screen.wait(lambda: state(top) == "T" and screen.is_restored)
        screen.type("kill %1" + ENTER)
        screen.wait(lambda: not children(screen.process.pid))
        assert screen.is_restored
    finally:
        for left in children(screen.process.pid):
            os.kill(left, signal.SIGKILL)


def test_log_lines_wait_for_the_screen_and_a_duration_leaves_tables(busy, terminal):
    screen = terminal(*TOP, *busy("api"), "--by", "nothing", "--rows", 3, "-d", "1500ms")
    assert screen.finish() == 0 and screen.is_restored
    during, _, after = screen.received.partition(b"\x1b[?1049l")
    assert b"lsprofd: " not in during.partition(b"\x1b[?1049h")[2]
    assert b"lsprofd: no sample has the label 'nothing'" in after and b"FUNCTION" in after


def test_a_screen_outlasts_its_processes_and_says_why_it_cannot_save(harness, build, terminal):
    program = harness.start(build("spin"), 99, 0.2)
    screen = terminal("sh", "-c", f"cd /proc; exec {shell(*TOP, '-p', program.pid)}")
    screen.wait_for(" c  (")
    screen.type("p")
    program.kill()
    screen.wait_for("the chosen processes have ended")
    screen.type("pw")
    screen.wait_for("ENDED", "cannot write lsprofd-", "another folder", "q quit")
    screen.type("q")
    assert screen.finish() == 0 and screen.is_restored


def test_a_command_has_its_output_after_the_screen(harness, build, terminal):
    os.mkfifo(harness.directory / "go", 0o644)
    harness.directory.chmod(0o755)
    shutil.copy(build("spin"), harness.directory / "api")
    script = "cat; seq -f %01000g 3000; echo user $(id -u) >/dev/stderr; ./api 0.2; cat go"
    screen = terminal(LSPROFD, "top", "--user", 4321, "--", "sh", "-c", script)
    screen.wait_for("top: sh on ", " c  (api)")
    # The emulator would take seconds over that much text.
    screen.stream.feed = lambda data, feed=screen.stream.feed: feed(re.sub(rb"0{9,}", b"", data))
    (harness.directory / "go").write_text("last words\n")
    assert screen.finish() == 0 and screen.is_restored
    during, _, after = screen.received.partition(b"\x1b[?1049l")
    assert b"user 4321" not in during
    notice, kept = after.partition(b"user 4321\r\nlast words\r\n")[0].split(b"\r\n", 1)
    dropped = int(re.search(rb"left out the first (\d+) bytes", notice)[1])
    whole = subprocess.check_output(["seq", "-f", "%01000g", "3000"])
    assert (
        kept.replace(b"\r", b"") == whole[dropped:] and 1 << 20 <= len(whole) - dropped <= 2 << 20
    )
    assert b"FUNCTION" in after.partition(b"last words")[2]


def test_the_last_words_of_a_command_that_fails_come_last(build, terminal):
    screen = terminal(*TOP, "--", "sh", "-c", f"echo it went wrong; {build('spin')} 0.05; exit 7")
    assert screen.finish() == 7 and screen.is_restored
    assert b"FUNCTION" in screen.received.partition(b"\x1b[?1049l")[2]
    assert screen.received.endswith(b"it went wrong\r\n")


@pytest.mark.parametrize(("ending", "status"), [("q", 5), (CTRL_C, 6), (signal.SIGABRT, None)])
def test_a_command_outlives_the_screen_and_can_still_write(harness, terminal, ending, status):
    os.mkfifo(harness.directory / "go")
    # A shell that has a trap would start cat although Ctrl-C came just before.
    waiter = "sh -c 'touch ready; cat go'"
    script = f"trap 'echo after; exit 6' INT; echo before; {waiter}; exit 5"
    # The terminal would hang up with the leader of its session.
    outer = 'trap : INT; "$@"; echo status $?; read end'
    screen = terminal("sh", "-c", outer, "sh", *TOP, "--", "sh", "-c", script)
    screen.wait(lambda: "q quit" in screen.text and (harness.directory / "ready").exists())
    if isinstance(ending, str):
        screen.type(ending)
    else:
        os.kill(children(screen.process.pid)[0], ending)
    screen.wait(lambda: screen.is_restored and "before" in screen.text)
    if ending != CTRL_C:
        screen.wait_for("sh runs on" if status else "status 134")
        (harness.directory / "go").write_text("after\n")
    screen.wait_for("after", f"status {status or 134}")


def test_a_pipe_has_the_tables_of_a_command_and_not_its_output(harness, build):
    done = harness.run(*TOP, "--", "sh", "-c", f"echo hello; {build('spin')} 0.1; exit 3")
    assert done.returncode == 3 and " c  (" in done.stdout
    assert "hello" in done.stderr and "hello" not in done.stdout


def test_a_command_that_is_missing_leaves_the_terminal_alone(terminal):
    screen = terminal(*TOP, "--", "no-such-program")
    assert screen.finish() == 127 and b"\x1b[?" not in screen.received
    assert "cannot run no-such-program" in screen.text


@pytest.mark.parametrize("blocked", ["terminal", "pipe"])
def test_sampling_goes_on_while_output_is_blocked(harness, build, terminal, blocked):
    """A program that comes and goes meanwhile has its samples and its name."""
    late = shutil.copy(build("spin", "-DLEAF=fleeting"), harness.directory / "late")
    parent = harness.start("sh", "-c", f"read go; {late} 0.3; echo; read go")
    top = [LSPROFD, "top", "--stats", "-p", parent.pid]
    if blocked == "terminal":
        screen = terminal(*top, stderr=subprocess.PIPE)
        process = screen.process
        screen.wait_for("q quit")
        screen.type(CTRL_S + "\f")
    else:
        reader, writer = os.pipe()
        os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
        process = harness.start(*top, "--interval", "500ms", stdout=writer)
        assert "was asleep" in process.stderr.readline()
    print(file=parent.stdin, flush=True)
    parent.stdout.readline()
    if blocked == "terminal":
        screen.type(CTRL_Q)
        screen.wait_for(" fleeting  (late)")
    else:
        os.close(writer)
        with open(reader) as output:
            assert any(" fleeting  (late)" in line for line in output)
    process.terminate()
    assert counters(harness.finish(process).stderr)["samples_lost"] == 0


def test_a_reader_that_falls_behind_costs_intervals_and_cannot_keep_it_alive(harness, busy):
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    top = harness.start(LSPROFD, "top", "--interval", "100ms", *busy("api"), stdout=writer)

    def is_writing():
        tasks = os.scandir(f"/proc/{top.pid}/task")
        return any("pipe_w" in Path(task, "wchan").read_text() for task in tasks)

    def warns_after_a_stall():
        wait_until(is_writing)
        time.sleep(1.3)  # thirteen intervals
        os.read(reader, 4096)
        wait_until(is_writing)
        has_text = select.select([top.stderr], [], [], 0)[0]
        return has_text and b"intervals left out" in os.read(top.stderr.fileno(), 65536)

    wait_until(warns_after_a_stall)
    wait_until(is_writing)
    top.terminate()
    assert top.wait(30) == -signal.SIGTERM
    os.close(reader)
    os.close(writer)


def test_a_pipe_gets_plain_tables_for_each_interval(harness, busy):
    options = ["--hostname", "here", "-F", 499, "-d", "2s", "--interval", "250ms", "--stats"]
    options += ["--sort", "total", "--rows", 2, "--show", "^[abc]$"]
    done = harness.run(LSPROFD, "top", *options, *busy("api"))
    assert done.returncode == 0 and "\x1b" not in done.stdout
    counts = [int(count) for count in re.findall(r"; (\d+) samples in all", done.stdout)]
    # A starved machine joins intervals.
    assert 2 <= len(counts) == len(TITLE.findall(done.stdout)) <= 8
    assert 0.8 * counters(done.stderr)["samples"] < sum(counts) <= counters(done.stderr)["samples"]
    assert re.search(r"FUNCTION\n.*\n.*\nand 1 more", done.stdout) and "main" not in done.stdout


def test_it_ends_quietly_when_the_pipe_closes(harness, busy):
    top = harness.start(LSPROFD, "top", "--interval", "10m", *busy("api"))
    top.stdout.close()
    assert (top.wait(30), top.stderr.read()) == (0, "")


def test_a_full_disk_is_an_error(harness, busy):
    with open("/dev/full", "w") as full:
        done = harness.run(*TOP, *busy("api"), stdout=full)
    assert done.returncode == 1 and "cannot write standard output" in done.stderr


def test_wall_time_shows_a_sleeper_until_it_ends(harness):
    sleeper = harness.start("sleep", 99)
    top = harness.start(*TOP, "--profile", "wall", "--no-kernel", "-p", sleeper.pid)
    assert any("nanosleep  (libc" in line for line in top.stdout)
    sleeper.kill()
    done = harness.finish(top)
    assert done.returncode == 0 and "the chosen processes have ended" in done.stderr


def test_a_heap_in_use_is_not_added_up_over_intervals(harness, terminal):
    script = "input(); kept = bytes(40 << 20); input()"
    program = harness.start(sys.executable, "-uc", f"print(); {script}", **preloaded("65536"))
    program.stdout.readline()
    screen = terminal(*TOP, "--profile", "heap", "-p", program.pid)
    screen.wait_for("q quit")
    print(file=program.stdin, flush=True)
    # The interpreter's own heap adds about 1 MiB, with a sampling error. Two intervals would be 80.
    total = re.compile(r"inuse_space: 4[0-4]\.\d* ?Mi?B")
    screen.wait(lambda: total.search(screen.text))
    for _ in range(2):
        screen.wait(lambda clock=screen.lines[0]: screen.lines[0] != clock)
    assert total.search(screen.text)


def test_the_configuration_excludes_from_the_whole_host(harness, build):
    for name in ("api", "vault"):
        shutil.copy(build("spin"), harness.directory / name)
    (harness.directory / "conf").write_text("exclude-comm = vault\ncomm = vault\ninterval = 30m\n")
    script = './api 99 0.2 & ./vault 99 0.2 & exec "$@"'
    top = harness.start(*OWN_NAMESPACE, "sh", "-c", script, "sh", LSPROFD, "top", "-c", "conf")
    text = ""
    while text.count(" api\n") < 2:
        assert (line := top.stdout.readline())
        text += line
    assert "vault" not in text


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["-f", "svg"], "--format does not apply to top"),
        (["--profile", "cpu,wall"], "only the daemon takes several kinds"),
        (["--interval", "1ms"], "give a time from 100ms to 30m"),
    ],
)
def test_wrong_usage_is_explained(harness, arguments, phrase):
    done = harness.run(LSPROFD, "top", "-p", os.getpid(), *arguments)
    assert done.returncode == 2 and phrase in done.stderr
