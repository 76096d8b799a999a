"""A guest with real systemd and no network, which runs the shell scripts that it is sent."""

import base64
import os
import select
import shutil
import subprocess
from pathlib import Path

from support.builder import BUILD
from support.emulator import emulator

KERNEL = os.environ.get("PACKAGE_KERNEL", "5.10-x86_64")
# The hardware, its console, and a second serial port with its name in the guest.
MACHINES = {
    "x86_64": ("-cpu qemu64", "ttyS0", "isa-serial", "ttyS1"),
    "arm64": ("-M virt -cpu cortex-a57", "ttyAMA0", "pci-serial", "ttyS0"),
}
SLOW_AND_NEEDLESS = ["ldconfig", "systemd-journal-catalog-update", "systemd-firstboot"]

OBEY = """
[Unit]
Requires=basic.target
After=basic.target
# systemd forgets how a unit ended unless another refers to it.
Before=lsprofd.service
[Service]
ExecStart=/opt/obey {port}
"""


def disk_make(directory, files, port, system, size):
    root, disk = directory / "root", directory / "disk"
    subprocess.run(["cp", "-a", system, root], check=True)
    (root / "opt").mkdir(exist_ok=True)
    for file in [Path(__file__).with_name("obey"), *files]:
        shutil.copy(file, root / "opt")
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    (root / "etc/systemd/system/obey.service").write_text(OBEY.format(port=port))
    for name in SLOW_AND_NEEDLESS:
        (root / f"etc/systemd/system/{name}.service").symlink_to("/dev/null")
    # An earlier `sudo make` has given the build folder to its caller.
    subprocess.run(["chown", "-hR", "0:0", root], check=True)
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, disk, size], check=True)
    shutil.rmtree(root)
    return disk


class Machine:
    name, memory, disk_size = "package", "1536M", "2G"
    kernel_folder = BUILD / "kernels" / KERNEL
    # The seconds that a script may take.
    patience = 180

    def __init__(self, directory, files, system=BUILD / "packages/system"):
        """The files are in the guest's /opt."""
        arch = KERNEL.split("-")[1]
        hardware, console, serial, port = MACHINES[arch]
        self.console = BUILD / "guests" / self.name / "console"
        self.console.parent.mkdir(parents=True, exist_ok=True)
        options = f"console={console} quiet panic=-1 mitigations=off root=/dev/nvme0n1 rw rootwait"
        # On a busy host, the kernel's check would find the timer too slow, and panic.
        options += " no_timer_check init=/lib/systemd/systemd systemd.unit=obey.service"
        disk = disk_make(directory, files, port, system, self.disk_size)
        command = [
            *emulator(arch),
            *hardware.split(),
            *["-accel", "tcg", "-smp", "2", "-m", self.memory, "-nic", "none", "-no-reboot"],
            *["-display", "none", "-monitor", "none", "-serial", f"file:{self.console}"],
            *["-chardev", "stdio,id=test", "-device", f"{serial},chardev=test"],
            *["-drive", f"file={disk},format=raw,if=none,id=root,cache=unsafe"],
            *["-device", "nvme,drive=root,serial=root"],
            *["-kernel", *self.kernel_folder.glob("vmlinuz*"), "-append", options],
        ]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.is_up = False

    def line(self):
        line = b""
        while not line.endswith(b"\n"):
            is_readable = select.select([self.process.stdout], [], [], self.patience)[0]
            more = is_readable and os.read(self.process.stdout.fileno(), 1 << 16)
            if not more:
                self.close()
                raise AssertionError(self.console.read_text(errors="replace")[-4000:])
            line += more
        return line

    def attempt(self, script):
        """Its exit status, and the bytes of both its output streams."""
        if not self.is_up:
            assert self.line().endswith(b"ready\n")
            self.is_up = True
        self.process.stdin.write(base64.b64encode(script.encode()) + b"\n")
        self.process.stdin.flush()
        status, output = self.line().split(b" ")
        return int(status), base64.b64decode(output)

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, output.decode(errors="replace")
        return output.decode().strip()

    def close(self):
        self.process.kill()
        self.process.wait()
