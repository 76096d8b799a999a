"""`make install`, `make uninstall`, and the files that come with the program."""

import os
import re
import subprocess

from support.builder import BUILD, LSPROFD, ROOT
from support.daemon import start_daemon, stop
from support.harness import wait_until

PACKAGING = ROOT / "packaging"
CONFIGURATION = "etc/lsprofd/lsprofd.conf"


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def check_configuration(harness, path):
    done = harness.run(LSPROFD, "check", "--config-only", "--config", path)
    assert done.returncode == 0, done.stderr


def test_the_installed_program_does_the_main_job(prefix, harness, backend, build):
    spin = harness.start(build("spin"), 600)
    options = ["-p", spin.pid, "--interval", "500ms", "--no-config"]
    daemon = start_daemon(harness, backend.url, *options, program=prefix / "bin/lsprofd")
    wait_until(lambda: len(backend.bodies) >= 2)
    stop(harness, daemon)
    samples = [sample for profile in backend.series() for sample in profile]
    assert any(s.is_whole and s.after("main") == ["main", "a", "b", "c"] for s in samples)


def test_the_installed_program_finds_its_heap_library(prefix, harness):
    command = ["--profile", "heap", "--", "sh", "-c", "echo $LD_PRELOAD"]
    profile = harness.snapshot(*command, program=prefix / "bin/lsprofd")
    assert profile.stdout == f"{prefix}/lib/lsprofd/liblsprofd-heap.so\n"
    assert profile.counters["heaps_started"] == 1


def test_the_unit_names_what_was_installed(prefix):
    unit = (prefix / "lib/systemd/system/lsprofd.service").read_text()
    assert f"\nExecStart={prefix}/bin/lsprofd\n" in unit
    assert f"\nExecReload={prefix}/bin/lsprofd check" in unit
    assert f"LSPROFD_CONFIG={prefix / CONFIGURATION}\n" in unit
    assert (prefix / CONFIGURATION).is_file()


def test_a_staged_install_comes_and_goes_whole(make, tmp_path):
    stage = tmp_path / "a stage"
    umask = os.umask(0o077)
    try:
        make(ROOT, "install", f"DESTDIR={stage}")
    finally:
        os.umask(umask)
    assert files_under(stage) == {
        CONFIGURATION,
        "usr/local/bin/lsprofd",
        "usr/local/lib/lsprofd/liblsprofd-heap.so",
        "usr/local/lib/systemd/system/lsprofd.service",
        "usr/local/lib/sysusers.d/lsprofd.conf",
        "usr/local/share/lsprofd/lsprofd-alerts.yml",
        "usr/local/share/lsprofd/lsprofd-dashboard.json",
        "usr/local/share/man/man8/lsprofd.8",
        "usr/local/share/bash-completion/completions/lsprofd",
        "usr/local/share/zsh/site-functions/_lsprofd",
        "usr/local/share/fish/vendor_completions.d/lsprofd.fish",
    }
    assert (stage / "etc/lsprofd/conf.d").is_dir()
    assert {path.stat().st_mode & 0o777 for path in stage.rglob("*")} == {0o644, 0o755}
    unit = (stage / "usr/local/lib/systemd/system/lsprofd.service").read_text()
    assert "\nExecStart=/usr/local/bin/lsprofd\n" in unit and str(stage) not in unit
    make(ROOT, "uninstall", f"DESTDIR={stage}")
    assert not files_under(stage)


def test_a_changed_configuration_is_neither_overwritten_nor_removed(make, tmp_path):
    make(ROOT, "install", f"DESTDIR={tmp_path}")
    (tmp_path / CONFIGURATION).write_text("frequency = 7\n")
    for target in ("install", "uninstall"):
        make(ROOT, target, f"DESTDIR={tmp_path}")
        assert (tmp_path / CONFIGURATION).read_text() == "frequency = 7\n"


def test_the_default_configuration_sets_nothing_and_its_examples_are_valid(harness):
    text = (PACKAGING / "lsprofd.conf").read_text()
    assert all(line.startswith("#") for line in text.splitlines() if line)
    examples = "".join(re.findall(r"^#(\S.*\n)", text, re.M))
    assert examples.startswith("url = ")
    secret, path = harness.directory / "password", harness.directory / "examples.conf"
    secret.write_text("secret\n")
    path.write_text(re.sub("/etc/lsprofd/(password|token)", str(secret), examples))
    check_configuration(harness, path)


def test_the_manual_page_renders_with_every_option(installed, options, version):
    page = installed / "share/man/man8/lsprofd.8"
    done = subprocess.run(["man", "--warnings", "-l", page], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    section = done.stdout.split("\nOPTIONS\n")[1].split("\nCONFIGURATION\n")[0]
    listed = re.findall(r"^ {7}(?:(-\w), )?(--[\w-]+)", section, re.M)
    assert {name: letter for letter, name in listed} == options
    assert "-F, --frequency HZ" in section and "Samples per second per CPU" in section
    assert "@" not in done.stdout and "sudo lsprofd check --pid 1234" in done.stdout
    assert "lsprofd status" in done.stdout and f"lsprofd {version}" in done.stdout


def test_lintian_has_no_complaint_about_the_package_or_its_recipe(deb):
    changes = BUILD / "deb" / deb.with_suffix(".changes").name
    command = ["lintian", "--allow-root", "--no-cfg", "--fail-on", "error,warning", changes]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
