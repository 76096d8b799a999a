"""lsprofd beside OpenTelemetry's profiler: on one Java stack, and on ten JVMs that run javac."""

import subprocess

from bench import compare
from support.builder import WORKLOADS

# Java frames, and how many of them share a frame of the machine's stack.
CHAINS = ((10, 1), (100, 1), (100, 4))
JAVA = ["java", "-XX:-UsePerfData", "-Xmx128m", "-cp", "."]


def chain(harness, depth, group):
    """Each method is another. The first calls are short, and get them all compiled."""
    names = [f"{'inlined' if i % group else 'called'}{i}" for i in range(1, depth)]
    bodies = [f"return {name}(n) + 1;" for name in names[1:]]
    bodies.append("int x = 1; while (n-- > 0) x = x * x + n; return x;")
    methods = "".join(map("static int {}(int n) {{ {} }}\n".format, names, bodies))
    loop = f"for (long i = 0; ; i++) sum += {names[0]}(i < 200000 ? 50 : 1000000);"
    main = f"static int sum; public static void main(String[] a) {{ {loop} }}"
    (harness.directory / "Deep.java").write_text(f"class Deep {{\n{methods}{main}\n}}\n")
    subprocess.run(["javac", "Deep.java"], cwd=harness.directory, check=True)
    return [*JAVA, "-XX:CompileCommand=dontinline,Deep::called*", "Deep"]


def cases(harness):
    for depth, group in CHAINS:
        title = f"{depth} frames" + (f" in {depth // group}" if group > 1 else "")
        yield title, [chain(harness, depth, group)]
    subprocess.run(["javac", "-d", harness.directory, WORKLOADS / "Compiling.java"], check=True)
    javac = [*JAVA, "Compiling", "-encoding", "utf8", WORKLOADS / "Frames.java", "-d"]
    yield "ten JVMs", [[*javac, f"classes{n}"] for n in range(10)]


def java(harness, _, seconds):
    compare.beside_opentelemetry(harness, cases(harness), seconds)
