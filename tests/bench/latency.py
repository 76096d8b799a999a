"""How long a snapshot takes to begin and to end, and a large file to get its unwind table."""

import subprocess
import time
from pathlib import Path

from bench.meter import row, spread
from support import scripts
from support.builder import BUILD, LSPROFD
from support.harness import shell

ROUNDS = 9


def snapshot_times(harness, command):
    """The command starts once sampling has, and tells the time at both of its ends."""
    script = f"echo $EPOCHREALTIME; {shell(*command)}; echo $EPOCHREALTIME"
    launched = time.time()
    done = harness.run(LSPROFD, "-o", "out.pb.gz", "--", "bash", "-c", script)
    started, ended = map(float, done.stdout.split())
    written = (harness.directory / "out.pb.gz").stat().st_mtime
    return 1e3 * (started - launched), 1e3 * (written - ended)


def latency(harness, *_):
    row("", "median", "quartiles", width=16)
    starts, ends = zip(
        *(snapshot_times(harness, scripts.python(0.5)) for _ in range(ROUNDS)), strict=True
    )
    row("ms to the first sample", *spread(starts, 0), width=16)
    row("  the target", 50, width=16)
    row("ms from the end to the file", *spread(ends, 0), width=16)

    for library in sorted({path.resolve() for path in Path("/usr/lib").glob("*/libLLVM*.so*")}):
        runs = [subprocess.check_output([BUILD / "bench/table", library]) for _ in range(ROUNDS)]
        rows, sizes, times = zip(*(map(int, run.split()) for run in runs), strict=True)
        print(f"{library.name}: {rows[0]:,} rows of {sizes[0] / rows[0]:.2f} bytes")
        row("ms for its table", *spread((time / 1e6 for time in times), 0), width=16)
