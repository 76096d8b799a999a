"""hanging_mount.py DIRECTORY FILE: serves FILE as DIRECTORY/program by FUSE, until SIGUSR1."""

import ctypes
import errno
import os
import signal
import struct
import sys
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
ROOT, PROGRAM = 1, 2


def attributes(node, content):
    mode = 0o40755 if node == ROOT else 0o100755
    return struct.pack("<6Q10I", node, len(content), 0, 0, 0, 0, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def answer(opcode, node, body, content):
    if opcode == INIT:
        return struct.pack("<4I2HI40x", 7, 26, 1 << 17, 0, 4, 2, 1 << 17)
    if opcode == LOOKUP and body.startswith(b"program\0"):
        return struct.pack("<4Q2I", PROGRAM, 0, 0, 0, 0, 0) + attributes(PROGRAM, content)
    if opcode == GETATTR:
        return struct.pack("<Q2I", 0, 0, 0) + attributes(node, content)
    if opcode == OPEN:
        return struct.pack("<Q2I", 0, 0, 0)
    if opcode == READ:
        _, offset, size = struct.unpack_from("<2QI", body)
        return content[offset : offset + size]
    return errno.ENOENT if opcode == LOOKUP else errno.ENOSYS


def main(directory, path):
    content, device = Path(path).read_bytes(), os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
    assert ctypes.CDLL(None).mount(b"none", directory.encode(), b"fuse", 0, options.encode()) == 0
    signal.signal(signal.SIGUSR1, lambda *_: signal.sigwait([signal.SIGUSR2]))
    while True:
        request = os.read(device, 1 << 18)
        _, opcode, unique, node = struct.unpack_from("<2I2Q", request)
        if opcode not in (FORGET, INTERRUPT, BATCH_FORGET):
            reply = answer(opcode, node, request[40:], content)
            error, reply = (reply, b"") if isinstance(reply, int) else (0, reply)
            os.write(device, struct.pack("<IiQ", 16 + len(reply), -error, unique) + reply)


if __name__ == "__main__":
    main(*sys.argv[1:])
