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

/**
 * @typedef {object} TableContent
 * @property {ProfileData} data
 * @property {Weights} weights by function
 * @property {boolean} isDifference
 * @property {number} whole
 * @property {string} unit
 * @property {Uint8Array | null} matches
 */

class FunctionTable {
  /** @param {(name: string) => void} onChoose */
  constructor(onChoose) {
    this.onChoose = onChoose;
    this.table = byId("functions", HTMLTableElement);
    this.more = byId("more", HTMLButtonElement);
    /** @type {TableContent | null} */
    this.content = null;
    /** @type {number[]} */
    this.order = [];
    this.column = COLUMNS[1];
    this.isAscending = false;
    this.headings = COLUMNS.map((column) => {
      const button = element("button", "", column.title);
      if (column.shows === "share")
        button.setAttribute("aria-label", column.isTotal ? "Total share" : "Self share");
      button.addEventListener("click", () => {
        this.isAscending = column === this.column ? !this.isAscending : column.shows === "name";
        this.column = column;
        this.show(this.content);
      });
      return element("th", column.shows, button);
    });
    this.table.rows[0].append(...this.headings);
    this.more.addEventListener("click", () => this.extend());
  }

  /**
   * In a difference, it is the change.
   * @param {Weights} weights
   * @param {boolean} isTotal
   * @param {number} fn
   */
  static value(weights, isTotal, fn) {
    const { now, base } = isTotal ? weights.total : weights.self;
    return now[fn] - base[fn];
  }

  /** @param {TableContent} content */
  sort({ data, weights, matches }) {
    const { isTotal, shows } = this.column;
    const names = data.functions;
    /** @type {(wantsTotal: boolean) => Float64Array} */
    const sizes = (wantsTotal) =>
      Float64Array.from(names, (_, fn) => Math.abs(FunctionTable.value(weights, wantsTotal, fn)));
    const [first, second] = [sizes(isTotal), sizes(!isTotal)];
    /** @type {(a: number, b: number) => number} */
    const byName = (a, b) => (names[a][0] < names[b][0] ? -1 : Number(names[a][0] > names[b][0]));
    const order = [...names.keys()]
      .filter(
        (fn) => names[fn][1] !== "process" && (weights.total.now[fn] || weights.total.base[fn]),
      )
      .filter((fn) => !matches || matches[fn])
      .sort(
        shows === "name"
          ? byName
          : (a, b) => first[a] - first[b] || second[a] - second[b] || byName(b, a),
      );
    return this.isAscending ? order : order.reverse();
  }

  /** @param {TableContent | null} content */
  show(content) {
    this.content = content;
    this.order = content ? this.sort(content) : [];
    this.headings.forEach((heading, i) => {
      if (COLUMNS[i] !== this.column) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", this.isAscending ? "ascending" : "descending");
    });
    this.table.tBodies[0].replaceChildren();
    this.extend();
  }

  /**
   * @param {TableContent} content
   * @param {Column} column
   * @param {number} fn
   */
  cell({ data, weights, isDifference, whole, unit }, column, fn) {
    const [name, kind, modules, file] = data.functions[fn];
    if (column.shows === "name") {
      const label = functionLabel(data.functions[fn]);
      const button = element("button", "", label);
      const where = name.startsWith(`${modules}+0x`) ? "" : modules;
      const cell = element(
        "td",
        "name",
        element("div", "", swatch(kindColour(kind, "")), button, element("span", "faint", where)),
      );
      button.addEventListener("click", () => this.onChoose(label));
      cell.title = [name, modules, file].filter(Boolean).join("\n");
      return cell;
    }
    const value = FunctionTable.value(weights, column.isTotal, fn);
    const text = column.shows === "value" ? formatValue(value, unit) : formatShare(value, whole);
    if (!value) return element("td", "faint", column.shows === "value" ? "0" : "");
    if (isDifference) return element("td", value > 0 ? "more" : "less", signed(value, text));
    const cell = element("td", "", text);
    if (column.shows === "share") cell.style.setProperty("--share", `${(100 * value) / whole}%`);
    return cell;
  }

  extend() {
    const { content } = this;
    const body = this.table.tBodies[0];
    for (const fn of this.order.slice(body.rows.length, 2 * body.rows.length || TABLE_PAGE))
      if (content)
        body.append(element("tr", "", ...COLUMNS.map((column) => this.cell(content, column, fn))));
    this.more.hidden = body.rows.length === this.order.length;
    this.more.textContent = `Show more of ${this.order.length.toLocaleString("en-US")}`;
  }
}
