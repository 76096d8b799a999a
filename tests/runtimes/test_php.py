"""PHP's frames, judged by its own backtraces. Run with -s for figures."""

import contextlib
import json
import re
import shutil
import signal
import socket
import struct
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.builder import LSPROFD, WORKLOADS
from support.harness import children, free_port, shell, wait_for_sampling, wait_until
from support.interpreters import GAP
from support.php import COMPILING, MACHINES_PHP, PHPS, Backtraces, is_clean, php_frames, php_names

PHP = MACHINES_PHP
CASES = [pytest.param(php, mode, id=f"{php.name}-{mode}") for php in PHPS for mode in php.modes]
PAGES = range(10, 30)


@pytest.mark.parametrize(("php", "mode"), CASES)
def test_frames_and_lines_are_those_of_its_backtraces(harness, php, mode):
    command = php.frames_command(mode, 0.3, 0.12, *php.scenarios, "calls")
    profile = harness.snapshot("-F", 1999, "--", *command)
    share, total = Backtraces(profile.stdout, mode in COMPILING).judge(profile)
    print(f"\n{php.release} {mode}: {100 * share:.2f}% of {total} match")

    def is_interleaved(sample):
        called = [i for i, name in enumerate(sample.user) if name == "App\\bounce"][1:]
        return len(called) == 40 and {sample.user[i - 1] for i in called} == {"zend_call_function"}

    profile.through("App\\callbacks").through("App\\burn").assert_share(is_interleaved, 0.99, 50)
    burning = profile.where(lambda sample: php_names(sample)[-1:] == ["App\\burn"])
    assert bool(burning.where(lambda s: not php_frames(s)[-1].line).total > 100) == (
        mode in COMPILING
    )


def test_a_running_script_names_its_service(harness):
    """PHP has moved its argv by then."""
    (harness.directory / "queue.php").write_text('<?php echo "\\n"; while (1);')
    process = harness.start(*PHP.environment, PHP.path, "-n", "-d", "a=b", "queue.php", "work")
    process.stdout.readline()
    profile = harness.snapshot("-p", process.pid, "-d", 0.3)
    assert profile.label_values("service_name") == {"queue.php"}


SWITCHES = {
    "fibers": (
        """function wait() { while (1) Fiber::suspend(); }
        function once() { Fiber::suspend(); }
        function step() {
            static $fiber;
            if (!$fiber) ($fiber = new Fiber('wait'))->start();
            for ($i = 0; $i < 300; $i++) $fiber->resume();
            ($short = new Fiber('once'))->start();
            $short->resume(); }""",
        r"( Fiber::(start|resume)( (wait|once)( Fiber::suspend)?)?| Fiber::__construct)?",
    ),
    "generators": (
        """function inner() { yield 1; }
        function outer() { yield from inner(); }
        function step() { foreach (outer() as $item); }""",
        r"( outer( inner)?)?",
    ),
    "trampolines": (
        """class M { function __call($n, $a) {} static function __callStatic($n, $a) {} }
        function step() { $m = new M; $m->x(1, 2); M::y(1, 2); }""",
        r"( M::__call(Static)?)?",
    ),
}


@pytest.mark.parametrize(
    ("php", "kind"),
    [
        pytest.param(php, kind, id=f"{php.name}-{kind}")
        for php in PHPS
        for kind in SWITCHES
        if kind != "fibers" or php.version >= (8, 1)
    ],
)
def test_a_stack_in_transition_is_right_or_marked(harness, php, kind):
    functions, callees = SWITCHES[kind]
    script = f"""{functions}
        function used() {{ $u = getrusage(); return $u['ru_utime.tv_sec'] * 1e6
            + $u['ru_utime.tv_usec']; }}
        while (used() < 2e5);
        file_put_contents('/proc/thread-self/comm', 'judged');
        while (used() < 8e5) for ($i = 0; $i < 200; $i++) step();
        file_put_contents('/proc/thread-self/comm', 'done');"""
    profile = harness.snapshot("-F", 4999, "--", *php.command(), "-r", script)
    judged = profile.where(lambda sample: sample.user, comm="judged")
    unmarked = judged.where(is_clean)
    assert unmarked.total > max(200, 0.4 * judged.total), judged.commonest()
    possible = re.compile(rf"{{main}}( used( getrusage)?| file_put_contents| step{callees})?")

    def is_right(sample):
        names = php_names(sample)
        is_suspending = "zim_Fiber_suspend" in sample.user
        return possible.fullmatch(" ".join(names)) and (
            names[-1] == "Fiber::suspend" if is_suspending else True
        )

    wrong = unmarked.where(lambda sample: not is_right(sample))
    assert not wrong, wrong.commonest()


def fastcgi_get(path, page):
    def record(kind, body=b""):
        return struct.pack(">BBHH2x", 1, kind, 1, len(body)) + body

    pairs = {b"SCRIPT_FILENAME": bytes(page), b"REQUEST_METHOD": b"GET"}
    values = b"".join(bytes([len(k), len(v)]) + k + v for k, v in pairs.items())
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(
            record(1, b"\0\1" + bytes(6)) + record(4, values) + record(4) + record(5)
        )
        answer, output = connection.makefile("rb"), b""
        while head := answer.read(8):
            _, kind, _, size, padding = struct.unpack(">BBHHBx", head)
            output += answer.read(size + padding)[: size * (kind == 6)]
    return output.decode().partition("\r\n\r\n")[2]


def fpm(harness, mode):
    path = harness.directory / "fpm.socket"
    (harness.directory / "fpm.conf").write_text(
        f"error_log = {harness.directory}/fpm.log\n"
        f"[pool]\nlisten = {path}\nuser = nobody\npm = static\npm.max_children = 2\n"
    )
    options = ["--nodaemonize", "--fpm-config", "fpm.conf"]
    server = harness.start(*PHP.command(mode, PHP.file("usr/sbin/php-fpm*")), *options)
    return server, lambda page: fastcgi_get(path, harness.directory / page)


def apache(harness, mode):
    port, modules = free_port(), PHP.root / "usr/lib/apache2/modules"
    (harness.directory / "php.ini").write_text("\n".join(PHP.settings(mode)))
    (harness.directory / "httpd.conf").write_text(f"""
        LoadModule mpm_prefork_module {modules}/mod_mpm_prefork.so
        LoadModule authz_core_module {modules}/mod_authz_core.so
        LoadModule php{"7" * (PHP.version < (8, 0))}_module {next(modules.glob("libphp*.so"))}
        Listen 127.0.0.1:{port}
        ServerName localhost
        User nobody
        Group nogroup
        PidFile httpd.pid
        ErrorLog httpd.log
        StartServers 2
        MaxRequestWorkers 2
        DocumentRoot {harness.directory}
        PHPIniDir {harness.directory}
        SetHandler application/x-httpd-php
    """)
    options = ["-D", "FOREGROUND", "-d", harness.directory, "-f", "httpd.conf"]
    program = ["PHP_INI_SCAN_DIR=", PHP.file("usr/sbin/apache2")]
    server = harness.start(*PHP.environment, *program, *options)

    def get(page):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{page}") as answer:
            return answer.read().decode()

    return server, get


@pytest.mark.parametrize(
    ("server", "mode"), [(fpm, "plain"), (fpm, PHP.modes[-1]), (apache, "opcache")]
)
def test_a_servers_workers_share_definitions_that_outlive_each_request(harness, server, mode):
    """The pages have one shape, so each gets the addresses of the last, in opcache too."""
    shutil.copy(WORKLOADS / "frames.php", harness.directory)
    (harness.directory / "ready.php").write_text("ready")
    for n in PAGES:
        (harness.directory / f"page{n}.php").write_text(f"""<?php namespace App;
            require 'frames.php';
            $start = $_SERVER['REQUEST_TIME'];
            function page{n}($seconds) {{ bounce(2, $seconds); }}
            run(0.03, 'page{n}');
            {"opcache_reset();" * (mode == "opcache")}""")
    process, get = server(harness, mode)

    def is_ready():
        with contextlib.suppress(OSError):
            return get("ready.php") == "ready" and len(children(process.pid)) == 2

    wait_until(is_ready)
    lsprofd = harness.start_snapshot("--pid", process.pid, "-d", 100, "-F", 997)
    wait_for_sampling(lsprofd.pid)
    with ThreadPoolExecutor(2) as pool:
        text = "".join(pool.map(get, [f"page{n}.php" for n in PAGES for _ in range(2)]))
    lsprofd.send_signal(signal.SIGINT)
    profile = harness.finish_snapshot(lsprofd)

    # Apache loads its module as it starts, so the first samples come before that has been read.
    walked = profile.where(php_frames)
    assert walked.total > 0.5 * profile.total
    Backtraces(text, mode in COMPILING).judge(walked, at_least_samples=300, least_seen=0.5)
    assert len(walked.through("App\\burn").label_values("pid")) == 2
    functions = {(f.name, f.file) for sample in profile for f in php_frames(sample)}
    assert profile.counters["definitions"] < 1.3 * len(functions)


def test_a_renamed_copy_that_only_its_container_has(harness):
    command = [*PHP.command(path="inside/api"), WORKLOADS / "frames.php", 0.6, 0.4, "methods"]
    script = f"mkdir inside; mount -t tmpfs none inside; cp {PHP.path} inside/api"
    script += f"\n{shell(*command)}; :"
    profile = harness.snapshot("--", "unshare", "--mount", "sh", "-ec", script)
    Backtraces(profile.stdout).judge(profile, at_least_samples=200)
    assert any(mapping.path.endswith("/inside/api") for mapping in profile.mappings)


def test_a_sleeper_is_read_and_checked(harness):
    script = """class Queue {
        function wait() { echo "\\n"; fgets(STDIN); } }
        function take() { yield (new Queue)->wait(); }
        function relay() { yield from take(); }
        foreach (relay() as $job);"""
    process = harness.start(*PHP.command(PHP.modes[-1]), "-r", script)
    process.stdout.readline()
    profile = harness.snapshot("--profile", "wall", "--pid", process.pid, "-d", 0.5)
    longest = max(profile, key=lambda sample: sample.values["wall"])
    found = [(frame.name, frame.line) for frame in php_frames(longest)]
    assert found == [("{main}", 5), ("relay", 4), ("take", 3), ("Queue::wait", 2), ("fgets", 0)]
    assert is_clean(longest)

    report = json.loads(harness.run(LSPROFD, "check", "--json", "--pid", process.pid).stdout)
    files = report["processes"][0]["files"]
    assert [file["runtime"] for file in files if "runtime" in file] == [f"PHP {PHP.release}"]
    assert not any("problem" in file for file in files) and "perf map" not in json.dumps(files)


def test_short_waits_under_compiled_code(harness):
    """On a busy machine, the first second may pass before PHP's sampler is loaded."""
    (harness.directory / "naps.php").write_text(
        "<?php function nap() { usleep(2000); }\nfor ($i = 0; $i < 1000; $i++) nap();"
    )
    profile = harness.snapshot("--profile", "wall", "--", *PHP.command(PHP.modes[-1]), "naps.php")
    naps = profile.where(lambda s: is_clean(s) and php_names(s) == ["{main}", "nap", "usleep"])
    assert naps.sum("wall") > 0.4e9


def test_what_phps_allocator_leaves_to_malloc(harness):
    script = """function fill() { return str_repeat('x', 1 << 20); }
        for ($i = 0; $i < 60; $i++) { $kept[] = fill(); usleep(10000); }"""
    command = ["env", "USE_ZEND_ALLOC=0", *PHP.command(), "-r", script]
    profile = harness.snapshot("--profile", "heap", "--", *command)
    filled = profile.where(lambda s: is_clean(s) and php_names(s)[1:] == ["fill", "str_repeat"])
    assert filled.sum("alloc_space") > 20 << 20


def test_compiled_patterns_are_named_and_the_source_is_annotated(harness):
    (harness.directory / "search.php").write_text(
        "<?php $text = str_repeat('lorem ipsum ', 9999);\n"
        "while (getrusage()['ru_utime.tv_usec'] < 700000)\n"
        "    preg_match('/[a-z]+ [a-z]+[0-9]/', $text);\n"
    )
    profile = harness.snapshot("--", *PHP.command(), "search.php")
    leaves = ["{main}", "preg_match", "[regular expression]"]
    profile.through("preg_match").assert_share(lambda sample: php_names(sample) == leaves, 0.9)
    listing = harness.run(LSPROFD, "report", "-f", "annotate", profile.path).stdout
    assert re.search(r"\d{3} +3 +preg_match\(", listing), listing


@pytest.mark.parametrize(
    ("before", "after", "version"),
    [(rb"(?<=By: PHP/)\d", b"9", r"9\.\S+"), (rb"(?<=\d,)NTS", b"XTS", r"[78]\.\S+")],
    ids=["future", "other-build"],
)
def test_an_unknown_php_has_native_stacks_and_one_line(harness, before, after, version):
    copy = harness.directory / "php"
    copy.write_bytes(re.sub(before, after, PHP.path.read_bytes()))
    copy.chmod(0o755)
    script = "for ($i = 1; $i & 0xffff || getrusage()['ru_utime.tv_usec'] < 300000; $i++);"
    profile = harness.snapshot("--", *PHP.command(path=copy), "-r", script)
    assert not profile.where(php_frames)
    profile.through("execute_ex").assert_share(lambda s: s.is_whole and GAP in s.user, 0.99)
    assert len(re.findall(f"is PHP {version}, .* native frames only", profile.stderr)) == 1


def test_a_thread_safe_build_is_refused(harness, build):
    library = build("lookalike", "-shared", "-fPIC", "-DPHP", "-DZTS")
    process = harness.start("env", f"LD_PRELOAD={library}", "sh", "-c", "echo; read -r _")
    process.stdout.readline()
    report = json.loads(harness.run(LSPROFD, "check", "--json", "--pid", process.pid).stdout)
    (found,) = [file for file in report["processes"][0]["files"] if "runtime" in file]
    assert found["runtime"] == "PHP 8.4.1 ZTS" and "native frames only" in found["problem"][0]
