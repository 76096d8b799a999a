// Burns CPU time in known places, and prints what V8 itself says of each of those stacks.
// Usage: frames.js WARM_UP SECONDS SCENARIO...   Its threads are "judged" while the scenarios run.
// A function that takes time is on one line, so that all the time is where the report was made.
const fs = require("node:fs");
const vm = require("node:vm");
const { Worker, isMainThread, workerData } = require("node:worker_threads");

Error.stackTraceLimit = Number.POSITIVE_INFINITY;
Error.prepareStackTrace = (_, sites) => sites;

const rounds = Number(process.env.ROUNDS ?? 3000);
const calls = Number(process.env.CALLS ?? 20000);
let isTelling = false;

function report() {
  const sites = new Error().stack.slice(1).filter((site) => !site.isAsync());
  const places = sites.map((site) => [
    site.getFunctionName(),
    site.getScriptNameOrSourceURL(),
    site.getLineNumber(),
  ]);
  const text = Buffer.from(`${JSON.stringify(places.reverse())}\n`);
  for (let done = 0; done < text.length; ) {
    try {
      done += fs.writeSync(1, text, done);
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
    }
  }
}

function burn(n) { if (isTelling) report(); let x = 1; while (n-- > 0) x = (x * 31 + n) | 0; return x; }

function used() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

// The first call is told of. The later ones get it compiled, and are short for that.
function repeat(seconds, work, n = rounds, times = 20) {
  const last = used() + seconds;
  isTelling = true;
  do {
    for (let i = 0; i < times; i++) { work(n); isTelling = false; }
  } while (used() < last);
}

class Till {
  constructor(n) { this.sum = this.計算(n); }
  static open(n) { return new Till(n).sum; }
  計算(n) { return [n].map((each) => burn(each))[0]; }
}
class Shop {
  get total() { return this.#price(this.n); }
  #price(n) { return Till.open(n) + 1; }
}
class Stock { count = burn(rounds); }
const legacy = {};
legacy.pay = function (n) { const shop = new Shop(); shop.n = n; return shop.total; };

// Each call is so short that much of the time is on the way into or out of a function.
function tiny1(n) { return tiny2(n, 1) + tiny2(n, 2, 3); }
function tiny2(n, a) { return tiny3.call(a, n) + tiny3.apply(a, [n]); }
function tiny3(n) { return burn(n) ^ n; }

// Inline caches that have seen too many shapes are builtins without a frame.
const shapes = Array.from({ length: 40 }, (_, i) => ({ [`key${i}`]: i, value: i }));
function burnCaches(n) { if (isTelling) report(); let x = 0; while (n-- > 0) x += shapes[n % 40].value; return x; }

// A compiler peels the first round off a loop, and inlines calls in both copies.
function loop(n) {
  let sum = 0;
  for (let i = 0; i < 5; i++) {
    const part = n / 5;
    sum += inner(part);
  }
  return sum;
}
function inner(n) {
  for (const each of [n, n])
    burn(each);
  return 1;
}

function descend(depth, n) { return depth ? descend(depth - 1, n) + 1 : burn(n); }

function* produce(n) { yield burn(n); }
function consume(n) { for (const each of produce(n)) return each; }

// JSON.parse is in C++, and calls back.
function bounce(depth, n) { return depth ? JSON.parse("0", function revive() { return bounce(depth - 1, n); }) : burn(n); }

let kept = [];
function burnMemory(n) { if (isTelling) report(); if (kept.length > 200000) kept = []; while (n-- > 0) kept.push({ n, text: `${n}` }); }
function hoard(n) { burnMemory(n); return kept.length; }

// The callers are optimised, and then are told to deoptimise when the long call returns.
const assumed = { factor: 1 };
function undermine(n, key) { if (key) assumed[key] = 2; return burn(n); }
function believe(n, key) { return undermine(n, key) * assumed.factor; }
function trust(n, key) { return believe(n, key) + 1; }

const PATTERN = /^(?:[a-z]+\d*)*@(\w+\.)+\w+$/;
const ADDRESS = `${"a1".repeat(3000)}@${"b.".repeat(500)}c`;
function burnPattern() { if (isTelling) report(); return PATTERN.test(ADDRESS) && ADDRESS.replace(/\d+[a-z]/g, "").length; }

// (func (export "f") (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) 1)))) (call 0))
const WASM = "0061736d0100000001080260000060017f00020701016d016700000302010107050101660001" +
  "0a120110000340200041016b22000d000b10000b";
function burnWasm(run, n) { if (isTelling) report(); run(n); }

function scriptOf(lines, options, name = "made") {
  const source = `(function ${name}(burn, n) {${lines.join("")}})`;
  return vm.runInThisContext(source, options);
}

const scenarios = {
  methods: (seconds) => repeat(seconds, legacy.pay),
  fields: (seconds) => repeat(seconds, () => new Stock()),
  calls: (seconds) => repeat(seconds, tiny1, 1, calls),
  loops: (seconds) => repeat(seconds, loop),
  caches: (seconds) => repeat(seconds, burnCaches),
  recursion: (seconds) => repeat(seconds, (n) => descend(2000, n), 100 * rounds, 1),
  generators: (seconds) => repeat(seconds, consume),
  callbacks: (seconds) => repeat(seconds, (n) => bounce(20, n), 30 * rounds),
  memory: (seconds) => repeat(seconds, hoard),
  patterns: (seconds) => repeat(seconds, burnPattern),
  wasm(seconds) {
    const module = new WebAssembly.Module(Buffer.from(WASM, "hex"));
    const { f } = new WebAssembly.Instance(module, { m: { g: function imported() { burn(rounds); } } }).exports;
    repeat(seconds, (n) => burnWasm(f, n), 5 * rounds);
  },
  deoptimised(seconds) {
    repeat(seconds / 2, (n) => trust(n, ""), 1, calls);
    repeat(0, (n) => trust(n, "factor"), 1e5 * rounds * seconds, 1);
  },
  // Each kind of line end, characters of two bytes, and a source that is too large to be sent.
  lines(seconds) {
    const ends = ["\n", "\r\n", "\r", "\u2028", "\n".repeat(70000), `// ${"é".repeat(99)}\n`.repeat(90000)];
    for (const [i, end] of ends.entries()) {
      const options = { filename: `/nowhere/${"long/".repeat(80)}\u{1f48e}${i}.js`, lineOffset: i };
      const made = scriptOf(["burn(n);", end, "burn(n);", end, "\nburn(n);"], options);
      repeat(seconds / ends.length, (n) => made(burn, n));
    }
  },
  // Each function and its code are freed before the next are made, so their addresses repeat.
  reuse(seconds) {
    for (let i = 10; i < 20; i++) {
      const made = scriptOf(["return burn(n) + 1"], { filename: `made${i}.js` }, `made${i}`);
      repeat(seconds / 10, (n) => made(burn, n), rounds / 10);
      globalThis.gc?.();
    }
  },
  addon(seconds) {
    const addon = { exports: {} };
    process.dlopen(addon, process.env.ADDON);
    repeat(seconds, (n) => addon.exports.bounce(function back() { burn(n); }, n), 10 * rounds);
  },
  async promises(seconds) {
    await null;
    repeat(seconds / 2, legacy.pay);
    await new Promise((resolve) => setTimeout(() => resolve(repeat(seconds / 2, consume))));
  },
  workers(seconds) {
    const start = (name) => new Worker(__filename, { workerData: [seconds, name] });
    const ends = ["methods", "callbacks"].map((name) => new Promise((end) => start(name).on("exit", end)));
    return Promise.all(ends);
  },
  asleep() {
    const nap = () => { report(); fs.writeSync(1, "\n"); Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0); };
    JSON.parse("0", nap);
  },
  buffers() {
    for (let i = 0; i < 64; i++) kept.push(Buffer.alloc(1 << 20));
  },
};

async function main(warmUp, seconds, ...names) {
  while (used() < warmUp) burn(rounds);
  await new Promise(setImmediate);
  for (const name of names) {
    fs.writeFileSync("/proc/thread-self/comm", "judged");
    const result = scenarios[name](Number(seconds));
    fs.writeFileSync("/proc/thread-self/comm", result ? "judged" : "between");
    await result;
  }
  fs.writeFileSync("/proc/thread-self/comm", "done");
}

main(...(isMainThread ? process.argv.slice(2) : [0, ...workerData]));
