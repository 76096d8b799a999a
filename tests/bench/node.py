"""lsprofd beside OpenTelemetry's profiler: on one JavaScript stack, and on ten compilers."""

from bench import compare
from support.builder import BUILD

# How many frames, and the tier that runs them.
CHAINS = ((10, "optimised"), (100, "optimised"), (100, "interpreted"))
TIERS = {"optimised": ["--no-turbo-inlining"], "interpreted": ["--jitless", "--no-expose-wasm"]}

COMPILING = """
const ts = require(process.argv[1]);
const options = { noEmit: true, lib: ["lib.es2020.d.ts"], types: [] };
for (;;) ts.getPreEmitDiagnostics(ts.createProgram([`${process.argv[1]}.d.ts`], options));
"""


def chain(harness, depth, tier):
    """Each function is another. The first calls are short, and get them all compiled."""
    bodies = [f"return step{i}(n) + 1;" for i in range(2, depth)]
    bodies.append("let x = 1; while (n-- > 0) x = (x * 31 + n) | 0; return x;")
    lines = [f"function step{i}(n) {{ {body} }}" for i, body in enumerate(bodies, 1)]
    lines.append("for (let i = 0; ; i++) step1(i < 50000 ? 5 : 1000000);")
    (harness.directory / "deep.js").write_text("\n".join(lines))
    return ["node", *TIERS[tier], "deep.js"]


def cases(harness):
    for depth, tier in CHAINS:
        yield f"{depth} {tier} frames", [chain(harness, depth, tier)]
    library = BUILD / "npm/typescript/node_modules/typescript/lib/typescript"
    yield "ten compilers", [["node", "-e", COMPILING, library]] * 10


def node(harness, _, seconds):
    compare.beside_opentelemetry(harness, cases(harness), seconds)
