// A profile as one tree of calls in typed arrays, so that weighing it anew is a pass or two.
"use strict";

/**
 * @typedef {object} ProfileData
 * @property {string} title
 * @property {string} baseTitle
 * @property {string} note
 * @property {string} resident a heap beside the resident size of all its processes, or ""
 * @property {number} duration in nanoseconds
 * @property {TimeRange} [range] what the profile covers, if that is known
 * @property {TimeRange} [baseRange]
 * @property {boolean} normalizes whether the base is to be scaled to the total of the rest
 * @property {{name: string, unit: string}[]} types
 * @property {number} shown the default type
 * @property {FunctionData[]} functions
 * @property {ThreadData[]} threads
 * @property {number[]} nodes two for each from node 1 on: how far back its parent is, its function
 * @property {boolean} hasBase
 * @property {number[]} leaves for each: node, thread, a value of each type, and those of a base
 */

/** @typedef {{since: number, until: number}} TimeRange in milliseconds since 1970 */

/**
 * The qualifier is the end of the file's path, where a namesake has another file.
 * @typedef {[name: string, kind: string, modules: string, file: string, qualifier: string]} FunctionData
 */

/** @typedef {[service: string, process: string, pid: number, name: string, tid: number]} ThreadData */

/** @typedef {{now: Float64Array, base: Float64Array}} Sides */

/** @typedef {{self: Sides, total: Sides}} Weights by node, or by function */

const ROOT_FUNCTION = -1;

/** @type {FunctionData} */
const ROOT_DATA = ["all", "process", "", "", ""];

/** The name, with what tells the function from its namesakes. @param {FunctionData} fn */
function functionLabel([name, , , , qualifier]) {
  return qualifier ? `${name} (${qualifier})` : name;
}

class Model {
  /** @param {ProfileData} data */
  constructor(data) {
    this.data = data;
    this.size = 1 + data.nodes.length / 2;
    this.stride = 2 + data.types.length * (data.hasBase ? 2 : 1);
    this.parent = new Int32Array(this.size);
    this.fn = new Int32Array(this.size).fill(ROOT_FUNCTION);
    // The root is nobody's child, so 0 stands for none.
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = 1; node < this.size; node++) {
      const parent = node - data.nodes[2 * node - 2];
      this.parent[node] = parent;
      this.fn[node] = data.nodes[2 * node - 1];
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
    const open = new Int32Array(this.data.functions.length);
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
      weights[leaves[at + 1]] +=
        leaves[at + 2 + type] + (hasBase ? leaves[at + 2 + types.length + type] : 0);
    return weights;
  }

  /**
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
      self.now[leaves[at]] += leaves[at + 2 + type];
      if (hasBase) self.base[leaves[at]] += scale(leaves[at + 2 + types.length + type]);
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
    const self = Model.sides(this.data.functions.length);
    const total = Model.sides(this.data.functions.length);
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

  /**
   * Marks the functions whose name or module has the text, or matches it as a pattern. Text in
   * double quotes is a whole name, with or without its qualifier.
   * @param {string} text
   */
  search(text) {
    const lower = text.toLowerCase();
    const whole = /^"(.+)"$/.exec(text)?.[1];
    /** @type {RegExp | null} */
    let pattern = null;
    try {
      // As a pattern, [kernel] would be any of its letters.
      if (!/^\[[^\]]*\]$/.test(text)) pattern = new RegExp(text, "i");
    } catch {
      // It is only text, then.
    }
    return Uint8Array.from(this.data.functions, (fn) => {
      const [name, , modules] = fn;
      const label = functionLabel(fn);
      return Number(
        whole
          ? name === whole || label === whole
          : label.toLowerCase().includes(lower) ||
              modules.toLowerCase() === lower ||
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
