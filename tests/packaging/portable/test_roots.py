"""The tarball's program in systems that have glibc and nothing else, or libcurl too."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from support.backend import Backend
from support.builder import BUILD, Builder
from support.grpc_backend import GrpcBackend
from support.harness import children, wait_until
from support.inlined import assert_lines
from support.profiles import Profile
from support.service import Service

ROOTS = os.environ.get("BARE_ROOTS", "bookworm trixie glibc-2.17 bullseye+libcurl3-gnutls").split()
BARE = [name for name in ROOTS if "+" not in name]
WITH_LIBCURL = [name for name in ROOTS if "+" in name]
CHAIN = ["main", "a", "b", "c"]
PROGRAM = "/opt/lsprofd/bin/lsprofd"
NO_LIBCURL = r"cannot load libcurl 7\.66 or later \(libcurl\.so\.4: .*\); install it"

# The mounts end with the command. The test's folder has the same path inside.
ENTER = """root=$1 folder=$2; shift 2
for path in /proc /sys /dev "$folder"; do
    mkdir -p "$root$path"
    mount --rbind "$path" "$root$path"
done
exec unshare --root "$root" --wd "$folder" "$@"
"""


@pytest.fixture(scope="module")
def workloads(workspace, arch):
    """Linked against the oldest glibc, like the program."""
    sysroot = BUILD / "dist" / arch / "sysroot"
    compiler = ("clang", f"--sysroot={sysroot}", "-fuse-ld=lld", "-static-libgcc")
    build = Builder(workspace / "old", compiler)
    return [build("spin"), build("hoard"), build("inlined", "-g", "-gz")]


@pytest.fixture(scope="module")
def root(request, workspace, unpacked, workloads):
    path = workspace / request.param
    if not path.exists():
        subprocess.run(["cp", "-a", BUILD / "roots" / request.param, path], check=True)
        shutil.copytree(unpacked, path / "opt/lsprofd")
        for workload in workloads:
            shutil.copy(workload, path / "opt")
        (path / "etc/passwd").write_text("guest:x:4321:4321::/:/none\n")
    assert not list(path.glob("**/libmicrohttpd.so*"))
    assert bool(list(path.glob("**/libcurl*.so.4"))) == (request.param in WITH_LIBCURL)
    return path


@pytest.fixture
def inside(harness, root):
    before = ["unshare", "--mount", "sh", "-ec", ENTER, "sh", root, harness.directory]
    return {"before": before, "program": PROGRAM}


@pytest.fixture
def run(harness, inside):
    return lambda *arguments, **how: harness.run(*inside["before"], PROGRAM, *arguments, **how)


def name_of(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/comm").read_text().strip()


def in_each(names):
    return pytest.mark.parametrize("root", names, indirect=True)


@in_each(BARE)
def test_a_snapshot_has_names_and_whole_stacks(harness, inside):
    profile = harness.snapshot("-F", 997, "--", "/opt/spin", 0.3, **inside)
    profile.assert_chain(*CHAIN)
    profile.assert_whole()


@in_each(BARE)
def test_the_sandbox_reads_compressed_debug_information(harness, inside):
    profile = harness.snapshot("-F", 997, "--", "/opt/inlined", 0.3, **inside)
    assert_lines(profile)


@in_each(BARE)
def test_a_heap_snapshot(harness, inside):
    profile = harness.snapshot("--profile", "heap", "--", "/opt/hoard", **inside)
    kept = profile.where(lambda s: s.is_whole and s.after("main") == ["main", "keep"])
    assert (kept.sum("inuse_space"), kept.sum("inuse_objects")) == (64 << 20, 16)


@in_each(BARE)
def test_a_user_is_found_by_name_and_utf16_is_read(harness, inside, run):
    """The system's own modules for NSS and iconv do these."""
    (harness.directory / "c").write_bytes("label = städte=köln\n".encode("utf-16"))
    done = run("check", "--config-only", "-c", "c")
    assert done.returncode == 2 and "städte" in done.stderr
    command = ["--user", "guest", "--", "/opt/spin", 600]
    lsprofd = harness.start_snapshot(*command, **inside)
    (spin,) = wait_until(lambda: [pid for pid in children(lsprofd.pid) if name_of(pid) == "spin"])
    assert "\nUid:\t4321\t" in Path(f"/proc/{spin}/status").read_text()


@in_each(BARE)
def test_the_daemon_keeps_history_and_listens(harness, inside, run, workloads):
    spin = harness.start(workloads[0], 600)
    configuration = harness.directory / "c"
    configuration.write_text("interval = 0.2\nfrequency = 199\ncpu-limit = off\n")
    service = Service(harness, "-c", configuration, "--listen-open", "-p", spin.pid, **inside)
    service.wait_for_windows(2)
    folded = ["report", "--state-dir", service.state, "-f", "folded"]
    wait_until(lambda: re.search(r"_start;.*;main;a;b;c \d+$", run(*folded).stdout, re.M))
    status, page = service.get("/")
    assert status == 200 and "<html" in page.lower()
    # A copy of the program answers this, and the helper is another.
    with urllib.request.urlopen(f"http://{service.address}/history/profile", timeout=30) as answer:
        assert Profile(answer.read()).where(lambda sample: sample.after("main") == CHAIN)
    helper = next(pid for pid in children(service.pid) if name_of(pid) == "lsprofd-helper")
    assert os.getsid(helper) == helper

    # A URL cannot work here, and must not end the daemon.
    configuration.write_text("url = http://127.0.0.1:1\n")
    assert not service.reload() and re.search(NO_LIBCURL, service.log)
    done = run("status", "--json", "--state-dir", service.state)
    assert done.returncode == 0 and json.loads(done.stdout)["pid"] == service.pid
    assert not re.search("libcurl|microhttpd", Path(f"/proc/{service.pid}/maps").read_text())
    service.stop()


@in_each(BARE)
def test_a_url_without_libcurl_says_what_to_install(run):
    for option in ("--url", "--debuginfod"):
        done = run("check", "--config-only", option, "http://127.0.0.1:1")
        assert done.returncode == 2 and re.search(NO_LIBCURL, done.stderr), done.stderr
    otel = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:1",
        "OTEL_EXPORTER_OTLP_HEADERS": "a=b",
    }
    done = run("check", "--config-only", "--protocol", "otlp", env=os.environ | otel)
    assert done.returncode == 2 and re.search(NO_LIBCURL, done.stderr), done.stderr


@in_each(WITH_LIBCURL)
@pytest.mark.parametrize(
    ("protocol", "server"), [("pyroscope", Backend), ("otlp", Backend), ("otlp-grpc", GrpcBackend)]
)
def test_a_push(harness, inside, workloads, protocol, server):
    spin = harness.start(workloads[0], 600)
    with server(harness.directory) as backend:
        options = ["--url", backend.url, "--protocol", protocol, "-p", spin.pid]
        service = Service(harness, *options, **inside)
        wait_until(lambda: len(backend.accepted) >= 3)
        service.wait_until_caught_up()
        assert "cannot push" not in service.stop()
    samples = [sample for request in backend.accepted for sample in request.profile]
    assert any(sample.is_whole and sample.after("main") == CHAIN for sample in samples)
