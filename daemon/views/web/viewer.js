// Shows one profile as the address says: in the controls, the graph and the tables.
"use strict";

/**
 * A model with the values of one sample type and one selection.
 * @typedef {object} Weighed
 * @property {Model} model
 * @property {Weights} nodes
 * @property {Weights} functions
 * @property {Figures} figures
 */

class Viewer {
  constructor() {
    /** @type {ProfileData | null} */
    this.data = null;
    /** @type {Model | null} */
    this.model = null;
    /** @type {Weighed | null} */
    this.weighed = null;
    /** @type {Uint8Array | null} by function */
    this.matches = null;
    /** @type {{narrowing: string, causes: CausesData | null} | null} from the daemon */
    this.narrowCauses = null;
    /** @type {Map<string, string>} by step of update(), what it last read from the address */
    this.seen = new Map();
    /** @type {Map<string, string>} by who has something to say */
    this.notes = new Map();
    this.search = byId("search", HTMLInputElement);
    this.type = byId("type", HTMLSelectElement);
    this.filters = new FilterBar();
    this.graph = new Graph(this);
    this.table = new FunctionTable();
    this.calls = new CallsPanel();

    LEVELS.forEach(({ id }, level) => {
      const list = byId(id, HTMLSelectElement);
      list.addEventListener("change", () => selectionChoose(level, JSON.parse(list.value)));
    });
    this.type.addEventListener("change", () => address.set({ "sample-type": this.type.value }));
    this.search.addEventListener("input", () =>
      address.set({ search: this.search.value }, "search"),
    );
    this.search.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.graph.pointAtNextMatch();
    });
    byId("reset", HTMLElement).addEventListener("click", () => address.set({ zoom: null }));
    address.toggle("invert", { zoom: null });
    byId("show-table", HTMLElement).addEventListener("click", () =>
      address.set({ "no-table": !address.has("no-table") }),
    );
    byId("show-calls", HTMLElement).addEventListener("click", () => {
      const fn = this.model?.functions[this.graph.cursor?.fn ?? ROOT_FUNCTION];
      if (fn && isCode(fn)) address.set({ function: functionLabel(fn), "no-table": null });
    });
    const dark = window.matchMedia("(prefers-color-scheme: dark)");
    dark.addEventListener("change", () => this.setTheme(dark.matches));
    byId("theme", HTMLElement).addEventListener("click", () => this.setTheme(!isDark()));
    document.addEventListener("keydown", (event) => this.press(event));
    address.listeners.push(() => this.update());
    this.setTheme(dark.matches);
  }

  /**
   * @param {string} source each has one note, which this replaces
   * @param {string} text
   */
  note(source, text) {
    const note = byId("note", HTMLElement);
    this.notes.set(source, text);
    note.textContent = [...this.notes.values()].filter(Boolean).join(" ");
    note.hidden = !note.textContent;
  }

  /** @param {boolean} wantsDark */
  setTheme(wantsDark) {
    document.documentElement.dataset.theme = wantsDark ? "dark" : "light";
    byId("theme", HTMLElement).textContent = wantsDark ? "Light" : "Dark";
    this.seen.delete("weights");
    this.update();
    document.dispatchEvent(new Event("themechange"));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { target, key } = event;
    const isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
    const button = new Map([
      ["c", "show-calls"],
      ["d", "theme"],
      ["f", "show-filters"],
      ["i", "invert"],
      ["t", "show-table"],
    ]).get(key);
    if (event.ctrlKey || event.altKey || event.metaKey) return;
    if (key === "Escape" && (!isTyping || target === this.search))
      address.set({ [["search", "function"].find((own) => address.has(own)) ?? "zoom"]: null });
    else if (isTyping) return;
    else if (key === "/") this.search.select();
    else if (key === "n") this.graph.pointAtNextMatch();
    else if (button) byId(button, HTMLElement).click();
    else return;
    event.preventDefault();
  }

  /** @param {ProfileData | null} data */
  load(data) {
    if (data === this.data) return;
    this.data = data;
    this.narrowCauses = null;
    this.seen.clear();
    this.update();
  }

  /** @param {string} title */
  static entitle(title) {
    byId("title", HTMLElement).textContent = title;
    document.title = title ? `${title} · lsprofd` : "lsprofd";
  }

  get typeIndex() {
    const found = this.data?.types.findIndex(({ name }) => name === address.get("sample-type"));
    return found === undefined || found < 0 ? (this.data?.shown ?? 0) : found;
  }

  /** The selection, the filters and the sample type, as the daemon takes them. */
  get narrowing() {
    const { query } = this.filters.read();
    for (const term of selectionTerms()) query.append("select", term);
    if (this.data && this.typeIndex !== this.data.shown)
      query.set("sample-type", this.data.types[this.typeIndex].name);
    return query;
  }

  /**
   * Whether these keys of the address have changed since a step last asked.
   * @param {string} step
   * @param {string[]} keys
   */
  hasChanged(step, keys) {
    const [before, now] = [this.seen.get(step), String(address.pick(keys))];
    this.seen.set(step, now);
    return before !== now;
  }

  /** Each step is done again only if the address or an earlier step has changed what it reads. */
  update() {
    const isShaped = this.hasChanged("shape", [...FILTER_KEYS, "no-interpreter", "by"]);
    const isWeighed = this.hasChanged("weights", ["select", "sample-type"]) || isShaped;
    const isPlanted = this.hasChanged("tree", ["invert"]) || isWeighed;
    const isSearched = this.hasChanged("search", ["search"]) || isWeighed;
    const isChosen = this.hasChanged("function", ["function"]);
    byId("table-pane", HTMLElement).hidden = address.has("no-table");
    byId("show-table", HTMLElement).setAttribute("aria-pressed", String(!address.has("no-table")));
    if (isShaped) this.shape();
    if (isWeighed) this.weigh();
    const { model, weighed } = this;
    if (isSearched) {
      const text = address.get("search");
      if (this.search.value !== text) this.search.value = text;
      this.matches = model && text ? model.search(text) : null;
    }
    if (this.hasChanged("table", ["sort", "reverse"]) || isSearched)
      this.table.show(weighed, this.matches);
    if (isChosen || isWeighed) this.calls.show(weighed, address.get("function"));
    if (isChosen) byId("table-pane", HTMLElement).scrollTop = 0;
    if (isChosen || isSearched) this.highlight();
    if (isPlanted)
      this.graph.show(weighed && new Tree(weighed.model, weighed.nodes, address.has("invert")));
    if (this.hasChanged("zoom", ["zoom"]) || isPlanted) {
      this.graph.zoom(this.graph.tree?.frameAt(address.get("zoom")) ?? null, !isPlanted);
      this.showZoom();
    }
  }

  shape() {
    const { data } = this;
    const { filter, errors } = this.filters.read();
    const known = data ? labelKeys(data) : filter.keys;
    // A daemon is asked for a label that the data lacks, and says itself if there is none.
    if (!this.filters.moreKeys.length)
      for (const key of filter.keys.filter((own) => !known.includes(own)))
        errors.push(`There is no label ${key} to group by.`);
    this.filters.show(data, filter);
    filter.keys = filter.keys.filter((key) => known.includes(key));
    this.model = data && new Model(data, shapeMake(data, filter));
    this.note("filters", errors.join(" "));
  }

  weigh() {
    const { model, typeIndex: type } = this;
    const types = model?.data.types ?? [];
    this.type.replaceChildren(...types.map(({ name }) => new Option(name, name)));
    this.type.selectedIndex = type;
    this.type.hidden = types.length < 2;
    this.weighed = null;
    const errors = selectionErrors();
    const wanted = address.get("sample-type");
    if (model && wanted && wanted !== types[type].name)
      errors.push(`There is no sample type ${wanted}, so this is ${types[type].name}.`);
    this.note("selection", errors.join(" "));
    if (!model) {
      selectionApply([], new Float64Array(), () => "");
      this.note("samples", "");
    } else {
      const plain = new Figures(types[type], 0, false, 1);
      const { isChosen, missing } = selectionApply(
        model.data.threads,
        model.weighThreads(type),
        (part, whole) => plain.share(part, whole),
      );
      const nodes = model.weighNodes(type, isChosen);
      const { now, base } = amountAt(nodes.total, 0);
      const before = model.sum(type, isChosen);
      const isDifference = model.isDifference[type];
      const scale =
        model.data.normalizes && before.now && before.base ? before.now / before.base : 1;
      const figures = new Figures(types[type], isDifference ? base : now, isDifference, scale);
      this.weighed = { model, nodes, functions: model.weighFunctions(nodes), figures };
      let note = sentence(model.data.note);
      if (missing) note = `The ${missing} has no samples here. Choose another, or all.`;
      else if (!before.now && !before.base) note = "There are no samples to show.";
      else if (!now && !base) note = "The filters leave no sample.";
      this.note("samples", note);
    }
    groupsShow(this.weighed, this.filters.read().filter.keys);
    this.explainColours();
    this.summarize();
    killsShow(this.data?.kills);
    this.showCauses();
  }

  showCauses() {
    const { model, narrowCauses } = this;
    const narrowing = String(this.narrowing);
    if (narrowCauses?.narrowing === narrowing) causesShow(model, narrowCauses.causes, true);
    else
      causesShow(
        model,
        this.weighed?.figures.isDifference ? (this.data?.causes ?? null) : null,
        !narrowing,
      );
  }

  /** Marks what the search matches, or else the chosen function. */
  highlight() {
    const { weighed } = this;
    let { matches } = this;
    let text = "";
    const chosen =
      weighed && address.has("function")
        ? weighed.model.functionNamed(address.get("function"))
        : -1;
    if (weighed && !matches && chosen >= 0) {
      matches = new Uint8Array(weighed.model.functions.length);
      matches[chosen] = 1;
    }
    if (weighed && matches) {
      const { model, nodes, figures } = weighed;
      const { now, base } = model.weighMatches(matches, nodes);
      text = `${figures.share(now, nodes.total.now[0])} matched`;
      if (figures.isDifference) text += `, ${figures.share(base, nodes.total.base[0])} in the base`;
    }
    byId("matched", HTMLElement).textContent = text;
    this.graph.matches = matches;
    if (this.graph.tree?.model === this.model) this.graph.draw();
  }

  summarize() {
    const parts = [];
    if (this.weighed) {
      const { model, nodes, figures } = this.weighed;
      const { types, duration, baseTitle, resident } = model.data;
      const { name, unit } = types[this.typeIndex];
      const total = amountAt(nodes.total, 0);
      const load = name.startsWith("cpu") ? "cores" : name.startsWith("wall") ? "threads" : "";
      parts.push(
        `Total ${name}: ${figures.isDifference ? figures.describe(total) : figures.value(total.now)}`,
      );
      if (baseTitle) parts.push(`Base: ${baseTitle}`);
      else if (duration && unit === "nanoseconds" && load && !figures.isDifference)
        parts.push(
          `${(total.now / duration).toFixed(2)} ${load} for ${formatValue(duration, unit)}`,
        );
      if (resident) parts.push(name === "resident" ? resident : `In all, ${resident}`);
    }
    byId("summary", HTMLElement).textContent = parts.join(" · ");
  }

  explainColours() {
    const present = new Set(this.model?.functions.map((fn) => fn[1]));
    const entries = this.weighed?.figures.isDifference
      ? [
          [changeColour(0, 1), "Less than in the base"],
          [changeColour(1, 1), `The same, or within noise (${NOISE_MARK})`],
          [changeColour(1, 0), "More"],
        ]
      : [...KINDS]
          .filter(([kind]) => present.has(kind))
          .map(([kind, { label }]) => [kindColour(kind, ""), label]);
    byId("legend", HTMLElement).replaceChildren(
      ...entries.map(([colour, label]) => element("li", "", swatch(colour), label)),
    );
  }

  get figures() {
    return this.weighed?.figures ?? null;
  }

  /** @param {Frame} frame */
  describe(frame) {
    const { figures } = this;
    const fn = this.model?.functions[frame.fn] ?? ROOT_DATA;
    const self = this.graph.tree?.selfOf(frame);
    const where = isCode(fn) ? fn.slice(2, 4).filter(Boolean).join(" · ") : "";
    if (!figures) return [];
    return [
      element("p", "first", functionLabel(fn)),
      element("p", "", `Total: ${figures.describe(frame)}`),
      ...(self && (self.now || self.base)
        ? [element("p", "", `Self: ${figures.describe(self)}`)]
        : []),
      ...(where ? [element("p", "faint", where)] : []),
    ];
  }

  /** @param {Frame | null} frame */
  onPoint(frame) {
    const lines = frame ? this.describe(frame) : [];
    byId("details", HTMLElement).textContent = lines.map((line) => line.textContent).join("  ·  ");
    byId("show-calls", HTMLElement).hidden = !isCode(
      this.model?.functions[frame?.fn ?? ROOT_FUNCTION] ?? ROOT_DATA,
    );
  }

  showZoom() {
    byId("reset", HTMLButtonElement).disabled = !this.graph.focus?.parent;
    this.onPoint(this.graph.cursor);
  }

  /** @param {Frame} frame */
  onZoom(frame) {
    const zoom = this.graph.tree?.pathOf(frame) ?? "";
    // Two siblings may have the same path, so this frame is not looked up by it.
    this.seen.set("zoom", zoom && `zoom=${zoom}`);
    this.graph.zoom(frame, true);
    this.showZoom();
    address.set({ zoom });
  }
}

const viewer = new Viewer();
