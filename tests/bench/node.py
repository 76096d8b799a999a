"""lsprofd beside OpenTelemetry's profiler: on one JavaScript stack, and on ten compilers."""

from bench import compare, loads, rivals
from bench.meter import Timers
from support.builder import BUILD

# How many frames, and the tier that runs them.
CHAINS = ((10, "optimised"), (100, "optimised"), (100, "interpreted"))
TIERS = {"optimised": ["--no-turbo-inlining"], "interpreted": ["--jitless", "--no-expose-wasm"]}
RATES = (97, 997)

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
        yield f"{depth} {tier} frames", [chain(harness, depth, tier)], RATES
    library = BUILD / "npm/typescript/node_modules/typescript/lib/typescript"
    yield "ten compilers", [["node", "-e", COMPILING, library]] * 10, RATES[:1]


def node(harness, _, seconds):
    tools, timers = rivals.available(), Timers(harness)
    tools = {name: tools[name] for name in ("lsprofd", "opentelemetry") if name in tools}
    with rivals.receivers(harness.directory) as places:
        for title, commands, rates in cases(harness):
            with loads.Load(harness, commands) as load:
                compare.cache_fill(harness, places, seconds)
                for rate in rates:
                    # The peer's first window is often empty, and its second only marks a start.
                    options = {"rate": rate, "warm_ups": 2}
                    results = compare.rounds(harness, timers, places, tools, seconds, **options)
                    assert all(process.poll() is None for process in load.processes)
                    compare.table_show(f"{title}, {rate} Hz", results)
