"""The RPM in a scratch root of Debian's. Its database of RPMs is empty, hence --nodeps."""

import re
import subprocess

import pytest

from support.builder import BUILD, ROOT

pytestmark = pytest.mark.root


def query(rpm, *options):
    return subprocess.check_output(["rpm", "-qp", *options, rpm], text=True).splitlines()


@pytest.fixture
def scratch(tmp_path, rpm, next_rpm):
    """Runs a script in a new root, which has the package and its next release in /opt."""
    root = tmp_path / "root"
    subprocess.run(["cp", "-a", BUILD / "packages/rpm-system", root], check=True)
    (root / "opt").mkdir(exist_ok=True)
    for name, path in (("first", rpm), ("next", next_rpm)):
        (root / f"opt/{name}.rpm").write_bytes(path.read_bytes())
    (root / "dev/null").touch()

    def run(script):
        done = subprocess.run(["chroot", root, "sh", "-ec", script], capture_output=True, text=True)
        assert done.returncode == 0 and "failed" not in done.stderr, done.stdout + done.stderr
        return done.stdout

    return run


def test_rpmlint_has_no_complaint(rpm):
    settings = ROOT / "packaging/rpm/rpmlint.toml"
    command = ["rpmlint", "--strict", "--config", settings, rpm]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and " 0 errors, 0 warnings" in done.stdout, done.stdout


def test_it_requires_glibc_and_libcurl_and_provides_no_library(rpm):
    needs = {need.partition("(")[0] for need in query(rpm, "--requires")}
    assert {need for need in needs if not need.startswith("ld-linux")} - {"rpmlib", "rtld"} == {
        *("libc.so.6", "libdl.so.2", "libpthread.so.0", "libcurl.so.4", "config"),
        *("/bin/sh", "/usr/bin/getent", "/usr/sbin/groupadd", "/usr/sbin/useradd"),
    }
    assert not [line for line in query(rpm, "--provides") if ".so" in line]


def test_it_has_the_user_the_unit_and_the_files_of_the_tarball(scratch, unpacked, version):
    scratch("rpm -i --nodeps /opt/first.rpm; rpm -V --nodeps lsprofd")
    assert scratch("lsprofd --version").split()[1] == version
    unit = scratch("cat /usr/lib/systemd/system/lsprofd.service")
    assert unit == (ROOT / "packaging/lsprofd.service").read_text()
    assert scratch("find /etc/systemd -name 'lsprofd*'") == ""
    files = set(scratch("rpm -ql lsprofd").replace(".8.gz", ".8").split())
    assert {f"/usr/{name}" for name in (unpacked / "MANIFEST").read_text().split()} <= files

    # The Debian package's user is what systemd-sysusers makes.
    show = "getent passwd lsprofd | cut -d: -f1,5-; id -gn lsprofd; test $(id -u lsprofd) -lt 1000"
    ours = scratch(show)
    assert scratch(f"userdel lsprofd; systemd-sysusers lsprofd.conf; {show}") == ours


def test_an_upgrade_and_a_removal_keep_a_changed_configuration_and_the_history(scratch):
    scratch("""rpm -i --nodeps /opt/first.rpm
        echo 'frequency = 7' >/etc/lsprofd/lsprofd.conf
        install -D -o lsprofd /etc/passwd /var/lib/lsprofd/history/window""")
    user = scratch("id lsprofd")
    assert re.search(r"-2\.\w+$", scratch("rpm -U --nodeps /opt/next.rpm; rpm -q lsprofd"))
    assert scratch("cat /etc/lsprofd/lsprofd.conf") == "frequency = 7\n"
    assert "# Next release." in scratch(
        "cat /etc/lsprofd/lsprofd.conf.rpmnew; rm /etc/lsprofd/*new"
    )

    scratch("rpm -e lsprofd")
    assert sorted(scratch("find /etc /usr /var -name '*lsprofd*'").split()) == [
        "/etc/lsprofd",
        "/etc/lsprofd/lsprofd.conf.rpmsave",
        "/var/lib/lsprofd",
    ]
    assert scratch("cat /etc/lsprofd/*.rpmsave") == "frequency = 7\n"
    assert scratch("test -s /var/lib/lsprofd/history/window; id lsprofd") == user
