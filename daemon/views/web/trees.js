// The frames of a graph, from the callers or from the leaves. Each is made when it is first shown.
"use strict";

// The characters that each frame takes in a path.
const STEP_LENGTH = 4;

/**
 * @typedef {object} Frame
 * @property {number} fn
 * @property {number} now
 * @property {number} base
 * @property {number} depth
 * @property {Frame | null} parent
 * @property {Frame[] | null} children from the widest, once they are known
 * @property {number[]} nodes its node; or if inverted, for each of its stacks the leaf and the node
 */

/** A difference shows both sides, so what has gone is as visible as what is new. @param {Frame} frame */
function frameSize(frame) {
  return frame.now + frame.base;
}

class Tree {
  /**
   * @param {Model} model
   * @param {Weights} weights
   * @param {boolean} isInverted
   */
  constructor(model, weights, isInverted) {
    this.model = model;
    this.weights = weights;
    this.isInverted = isInverted;
    /** @type {Frame} */
    this.root = {
      fn: ROOT_FUNCTION,
      now: weights.total.now[0],
      base: weights.total.base[0],
      depth: 0,
      parent: null,
      children: null,
      nodes: isInverted ? [] : [0],
    };
  }

  /**
   * @param {Frame} parent
   * @param {number} fn
   * @returns {Frame}
   */
  static child(parent, fn) {
    return { fn, now: 0, base: 0, depth: parent.depth + 1, parent, children: null, nodes: [] };
  }

  /** @param {Frame} frame */
  callees(frame) {
    const { firstChild, nextSibling, fn } = this.model;
    const { now, base } = this.weights.total;
    const found = [];
    for (let node = firstChild[frame.nodes[0]]; node; node = nextSibling[node]) {
      if (!now[node] && !base[node]) continue;
      const child = Tree.child(frame, fn[node]);
      child.now = now[node];
      child.base = base[node];
      child.nodes.push(node);
      found.push(child);
    }
    return found;
  }

  /** @param {Frame} frame */
  callers(frame) {
    const { parent, fn, size } = this.model;
    const { now, base } = this.weights.self;
    /** @type {Map<number, Frame>} */
    const found = new Map();
    /** @type {(leaf: number, node: number) => void} */
    const add = (leaf, node) => {
      let child = found.get(fn[node]);
      if (!child) {
        child = Tree.child(frame, fn[node]);
        found.set(fn[node], child);
      }
      child.now += now[leaf];
      child.base += base[leaf];
      child.nodes.push(leaf, node);
    };
    if (frame === this.root) {
      for (let leaf = 1; leaf < size; leaf++) if (now[leaf] || base[leaf]) add(leaf, leaf);
    }
    for (let at = 0; at < frame.nodes.length; at += 2)
      if (parent[frame.nodes[at + 1]]) add(frame.nodes[at], parent[frame.nodes[at + 1]]);
    frame.nodes = [];
    return [...found.values()];
  }

  /** @param {Frame} frame */
  children(frame) {
    frame.children ??= (this.isInverted ? this.callers(frame) : this.callees(frame)).sort(
      (a, b) => frameSize(b) - frameSize(a) || a.fn - b.fn,
    );
    return frame.children;
  }

  /**
   * What the frame's function spent itself there. Callers have no such part.
   * @param {Frame} frame
   */
  selfOf(frame) {
    const { now, base } = this.weights.self;
    if (this.isInverted || frame === this.root) return null;
    return { now: now[frame.nodes[0]], base: base[frame.nodes[0]] };
  }

  /** @param {Frame} frame */
  stepOf(frame) {
    const fn = this.model.functions[frame.fn];
    const hash = hashOf(`${isCode(fn)} ${functionLabel(fn)}`) % 36 ** STEP_LENGTH;
    return hash.toString(36).padStart(STEP_LENGTH, "0");
  }

  /** A short text that finds the frame again, in the tree of another range too. @param {Frame} end */
  pathOf(end) {
    const steps = [];
    for (let frame = end; frame.parent; frame = frame.parent) steps.push(this.stepOf(frame));
    return steps.reverse().join("");
  }

  /** The deepest frame on the path. Steps that are not there, as hidden frames, are passed over. @param {string} path */
  frameAt(path) {
    let found = this.root;
    /** @type {Map<string, Frame> | null} */
    let next = null;
    for (let at = 0; at < path.length; at += STEP_LENGTH) {
      next ??= new Map(
        [...this.children(found)].reverse().map((child) => [this.stepOf(child), child]),
      );
      const child = next.get(path.slice(at, at + STEP_LENGTH));
      if (!child) continue;
      found = child;
      next = null;
    }
    return found;
  }
}
