"""The configuration file: how it is read, who takes what from it, and reloads."""

import itertools
import json
import os
import re
import shutil
import signal

import pytest

from support.backend import Backend
from support.builder import LSPROFD, ROOT
from support.harness import (
    children,
    descriptors,
    free_port,
    wait_for_cpu_time,
    wait_for_sampling,
    wait_until,
)
from support.profiles import Samples
from support.service import SANITIZED, Service, assert_each_arrived_once, assert_nothing_lost

PLAIN = """\
url = {url}
protocol = parca
label = note=a #b
label = env=prod
no-kernel = true
interval = 1m30s
series-labels = comm,thread_name
bearer-token-file = token

[rule all]
match-exe = lspro*
service = my {{exe}}
rename = host=node
""".replace("a #b", '"a #b"')

FORMS = {
    "plain": lambda text: text.encode(),
    "crlf and a bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr, and no last one": lambda text: text.replace("\n", "\r").strip().encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "quotes": lambda text: re.sub(r" = (.*)", r" = '\1'", text).encode(),
    "curly quotes": lambda text: re.sub(r" = (.*)", " = \u201c\\1\u201d", text).encode(),
    "spaces": lambda text: (
        re.sub(r"(?m)^(\S+) = (.*)", "\t \\1\u00a0=\t\\2  ", text)
        .replace("1m30s", "1 m 30 s")
        .replace(",", " , ")
        .replace("env=", "env = ")
        .replace("[rule all]", " [ rule  all ] ")
        .encode()
    ),
    "no spaces": lambda text: text.replace(" = ", "=").encode(),
    "colons": lambda text: text.replace(" = ", ": ").encode(),
    "case": lambda text: re.sub(
        r"(?m)^\S+ =|parca|true|http|\[rule|\{exe", lambda m: m[0].upper().replace("-", "_"), text
    ).encode(),
    "comments": lambda text: (
        "; it's ours\n[lsprofd]\n" + text.replace("\n", " # isn't = it\n")
    ).encode(),
    "dashes": lambda text: text.replace("no-kernel = true", "--no-kernel").encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_is_saved(harness, backend, form):
    (harness.directory / "token").write_text("secret")
    path = harness.directory / "lsprofd.conf"
    path.write_bytes(FORMS[form](PLAIN.format(url=backend.url)))
    done = harness.run(LSPROFD, "check", "-c", path, cwd="/")
    assert done.returncode == 0, done.stderr
    (request,) = backend.requests
    assert (request.path, request.headers["Authorization"]) == (
        "/api/profiles/writeraw",
        "Bearer secret",
    )
    assert request.profile.labels == {
        "__name__": "process_cpu",
        "service_name": "my lsprofd",
        "node": os.uname().nodename,
        "note": "a #b",
        "env": "prod",
        "mode": "check",
        "comm": "lsprofd",
        "thread_name": "lsprofd",
    }


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("ulr = x", "unknown key 'ulr'; the nearest is url"),
        ("retension_time = 1h", "the nearest is retention-time"),
        ("password = hunter2", "the nearest is password-file"),
        ("labels = a=b", "the nearest is label"),
        ("hunter2hunter2hunter2hunter2==", "unknown key '...'"),
        ("url = http://me:hunter2@127.0.0.1:1", "must not hold credentials"),
        ("url", "url needs a value"),
        ("interval = soon", "bad interval 'soon': give a time"),
        ("interval = 1 5s", "bad interval"),
        ("no-kernel = maybe", "give true or false"),
        ("memory-limit = 1M", "too low"),
        ("duration = 1s", "only for the command line"),
        ("config = other.conf", "only for the command line"),
        ('label = "a=b', "a quote is not closed"),
        ("label = a=caf\xe9", "save the file as UTF-8"),
        ("label = a=b\0", "zero byte"),
        ("exclude-comm = a, b", "one value on each line"),
        ("exclude-unit = a b", "one value on each line"),
        ('exclude-comm = "a", "b"', "text follows a closing quote"),
        ("exclude-comm = #a", "its value is a comment"),
        ("label = a=1, b=2", "one value on each line"),
        ("[rule]\nservice = a\nmatch-comm = a,b", "one value on each line"),
        ("[push]", "unknown section [push]"),
        ("[rule", "must end with ]"),
        ("match-exe = a", "put [rule NAME] before it"),
        ("[rule idle]", "this rule does nothing"),
        ("[rule]\nservice = a\nurl = http://127.0.0.1:1", "is not for a rule"),
        ("[rule]\nservice = a\nmatch-cmd = x", "the nearest is match-cmdline"),
        ("[rule]\nservice = {cmdline}", "braces must hold one of"),
        ("[rule]\nservice = a\nservice = b", "has a service already"),
        ("[rule]\nrename = pid=process", "do not change pid"),
        ("[rule]\nlabel = a-b=c", "give KEY=TEMPLATE"),
    ],
)
def test_a_bad_file_is_refused_by_line(harness, text, phrase):
    (harness.directory / "bad.conf").write_bytes(f"# one\r\n\r\n{text}\r\n".encode("latin-1"))
    done = harness.run(SANITIZED, "-c", "bad.conf", "-p", os.getpid(), "--state-dir", "state")
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"lsprofd: bad.conf:{3 + text.count(chr(10))}: ") and phrase in line
    assert done.returncode == 2 and "hunter2" not in line


def test_too_many_labels_for_a_backend(harness):
    (harness.directory / "c").write_text(
        "[rule]\n" + "".join(f"label = k{n}=v\n" for n in range(23))
    )
    done = harness.run(LSPROFD, "check", "--config-only", "-c", "c")
    assert done.returncode == 2 and "would have 29 labels" in done.stderr


def test_the_examples_in_the_manual_are_valid(harness):
    examples = [
        text
        for page in (ROOT / "docs").glob("*.md")
        for text in re.findall(r"```ini\n(.*?)```", page.read_text(), re.S)
    ]
    examples = [text for text in examples if "[Service]" not in text]
    assert len(examples) >= 3
    for text in examples:
        (harness.directory / "c").write_text(re.sub(r"(?m)^(\S+-file) =.*", r"\1 = token", text))
        (harness.directory / "token").write_text("secret")
        done = harness.run(LSPROFD, "check", "--config-only", "-c", "c")
        assert done.returncode == 0, done.stderr


def default_files(harness, main, **drop_ins):
    folder = harness.directory / "etc"
    (folder / "conf.d").mkdir(parents=True)
    (folder / "lsprofd.conf").write_text(main)
    for name, text in drop_ins.items():
        (folder / "conf.d" / name).write_text(text)
    return ["env", f"LSPROFD_CONFIG={folder}/lsprofd.conf"]


def test_later_files_and_then_the_command_line_win(harness, backend):
    before = default_files(
        harness,
        "url = http://127.0.0.1:1\nlabel = gone=1\nhostname = filed\ntenant = gone",
        **{
            "20.conf": "label = a=2\nlabel = b=2\ntenant =",
            "10.conf": f"url = {backend.url}\nlabel =\nlabel = a=1\nlabel = c=1",
            "30.conf.old": "bogus",
        },
    )
    done = harness.run(*before, LSPROFD, "check", "-l", "b=typed", "-l", "host=typed")
    assert done.returncode == 0, done.stderr
    (request,) = backend.requests
    labels = {key: request.profile.labels.get(key) for key in ("gone", "a", "b", "c", "host")}
    assert labels == {"gone": None, "a": "2", "b": "typed", "c": "1", "host": "typed"}
    assert "X-Scope-OrgID" not in request.headers
    assert "no url is set" in harness.run(*before, LSPROFD, "check", "--no-config").stdout


def test_what_a_snapshot_takes_from_the_configuration(harness, backend, busy):
    (harness.directory / "token").write_text("secret")
    settings = f"url = {backend.url}/\nbearer-token-file = ../token\nfrequency = 7\ncomm = db\n"
    before = default_files(
        harness, settings + "exclude-comm = db\nlabel = env=prod\n[rule]\nservice = x-{comm}"
    )
    options = [*busy("api", "db"), "-d", 2, "--no-kernel"]
    profile = harness.snapshot(*options, before=before)
    assert profile.period == 10**9 // 97 and not backend.requests
    assert (profile.label_values("service_name"), profile.label_values("env")) == (
        {"x-api"},
        {"prod"},
    )

    # Its credentials go only to its own backend.
    with Backend(harness.directory) as other:
        for url in (backend.url, other.url):
            harness.snapshot(*options, "--url", url, before=before)
    assert [server.requests[0].headers["Authorization"] for server in (backend, other)] == [
        "Bearer secret",
        None,
    ]


@pytest.fixture
def configure(harness, backend):
    def write(*lines):
        path = harness.directory / "lsprofd.conf"
        path.write_text(
            "\n".join([f"url = {backend.url}", "interval = 0.2", "frequency = 199", *lines])
        )
        return "-c", path

    return write


def wait_for_label(backend, key, value):
    wait_until(lambda: any(r.profile.labels.get(key) == value for r in backend.accepted[-2:]))


def test_a_reload_applies_all_or_nothing(harness, backend, busy, configure):
    selection = busy("api", "db")
    service = Service(harness, *configure("label = v=1"), *selection, program=SANITIZED)
    wait_for_label(backend, "v", "1")

    configure("label = v=2", "frequncy = 97")
    assert not service.reload()
    assert (
        "lsprofd.conf:5: unknown key 'frequncy'; the nearest is frequency. The old" in service.log
    )
    done = harness.run(LSPROFD, "status", *configure("bogus", f"state-dir = {service.state}"))
    assert done.returncode == 0 and "refused: " in done.stdout
    assert service.metrics()["last_reload_successful"] == 0
    service.wait_for_windows(2)
    assert {request.profile.labels["v"] for request in backend.accepted} == {"1"}

    configure("label = v=3", "frequency = 97", "exclude-comm = db", "[rule]", "service = new")
    assert service.reload()
    wait_for_label(backend, "v", "3")
    assert service.status()[1]["reload_error"] is None
    assert_nothing_lost(service, backend)
    for window in filter(None, service.windows()):
        if window.label_values("v") != {"1"}:
            assert (window.period, window.label_values("comm")) == (10**9 // 97, {"api"})
            assert window.label_values("service_name") == {"new"}


def test_reloads_leave_no_gap_and_leak_nothing(harness, backend, build, configure):
    command = harness.start(
        "sh", "-c", f"read go; exec {build('measure')} seconds {build('spin')} 1.5"
    )
    service = Service(harness, *configure("frequency = 997"), "-p", command.pid)
    service.wait_for_windows(1)

    def held():
        """Apart from the sockets and pidfds of helpers and pushes, which start on demand."""
        return sum(not re.match("socket:|.*pidfd", name) for name in descriptors(service.pid))

    before = held()
    print(file=command.stdin, flush=True)
    for number in itertools.count():
        configure("frequency = 997", f"label = v={number}")
        assert service.reload()
        if number >= 5 and command.poll() is not None:
            break
    service.wait_for_windows(2)
    wait_until(lambda: held() <= before, 10)
    assert len(descriptors(service.pid)) <= held() + 24 and len(children(service.pid)) == 1
    assert_nothing_lost(service, backend)
    windows = service.windows()
    expected = float((harness.directory / "seconds").read_text())
    assert sum(window.seconds for window in windows) == pytest.approx(expected, rel=0.08)
    for window, following in itertools.pairwise(windows):
        assert following.time - window.time == pytest.approx(window.duration, abs=20e6)


def test_a_url_that_is_set_mended_and_removed(harness, backend, busy, configure):
    service = Service(harness, *configure("url ="), *busy("api"), program=SANITIZED)
    helper = children(service.pid)
    service.wait_for_windows(2)
    configure(f"url = http://127.0.0.1:{free_port()}")
    assert service.reload()
    service.wait_for_log("cannot push")
    configure()
    assert service.reload()
    service.wait_until_caught_up()
    sent = service.windows()
    service.wait_until_caught_up()
    service.wait_for_windows(2)
    configure("url =")
    assert service.reload() and children(service.pid) == helper
    # Each window wakes the pusher, which has the new settings by then.
    service.wait_for_windows(2)
    count = len(backend.requests)
    service.wait_for_windows(3)
    service.stop()
    assert len(backend.requests) == count
    assert_each_arrived_once(sent, [r for r in backend.accepted if r.profile.time <= sent[-1].time])


def test_a_reload_moves_the_listener_but_not_the_state(harness, backend, busy, configure):
    selection, ports = busy("api"), (free_port(), free_port())

    def answers(port):
        return harness.run("bash", "-c", f"exec 3<>/dev/tcp/127.0.0.1/{port}").returncode == 0

    def reload(*lines):
        configure("state-dir = state", *lines)
        daemon.send_signal(1)
        return daemon.stderr.readline()

    daemon = harness.start(
        SANITIZED, *configure("state-dir = state", f"listen = localhost:{ports[0]}"), *selection
    )
    assert "sampling at" in daemon.stderr.readline()
    assert "Address already in use" in reload(f"listen = 127.0.0.1:{backend.server_port}")
    assert "state-dir cannot change" in reload("state-dir = other")
    assert list(map(answers, ports)) == [True, False]
    assert "reloaded" in reload(f"listen = 127.0.0.1:{ports[1]}")
    assert list(map(answers, ports)) == [False, True]
    assert "reloaded" in reload(f"listen = localhost:{ports[1]}") and answers(ports[1])
    daemon.terminate()
    assert harness.finish(daemon).returncode == 0


def test_check_reports_a_bad_file_beside_the_host(harness):
    (harness.directory / "c").write_text("ulr = x")
    done = harness.run(LSPROFD, "check", "--json", "-c", "c")
    report = json.loads(done.stdout)
    assert done.returncode == report["status"] == 2 and not report["ok"]
    assert report["checks"][0] == {
        "name": "configuration",
        "result": "failed",
        "detail": "c:1: unknown key 'ulr'",
        "fix": "the nearest is url",
    }
    assert [check["result"] for check in report["checks"][1:]] == ["ok"] * 4 + ["skipped"] * 3


WITHOUT_OVERRIDE = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]


@pytest.mark.parametrize("is_link", [False, True])
@pytest.mark.parametrize("name", ["conf.d/x.conf", "conf.d", "lsprofd.conf"])
def test_a_file_that_is_there_must_be_read(harness, name, is_link):
    before = default_files(harness, "label = a=1", **{"x.conf": "exclude-comm = private"})
    path = harness.directory / "etc" / name
    if is_link:
        path.rename(harness.directory / "moved")
        path.symlink_to("nowhere")
    else:
        path.chmod(0)
    for command in ["check", "--config-only"], ["-p", os.getpid(), "-d", 0.1]:
        done = harness.run(*WITHOUT_OVERRIDE, *before, LSPROFD, *command)
        assert done.returncode == 2 and f"cannot read {path}: " in done.stdout + done.stderr


def test_a_new_profiler_is_drained_while_the_old_one_ends(harness, build, configure):
    shutil.copy(build("spin"), harness.directory / "brief")
    script = f"read go; nice {build('spin')} 60 & read go; ./brief 0.2; rm brief; echo"
    parent = harness.start("sh", "-c", script)
    service = Service(harness, *configure(), "-p", parent.pid)

    def timers():
        return descriptors(service.pid).count("anon_inode:[perf_event]")

    # Without its helper, the old profiler waits for files until its time is up.
    helpers, before = children(service.pid), timers()
    harness.run("kill", "-STOP", *helpers)
    print(file=parent.stdin, flush=True)
    wait_for_cpu_time(wait_until(lambda: children(parent.pid))[0], 0.1)
    configure("label = v=2")
    service.process.send_signal(signal.SIGHUP)
    wait_until(lambda: timers() > before or "reloaded: " in service.log)
    # The new profiler's windows begin a moment after its timers are opened.
    wait_for_sampling(service.pid)
    print(file=parent.stdin, flush=True)
    parent.stdout.readline()
    harness.run("kill", "-CONT", *helpers)
    service.wait_for_log("reloaded: ")
    service.stop()
    brief = Samples(s for window in service.windows() for s in window.where(comm="brief", v="2"))
    # 40 are expected, with a standard deviation of 6 while `brief` shares its CPU.
    brief.assert_whole(at_least_samples=15)


def test_a_reload_does_not_drop_a_file_that_it_cannot_read(harness, busy):
    before = default_files(harness, "label = a=1", **{"x.conf": "exclude-comm = private"})
    service = Service(harness, *busy("api"), before=[*WITHOUT_OVERRIDE, *before])
    (harness.directory / "etc/conf.d/x.conf").chmod(0)
    assert not service.reload() and "x.conf: Permission denied" in service.log
    (harness.directory / "etc/conf.d/x.conf").unlink()
    assert service.reload()
    (harness.directory / "etc/lsprofd.conf").unlink()
    assert not service.reload() and "lsprofd.conf: No such file" in service.log
