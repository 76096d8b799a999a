"""Debug information that is not in the program itself."""

import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.builder import LSPROFD
from support.daemon import start_daemon, stop, wait_for_windows
from support.harness import counters, free_port, wait_until
from support.inlined import assert_lines
from support.symbolizers import build_id, debug_file_of, output

NOBODY = 65534


def split(whole, directory, *options):
    """A stripped copy of the program, and its debug file where nothing looks for it."""
    program, debug = directory / "inlined", directory / "aside" / "inlined.debug"
    debug.parent.mkdir(exist_ok=True)
    output("objcopy", "--only-keep-debug", *options, whole, debug)
    output("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", whole, program)
    return program, debug


def put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, target)


def assert_no_names(profile):
    assert not profile.through("outer") and not profile.through("inner")
    profile.assert_whole()
    assert profile.where(lambda s: s.user and s.user[-1].startswith("inlined+0x")).total > 50


@pytest.fixture
def parts(harness, build):
    return split(build("inlined", "-g"), harness.directory)


@pytest.mark.parametrize("place", ["inlined.debug", ".debug/inlined.debug"])
@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build ID", "checksum"])
def test_by_its_link(harness, build, place, flags):
    program, debug = split(build("inlined", "-g", *flags), harness.directory)
    put(debug, harness.directory / place)
    assert_lines(harness.snapshot("--", program, 0.2))


@pytest.mark.parametrize("compression", ["none", "zlib", "zlib-gnu", "zstd"])
def test_by_build_id_in_a_named_folder(harness, build, compression):
    options = f"--compress-debug-sections={compression}"
    program, debug = split(build("inlined", "-g3"), harness.directory, options)
    os.chown(put(debug, debug_file_of(program, harness.directory / "folder")), NOBODY, NOBODY)
    assert_lines(harness.snapshot("--debug-dir", "folder", "--", program, 0.2))


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build ID", "checksum"])
def test_one_from_another_build_is_refused(harness, build, flags):
    _, other = split(build("inlined", "-g", "-O1", *flags), harness.directory)
    put(other, harness.directory / "inlined.debug")
    program, _ = split(build("inlined", "-g", *flags), harness.directory)
    profile = harness.snapshot("--", program, 0.2)
    assert_no_names(profile)
    assert profile.stderr.count("is not from the same build") == 1


def test_another_users_file_cannot_name_a_program(harness, parts):
    program, debug = parts
    os.chown(put(debug, harness.directory / "inlined.debug"), NOBODY, NOBODY)
    assert_no_names(harness.snapshot("--", program, 0.2))


@pytest.mark.parametrize("where", ["process", "host"])
def test_in_the_root_of_the_process_or_the_host(harness, parts, where):
    program, debug = parts
    put(debug, debug_file_of(program, harness.directory / "folder"))

    def with_folder(name):
        script = f'mount --bind {name} /usr/lib/debug && exec "$@"'
        return ["unshare", "--mount", "sh", "-c", script, "sh"]

    own, host = ("folder", "aside") if where == "process" else ("aside", "folder")
    command = [*with_folder(own), program, 0.3]
    assert_lines(harness.snapshot("--", *command, before=with_folder(host)))


@pytest.mark.parametrize("way", ["absolute", "relative", "build ID", "DWARF 5", "missing"])
def test_shared_through_dwz(harness, build, way):
    whole, twin, shared = (harness.directory / name for name in ("whole", "twin", "aside/shared"))
    for path in (whole, twin):
        put(build("inlined", "-g"), path)
    shared.parent.mkdir()
    name = {"absolute": shared, "DWARF 5": shared, "relative": "../aside/shared"}.get(
        way, "/nowhere"
    )
    output("dwz", *["--dwarf-5"] * (way == "DWARF 5"), "-m", shared, "-M", name, whole, twin)
    program, debug = split(whole, harness.directory)
    put(debug, harness.directory / ".debug/inlined.debug")
    if way == "build ID":
        put(shared, debug_file_of(shared, harness.directory / "aside"))
    profile = harness.snapshot(*["--debug-dir", "aside"] * (way == "build ID"), "--", program, 0.2)
    if way != "missing":
        assert_lines(profile)
        return
    # The lines of calls that cannot be named must not pass for their caller's.
    profile.assert_chain("main", "outer")
    assert not profile.through("inner") and min(f.line for f in profile.frames("outer")) > 18


def test_mini_debug_info(harness, build):
    program, debug = split(build("inlined", "-g"), harness.directory, "--strip-debug")
    output("xz", debug)
    output("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", program)
    harness.snapshot("--", program, 0.2).assert_chain("main", "outer")


def test_the_debug_package_of_libc(harness, build):
    profile = harness.snapshot("--", build("spin"), 0.1)
    frame = profile.frames("__libc_start_call_main")[0]
    assert frame.file.endswith("libc_start_call_main.h") and frame.line


def test_one_that_is_installed_later_and_removed(harness, parts, backend):
    program, debug = parts
    pid = harness.start(program, 60).pid
    daemon = start_daemon(harness, backend.url, "--interval", 0.5, "-p", pid)
    wait_for_windows(backend, 2)
    put(debug, harness.directory / "inlined.debug")
    wait_for_windows(backend, 6)
    installed = len(backend.bodies) - 1
    (harness.directory / "inlined.debug").unlink()
    wait_for_windows(backend, 16)
    stop(harness, daemon)
    series = backend.series()
    assert not series[0].through("outer") and series[installed].through("inner")
    assert not series[-2].through("outer")


def test_check_says_where_names_come_from(harness, parts):
    program, debug = parts
    pid = harness.start(program, 60).pid

    def said():
        text = harness.run(LSPROFD, "check", "--pid", pid, "--debug-dir", ".").stdout
        return next(block for block in text.split("\n\n") if block.startswith(f"{program}\n"))

    wait_until(lambda: os.readlink(f"/proc/{pid}/exe") == str(program))
    assert "install its debug package" in said()
    path = put(debug, debug_file_of(program, harness.directory))
    assert f"names     DWARF, .symtab\n  debug     {path}" in said() and "improve" not in said()


class Server(ThreadingHTTPServer):
    """Serves one debug file on loopback, as debuginfod would."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            if self.path != self.server.path:
                self.send_error(404)
                return
            self.server.may_answer.wait()
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.server.body)

        def log_message(self, *_):
            pass

    def __init__(self, debug):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.path, self.body = f"/buildid/{build_id(debug)}/debuginfo", debug.read_bytes()
        self.paths, self.may_answer = [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def handle_error(self, *_):
        pass


@pytest.fixture
def server(parts):
    server = Server(parts[1])
    yield server
    server.may_answer.set()
    server.shutdown()
    server.server_close()


def test_debuginfod_is_asked_only_when_it_is_turned_on_and_only_once(harness, parts, server):
    server.may_answer.set()
    command = ["--state-dir", "state", "--", parts[0], 0.2]
    assert_no_names(harness.snapshot(*command, before=["env", f"DEBUGINFOD_URLS={server.url}"]))
    assert not server.paths
    servers = ["--debuginfod", f"{server.url}/other", "--debuginfod", server.url]
    for _ in range(2):
        assert_lines(harness.snapshot(*servers, *command))
    assert server.paths.count(server.path) == 1


def test_a_slow_debuginfod_holds_up_nothing(harness, parts, server, backend):
    options = ["--interval", 0.5, "--debuginfod", server.url, "-p", harness.start(parts[0], 60).pid]
    daemon = start_daemon(harness, backend.url, *options)
    wait_for_windows(backend, 3)
    assert counters(stop(harness, daemon))["debug_downloads"] == 0
    assert not list(harness.directory.glob("state/cache/*.partial"))

    daemon = start_daemon(harness, backend.url, *options)
    wait_for_windows(backend, 2)
    assert not any(profile.through("inner") for profile in backend.series())
    server.may_answer.set()
    wait_for_windows(backend, 4)
    stop(harness, daemon)
    assert backend.series()[-2].through("inner")


@pytest.mark.parametrize(
    "fault, phrase",
    [("other", "is not from the same build"), ("large", "raise --cache-size"), ("down", "connect")],
)
def test_a_download_that_fails_costs_one_line(harness, parts, server, fault, phrase):
    server.body = {"other": LSPROFD.read_bytes()[:400_000], "large": bytes(2 << 20)}.get(fault)
    server.may_answer.set()
    url = f"http://127.0.0.1:{free_port()}" if fault == "down" else server.url
    options = ["--state-dir", "state", "--cache-size", "1M", "--debuginfod", url]
    profile = harness.snapshot(*options, "--", parts[0], 0.3)
    assert_no_names(profile)
    (line,) = [line for line in profile.stderr.splitlines() if str(parts[0]) in line]
    assert phrase in line
    assert not list(harness.directory.glob("state/cache/*.debug*"))
