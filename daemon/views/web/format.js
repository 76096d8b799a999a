// Numbers, colours and elements. Text from a profile only ever becomes a text node.
"use strict";

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page lacks #${id}`);
  return found;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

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
 */
function formatValue(value, unit) {
  const step = UNITS.get(unit)?.find(([size]) => Math.abs(value) >= size);
  if (!step) return value.toLocaleString("en-US");
  const scaled = value / step[0];
  const size = Math.abs(scaled);
  return `${scaled.toFixed(step[0] === 1 || size >= 100 ? 0 : size >= 10 ? 1 : 2)} ${step[1]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
function formatShare(part, whole) {
  if (!whole) return "–";
  const percent = (100 * part) / whole;
  return `${percent.toFixed(percent && Math.abs(percent) < 0.1 ? 2 : 1)}%`;
}

/**
 * @param {number} change
 * @param {string} text its own, as formatted
 */
function signed(change, text) {
  return change > 0 && text !== "–" ? `+${text}` : text;
}

function isDark() {
  return document.documentElement.dataset.theme === "dark";
}

/** @param {string} name of a variable in the style sheet */
function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name);
}

/** @type {Map<string, {label: string, hue: number, saturation: number}>} */
const KINDS = new Map([
  ["process", { label: "Process", hue: 218, saturation: 16 }],
  ["native", { label: "Native", hue: 34, saturation: 92 }],
  ["kernel", { label: "Kernel", hue: 222, saturation: 78 }],
  ["go", { label: "Go", hue: 186, saturation: 62 }],
  ["rust", { label: "Rust", hue: 12, saturation: 66 }],
  ["python", { label: "Python", hue: 136, saturation: 46 }],
  ["ruby", { label: "Ruby", hue: 344, saturation: 76 }],
  ["java", { label: "Java", hue: 104, saturation: 58 }],
  ["javascript", { label: "JavaScript", hue: 54, saturation: 84 }],
  ["php", { label: "PHP", hue: 252, saturation: 56 }],
  ["jit", { label: "Generated code", hue: 72, saturation: 52 }],
  ["gap", { label: "Missing", hue: 288, saturation: 44 }],
]);

/**
 * The shade comes from the name, so neighbours differ and a function looks the same everywhere.
 * @param {string} kind
 * @param {string} name
 */
function kindColour(kind, name) {
  const { hue, saturation } = KINDS.get(kind) ?? { hue: 0, saturation: 0 };
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = Math.imul(hash ^ name.charCodeAt(i), 0x01000193);
  const turn = name ? ((hash >>> 8) % 19) - 9 : 0;
  const shade = name ? ((hash >>> 20) % 9) - 4 : 0;
  return isDark()
    ? `hsl(${hue + turn} ${saturation * 0.66}% ${34 + shade}%)`
    : `hsl(${hue + turn} ${saturation}% ${75 + shade}%)`;
}

/**
 * Red for more and blue for less, the stronger the larger the change is beside the frame itself.
 * @param {number} now
 * @param {number} base
 */
function changeColour(now, base) {
  const change = (now - base) / (Math.max(now, base) || 1);
  const strength = Math.abs(change) ** 0.8;
  const hue = change > 0 ? 4 : 214;
  return isDark()
    ? `hsl(${hue} ${strength * 68}% ${26 + strength * 18}%)`
    : `hsl(${hue} ${Math.min(strength * 160, 90)}% ${90 - strength * 24}%)`;
}

/**
 * Sizes a canvas in CSS pixels, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function canvasPrepare(canvas, width, height) {
  const ratio = window.devicePixelRatio;
  const pen = canvas.getContext("2d");
  if (!pen) throw new Error("this browser cannot draw");
  canvas.width = Math.round(width * ratio);
  canvas.height = Math.round(height * ratio);
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  pen.scale(ratio, ratio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

/**
 * Shows lines beside the pointer, or with none hides them.
 * @param {MouseEvent} event
 * @param {HTMLElement[]} lines
 */
function tooltipShow(event, lines) {
  const tooltip = byId("tooltip", HTMLElement);
  tooltip.hidden = !lines.length;
  tooltip.replaceChildren(...lines);
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const below = event.clientY + 18;
  const top = below + height > window.innerHeight ? event.clientY - height - 10 : below;
  tooltip.style.left = `${Math.max(Math.min(event.clientX + 12, window.innerWidth - width - 8), 0)}px`;
  tooltip.style.top = `${Math.max(top, 0)}px`;
}
