"""A guest with podman, Docker, containerd and Kubernetes, and the files that it is given."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

from machine import KERNEL
from test_service import Host

from support.builder import BUILD, ROOT

HERE = Path(__file__).parent
SYSTEM = BUILD / f"packages/node-system-{KERNEL}"
SERVERS = "etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl"
PRELUDE = """export PATH=$PATH:/opt HOME=/root KUBECONFIG=/etc/kubernetes/client
sudo() { "$@"; }
cd /opt
"""


def certificates_make(directory):
    """An authority, and the certificates that it gives a server and a client."""
    signed = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false"
    names = "-addext subjectAltName=DNS:pyroscope,IP:127.0.0.1"
    for name, options in {"ca": "", "server": f"{signed} {names}", "client": signed}.items():
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt {options}"
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return [*directory.glob("*.crt"), *directory.glob("*.key")]


def workload_make(directory, build):
    """An image that sleeps, as a pod's sandbox must, and also has /spin and /busybox."""
    context, archive = directory / "workload", directory / "workload.tar"
    context.mkdir()
    shutil.copy(build("spin", "-static"), context)
    shutil.copy(next((BUILD / "packages/busybox").glob("**/bin/busybox")), context)
    (context / "Dockerfile").write_text(
        'FROM scratch\nCOPY . /\nCMD ["/busybox", "sleep", "1000000"]'
    )
    command = ["buildah", "--root", directory / "store", "--runroot", directory / "run"]
    command += ["--storage-driver", "vfs", "build", "--quiet", "--isolation", "chroot"]
    command += ["--tag", f"docker-archive:{archive}:localhost/workload:1", context]
    subprocess.run(command, check=True)
    return archive


def documented(start):
    """The block of docs/rollout.md that starts with these words."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/rollout.md").read_text(), re.M | re.S)
    (block,) = [block for block in blocks if block.startswith(start)]
    return block


class Node(Host):
    name, memory, disk_size, patience = "kubernetes", "4G", "4G", 900
    kernel_folder = SYSTEM

    def __init__(self, directory, build):
        source = ROOT / "tests/packaging/receiver.c"
        files = [build.cached("receiver", (), lambda out: ["gcc", "-O2", source, "-o", out])]
        files += [BUILD / "kubernetes/bin" / name for name in SERVERS.split()]
        files += [BUILD / "helm/bin/helm", HERE / "start-node", HERE / "start-cluster"]
        files += [*certificates_make(directory), workload_make(directory, build)]
        files.append(shutil.make_archive(directory / "chart", "tar", ROOT, "packaging/chart"))
        files += BUILD.glob("lsprofd-*-image-*.tar")
        super().__init__(directory, files, SYSTEM)

    def attempt(self, script):
        return super().attempt(PRELUDE + script)

    def write(self, path, text):
        self.run(f"printf %s {shlex.quote(text)} >{path}")

    def journal(self):
        return self.attempt("tail -n 30 /var/log/pods/lsprofd_*/*/*; journalctl -n 30")[1].decode()
