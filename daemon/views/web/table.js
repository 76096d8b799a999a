// The sortable table of functions. Only its head is ever in the page.
"use strict";

const TABLE_PAGE = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {boolean} isTotal
 * @property {"value" | "share" | "name"} shows
 */

/** @type {Column[]} */
const COLUMNS = [
  { title: "Function", isTotal: false, shows: "name" },
  { title: "Self", isTotal: false, shows: "value" },
  { title: "%", isTotal: false, shows: "share" },
  { title: "Total", isTotal: true, shows: "value" },
  { title: "%", isTotal: true, shows: "share" },
];

/** What the address calls the column's order. @param {Column} column */
function sortName({ shows, isTotal }) {
  return shows === "name" ? shows : isTotal ? "total" : "self";
}

class FunctionTable {
  constructor() {
    this.table = byId("functions", HTMLTableElement);
    this.more = byId("more", HTMLButtonElement);
    /** @type {Weighed | null} */
    this.weighed = null;
    /** @type {Uint8Array | null} */
    this.matches = null;
    this.length = TABLE_PAGE;
    /** @type {number[]} */
    this.order = [];
    this.headings = COLUMNS.map((column) => {
      const button = element("button", "", column.title);
      if (column.shows === "share")
        button.setAttribute("aria-label", column.isTotal ? "Total share" : "Self share");
      button.addEventListener("click", () => {
        const sort = sortName(column);
        address.set({
          sort: sort !== "self" && sort,
          reverse: sort === sortName(this.column) && !address.has("reverse"),
        });
      });
      return element("th", column.shows, button);
    });
    this.table.rows[0].append(...this.headings);
    this.more.addEventListener("click", () => {
      this.length *= 2;
      this.extend();
    });
  }

  get column() {
    return COLUMNS.find((column) => sortName(column) === address.get("sort")) ?? COLUMNS[1];
  }

  get isAscending() {
    return address.has("reverse") !== (this.column.shows === "name");
  }

  /** The order is that of lsprofd report: in a difference by the change, with noise last. @param {Weighed} weighed */
  sort({ model, functions: weights, figures }) {
    const { isTotal, shows } = this.column;
    const { functions } = model;
    const [self, total] = [weights.self, weights.total].map(({ now, base }) => ({
      size: now.map((value, fn) => Math.abs(value - base[fn])),
      noise: now.map((value, fn) => Number(figures.isNoise({ now: value, base: base[fn] }))),
    }));
    /** @typedef {(a: number, b: number) => number} Order */
    /** @type {Order} */
    const byName = (a, b) =>
      functions[a][0] < functions[b][0] ? -1 : Number(functions[a][0] > functions[b][0]);
    /** @type {Order} */
    const bySelf = (a, b) =>
      self.noise[a] - self.noise[b] ||
      (self.noise[a] &&
        (total.noise[a] - total.noise[b] ||
          (total.noise[a] ? 0 : total.size[b] - total.size[a]))) ||
      self.size[b] - self.size[a] ||
      total.size[b] - total.size[a] ||
      byName(a, b);
    /** @type {Order} */
    const byTotal = (a, b) =>
      total.noise[a] - total.noise[b] || total.size[b] - total.size[a] || bySelf(a, b);
    const order = [...functions.keys()]
      .filter((fn) => isCode(functions[fn]) && (weights.total.now[fn] || weights.total.base[fn]))
      .filter((fn) => !this.matches || this.matches[fn])
      .sort(shows === "name" ? byName : isTotal ? byTotal : bySelf);
    return address.has("reverse") ? order.reverse() : order;
  }

  /**
   * @param {Weighed | null} weighed
   * @param {Uint8Array | null} matches
   */
  show(weighed, matches) {
    this.weighed = weighed;
    this.matches = matches;
    this.order = weighed ? this.sort(weighed) : [];
    this.headings.forEach((heading, i) => {
      if (COLUMNS[i] !== this.column) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", this.isAscending ? "ascending" : "descending");
    });
    this.table.tBodies[0].replaceChildren();
    this.extend();
  }

  /**
   * @param {Weighed} weighed
   * @param {number} fn
   */
  static row({ model, functions, figures }, fn) {
    const label = functionLabel(model.functions[fn]);
    return element(
      "tr",
      "",
      nameCell(model.functions[fn], () =>
        address.set({ function: address.get("function") !== label && label }),
      ),
      ...[functions.self, functions.total].flatMap((sides) => figures.cells(amountAt(sides, fn))),
    );
  }

  extend() {
    const { weighed } = this;
    const body = this.table.tBodies[0];
    for (const fn of this.order.slice(body.rows.length, this.length))
      if (weighed) body.append(FunctionTable.row(weighed, fn));
    this.more.hidden = body.rows.length === this.order.length;
    this.more.textContent = `Show more of ${this.order.length.toLocaleString("en-US")}`;
  }
}
