// A profile as one tree of calls in typed arrays, so that weighing it anew is a pass or two.
"use strict";

/**
 * @typedef {object} ProfileData
 * @property {string} title
 * @property {string} baseTitle
 * @property {string} note
 * @property {string} resident a heap beside the resident size of all its processes, what a
 *   memory profile shows, or ""
 * @property {number} duration in nanoseconds
 * @property {TimeRange} [range] what the profile covers, if that is known
 * @property {TimeRange} [baseRange]
 * @property {boolean} normalizes whether the base is to be scaled to the total of the rest
 * @property {string[]} by the labels that a saved page begins by grouping by
 * @property {TypeData[]} types
 * @property {number} shown the default type
 * @property {CausesData | null} causes of the default type, if that is a difference
 * @property {KillsData} kills
 * @property {FunctionData[]} functions
 * @property {SiteData[]} sites
 * @property {string[]} paths of files and modules
 * @property {string[]} labels the keys of those that threads have beside their own
 * @property {string[][]} labelSets each has a value for each key
 * @property {ThreadData[]} threads
 * @property {number[]} nodes two for each from node 1 on: how far back its parent is, its site
 * @property {boolean} hasBase
 * @property {number[]} leaves for each: node, thread, a value of each type, and those of a base
 */

/** @typedef {{name: string, unit: string, weights: Amount}} TypeData a weight is one sample's, or 0 */

/**
 * A function in one file and module, each a place among the paths.
 * @typedef {[fn: number, kind: string, file: number, module: number, isInterpreter: number]} SiteData
 */

/** @typedef {{since: number, until: number}} TimeRange in milliseconds since 1970 */

/**
 * The qualifier is the end of the file's path, where a namesake has another file.
 * @typedef {[name: string, kind: string, modules: string, file: string, qualifier: string]} FunctionData
 */

/** @typedef {[service: string, process: string, pid: number, name: string, tid: number, labelSet: number]} ThreadData */

/** @typedef {{now: Float64Array, base: Float64Array}} Sides */

/** @typedef {{self: Sides, total: Sides}} Weights by node, or by function */

const ROOT_FUNCTION = -1;

/** @type {FunctionData} */
const ROOT_DATA = ["all", "process", "", "", ""];

/** The name, with what tells the function from its namesakes. @param {FunctionData} fn */
function functionLabel([name, , , , qualifier]) {
  return qualifier ? `${name} (${qualifier})` : name;
}

/** The package, and Class.method, of a Java method. Others have no package. @param {FunctionData} fn */
function functionParts(fn) {
  const parts = fn[1] === "java" ? /^([a-z][\w.]*)\.([^.]+\.[^.]+)$/.exec(fn[0]) : null;
  return parts
    ? [parts[1], parts[2] + functionLabel(fn).slice(fn[0].length)]
    : ["", functionLabel(fn)];
}

/** Whether it is a function, and no process or label. @param {FunctionData} fn */
function isCode([, kind]) {
  return kind !== "process" && kind !== "label";
}

/** @param {Sides} sides @param {number} index @returns {Amount} */
function amountAt({ now, base }, index) {
  return { now: now[index], base: base[index] };
}

/** The numbers that each leaf takes. @param {ProfileData} data */
function leafStride({ types, hasBase }) {
  return 2 + types.length * (hasBase ? 2 : 1);
}

class Model {
  /** @param {ProfileData} data @param {Shape} shape */
  constructor(data, shape) {
    this.data = data;
    this.functions = shape.functions;
    this.parent = shape.parent;
    this.fn = shape.fn;
    this.leafNodes = shape.leafNodes;
    this.size = shape.fn.length;
    this.stride = leafStride(data);
    // The root is nobody's child, so 0 stands for none.
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      const parent = this.parent[node];
      this.nextSibling[node] = this.firstChild[parent];
      this.firstChild[parent] = node;
    }
    this.isOutermost = this.findOutermost();
    // A file may have negative values of one type alone.
    this.isDifference = data.types.map(
      (_, type) => data.baseTitle !== "" || this.sum(type, null).base > 0,
    );
  }

  /** Marks the nodes that have no caller with the same function. Stacks are too deep to recurse. */
  findOutermost() {
    const marks = new Uint8Array(this.size);
    const open = new Int32Array(this.functions.length);
    for (let node = this.firstChild[0]; node; ) {
      marks[node] = open[this.fn[node]]++ ? 0 : 1;
      if (this.firstChild[node]) {
        node = this.firstChild[node];
        continue;
      }
      for (; node && !this.nextSibling[node]; node = this.parent[node]) open[this.fn[node]]--;
      if (node) open[this.fn[node]]--;
      node = this.nextSibling[node];
    }
    return marks;
  }

  /**
   * @param {number} size
   * @returns {Sides}
   */
  static sides(size) {
    return { now: new Float64Array(size), base: new Float64Array(size) };
  }

  /**
   * Each thread's value, with that of the base.
   * @param {number} type
   */
  weighThreads(type) {
    const { leaves, types, hasBase, threads } = this.data;
    const weights = new Float64Array(threads.length);
    for (let at = 0; at < leaves.length; at += this.stride)
      if (this.leafNodes[at / this.stride] >= 0)
        weights[leaves[at + 1]] +=
          leaves[at + 2 + type] + (hasBase ? leaves[at + 2 + types.length + type] : 0);
    return weights;
  }

  /**
   * The totals before any filter, which are those that normalizing makes equal.
   * @param {number} type
   * @param {boolean[] | null} isChosen by thread, or null for all
   */
  sum(type, isChosen) {
    const { leaves, types, hasBase } = this.data;
    const sum = { now: 0, base: 0 };
    for (let at = 0; at < leaves.length; at += this.stride) {
      if (isChosen && !isChosen[leaves[at + 1]]) continue;
      sum.now += leaves[at + 2 + type];
      if (hasBase) sum.base += leaves[at + 2 + types.length + type];
    }
    return sum;
  }

  /**
   * Gives a function that takes the chosen values of the base in turn, and scales each. As in
   * merge_normalize(), what rounding takes from one goes to the next, so the totals are equal.
   * @param {number} type
   * @param {boolean[]} isChosen by thread
   * @returns {(value: number) => number}
   */
  baseScaler(type, isChosen) {
    const { now, base } = this.data.normalizes ? this.sum(type, isChosen) : { now: 0, base: 0 };
    if (!now || !base) return (value) => value;
    const [wanted, whole] = [BigInt(now), BigInt(base)];
    let rest = 0n;
    return (value) => {
      const due = BigInt(value) * wanted + rest;
      rest = due % whole;
      return Number(due / whole);
    };
  }

  /**
   * @param {number} type
   * @param {boolean[]} isChosen by thread
   * @returns {Weights}
   */
  weighNodes(type, isChosen) {
    const { leaves, types, hasBase } = this.data;
    const self = Model.sides(this.size);
    const scale = this.baseScaler(type, isChosen);
    for (let at = 0; at < leaves.length; at += this.stride) {
      if (!isChosen[leaves[at + 1]]) continue;
      const node = this.leafNodes[at / this.stride];
      const base = hasBase ? scale(leaves[at + 2 + types.length + type]) : 0;
      if (node < 0) continue;
      self.now[node] += leaves[at + 2 + type];
      self.base[node] += base;
    }
    const total = { now: self.now.slice(), base: hasBase ? self.base.slice() : self.base };
    for (const side of hasBase ? [total.now, total.base] : [total.now])
      for (let node = this.size - 1; node; node--) side[this.parent[node]] += side[node];
    return { self, total };
  }

  /**
   * A recursive function counts once in a stack.
   * @param {Weights} nodes
   * @returns {Weights}
   */
  weighFunctions(nodes) {
    const self = Model.sides(this.functions.length);
    const total = Model.sides(this.functions.length);
    for (let node = 1; node < this.size; node++) {
      const fn = this.fn[node];
      self.now[fn] += nodes.self.now[node];
      self.base[fn] += nodes.self.base[node];
      if (!this.isOutermost[node]) continue;
      total.now[fn] += nodes.total.now[node];
      total.base[fn] += nodes.total.base[node];
    }
    return { self, total };
  }

  /** A name alone stands for the first of its namesakes. Gives -1 for none. @param {string} label */
  functionNamed(label) {
    const found = this.functions.findIndex((fn) => isCode(fn) && functionLabel(fn) === label);
    return found < 0 ? this.functions.findIndex((fn) => isCode(fn) && fn[0] === label) : found;
  }

  /**
   * A call counts once in a stack, and a function's calls of itself do not count.
   * @param {number} wanted a function
   * @param {Weights} nodes
   */
  weighCalls(wanted, nodes) {
    const { parent, fn } = this;
    /** @type {Map<number, Amount>[]} */
    const [callers, callees] = [new Map(), new Map()];
    for (let node = 1; node < this.size; node++) {
      const [caller, callee] = [fn[parent[node]], fn[node]];
      if ((caller === wanted) === (callee === wanted) || !parent[node]) continue;
      const { now, base } = amountAt(nodes.total, node);
      if (!(now || base) || !isCode(this.functions[caller])) continue;
      let above = this.isOutermost[node] ? 0 : parent[node];
      while (above && (fn[above] !== callee || fn[parent[above]] !== caller)) above = parent[above];
      if (above) continue;
      const [calls, other] = callee === wanted ? [callers, caller] : [callees, callee];
      const sum = calls.get(other) ?? { now: 0, base: 0 };
      calls.set(other, { now: sum.now + now, base: sum.base + base });
    }
    return { callers, callees };
  }

  /**
   * Marks the functions whose name, module or file has the text, or whose name matches it as a
   * pattern. Text in double quotes is a whole name, with or without its qualifier.
   * @param {string} text
   */
  search(text) {
    const lower = text.toLowerCase();
    const whole = /^"(.+)"$/.exec(text)?.[1];
    // A word such as lib or src would match every function by its folder.
    const isPath = /[./]/.test(text);
    /** @type {RegExp | null} */
    let pattern = null;
    try {
      // As a pattern, [kernel] would be any of its letters.
      if (!/^\[[^\]]*\]$/.test(text)) pattern = new RegExp(text, "i");
    } catch {
      // It is only text, then.
    }
    return Uint8Array.from(this.functions, (fn) => {
      const [name, , modules, file] = fn;
      const label = functionLabel(fn);
      return Number(
        whole
          ? name === whole || label === whole
          : label.toLowerCase().includes(lower) ||
              modules.toLowerCase().split(", ").includes(lower) ||
              (isPath && file.toLowerCase().includes(lower)) ||
              pattern?.test(name) === true,
      );
    });
  }

  /**
   * The value of the stacks with a match anywhere, each once.
   * @param {Uint8Array} matches
   * @param {Weights} nodes
   */
  weighMatches(matches, nodes) {
    const isWithin = new Uint8Array(this.size);
    const sum = { now: 0, base: 0 };
    for (let node = 1; node < this.size; node++) {
      isWithin[node] = isWithin[this.parent[node]];
      if (isWithin[node] || !matches[this.fn[node]]) continue;
      isWithin[node] = 1;
      sum.now += nodes.total.now[node];
      sum.base += nodes.total.base[node];
    }
    return sum;
  }
}
