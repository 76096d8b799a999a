// Ties the controls, the graph and the table to one profile.
"use strict";

class Viewer {
  constructor() {
    /** @type {Model | null} */
    this.model = null;
    /** @type {{nodes: Weights, functions: Weights} | null} */
    this.weights = null;
    this.search = byId("search", HTMLInputElement);
    this.type = byId("type", HTMLSelectElement);
    this.graph = new Graph(this);
    this.table = new FunctionTable((name) => {
      this.search.value = this.search.value === `"${name}"` ? "" : `"${name}"`;
      this.find(false);
    });

    for (const id of ["type", ...LEVELS.map((level) => level.id)])
      byId(id, HTMLElement).addEventListener("change", () => this.weigh());
    this.search.addEventListener("input", () => this.find(true));
    this.search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.graph.pointAtNextMatch();
    });
    byId("reset", HTMLElement).addEventListener("click", () =>
      this.graph.zoom(this.graph.tree?.root ?? null),
    );
    Viewer.toggle("invert", () => this.plant());
    Viewer.toggle("show-table", (isOn) => {
      byId("table-pane", HTMLElement).hidden = !isOn;
    });
    const dark = window.matchMedia("(prefers-color-scheme: dark)");
    dark.addEventListener("change", () => this.setTheme(dark.matches));
    byId("theme", HTMLElement).addEventListener("click", () => this.setTheme(!isDark()));
    document.addEventListener("keydown", (event) => this.press(event));
    this.setTheme(dark.matches);
  }

  /** @param {string} id */
  static isOn(id) {
    return byId(id, HTMLElement).getAttribute("aria-pressed") === "true";
  }

  /**
   * @param {string} id
   * @param {(isOn: boolean) => void} onChange
   */
  static toggle(id, onChange) {
    const button = byId(id, HTMLElement);
    button.addEventListener("click", () => {
      button.setAttribute("aria-pressed", String(!Viewer.isOn(id)));
      onChange(Viewer.isOn(id));
    });
  }

  /** @param {string} text */
  static note(text) {
    const note = byId("note", HTMLElement);
    note.textContent = text;
    note.hidden = !text;
  }

  /** @param {boolean} wantsDark */
  setTheme(wantsDark) {
    document.documentElement.dataset.theme = wantsDark ? "dark" : "light";
    byId("theme", HTMLElement).textContent = wantsDark ? "Light" : "Dark";
    this.graph.colours.clear();
    this.graph.draw();
    this.table.show(this.table.content);
    this.explainColours();
    document.dispatchEvent(new Event("themechange"));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const isTyping = event.target === this.search || event.target instanceof HTMLSelectElement;
    const button = new Map([
      ["i", "invert"],
      ["t", "show-table"],
      ["d", "theme"],
    ]).get(event.key);
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    if (event.key === "Escape" && this.search.value) {
      this.search.value = "";
      this.find(true);
    } else if (event.key === "Escape") byId("reset", HTMLElement).click();
    else if (isTyping) return;
    else if (event.key === "/") this.search.select();
    else if (event.key === "n") this.graph.pointAtNextMatch();
    else if (button) byId(button, HTMLElement).click();
    else return;
    event.preventDefault();
  }

  /** The type, the filters and the search stay as they were. @param {ProfileData | null} data */
  load(data) {
    const wanted = this.type.selectedOptions[0]?.text;
    const types = data?.types ?? [];
    this.model = data && new Model(data);
    this.type.replaceChildren(...types.map(({ name }, i) => new Option(name, String(i))));
    const kept = types.findIndex(({ name }) => name === wanted);
    this.type.selectedIndex = kept < 0 ? (data?.shown ?? 0) : kept;
    this.type.hidden = types.length < 2;
    byId("title", HTMLElement).textContent = data?.title ?? "";
    document.title = data?.title ? `${data.title} · lsprofd` : "lsprofd";
    this.weigh();
  }

  get unit() {
    return this.model?.data.types[this.type.selectedIndex].unit ?? "";
  }

  get isDifference() {
    return this.model?.isDifference[this.type.selectedIndex] ?? false;
  }

  /** Shares are of this: of the base in a difference. */
  get whole() {
    const total = this.weights?.nodes.total;
    return (this.isDifference ? total?.base[0] : total?.now[0]) ?? 0;
  }

  weigh() {
    const { model } = this;
    const type = this.type.selectedIndex;
    this.weights = null;
    if (model) {
      const nodes = model.weighNodes(
        type,
        filtersApply(model.data.threads, model.weighThreads(type)),
      );
      this.weights = { nodes, functions: model.weighFunctions(nodes) };
      Viewer.note(
        nodes.total.now[0] || nodes.total.base[0]
          ? model.data.note
          : "There are no samples to show.",
      );
    }
    this.explainColours();
    this.summarize();
    this.find(true);
    this.plant();
  }

  plant() {
    const { model, weights } = this;
    this.graph.show(model && weights && new Tree(model, weights.nodes, Viewer.isOn("invert")));
  }

  /** @param {boolean} narrowsTable */
  find(narrowsTable) {
    const { model, weights, unit, whole, isDifference } = this;
    const matches = model && this.search.value ? model.search(this.search.value) : null;
    let text = "";
    if (model && weights && matches) {
      const { now, base } = model.weighMatches(matches, weights.nodes);
      const total = weights.nodes.total;
      text = `${formatShare(now, total.now[0])} matched`;
      if (isDifference) text += `, ${formatShare(base, total.base[0])} in the base`;
    }
    byId("matched", HTMLElement).textContent = text;
    this.graph.matches = matches;
    this.graph.draw();
    if (narrowsTable)
      this.table.show(
        model &&
          weights && {
            data: model.data,
            weights: weights.functions,
            isDifference,
            whole,
            unit,
            matches,
          },
      );
  }

  /** @param {{now: number, base: number}} sides */
  amount({ now, base }) {
    const { unit } = this;
    if (!this.isDifference) return `${formatValue(now, unit)} (${formatShare(now, this.whole)})`;
    const change = now - base;
    const relative = base ? signed(change, formatShare(change, base)) : "new";
    const by = change ? `${signed(change, formatValue(change, unit))}, ${relative}` : "no change";
    return `${formatValue(base, unit)} → ${formatValue(now, unit)} (${by})`;
  }

  summarize() {
    const { model, weights, unit, isDifference } = this;
    const parts = [];
    if (model && weights) {
      const { types, duration, baseTitle } = model.data;
      const { name } = types[this.type.selectedIndex];
      const [now, base] = [weights.nodes.total.now[0], weights.nodes.total.base[0]];
      parts.push(
        `Total ${name}: ${isDifference ? this.amount({ now, base }) : formatValue(now, unit)}`,
      );
      if (baseTitle) parts.push(`Base: ${baseTitle}`);
      else if (duration && unit === "nanoseconds" && name.startsWith("cpu") && !isDifference)
        parts.push(`${(now / duration).toFixed(2)} cores for ${formatValue(duration, unit)}`);
      if (model.data.resident) parts.push(`In all, ${model.data.resident}`);
    }
    byId("summary", HTMLElement).textContent = parts.join(" · ");
  }

  explainColours() {
    const data = this.model?.data;
    const present = new Set(data?.functions.map((fn) => fn[1]));
    const entries = this.isDifference
      ? [
          [changeColour(0, 1), "Less than in the base"],
          [changeColour(1, 1), "The same"],
          [changeColour(1, 0), "More"],
        ]
      : [...KINDS]
          .filter(([kind]) => present.has(kind))
          .map(([kind, { label }]) => [kindColour(kind, ""), label]);
    byId("legend", HTMLElement).replaceChildren(
      ...entries.map(([colour, label]) => element("li", "", swatch(colour), label)),
    );
  }

  /** @param {Frame} frame */
  describe(frame) {
    const fn = this.model?.data.functions[frame.fn] ?? ROOT_DATA;
    const [, , modules, file] = fn;
    const self = this.graph.tree?.selfOf(frame);
    const where = [modules, file].filter(Boolean).join(" · ");
    return [
      element("p", "first", functionLabel(fn)),
      element("p", "", `Total: ${this.amount(frame)}`),
      ...(self && (self.now || self.base) ? [element("p", "", `Self: ${this.amount(self)}`)] : []),
      ...(where ? [element("p", "faint", where)] : []),
    ];
  }

  /** @param {Frame | null} frame */
  onPoint(frame) {
    const lines = frame ? this.describe(frame) : [];
    byId("details", HTMLElement).textContent = lines.map((line) => line.textContent).join("  ·  ");
  }

  onZoom() {
    byId("reset", HTMLButtonElement).disabled = !this.graph.focus?.parent;
    this.onPoint(this.graph.focus);
  }
}

const viewer = new Viewer();
