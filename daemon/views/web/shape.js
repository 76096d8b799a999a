// Makes the tree that is shown from a profile's stacks. It filters as proto/profile/filter.c does.
"use strict";

const MAX_GROUPINGS = 4;
const INTERPRETED = new Set([
  "python",
  "ruby",
  "java",
  "javascript",
  "php",
  "dotnet",
  "perl",
  "erlang",
  "lua",
]);

// The labels that a thread has itself, in the order of ThreadData.
const THREAD_KEYS = ["service_name", "comm", "pid", "thread_name", "tid"];

// What a site is. A node has the marks of its whole stack. The first four follow PATTERN_KEYS.
const MARK = {
  focus: 1,
  ignore: 2,
  hide: 4,
  show: 8,
  code: 16, // the stack is not dropped as empty
  frame: 32, // a frame that is kept
  interpreted: 64,
  process: 128,
};

const NO_STACK = "[no stack]";

/**
 * @typedef {object} Shape
 * @property {FunctionData[]} functions the profile's, and then those that filters have added
 * @property {Int32Array} parent by node, like the next; a parent comes before its children
 * @property {Int32Array} fn
 * @property {Int32Array} leafNodes by leaf; -1 if the filters drop it
 */

/** The labels to group by that some sample has. @param {ProfileData} data */
function labelKeys(data) {
  const own = THREAD_KEYS.filter((_, i) => data.threads.some((thread) => thread[i]));
  return [...new Set([...own, ...data.labels])];
}

/**
 * @param {ProfileData} data
 * @param {ThreadData} thread
 * @param {string} key
 */
function labelValue(data, thread, key) {
  return THREAD_KEYS.includes(key)
    ? String(thread[THREAD_KEYS.indexOf(key)] || "")
    : (data.labelSets[thread[5]][data.labels.indexOf(key)] ?? "");
}

/**
 * @param {ProfileData} data
 * @param {Filter} filter
 */
function sitesMark(data, { patterns, languages, dropsKernel }) {
  /** @param {string} text */
  const test = (text) =>
    patterns.reduce((marks, pattern, i) => marks | (pattern?.test(text) ? 1 << i : 0), 0);
  const paths = data.paths.map(test);
  const showsSome = patterns[PATTERN_KEYS.indexOf("show")] !== null;
  return Uint8Array.from(data.sites, ([fn, kind, file, module]) => {
    const [name] = data.functions[fn];
    if (kind === "process") return MARK.process;
    if (kind === "gap" && name === NO_STACK)
      return languages.size || showsSome ? 0 : MARK.code | MARK.frame;
    const marks = test(name) | paths[file] | (data.paths[module] ? paths[module] : 0);
    const isForeign = languages.size > 0 && !languages.has(kind);
    if (marks & MARK.hide || (showsSome && !(marks & MARK.show)) || (isForeign && kind !== "gap"))
      return marks;
    return (
      marks |
      (isForeign ? 0 : MARK.code) |
      (dropsKernel && kind === "kernel" ? 0 : MARK.frame) |
      (INTERPRETED.has(kind) ? MARK.interpreted : 0)
    );
  });
}

/** A tree that grows, with a hash table of its nodes by parent and function. */
class TreeBuilder {
  /** @param {number} room the nodes to expect */
  constructor(room) {
    this.size = 1;
    this.parent = new Int32Array(0);
    this.fn = Int32Array.of(ROOT_FUNCTION);
    this.slots = new Int32Array(0);
    this.grow(2 ** Math.ceil(Math.log2(room + 2)));
  }

  /** @param {number} room a power of two */
  grow(room) {
    const { parent, fn } = this;
    this.parent = new Int32Array(room);
    this.fn = new Int32Array(room);
    this.parent.set(parent);
    this.fn.set(fn);
    this.slots = new Int32Array(2 * room);
    for (let node = 1; node < this.size; node++)
      this.slots[this.slot(parent[node], fn[node])] = node;
  }

  /** @param {number} parent @param {number} fn */
  slot(parent, fn) {
    const { slots } = this;
    const hash = Math.imul(Math.imul(parent, 0x9e3779b1) ^ fn, 0x85ebca6b);
    let at = (hash ^ (hash >>> 15)) & (slots.length - 1);
    while (slots[at] && (this.parent[slots[at]] !== parent || this.fn[slots[at]] !== fn))
      at = (at + 1) & (slots.length - 1);
    return at;
  }

  /** @param {number} parent @param {number} fn */
  child(parent, fn) {
    if (this.size === this.fn.length) this.grow(2 * this.size);
    const at = this.slot(parent, fn);
    if (!this.slots[at]) {
      this.parent[this.size] = parent;
      this.fn[this.size] = fn;
      this.slots[at] = this.size++;
    }
    return this.slots[at];
  }
}

/**
 * @param {ProfileData} data
 * @param {Filter} filter
 * @returns {Shape}
 */
function shapeMake(data, filter) {
  const { nodes, leaves, sites } = data;
  const size = 1 + nodes.length / 2;
  const stride = leafStride(data);
  const siteMarks = sitesMark(data, filter);
  const marks = new Uint8Array(size);
  for (let node = 1; node < size; node++)
    marks[node] = marks[node - nodes[2 * node - 2]] | siteMarks[nodes[2 * node - 1]];

  const tree = new TreeBuilder(size);
  const functions = [...data.functions];
  /** @type {Map<string, number>} */
  const added = new Map();
  /** @type {(name: string, kind: string, key: string) => number} */
  const marker = (name, kind, key) => {
    if (!added.has(name)) added.set(name, functions.push([name, kind, key, "", ""]) - 1);
    return added.get(name) ?? 0;
  };
  const roots = data.threads.map((thread) =>
    filter.keys.reduce(
      (node, key) =>
        tree.child(node, marker(`${key}=${labelValue(data, thread, key)}`, "label", key)),
      0,
    ),
  );

  // Leaves of one group have the same root, and all hide the interpreter or all do not.
  /** @type {Map<number, number[]>} */
  const groups = new Map();
  const needed = MARK.code | (filter.patterns[PATTERN_KEYS.indexOf("focus")] ? MARK.focus : 0);
  const leafNodes = new Int32Array(leaves.length / stride).fill(-1);
  for (let leaf = 0; leaf < leafNodes.length; leaf++) {
    const found = marks[leaves[leaf * stride]];
    if ((found & (needed | MARK.ignore)) !== needed) continue;
    const hides = filter.hidesInterpreter && found & MARK.interpreted;
    const group = 2 * roots[leaves[leaf * stride + 1]] + (hides ? 1 : 0);
    if (!groups.get(group)?.push(leaf)) groups.set(group, [leaf]);
  }

  const copies = new Int32Array(size);
  const copiedFor = new Int32Array(size).fill(-1);
  /** @type {number[]} */
  const path = [];
  for (const [group, members] of groups) {
    copies[0] = group >> 1;
    copiedFor[0] = group;
    for (const leaf of members) {
      const end = leaves[leaf * stride];
      let known = end;
      for (; copiedFor[known] !== group; known -= nodes[2 * known - 2]) path.push(known);
      let copy = copies[known];
      for (let node = path.pop(); node; node = path.pop()) {
        const site = nodes[2 * node - 1];
        if (siteMarks[site] & (MARK.frame | MARK.process) && !(group & 1 && sites[site][4]))
          copy = tree.child(copy, sites[site][0]);
        copies[node] = copy;
        copiedFor[node] = group;
      }
      leafNodes[leaf] =
        marks[end] & MARK.frame ? copy : tree.child(copy, marker("[kernel]", "gap", ""));
    }
  }
  const [parent, fn] = [tree.parent, tree.fn].map((array) => array.subarray(0, tree.size));
  return { functions, parent, fn, leafNodes };
}
