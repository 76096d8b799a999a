// The filters of lsprofd report: their controls, and what the address says of them.
"use strict";

const PATTERN_KEYS = ["focus", "ignore", "hide", "show"];
const FILTER_KEYS = [...PATTERN_KEYS, "language", "no-kernel"];

const POSIX_CLASSES = new Map([
  ["alnum", "0-9A-Za-z"],
  ["alpha", "A-Za-z"],
  ["blank", " \\t"],
  ["cntrl", "\\0-\\x1f\\x7f"],
  ["digit", "0-9"],
  ["graph", "!-~"],
  ["lower", "a-z"],
  ["print", " -~"],
  ["punct", "!-/:-@\\[-`{-~"],
  ["space", "\\s"],
  ["upper", "A-Z"],
  ["xdigit", "0-9A-Fa-f"],
]);
const GNU_ANCHORS = new Map([
  ["<", "\\b(?=\\w)"],
  [">", "\\b(?<=\\w)"],
  ["`", "^"],
  ["'", "$"],
]);
const PATTERN_TOKEN = /\\.|\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|[*+?]+|\(\??|\)|\{,/gs;
const PATTERN_ADVICE = "give a POSIX extended regular expression, such as nginx|php.*";

/** @param {string} token a backslash and a character */
function escapeTranslate(token) {
  if (/[dD]/.test(token)) throw new RangeError("write [0-9] for a digit");
  if (/[1-9]/.test(token)) throw new RangeError("leave out the back-reference");
  return GNU_ANCHORS.get(token[1]) ?? (/[^\WwWsSbB]/.test(token) ? token[1] : token);
}

/** @param {string} token a list in brackets */
function listTranslate(token) {
  const inside = token.slice(1, -1).replace(/\[:(\w+):\]|[\\[\]]/g, (found, name) => {
    if (name && !POSIX_CLASSES.has(name)) throw new RangeError(PATTERN_ADVICE);
    return POSIX_CLASSES.get(name) ?? `\\${found}`;
  });
  if (/^\^?$/.test(inside)) throw new RangeError(PATTERN_ADVICE);
  return `[${inside}]`;
}

/**
 * Reads a pattern as base/pattern.c does. Gives what to write instead if it is wrong.
 * @param {string} text
 */
function patternCompile(text) {
  const isCaseless = text.startsWith("(?i)");
  let depth = 0;
  /** @param {string} token */
  const translate = (token) => {
    if (token === "(?") throw new RangeError(PATTERN_ADVICE);
    if (token === ")" && !depth) return "\\)";
    depth += Number(token === "(") - Number(token === ")");
    if (token === "{,") return "{0,";
    if (token[0] === "\\") return escapeTranslate(token);
    if (token[0] === "[") return listTranslate(token);
    // POSIX repeats a repetition, as in libstdc++.
    return new Set(token).size > 1 ? "*" : token[0];
  };
  try {
    const source = text.slice(isCaseless ? 4 : 0).replace(PATTERN_TOKEN, translate);
    return new RegExp(source, isCaseless ? "is" : "s");
  } catch (error) {
    return error instanceof RangeError ? error.message : PATTERN_ADVICE;
  }
}

/** A pattern for exactly this name. @param {string} name */
function patternOf(name) {
  return `^${name.replace(/[\\^$.*+?()[{|]/g, "\\$&")}$`;
}

/**
 * @typedef {object} Filter
 * @property {(RegExp | null)[]} patterns in the order of PATTERN_KEYS
 * @property {Set<string>} languages the kinds to keep; with none, all are kept
 * @property {boolean} dropsKernel
 * @property {boolean} hidesInterpreter
 * @property {string[]} keys the labels to group by
 */

class FilterBar {
  constructor() {
    this.bar = byId("filters", HTMLElement);
    this.opener = byId("show-filters", HTMLElement);
    this.language = byId("language", HTMLSelectElement);
    this.by = byId("by", HTMLSelectElement);
    /** @type {string[]} what a saved page groups by unless the address says otherwise */
    this.usualKeys = [];
    /** @type {string[]} labels to offer even if the data lacks them, since the daemon can be asked */
    this.moreKeys = [];
    this.count = 0;
    for (const key of [...PATTERN_KEYS, "language"])
      byId(key, HTMLElement).addEventListener("change", ({ target }) => {
        if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement)
          address.set({ [key]: target.value });
      });
    this.by.addEventListener("change", () => address.set(this.grouping(JSON.parse(this.by.value))));
    address.toggle("no-kernel");
    address.toggle("no-interpreter");
    this.opener.addEventListener("click", () => this.open(Boolean(this.bar.hidden)));
    byId("clear", HTMLElement).addEventListener("click", () =>
      address.set({
        ...Object.fromEntries(FILTER_KEYS.map((key) => [key, null])),
        ...this.grouping([]),
      }),
    );
  }

  /** @param {string[]} keys */
  grouping(keys) {
    return { by: keys.length ? keys : this.usualKeys.length > 0, zoom: null };
  }

  /** @param {boolean} isOpen */
  open(isOpen) {
    this.bar.hidden = !isOpen;
    this.opener.setAttribute("aria-expanded", String(isOpen));
  }

  /** The address's filters, without those that are wrong, and what is wrong with those. */
  read() {
    /** @type {string[]} */
    const errors = [];
    const query = new URLSearchParams();
    /** @type {(key: string, why: string) => void} */
    const refuse = (key, why) => errors.push(`The filter ${key} is not applied: ${why}.`);
    const patterns = PATTERN_KEYS.map((key) => {
      const pattern = address.get(key) ? patternCompile(address.get(key)) : null;
      if (pattern instanceof RegExp) query.set(key, address.get(key));
      else if (pattern) refuse(key, pattern);
      return pattern instanceof RegExp ? pattern : null;
    });
    const languages = new Set();
    for (const name of address.all("language").flatMap((list) => list.toLowerCase().split(","))) {
      if (!LANGUAGES.includes(name)) refuse("language", `give one of ${LANGUAGES.join(", ")}`);
      else
        for (const kind of name === "native" ? [name, "go", "rust"] : [name]) languages.add(kind);
    }
    if (languages.size) query.set("language", [...languages].join(","));
    if (address.has("no-kernel")) query.set("no-kernel", "");
    const keys = address.has("by") ? address.all("by") : this.usualKeys;
    /** @type {Filter} */
    const filter = {
      patterns,
      languages,
      dropsKernel: address.has("no-kernel"),
      hidesInterpreter: address.has("no-interpreter"),
      keys: keys.slice(0, MAX_GROUPINGS).map((key) => (key === "service" ? "service_name" : key)),
    };
    return { filter, query, errors };
  }

  /**
   * @param {ProfileData | null} data
   * @param {Filter} filter
   */
  show(data, filter) {
    const kinds = new Set(data?.sites.map(([, kind]) => kind));
    for (const [i, key] of PATTERN_KEYS.entries()) {
      const input = byId(key, HTMLInputElement);
      // New data must not take away what is being typed.
      if (input.dataset.shown !== address.get(key)) input.value = address.get(key);
      input.dataset.shown = address.get(key);
      input.setAttribute("aria-invalid", String(Boolean(address.get(key)) && !filter.patterns[i]));
    }
    const languages = address.all("language").join(",");
    listFill(
      this.language,
      [
        ["", "All languages"],
        ...LANGUAGES.filter((kind) => kinds.has(kind)).map((kind) => [
          kind,
          KINDS.get(kind)?.label ?? kind,
        ]),
      ],
      [languages, languages],
    );
    listFill(
      this.by,
      [
        ["[]", "No grouping"],
        ...[...new Set([...(data ? labelKeys(data) : []), ...this.moreKeys])].map((key) => [
          JSON.stringify([key]),
          `By ${key}`,
        ]),
      ],
      [JSON.stringify(filter.keys), `By ${filter.keys.join(", ")}`],
    );
    byId("no-interpreter", HTMLElement).hidden = !(
      filter.hidesInterpreter ||
      (data?.sites.some((site) => site[4]) && [...kinds].some((kind) => INTERPRETED.has(kind)))
    );
    const count =
      PATTERN_KEYS.filter((key) => address.get(key)).length +
      [languages, filter.dropsKernel, filter.keys.length].filter(Boolean).length;
    if (count > this.count) this.open(true);
    this.count = count;
    this.opener.textContent = count ? `Filters (${count})` : "Filters";
    this.opener.classList.toggle("active", count > 0);
    byId("clear", HTMLButtonElement).disabled = !count;
  }
}
