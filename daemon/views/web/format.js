// Colours and elements. Text from a profile only ever becomes a text node.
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

/** In the browser's time zone: the date, and the time of day. @param {number} time */
function timeParts(time) {
  const text = new Date(time - new Date(time).getTimezoneOffset() * 60e3).toISOString();
  return [text.slice(0, 10), text.slice(11, 19)];
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

/**
 * @param {HTMLSelectElement} list
 * @param {string[][]} options each is a value and a label
 * @param {string[]} chosen an option too, which is added if the others lack its value
 */
function listFill(list, options, chosen) {
  const all = options.some(([value]) => value === chosen[0]) ? options : [...options, chosen];
  list.replaceChildren(...all.map(([value, label]) => new Option(label, value)));
  list.value = chosen[0];
}

/** Makes one of lsprofd's messages into a sentence. @param {string} message */
function sentence(message) {
  const text = message.trim().replace(/^(?!lsprofd)./, (letter) => letter.toUpperCase());
  return text && `${text}.`;
}

/** @param {string} text */
function hashOf(text) {
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  return hash >>> 0;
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
  ["label", { label: "Label", hue: 170, saturation: 22 }],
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
  ["dotnet", { label: ".NET", hue: 276, saturation: 70 }],
  ["perl", { label: "Perl", hue: 199, saturation: 50 }],
  ["erlang", { label: "Erlang", hue: 320, saturation: 60 }],
  ["lua", { label: "Lua", hue: 160, saturation: 52 }],
  ["jit", { label: "Generated code", hue: 72, saturation: 52 }],
  ["gap", { label: "Missing", hue: 288, saturation: 44 }],
]);

const LANGUAGES = [...KINDS.keys()].filter((kind) => !["label", "process", "gap"].includes(kind));

/**
 * The shade comes from the name, so neighbours differ and a function looks the same everywhere.
 * @param {string} kind
 * @param {string} name
 */
function kindColour(kind, name) {
  const { hue, saturation } = KINDS.get(kind) ?? { hue: 0, saturation: 0 };
  const hash = hashOf(name);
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
