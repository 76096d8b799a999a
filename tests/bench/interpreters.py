"""What a sample costs in each interpreter, and how much of a short script has its frames."""

import time

from bench.meter import row
from support.interpreters import ALL, interpreted

DEPTHS = (10, 100)
RATES = (997, 97)


def chain(language, depth):
    """Each function is another, and all but the last call the next."""
    if language == "python":
        calls = "".join(f"def f{i}(): f{i + 1}()\n" for i in range(1, depth - 1))
        return ["-c", f"{calls}def f{depth - 1}():\n  while True: pass\nf1()"]
    calls = "".join(f"def f{i} = f{i + 1}\n" for i in range(1, depth - 1))
    return ["-e", f"{calls}def f{depth - 1} = (nil while true)\nf1"]


def microseconds(harness, interpreter, depth, rate, seconds):
    workload = harness.start(*interpreter.command, *chain(interpreter.language, depth))
    time.sleep(0.3)
    profile = harness.snapshot("--pid", workload.pid, "-F", rate, "-d", seconds)
    workload.kill()
    workload.wait()
    profile.assert_share(lambda sample: len(interpreted(sample)) >= depth, 0.8, 10)
    return profile.counters["kernel_nanoseconds"] / profile.counters["kernel_samples"] / 1e3


def interpreters(harness, build, seconds):
    cases = [(depth, rate) for depth in DEPTHS for rate in RATES]
    row("BPF us/sample: frames, Hz", *(f"{depth}, {rate}" for depth, rate in cases), "100 ms runs")
    for interpreter in ALL:
        costs = [f"{microseconds(harness, interpreter, *case, seconds):.1f}" for case in cases]
        scripts = harness.snapshot("--", *interpreter.short_scripts(50))
        scripts = scripts.where(comm=interpreter.path.name)
        row(interpreter.name, *costs, f"{scripts.where(interpreted).total / scripts.total:.1%}")
