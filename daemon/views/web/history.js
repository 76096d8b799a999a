// The daemon's page: a chart of the history, and the flame graph of the range that is chosen on it.
"use strict";

/** @type {[label: string, length: number][]} */
const SPANS = [
  ["15 min", 900e3],
  ["1 h", 3600e3],
  ["6 h", 21600e3],
  ["24 h", 86400e3],
  ["All", Infinity],
];
const FIRST_RANGE = 300e3;
const EMPTY_RETRY = 3000;
const SERVICE_TERM = "service_name=";

// A held key asks only once it rests.
const ASKING_DELAY = 120;

class HistoryPage {
  constructor() {
    this.chart = new Chart(() => this.choose());
    /** @type {Map<string, AbortController>} by route */
    this.requests = new Map();
    this.timer = 0;
    this.query = new URLSearchParams();
    this.hash = "";
    this.services = byId("service", HTMLSelectElement);
    for (const { id } of LEVELS)
      byId(id, HTMLElement).addEventListener("change", () => this.remember());
    window.addEventListener("hashchange", () => location.hash === this.hash || this.start());
    this.spans = SPANS.map(([label, length]) => {
      const button = element("button", "", label);
      button.addEventListener("click", () =>
        this.plot(
          length === Infinity ? {} : { since: (this.chart.data?.newest || Date.now()) - length },
          button,
        ),
      );
      return button;
    });
    byId("header", HTMLElement).after(byId("history", HTMLElement));
    byId("spans", HTMLElement).append(...this.spans);
    byId("magnify", HTMLElement).addEventListener("click", () =>
      this.plot(this.chart.chosen.range ?? {}, null),
    );
    Viewer.toggle("normalize", () => this.choose());
    Viewer.toggle("compare", (isOn) => {
      const { chosen } = this.chart;
      const { range } = chosen;
      chosen.base =
        isOn && range
          ? { since: Math.max(2 * range.since - range.until, 1), until: range.since }
          : null;
      this.chart.draw();
      this.choose();
    });
  }

  /**
   * It leaves out credentials that the page's own address has, which fetch() refuses.
   * @param {string} route
   * @param {URLSearchParams} query
   */
  static address(route, query) {
    return new URL(`history/${route}?${query}`, location.origin + location.pathname).href;
  }

  /**
   * Gives null if a later request has taken its place, or after it has shown why it failed.
   * @param {string} route
   * @param {URLSearchParams} query
   */
  async ask(route, query) {
    const request = new AbortController();
    this.requests.get(route)?.abort();
    this.requests.set(route, request);
    try {
      const answer = await fetch(HistoryPage.address(route, query), { signal: request.signal });
      if (!answer.ok) throw new Error(await answer.text());
      return await answer.json();
    } catch (error) {
      if (!request.signal.aborted)
        this.fail(`No answer: ${error instanceof Error ? error.message : error}`);
      return null;
    }
  }

  /** @param {string} text */
  fail(text) {
    byId("main", HTMLElement).setAttribute("aria-busy", "false");
    viewer.load(null);
    Viewer.note(text);
  }

  /**
   * @param {Partial<TimeRange>} range
   * @param {HTMLElement | null} pressed
   */
  async plot(range, pressed) {
    const query = new URLSearchParams(
      Object.entries(range).map(([key, time]) => [key, String(time)]),
    );
    /** @type {ChartData | null} */
    const data = await this.ask("chart", query);
    if (!data) return;
    for (const button of this.spans)
      button.setAttribute("aria-pressed", String(button === pressed));
    this.chart.data = data;
    this.listServices(data);
    if (!data.newest) {
      this.fail("The history has no window yet. The first comes within one interval.");
      setTimeout(() => this.plot(range, pressed), EMPTY_RETRY);
    } else if (!viewer.model) {
      this.chart.chosen.range ??= {
        since: Math.max(data.newest - FIRST_RANGE, data.oldest),
        until: data.newest,
      };
      this.choose();
    }
    this.chart.draw();
  }

  /** @param {ChartData} data */
  listServices(data) {
    const list = this.services;
    const items = data.services.map((service, row) => {
      const mark = swatch(Chart.colour(service, row));
      const { name } = service;
      if (name === null) return element("li", "", mark, "the rest");
      const button = element("button", "", mark, name);
      button.addEventListener("click", () => {
        list.value = list.value === choiceKey(name, 0) ? "" : choiceKey(name, 0);
        list.dispatchEvent(new Event("change"));
      });
      return element("li", "", button);
    });
    byId("services", HTMLElement).replaceChildren(
      ...items.filter((_, row) => data.services[row].values.some(Boolean)),
    );
  }

  choose() {
    const { range, base } = this.chart.chosen;
    if (!range) return;
    const query = new URLSearchParams({ since: String(range.since), until: String(range.until) });
    if (base) {
      query.set("base-since", String(base.since));
      query.set("base-until", String(base.until));
      if (Viewer.isOn("normalize")) query.set("normalize", "");
    }
    byId("compare", HTMLElement).setAttribute("aria-pressed", String(base !== null));
    byId("normalize", HTMLElement).hidden = !base;
    byId("main", HTMLElement).setAttribute("aria-busy", "true");
    this.requests.get("stacks")?.abort();
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => this.show(range, base, query), ASKING_DELAY);
  }

  /**
   * @param {TimeRange} range
   * @param {TimeRange | null} base
   * @param {URLSearchParams} query
   */
  async show(range, base, query) {
    this.query = query;
    this.remember();
    for (const wanted of [range, base])
      if (wanted && this.chart.isEmpty(wanted))
        return this.fail(`Nothing was recorded from ${formatRange(wanted)}.`);
    /** @type {ProfileData | null} */
    const data = await this.ask("stacks", query);
    if (!data) return;
    // Whole windows are read, so they cover more or less than what was asked for.
    data.title = `${location.hostname}, ${formatRange(data.range ?? range)}`;
    if (base)
      data.baseTitle =
        formatRange(data.baseRange ?? base) + (data.normalizes ? ", normalized" : "");
    viewer.load(data);
    this.remember();
    byId("main", HTMLElement).setAttribute("aria-busy", "false");
  }

  /** The address says what was chosen, so that it can be passed on. */
  remember() {
    const [query, saved] = [LEVELS.slice(0, 1), LEVELS].map((levels) => {
      const terms = levels.flatMap(termsOf).map((term) => ["select", term]);
      return new URLSearchParams([...this.query, ...terms]);
    });
    byId("download", HTMLAnchorElement).href = HistoryPage.address("profile", saved);
    byId("download", HTMLElement).hidden = false;
    this.hash = `#${query}`;
    // history.replaceState() refuses an address that has credentials.
    location.replace(this.hash);
  }

  start() {
    const query = new URLSearchParams(location.hash.slice(1));
    const term = query.get("select") ?? "";
    const service = term.startsWith(SERVICE_TERM)
      ? term.slice(SERVICE_TERM.length).replace(/^"(.*)"$/s, "$1")
      : null;
    viewer.load(null);
    this.services.replaceChildren(
      new Option(service ?? LEVELS[0].all, service === null ? "" : choiceKey(service, 0)),
    );
    const [range, base] = ["", "base-"].map((prefix) => {
      const [since, until] = ["since", "until"].map((end) =>
        Math.round(Number(query.get(prefix + end))),
      );
      return since > 0 && until > since && until < 2 ** 43 ? { since, until } : null;
    });
    this.chart.chosen = { range, base };
    byId("normalize", HTMLElement).setAttribute("aria-pressed", String(query.has("normalize")));
    this.plot({}, this.spans[this.spans.length - 1]);
  }
}

new HistoryPage().start();
