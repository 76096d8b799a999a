"""The RPM and the tarball's installer in a guest of Debian's, with real systemd."""

import pytest
from machine import Machine

from support.builder import BUILD

SPIN = "systemd-run -q --unit billing --uid nobody /opt/spin 1e6 0.3"
SETTINGS = (
    "printf 'interval = 2s\\ncpu-limit = off\\nexclude-unit = obey\\n' >>/etc/lsprofd/lsprofd.conf"
)
# How each is installed, upgraded and removed.
WAYS = {
    "rpm": ("rpm -i --nodeps /opt/*-1.*.rpm", "rpm -U --nodeps /opt/*-2.*.rpm", "rpm -e lsprofd"),
    "tarball": (
        "tar -xf /opt/*.tar.gz -C /tmp; /tmp/lsprofd-*/install",
        "/tmp/lsprofd-*/install",
        "/tmp/lsprofd-*/install --uninstall",
    ),
}


@pytest.fixture
def guest(tmp_path, build, rpm, next_rpm, tarball):
    machine = Machine(
        tmp_path, [rpm, next_rpm, tarball, build("spin")], BUILD / "packages/rpm-system"
    )
    yield machine
    machine.close()


def show(guest, name):
    return guest.run(f"systemctl show lsprofd --value -p {name}")


@pytest.mark.parametrize("way", WAYS)
def test_the_service_from_installing_to_removal(guest, way):
    install, upgrade, remove = WAYS[way]
    guest.run(install)
    assert (show(guest, "ActiveState"), show(guest, "UnitFileState")) == ("inactive", "disabled")
    guest.run(f"{SPIN}; {SETTINGS}; systemctl enable --now lsprofd")
    guest.run("""for try in $(seq 60); do
            lsprofd report --select service_name=billing -f folded >/tmp/folded || true
            ! grep -q '_start;.*;main;a;b;c ' /tmp/folded || exit 0
            sleep 1
        done; journalctl -u lsprofd; exit 1""")
    before = show(guest, "MainPID")
    assert guest.run(f"stat -c %U /proc/{before}; lsprofd status >/dev/null") == "lsprofd"

    guest.run(upgrade)
    assert show(guest, "ActiveState") == "active" and show(guest, "MainPID") != before
    assert "interval = 2s" in guest.run("cat /etc/lsprofd/lsprofd.conf")

    guest.run(remove)
    assert (show(guest, "ActiveState"), show(guest, "LoadState")) == ("inactive", "not-found")
    assert guest.run("find /etc/systemd /usr -name '*lsprofd*'") == ""
    guest.run(
        "ls /var/lib/lsprofd/history/*.pb.gz; grep 'interval = 2s' /etc/lsprofd/lsprofd.conf*"
    )
