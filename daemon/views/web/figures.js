// Values and shares with no more digits than their samples support, as in proto/profile/noise.c.
"use strict";

/** @typedef {{now: number, base: number}} Amount */

// The square of the standard deviations past which a change counts as real.
const NOISE_LIMIT = 9;
const NOISE_MARK = "~";

/** @type {Map<string, [number, string][]>} */
const UNITS = new Map([
  [
    "nanoseconds",
    [
      [3600e9, "h"],
      [60e9, "min"],
      [1e9, "s"],
      [1e6, "ms"],
      [1e3, "µs"],
      [1, "ns"],
    ],
  ],
  [
    "bytes",
    [
      [2 ** 40, "TiB"],
      [2 ** 30, "GiB"],
      [2 ** 20, "MiB"],
      [2 ** 10, "KiB"],
      [1, "B"],
    ],
  ],
]);

/**
 * @param {number} value
 * @param {string} unit
 * @param {number} weight of one sample, or 0 for an exact value
 * @returns {string}
 */
function formatValue(value, unit, weight = 0) {
  const steps = UNITS.get(unit) ?? [];
  const step = steps.find(
    ([size], i) => Math.abs(value) >= size || 2 * (steps[i + 1]?.[0] ?? 0) < weight,
  );
  if (!step || !value) return value.toLocaleString("en-US");
  const [size, name] = step;
  const scaled = Math.abs(value) / size;
  let decimals = size === 1 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2;
  while (decimals && (2 * size) / 10 ** decimals < weight) decimals--;
  const digits = (value / size).toFixed(decimals);
  // A wait or an allocation may be far smaller than the mean sample, and yet it is not nothing.
  if (!Number(digits) && weight) return formatValue(value, unit).replace(/\.\d+/, "");
  return `${digits} ${name}`;
}

/**
 * @param {number} change
 * @param {string} text its own, as formatted
 */
function signed(change, text) {
  return change > 0 && text !== "–" ? `+${text}` : text;
}

/** Formats the values of one sample type. */
class Figures {
  /**
   * @param {TypeData} type
   * @param {number} whole what shares are of: the base in a difference
   * @param {boolean} isDifference
   * @param {number} baseScale what the page has multiplied the base by
   */
  constructor({ unit, weights }, whole, isDifference, baseScale) {
    this.unit = unit;
    this.whole = whole;
    this.isDifference = isDifference;
    this.weights = { now: weights.now, base: weights.base * baseScale };
    this.weight = Math.max(this.weights.now, this.weights.base);
  }

  /** @param {Amount} amount */
  isNoise({ now, base }) {
    const variance = now * this.weights.base + base * this.weights.now;
    return this.isDifference && (now - base) ** 2 <= NOISE_LIMIT * variance;
  }

  /** @param {number} value */
  value(value) {
    return formatValue(value, this.unit, this.weight);
  }

  /** @param {number} part */
  share(part, whole = this.whole) {
    if (!whole) return "–";
    const percent = Math.abs((100 * part) / whole);
    const samples = this.weight ? whole / this.weight : Infinity;
    const decimals =
      percent >= 1000 || samples < 500 ? 0 : samples >= 5000 && percent && percent < 0.1 ? 2 : 1;
    return `${part < 0 ? "-" : ""}${percent.toFixed(decimals)}%`;
  }

  /** @param {Amount} amount */
  describe(amount) {
    const { now, base } = amount;
    if (!this.isDifference) return `${this.value(now)} (${this.share(now)})`;
    const change = now - base;
    const relative = base ? signed(change, this.share(change, base)) : "new";
    const noise = this.isNoise(amount) ? ", within noise" : "";
    const by = change ? `${signed(change, this.value(change))}, ${relative}${noise}` : "no change";
    return `${this.value(base)} → ${this.value(now)} (${by})`;
  }

  /** A table's cells for the value and its share; in a difference, for the change. @param {Amount} amount */
  cells(amount) {
    const value = amount.now - amount.base;
    const texts = [this.value(value), this.share(value)];
    if (!value) return [element("td", "faint", "0"), element("td", "")];
    if (!this.isDifference) {
      const cells = texts.map((text) => element("td", "", text));
      cells[1].style.setProperty("--share", `${(100 * value) / this.whole}%`);
      return cells;
    }
    const isNoise = this.isNoise(amount);
    const cells = texts.map((text) =>
      element("td", isNoise ? "faint" : value > 0 ? "more" : "less", signed(value, text)),
    );
    if (isNoise) {
      cells[0].prepend(`${NOISE_MARK} `);
      cells[0].title = "Within sampling noise";
    }
    return cells;
  }

  /** Orders from the largest, with noise last. @param {Amount} a @param {Amount} b */
  compare(a, b) {
    return (
      Number(this.isNoise(a)) - Number(this.isNoise(b)) ||
      Math.abs(b.now - b.base) - Math.abs(a.now - a.base)
    );
  }
}
