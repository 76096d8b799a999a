"""Runs programs with the heap library."""

import os

from support.kinds import HEAP_LIBRARY

HEAP = ["--profile", "heap"]
MIB = 2**20
PRELOADED = {"env": os.environ | {"LD_PRELOAD": str(HEAP_LIBRARY)}}


def preloaded(interval):
    return {"env": PRELOADED["env"] | {"LSPROFD_HEAP_INTERVAL": interval}}


def take_turn(process, lines=1):
    process.stdin.write("\n")
    process.stdin.flush()
    return "".join(process.stdout.readline() for _ in range(lines))
