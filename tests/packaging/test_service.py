"""The Debian package in a guest with real systemd. The tests share one guest, and each brings the
service into the state that it needs."""

import re
import time

import pytest
from machine import Machine

from support import profiles
from support.backend import Request
from support.builder import ROOT

CHAIN = ["main", "a", "b", "c"]
CONTAINER = "c0" * 32
# By their bits: DAC_READ_SEARCH, SYS_PTRACE, SYSLOG, PERFMON, BPF and CHECKPOINT_RESTORE.
KEPT = sum(1 << bit for bit in (2, 19, 34, 38, 39, 40))
SYS_ADMIN = 1 << 21
DROP_INS = "/etc/systemd/system/lsprofd.service.d"
SETTINGS = "/etc/lsprofd/conf.d/test.conf"

# Programs that only their user can reach, and what an operator does to push with a secret.
SETUP = f"""
for folder in /home/nobody /tmp/nobody; do
    install -d -m 700 -o nobody $folder
    install -m 700 -o nobody /opt/spin /opt/stacks $folder
done
mkdir /pushes {DROP_INS}
systemd-run -q --unit receiver --working-directory /pushes /opt/receiver 4040
systemd-run -q --unit billing --uid nobody /home/nobody/spin 1e6 0.1
sed -i 's|^#url.*|url = http://127.0.0.1:4040|' /etc/lsprofd/lsprofd.conf
echo 'interval = 2s
frequency = 49
cpu-limit = off
exclude-unit = obey
exclude-unit = receiver
bearer-token-file = token
listen = 127.0.0.1:9474
listen-token-file = token' >/etc/lsprofd/conf.d/base.conf
(umask 077; echo open-sesame >/root/token)
printf '[Service]\\nLoadCredential=token:/root/token\\n' >{DROP_INS}/token.conf
systemctl daemon-reload
"""


class Host(Machine):
    def show(self, *names):
        lines = self.run(f"systemctl show lsprofd -p {','.join(names)}").splitlines()
        values = dict(line.split("=", 1) for line in lines)
        return [values[name] for name in names]

    def now(self):
        return int(self.run("date +%s%N"))

    def journal(self):
        return self.run("journalctl -q -u lsprofd -o short-monotonic")

    def processes(self):
        """The status of each process of the unit, by its name."""
        text = self.run("""cd /sys/fs/cgroup/system.slice/lsprofd.service
            for pid in $(cat cgroup.procs)
            do cat /proc/$pid/status 2>/dev/null || continue; echo; done""")
        found = [dict(re.findall(r"^(\w+):\s*(.*)", part, re.M)) for part in text.split("\n\n")]
        return {status["Name"]: status for status in found}

    def get(self, path, token="open-sesame"):
        """The status and the body of an answer from the daemon's server."""
        _, answer = self.attempt(f"""perl -MIO::Socket::INET -e '
            $server = IO::Socket::INET->new("127.0.0.1:9474");
            print $server "GET {path} HTTP/1.0\\r\\nHost: localhost\\r\\n";
            print $server "Authorization: Bearer {token}\\r\\n\\r\\n";
            print <$server>'""")
        return int(answer.split()[1]), answer.split(b"\r\n\r\n", 1)[1]

    def pushes(self):
        """The series that have arrived since the last call."""
        status, rest = self.attempt("set -- /pushes/*; if [ -e $1 ]; then cat $@; rm $@; fi")
        assert status == 0, rest
        found = []
        while rest:
            headers, rest = rest.split(b"\r\n\r\n", 1)
            size = int(re.search(rb"Content-Length: (\d+)", headers)[1])
            found.append(Request(headers.split()[1].decode(), {}, rest[:size], 0, None).profile)
            found[-1].headers, rest = headers.decode(), rest[size:]
        return found

    def pushed(self, condition=lambda sample: True, since=0, **labels):
        """Waits for a series with these labels and such a sample, of a window that began since."""
        deadline, seen = time.monotonic() + self.patience / 2, []
        while time.monotonic() < deadline:
            for series in self.pushes():
                if series.time >= since and labels.items() <= series.labels.items():
                    if series.where(condition):
                        return series
                    seen += [sample.user + sample.kernel for sample in series]
            time.sleep(0.5)
        raise AssertionError(f"only {seen[-5:]}\n{self.journal()}")


def has_chain(sample):
    return sample.is_whole and sample.after("main")[:4] == CHAIN


@pytest.fixture(scope="module")
def guest(workspace, build, deb):
    receiver = build.cached(
        "receiver", (), lambda out: ["gcc", "-O2", ROOT / "tests/packaging/receiver.c", "-o", out]
    )
    (workspace / "guest").mkdir()
    guest = Host(workspace / "guest", [deb, receiver, build("spin"), build("stacks")])
    try:
        guest.run("dpkg -i /opt/*.deb")
        guest.after_install = guest.show("ActiveState", "UnitFileState")
        guest.run(SETUP)
        yield guest
    finally:
        guest.close()


@pytest.fixture
def host(guest):
    status, _ = guest.attempt("systemctl start lsprofd")
    assert status == 0, guest.journal()
    return guest


def test_installing_starts_nothing(guest):
    assert guest.after_install == ["inactive", "disabled"]


def test_the_exposure_is_low(guest):
    report = guest.run("systemd-analyze security lsprofd")
    assert float(re.search(r"Overall exposure level.*: (\S+)", report)[1]) <= 3.5, report


def test_only_the_timers_keep_sys_admin(host):
    assert host.run("cat /proc/sys/kernel/perf_event_paranoid") == "3"
    user = host.run("id -u lsprofd")
    processes = host.processes()
    assert user != "0" and all(s["Uid"].split() == [user] * 4 for s in processes.values())
    assert int(processes.pop("lsprofd-timers")["CapEff"], 16) & SYS_ADMIN
    assert not any(int(status["CapPrm"], 16) & SYS_ADMIN for status in processes.values())
    # Each thread has capabilities of its own.
    threads = host.run(f"grep -hs CapPrm /proc/{host.show('MainPID')[0]}/task/*/status || true")
    assert {int(value, 16) for value in threads.split()[1::2]} == {KEPT}


def test_another_users_service_is_pushed_by_name_with_the_credential(host):
    series = host.pushed(has_chain, service_name="billing", unit="billing.service")
    assert {sample.user[0] for sample in series.where(has_chain)} == {"_start"}
    assert "\r\nAuthorization: Bearer open-sesame" in series.headers


def test_a_deleted_program_and_its_kernel_frames_are_named(host):
    host.run("""cp -p /tmp/nobody/stacks /tmp/nobody/gone
        systemd-run -q --unit reader --uid nobody --working-directory /tmp/nobody \
            sh -c 'exec 3<gone; rm gone; exec /dev/fd/3 system_calls 600'""")
    host.pushed(
        lambda s: s.is_whole and "system_calls" in s.after("main") and "vfs_read" in s.kernel,
        service_name="reader",
    )
    host.run("systemctl stop reader")


def test_private_programs_that_have_exited_are_named(host):
    """The daemon is held meanwhile, so it can find them only by path, from inside its sandbox."""
    (pid,) = host.show("MainPID")
    host.run(f"""cp -p /home/nobody/spin /home/nobody/brief; kill -STOP {pid}
        systemd-run -q --unit brief --uid nobody sh -c \
            '/home/nobody/brief 0.8 & /tmp/nobody/spin 0.8; wait; touch /tmp/nobody/done'
        until [ -e /tmp/nobody/done ]; do sleep 0.1; done; kill -CONT {pid}""")
    wanted = {"/home/nobody/brief", "/tmp/nobody/spin"}

    def is_the_last(sample):
        if has_chain(sample):
            wanted.discard(sample.frames[0].mapping.path)
        return not wanted

    host.pushed(is_the_last, service_name="brief")


def test_a_container_is_named_from_its_runtimes_private_files(host):
    host.run(f"""folder=/var/lib/docker/containers/{CONTAINER}; mkdir -p $folder
        echo '{{"ID": "{CONTAINER}", "Name": "/shop"}}' >$folder/config.v2.json
        chmod -R go= /var/lib/docker
        systemd-run -q --scope --unit docker-{CONTAINER} /opt/spin 600 0.3 >/dev/null 2>&1 &""")
    host.pushed(has_chain, service_name="shop")
    host.run(f"systemctl stop docker-{CONTAINER}.scope")


def test_status_and_history_are_for_the_group(host):
    host.pushed()
    member = "setpriv --reuid nobody --regid nogroup --groups lsprofd"
    stranger = "setpriv --reuid nobody --regid nogroup --clear-groups"
    assert "127.0.0.1:4040" in host.run(f"{member} lsprofd status")
    assert host.attempt(f"{stranger} lsprofd status")[0] != 0
    table = host.run(f"{member} lsprofd report --select service_name=billing")
    assert re.search(r"100\S*% +billing$", table, re.M), table
    status, said = host.attempt(f"{stranger} lsprofd report")
    assert status == 1 and b"join the group lsprofd" in said
    modes = host.run("cd /var/lib/lsprofd; stat -c '%a %U:%G' . history/*.pb.gz").splitlines()
    assert (modes[0], set(modes[1:])) == ("750 lsprofd:lsprofd", {"640 lsprofd:lsprofd"})


def test_profiles_are_served_from_inside_the_sandbox(host):
    host.pushed(has_chain, service_name="billing")
    assert host.get("/", token="guess")[0] == 401
    for path in ("/history/profile", "/debug/pprof/profile?seconds=3"):
        status, body = host.get(path)
        assert status == 200, body
        assert profiles.Profile(body).where(has_chain, service_name="billing")


def test_wall_time_and_the_heap_of_another_users_unit(host):
    host.run(f"""systemd-run -q --unit hoard --uid nobody \
            -p Environment=LD_PRELOAD=/usr/lib/lsprofd/liblsprofd-heap.so \
            perl -e 'while (1) {{ $i++; push @kept, "x" x (1e6 + $i); sleep 1 }}'
        systemd-run -q --unit dozing --uid nobody sleep 600
        echo 'profile = cpu,wall,heap
            wall-select = unit=dozing' >{SETTINGS}
        systemctl reload lsprofd""")
    try:
        for unit, kind, name in (
            ("dozing", "wall", "nanosleep"),
            ("hoard", "inuse_space", "Perl_"),
        ):
            host.pushed(
                lambda s, kind=kind, name=name: (
                    s.values.get(kind) and s.is_whole and name in " ".join(s.user)
                ),
                service_name=unit,
            )
    finally:
        host.run(f"rm {SETTINGS}; systemctl reload lsprofd; systemctl stop hoard dozing")


def test_the_watchdog_is_fed(host):
    limit, started = host.show("WatchdogUSec", "ActiveEnterTimestampMonotonic")
    assert limit == "1min"
    # The start itself counts as the first sign of life.
    while int(*host.show("WatchdogTimestampMonotonic")) < int(started) + 5e6:
        assert float(host.run("sleep 1; cat /proc/uptime").split()[0]) < int(started) / 1e6 + 55
    assert host.show("NRestarts") == ["0"]


def test_a_good_file_is_reloaded_and_a_bad_one_is_refused(host):
    before = host.show("MainPID", "ActiveState")
    host.run(f"echo 'label = stage=one' >{SETTINGS}; systemctl reload lsprofd")
    host.pushed(stage="one")
    host.run(f"printf 'label = stage=two\\nfrequnecy = 9\\n' >{SETTINGS}")
    assert host.attempt("systemctl reload lsprofd")[0] != 0
    host.pushed(since=host.now(), stage="one")
    host.run(f"rm {SETTINGS}")
    assert f"{SETTINGS}:2" in host.journal()
    assert host.show("MainPID", "ActiveState") == before


def test_it_stops_cleanly_within_five_seconds(host):
    host.run("systemctl stop lsprofd")
    asked, stopped, *result = host.show(
        "ActiveExitTimestampMonotonic", "InactiveEnterTimestampMonotonic", "Result", "ExecMainCode"
    )
    assert result == ["success", "1"]
    print(f"stopped in {(int(stopped) - int(asked)) / 1e6:.2f} s")
    assert 0 < int(stopped) - int(asked) < 5e6


def test_a_bad_configuration_is_not_restarted(guest):
    status, _ = guest.attempt(f"echo 'frequnecy = 9' >{SETTINGS}; systemctl restart lsprofd")
    state = guest.show("ActiveState", "SubState", "ExecMainStatus")
    guest.run(f"rm {SETTINGS}; systemctl reset-failed lsprofd")
    # One that is to be restarted is "activating" and "auto-restart" by now.
    assert status != 0 and state == ["failed", "failed", "2"]


def test_the_manuals_drop_in_does_without_sys_admin(guest):
    manual = (ROOT / "docs/service.md").read_text()
    (drop_in,) = re.findall(r"```ini\n([^`]*~CAP_SYS_ADMIN\n)```", manual)
    status, _ = guest.attempt(f"""echo '{drop_in}' >{DROP_INS}/less.conf
        systemctl daemon-reload; systemctl restart lsprofd""")
    assert status != 0 and guest.show("SubState", "ExecMainStatus") == ["failed", "78"]

    guest.run("echo 2 >/proc/sys/kernel/perf_event_paranoid; systemctl start lsprofd")
    guest.pushed(has_chain, since=guest.now(), service_name="billing")
    assert {int(status["CapBnd"], 16) for status in guest.processes().values()} == {KEPT}
    guest.run(f"""rm {DROP_INS}/less.conf; systemctl daemon-reload
        echo 3 >/proc/sys/kernel/perf_event_paranoid""")


def test_upgrade_and_removal_keep_what_purging_removes(host):
    """It comes last, since it leaves no package."""
    host.pushed()
    window = host.run("ls /var/lib/lsprofd/history/*.pb.gz").split()[0]
    still_there = f"test -s {window}; grep ^url /etc/lsprofd/lsprofd.conf"
    before = host.show("MainPID")
    host.run(f"dpkg -i /opt/*.deb; {still_there}")
    assert host.show("ActiveState") == ["active"] and host.show("MainPID") != before
    host.run(f"dpkg --remove lsprofd; test ! -e /usr/bin/lsprofd; {still_there}")
    assert host.show("ActiveState") == ["inactive"]
    host.run(
        "dpkg --purge lsprofd; test ! -e /var/lib/lsprofd; test ! -e /etc/lsprofd/lsprofd.conf"
    )
