// One kind of profile by service over time, and the ranges that are chosen on it. Times are milliseconds since 1970.
"use strict";

/**
 * @typedef {object} ChartData
 * @property {KindData[]} kinds those in the whole history
 * @property {string} kind
 * @property {number} since
 * @property {number} until
 * @property {number[]} covered for each of equal steps, the microseconds that windows cover
 * @property {{name: string | null, values: number[]}[]} services microseconds, or a heap's mean
 *   bytes in use; null is the rest
 * @property {{step: number, service: string}[]} kills where the OOM killer has struck
 */

/** @type {Map<string, {label: string, unit: string}>} */
const CHART_KINDS = new Map([
  ["cpu", { label: "CPU", unit: "core" }],
  ["wall", { label: "Wall", unit: "thread" }],
  ["heap", { label: "Heap", unit: "bytes" }],
  ["memory", { label: "Memory", unit: "bytes" }],
]);

/** The kinds whose values are levels, in bytes. */
const LEVEL_KINDS = new Set(["heap", "memory"]);

const SERVICE_COLOURS = [
  "#f0923b",
  "#4c8be0",
  "#4fb477",
  "#d95c6a",
  "#9a77d6",
  "#35b5c1",
  "#d9b93a",
  "#d67fc0",
  "#9c7a5b",
];
const REST_COLOUR = "#9aa4b5";
const AXIS_WIDTH = 76;
const AXIS_HEIGHT = 20;
const CHART_TOP = 8;
const SHORTEST_DRAG = 3;
const KILL_MARK = 5;
const DAY = 86400e3;
const TICK_SECONDS = [
  1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400, 172800,
  604800,
];

/** @param {TimeRange} range */
function formatRange({ since, until }) {
  const [first, last] = [timeParts(since), timeParts(until)];
  const zone = new Intl.DateTimeFormat("en-US", { timeZoneName: "short" })
    .formatToParts(until)
    .find(({ type }) => type === "timeZoneName");
  return `${first.join(" ")} to ${first[0] === last[0] ? last[1] : last.join(" ")} ${zone?.value ?? ""}`;
}

class Chart {
  /** @param {(what: "range" | "base", range: TimeRange, isKey: boolean) => void} onChoose */
  constructor(onChoose) {
    this.onChoose = onChoose;
    this.canvas = byId("chart", HTMLCanvasElement);
    this.pane = byId("chart-pane", HTMLElement);
    /** @type {ChartData | null} */
    this.data = null;
    /** @type {{range: TimeRange | null, base: TimeRange | null}} */
    this.chosen = { range: null, base: null };
    /** @type {{x: number, what: "range" | "base"} | null} */
    this.drag = null;

    new ResizeObserver(() => this.draw()).observe(this.pane);
    document.addEventListener("themechange", () => this.draw());
    this.canvas.addEventListener("pointerdown", (event) => {
      if (event.button || !this.data) return;
      this.canvas.setPointerCapture(event.pointerId);
      this.drag = { x: event.offsetX, what: event.shiftKey ? "base" : "range" };
    });
    this.canvas.addEventListener("pointermove", (event) => {
      this.dragTo(event.offsetX);
      tooltipShow(event, this.drag ? [] : this.describe(event.offsetX));
    });
    this.canvas.addEventListener("pointerup", (event) => {
      if (!this.drag) return;
      const { what } = this.drag;
      this.dragTo(event.offsetX);
      this.drag = null;
      const range = this.chosen[what];
      if (range) this.onChoose(what, range, false);
    });
    this.canvas.addEventListener("pointercancel", () => {
      this.drag = null;
    });
    this.canvas.addEventListener("pointerleave", (event) => tooltipShow(event, []));
    this.canvas.addEventListener("keydown", (event) => this.press(event));
  }

  /** @param {{name: string | null}} service @param {number} row */
  static colour(service, row) {
    return service.name === null ? REST_COLOUR : SERVICE_COLOURS[row];
  }

  /** @param {ChartData | null} data */
  show(data) {
    this.data = data;
    this.draw();
  }

  /**
   * The cores, threads or bytes of a service in one step.
   * @param {ChartData} data
   * @param {{values: number[]}} service
   * @param {number} step
   */
  static level({ kind, covered }, { values }, step) {
    return LEVEL_KINDS.has(kind) ? values[step] : covered[step] && values[step] / covered[step];
  }

  /**
   * @param {ChartData} data
   * @param {number} level
   * @param {boolean} isTick
   */
  static format({ kind }, level, isTick) {
    const unit = CHART_KINDS.get(kind)?.unit ?? "";
    if (unit === "bytes") return formatValue(level, unit).replace(isTick ? /\.0+ / : " ", " ");
    const text = isTick ? String(Number(level.toPrecision(3))) : level.toFixed(2);
    return `${text} ${unit}${text === "1" ? "" : "s"}`;
  }

  get plotWidth() {
    return Math.max(this.pane.clientWidth - AXIS_WIDTH, 1);
  }

  /** @param {ChartData} data @param {number} time */
  xOf(data, time) {
    return AXIS_WIDTH + ((time - data.since) / (data.until - data.since || 1)) * this.plotWidth;
  }

  /** The middle of a step. @param {ChartData} data @param {number} step */
  xOfStep(data, step) {
    return AXIS_WIDTH + ((step + 0.5) / data.covered.length) * this.plotWidth;
  }

  /** From 0 to 1. @param {number} x */
  placeOf(x) {
    return Math.min(Math.max((x - AXIS_WIDTH) / this.plotWidth, 0), 1);
  }

  /** Whether the range is known to have no window. @param {TimeRange} range */
  isEmpty({ since, until }) {
    const { data } = this;
    if (!data || since < data.since || until > data.until) return false;
    const step = (data.until - data.since) / data.covered.length;
    return !data.covered
      .slice(Math.floor((since - data.since) / step), Math.ceil((until - data.since) / step))
      .some(Boolean);
  }

  /** A click takes a sliver around the pointer. @param {number} x */
  dragTo(x) {
    const { data, drag } = this;
    if (!data || !drag) return;
    const spare = Math.abs(x - drag.x) < SHORTEST_DRAG ? SHORTEST_DRAG : 0;
    const [since, until] = [Math.min(x, drag.x) - spare, Math.max(x, drag.x) + spare].map((end) =>
      Math.round(data.since + this.placeOf(end) * (data.until - data.since)),
    );
    if (until > since) this.chosen[drag.what] = { since, until };
    this.draw();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { data } = this;
    const { range } = this.chosen;
    const way = Number(event.key === "ArrowRight") - Number(event.key === "ArrowLeft");
    if (!data || !range || !way || event.altKey || event.ctrlKey || event.metaKey) return;
    const step = Math.ceil((data.until - data.since) / 50);
    const lowest = event.shiftKey
      ? Math.min(range.since + step - range.until, 0)
      : data.since - range.since;
    const by = Math.max(Math.min(way * step, data.until - range.until), lowest);
    this.chosen.range = { since: range.since + (event.shiftKey ? 0 : by), until: range.until + by };
    event.preventDefault();
    this.onChoose("range", this.chosen.range, true);
  }

  /** @param {number} x */
  describe(x) {
    const { data } = this;
    if (!data || x < AXIS_WIDTH) return [];
    const step = Math.min(
      Math.floor(this.placeOf(x) * data.covered.length),
      data.covered.length - 1,
    );
    const time = element(
      "p",
      "first",
      timeParts(data.since + this.placeOf(x) * (data.until - data.since)).join(" "),
    );
    if (!data.covered[step]) return [time, element("p", "faint", "Nothing was recorded")];
    const lines = data.services
      .map((service, row) => ({ service, row, level: Chart.level(data, service, step) }))
      .filter(({ level }) => level)
      .sort((a, b) => b.level - a.level)
      .map(({ service, row, level }) =>
        element(
          "p",
          "",
          swatch(Chart.colour(service, row)),
          `${Chart.format(data, level, false)} · ${service.name ?? "the rest"}`,
        ),
      );
    const kills = data.kills
      .filter((kill) => Math.abs(this.xOfStep(data, kill.step) - x) <= KILL_MARK)
      .map(({ service }) => `OOM kill · ${service}`);
    return [time, ...[...new Set(kills)].map((text) => element("p", "more", text)), ...lines];
  }

  /**
   * Returns the pixels for each core, thread or byte.
   * @param {CanvasRenderingContext2D} pen
   * @param {ChartData} data
   * @param {number} bottom
   */
  drawAxes(pen, data, bottom) {
    const peak = Math.max(
      LEVEL_KINDS.has(data.kind) ? 1024 : 0.01,
      ...data.covered.map((_, step) =>
        data.services.reduce((sum, service) => sum + Chart.level(data, service, step), 0),
      ),
    );
    const power = 10 ** Math.floor(Math.log10(peak / 4));
    const unit = LEVEL_KINDS.has(data.kind)
      ? 2 ** Math.ceil(Math.log2(peak / 4))
      : power * ([1, 2, 5].find((factor) => 4 * factor * power >= peak) ?? 10);
    const scale = (bottom - CHART_TOP) / Math.max(peak, unit * Math.round(peak / unit));
    pen.textAlign = "right";
    for (let line = 0; line * unit * scale <= bottom - CHART_TOP + 0.5; line++) {
      const y = Math.round(bottom - line * unit * scale);
      pen.fillStyle = themeColour("--line");
      pen.fillRect(AXIS_WIDTH, y, this.plotWidth, 1);
      pen.fillStyle = themeColour("--faint");
      pen.fillText(
        line ? Chart.format(data, line * unit, true) : "0",
        AXIS_WIDTH - 6,
        y,
        AXIS_WIDTH - 6,
      );
    }
    const closest = ((data.until - data.since) * 90) / this.plotWidth;
    const tick =
      1000 *
      (TICK_SECONDS.find((seconds) => seconds * 1000 >= closest) ??
        Math.ceil(closest / DAY) * 86400);
    const zone = new Date(data.until).getTimezoneOffset() * 60e3;
    pen.textAlign = "center";
    for (
      let time = Math.ceil((data.since - zone) / tick) * tick + zone;
      time < data.until;
      time += tick
    ) {
      const [date, clock] = timeParts(time);
      const label =
        clock === "00:00:00" || tick >= DAY ? date : clock.slice(0, tick < 60e3 ? 8 : 5);
      const x = Math.round(this.xOf(data, time));
      pen.fillRect(x, bottom, 1, 4);
      if (x < this.pane.clientWidth - 30) pen.fillText(label, x, bottom + AXIS_HEIGHT / 2 + 3);
    }
    return scale;
  }

  draw() {
    const { data } = this;
    const pen = canvasPrepare(this.canvas, this.pane.clientWidth, this.pane.clientHeight);
    const bottom = this.pane.clientHeight - AXIS_HEIGHT;
    if (!data || data.until <= data.since) return;
    const scale = this.drawAxes(pen, data, bottom);
    const width = this.plotWidth / data.covered.length;
    const heights = data.covered.map(() => 0);
    data.services.forEach((service, row) => {
      pen.fillStyle = Chart.colour(service, row);
      pen.beginPath();
      data.covered.forEach((_, step) => {
        const height = Chart.level(data, service, step) * scale;
        const [left, right] = [step, step + 1].map((edge) => Math.round(AXIS_WIDTH + edge * width));
        heights[step] += height;
        pen.rect(left, bottom - heights[step], right - left, height);
      });
      pen.fill();
    });
    this.drawRange(pen, data, this.chosen.base, "--less", "base");
    this.drawRange(pen, data, this.chosen.range, "--text", "");
    pen.fillStyle = themeColour("--more");
    for (const { step } of data.kills) {
      const x = Math.round(this.xOfStep(data, step));
      pen.fillRect(x - 1, 0, 2, bottom);
      pen.beginPath();
      pen.moveTo(x - KILL_MARK, 0);
      pen.lineTo(x + KILL_MARK, 0);
      pen.lineTo(x, 2 * KILL_MARK);
      pen.fill();
    }
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {ChartData} data
   * @param {TimeRange | null} range
   * @param {string} colour
   * @param {string} label
   */
  drawRange(pen, data, range, colour, label) {
    if (!range || range.until < data.since || range.since > data.until) return;
    const left = Math.round(this.xOf(data, Math.max(range.since, data.since)));
    const width = Math.max(
      Math.round(this.xOf(data, Math.min(range.until, data.until))) - left - 1,
      1,
    );
    const height = this.pane.clientHeight - AXIS_HEIGHT;
    pen.fillStyle = pen.strokeStyle = themeColour(colour);
    pen.globalAlpha = 0.12;
    pen.fillRect(left, 0, width, height);
    pen.globalAlpha = 1;
    pen.strokeRect(left + 0.5, 0.5, width, height);
    pen.textAlign = "left";
    pen.fillText(label, left + 4, 9);
  }
}
