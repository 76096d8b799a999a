"""
Debian 13's QEMU, run with its own libraries. Debian 12's can keep a stale translation of code that
one CPU patches while another runs it, as the kernel does for each tracepoint. The guest then spins
for ever on a breakpoint that is no longer there.
"""

import platform

from support.builder import BUILD

ROOT = BUILD / "packages/qemu"


def emulator(arch):
    """The start of the command for a guest of that architecture."""
    libraries = ROOT / f"usr/lib/{platform.machine()}-linux-gnu"
    program = ROOT / f"usr/bin/qemu-system-{arch.replace('arm64', 'aarch64')}"
    command = ["env", f"QEMU_MODULE_DIR={libraries}/qemu", *libraries.glob("ld-linux*")]
    command += ["--library-path", libraries, program, "-audio", "none"]
    return [*command, "-L", ROOT / "usr/share/qemu", "-L", ROOT / "usr/share/seabios"]
