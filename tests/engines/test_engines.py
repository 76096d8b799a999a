"""Debian's Podman and Docker, in a guest where the packaged service names their containers."""

import pytest
from machine import Machine

from support import profiles
from support.builder import BUILD

# No maintainer script has run in the guest, and it has no network and no overlayfs.
SETUP = """
chmod u+s /usr/bin/newuidmap /usr/bin/newgidmap
systemd-sysusers
mkdir -p /etc/docker /etc/systemd/system/user@.service.d /image /var/lib/systemd/linger
rm /etc/pam.d/other
printf '%s required pam_permit.so\\n' auth account session >/etc/pam.d/systemd-user
printf '[Service]\\nEnvironment=XDG_RUNTIME_DIR=/run/user/%%i\\n' \\
    >/etc/systemd/system/user@.service.d/runtime.conf
systemctl daemon-reload
for account in ann:1000 bob:1001 remap:1002; do
    name=${account%:*} id=${account#*:}
    echo "$name:x:$id:$id::/home/$name:/bin/sh" >>/etc/passwd
    echo "$name:x:$id:" >>/etc/group
    echo "$name:$(((id - 999) * 100000)):65536" | tee -a /etc/subuid >>/etc/subgid
    install -d -m 700 -o $id -g $id /home/$name
done
systemctl start user@1000 user@1001
cp /opt/spin /image
tar -C /image -cf /opt/image.tar .
dpkg -i /opt/lsprofd_*.deb
cat >/etc/lsprofd/conf.d/test.conf <<END
interval = 2s
frequency = 49
exclude-container = vault
END
systemctl restart lsprofd
"""
# On a slow guest, dockerd may give up waiting for containerd.
AS_SERVICE = "-p Delegate=yes -p Restart=on-failure"
DOCKERD = "dockerd --storage-driver vfs --iptables=false --bridge none"
RUN = "run -d --network none --security-opt apparmor=unconfined --name {} spin /spin 1e6 0.05"


def as_user(uid, command):
    environment = f"XDG_RUNTIME_DIR=/run/user/{uid} STORAGE_DRIVER=vfs PATH=/usr/sbin:/usr/bin"
    become = f"setpriv --reuid {uid} --regid {uid} --clear-groups --reset-env env {environment}"
    return f"cd /; {become} systemd-run -q --user {command}"


@pytest.fixture(scope="module")
def guest(workspace, build):
    files = [build("spin", "-static"), *BUILD.glob("lsprofd_*.deb")]
    machine = Machine(workspace, files, BUILD / "packages/engines")
    try:
        machine.run(SETUP)
        yield machine
    finally:
        machine.close()


def labels_of(guest, id):
    """Of all the samples that the program of the container has in the history."""
    report = f"lsprofd report --since 1h --select container_id={id} --select comm=spin"
    guest.run(f"for i in $(seq 30); do sleep 2; {report} -f folded | grep ';c ' && exit; done")
    guest.run(f"{report} -o /run/p.pb.gz")
    status, data = guest.attempt("cat /run/p.pb.gz")
    assert status == 0
    keys = "service_name", "container", "container_uid"
    return {tuple(map(sample.labels.get, keys)) for sample in profiles.Profile(data).through("c")}


def last_word(output):
    return output.split()[-1]


def test_rootless_podman(guest):
    def podman(uid, command):
        return last_word(guest.run(as_user(uid, f"--scope podman {command}")))

    for uid in (1000, 1001):
        podman(uid, "import /opt/image.tar spin")
    vault = podman(1000, RUN.format("vault"))
    for uid, name, more in [(1000, "web", ""), (1001, "web", ""), (1001, "job", " --rm")]:
        id = podman(uid, RUN.format(name + more))
        assert labels_of(guest, id) == {(name, name, str(uid))}
    status, output = guest.attempt(f"lsprofd report --since 1h --select container_id={vault}")
    assert status == 1, output
    assert guest.run(f"cat $(find /sys/fs/cgroup -path '*libpod-{vault}*' -name cgroup.procs)")


def docker_start(guest, docker, name):
    guest.run(f"for i in $(seq 60); do sleep 2; {docker} ps && exit; done")
    guest.run(f"{docker} import /opt/image.tar spin")
    return last_word(guest.run(f"{docker} {RUN.format(name)}"))


def test_docker_with_userns_remap(guest):
    guest.run(f"systemd-run -q {AS_SERVICE} {DOCKERD} --userns-remap remap -G root")
    id = docker_start(guest, "docker", "remapped")
    assert guest.run(f"ls -d /var/lib/docker/300000.300000/containers/{id}")
    assert labels_of(guest, id) == {("remapped", "remapped", None)}


def test_rootless_docker(guest):
    inside = f"sh -c 'rm -rf /run/docker /run/containerd; exec {DOCKERD}'"
    rootlesskit = "rootlesskit --copy-up /etc --copy-up /run --propagation rslave"
    guest.run(as_user(1000, f"{AS_SERVICE} -E PATH=/usr/sbin:/usr/bin {rootlesskit} {inside}"))
    id = docker_start(guest, "docker -H unix:///run/user/1000/docker.sock", "cache")
    assert labels_of(guest, id) == {("cache", "cache", "1000")}
