// The daemon's page: a chart of the history, and the flame graph of the range that is chosen on it.
"use strict";

/** @type {[label: string, name: string, length: number][]} */
const SPANS = [
  ["15 min", "15m", 900e3],
  ["1 h", "1h", 3600e3],
  ["6 h", "6h", 21600e3],
  ["24 h", "24h", 86400e3],
  ["All", "", Infinity],
];

// A held key asks only once it rests.
const ASKING_DELAY = 120;

// Asking what the history covers starts a process, so only every so many heartbeats do it.
const HEARTBEATS_PER_POLL = 2;

// A kind whose last window is this much older than another's is no longer being sampled.
const STALE_KIND = 600e3;

// An empty range, for which the daemon reads no window.
const POLL_ROUTE = "history/chart?until=1";

// The daemon sends only the labels that it is asked for, so the page offers the usual ones.
const USUAL_LABELS = ["pid", "unit", "container", "namespace", "pod"];
const WALL_LABELS = ["wait", "holder", "thread_state"];

/** @typedef {TimeRange & {name: string}} KindData */

class HistoryPage {
  constructor() {
    /** @type {string} */
    this.host = JSON.parse(byId("host", HTMLScriptElement).text);
    this.chart = new Chart((what, range, isKey) => this.choose(what, range, isKey));
    this.daemon = new Daemon(
      () => this.takeAnswer(),
      (wasAway) => this.poll(wasAway),
    );
    /** @type {KindData[] | null} */
    this.kinds = null;
    this.polls = 0;
    this.beats = 0;
    // What the address asked for when the graph was last loaded.
    this.shown = "?";
    this.spans = SPANS.map(([label, name]) => {
      const button = element("button", "", label);
      button.addEventListener("click", () => address.set({ chart: name }));
      return button;
    });
    byId("header", HTMLElement).after(byId("alert", HTMLElement), byId("history", HTMLElement));
    byId("spans", HTMLElement).append(...this.spans);
    this.onClick("magnify", ({ range, base }) => {
      const since = Math.min(range.since, base?.since ?? Infinity);
      return { chart: `${since}-${Math.max(range.until, base?.until ?? 0)}` };
    });
    this.onClick("follow", ({ range }) => {
      const length = range.until - range.since;
      if (!addressRange("")) return { ...rangeKeys("", range), last: null };
      const chart = SPANS.some(([, name]) => name === address.get("chart")) && address.get("chart");
      return { ...rangeKeys("", null), last: length !== USUAL_LENGTH && String(length), chart };
    });
    this.onClick("compare", ({ base }) => ({
      ...rangeKeys("base-", null),
      compare: !base,
      normalize: null,
    }));
    address.toggle("normalize");
    address.listeners.push(() => this.update());
    this.entitle("");
    this.update();
  }

  /**
   * @param {string} id
   * @param {(chosen: {range: TimeRange, base: TimeRange | null}) => Changes} changes
   */
  onClick(id, changes) {
    byId(id, HTMLElement).addEventListener("click", () => {
      const { range, base } = this.chart.chosen;
      if (range) address.set(changes({ range, base }));
    });
  }

  /**
   * @param {"range" | "base"} what
   * @param {TimeRange} range
   * @param {boolean} isKey
   */
  choose(what, range, isKey) {
    const base = addressRange("base-");
    if (what === "base") return address.set({ ...rangeKeys("base-", range), compare: null });
    const moved =
      base && overlap(base, range) ? { ...rangeKeys("base-", null), compare: true } : {};
    address.set({ ...rangeKeys("", range), last: null, ...moved }, isKey ? "range" : "");
  }

  /** @param {string} range */
  entitle(range) {
    Viewer.entitle([this.host, range].filter(Boolean).join(", "));
  }

  /**
   * New windows wait for the queries that are running, which they would start again.
   * @param {boolean} wasAway
   */
  poll(wasAway) {
    const slots = [...this.daemon.slots.values()];
    if (++this.beats < HEARTBEATS_PER_POLL && this.kinds?.length && !wasAway) return;
    if (performance.now() < this.daemon.restUntil || this.chart.drag) return;
    // Each request with a wrong token would ask for the password again.
    if (slots.some(({ answer }) => !answer || answer.status === 401)) return;
    this.beats = 0;
    this.polls++;
    this.update();
  }

  /** What the address asks for that only the daemon can give. */
  get wish() {
    const lacking = HistoryPage.details({ data: viewer.data, status: 200 });
    return `${address.pick(["profile", ...RANGE_KEYS])} ${lacking}`;
  }

  /**
   * @param {ProfileData | null} data
   * @param {string} note
   */
  settle(data, note) {
    viewer.load(data);
    this.shown = this.wish;
    viewer.note("history", note);
    byId("main", HTMLElement).setAttribute("aria-busy", "false");
    byId("download", HTMLElement).hidden = !data;
    if (!data) this.entitle("");
  }

  /** An update replaces buttons. So it waits for one that is held, and gives the focus back. */
  takeAnswer() {
    if (document.querySelector("button:active")) {
      setTimeout(() => this.takeAnswer(), 100);
      return;
    }
    const focused = document.activeElement;
    const list = focused?.parentElement?.closest("[id]");
    this.update();
    if (!focused || focused.isConnected) return;
    [...(list?.querySelectorAll("button") ?? [])]
      .find((button) => button.textContent === focused.textContent)
      ?.focus({ preventScroll: true });
  }

  /** Asks for the first thing that is missing, and is called again with each answer. */
  update() {
    const poll = this.daemon.want("poll", POLL_ROUTE, { version: this.polls });
    this.kinds = poll?.data?.kinds ?? this.kinds;
    byId("main", HTMLElement).setAttribute("aria-busy", String(this.shown !== this.wish));
    viewer.note("poll", poll?.error ?? viewer.notes.get("poll") ?? "");
    viewer.note("ranges", rangeErrors().join(" "));
    if (!this.kinds) return poll ? this.settle(null, "") : undefined;
    const newest = Math.max(...this.kinds.map(({ until }) => until));
    const wanted = address.get("profile");
    const kind = this.kinds.find(({ name, until }) =>
      wanted ? name === wanted : until > newest - STALE_KIND,
    );
    this.listKinds(this.kinds, kind);
    if (!kind) {
      this.chart.show(null);
      this.listServices([]);
      return this.settle(
        null,
        this.kinds.length
          ? `The history has no ${wanted} profile. Choose a kind that it has, or add this one to the daemon's --profile.`
          : "The history has no window yet. The first comes within one interval.",
      );
    }
    viewer.filters.moreKeys = [...(kind.name === "wall" ? WALL_LABELS : []), ...USUAL_LABELS];
    const { range, base, follows, remark } = rangesResolve(kind);
    if (!this.chart.drag) this.chart.chosen = { range, base };
    byId("follow", HTMLElement).setAttribute("aria-pressed", String(follows));
    byId("compare", HTMLElement).setAttribute("aria-pressed", String(base !== null));
    byId("normalize", HTMLElement).hidden = !base;
    const plot = this.plot(kind, newest);
    this.chart.draw();
    if (plot?.error) this.settle(null, plot.error);
    else if (plot) this.compare(kind, range, base, remark);
  }

  /**
   * @param {KindData[]} kinds
   * @param {KindData | undefined} chosen
   */
  listKinds(kinds, chosen) {
    const list = byId("kinds", HTMLElement);
    const names = kinds.map(({ name }) => name);
    if (list.dataset.names !== String(names))
      list.replaceChildren(
        ...names.map((name) => {
          const button = element("button", "", CHART_KINDS.get(name)?.label ?? name);
          button.addEventListener("click", () =>
            address.set({ profile: name, "sample-type": null }),
          );
          return button;
        }),
      );
    list.dataset.names = String(names);
    for (const [i, button] of [...list.children].entries())
      button.setAttribute("aria-pressed", String(kinds[i] === chosen));
  }

  /**
   * @param {KindData} kind
   * @param {number} newest
   */
  plot(kind, newest) {
    const fixed = rangeRead(address.get("chart").split("-"));
    const span = SPANS.find(([, name]) => name === address.get("chart")) ?? SPANS[SPANS.length - 1];
    for (const [i, button] of this.spans.entries())
      button.setAttribute("aria-pressed", String(!fixed && SPANS[i] === span));
    const ends = rangeKeys("", fixed ?? { since: Math.max(newest - span[2], 1), until: newest });
    const query = new URLSearchParams({ profile: kind.name, ...ends });
    const version = Math.min(kind.until, fixed?.until ?? Infinity);
    const answer = this.daemon.want("chart", `history/chart?${query}`, { version });
    if (answer && answer.data !== this.chart.data) {
      this.chart.show(answer.data);
      this.listServices(answer.data?.services ?? []);
    }
    const { name } = choiceRead(LEVELS[0]);
    for (const button of byId("services", HTMLElement).querySelectorAll("button"))
      button.setAttribute("aria-pressed", String(button.textContent === name));
    return answer;
  }

  /** @param {ChartData["services"]} services */
  listServices(services) {
    const items = services.map((service, row) => {
      const mark = swatch(Chart.colour(service, row));
      const { name } = service;
      if (name === null) return element("li", "", mark, "the rest");
      const button = element("button", "", mark, name);
      button.addEventListener("click", () =>
        selectionChoose(0, choiceRead(LEVELS[0]).name === name ? ANY : { name, id: 0 }),
      );
      return element("li", "", button);
    });
    byId("services", HTMLElement).replaceChildren(
      ...items.filter((_, row) => services[row].values.some(Boolean)),
    );
  }

  /**
   * @param {KindData} kind
   * @param {TimeRange} range
   * @param {TimeRange | null} base
   */
  static query(kind, range, base) {
    return new URLSearchParams({
      profile: kind.name,
      ...rangeKeys("", range),
      ...(base && rangeKeys("base-", base)),
      ...(base && address.has("normalize") && { normalize: "" }),
    });
  }

  /**
   * Shows the range against the base; or alone, with the reason, if the two cannot be compared.
   * @param {KindData} kind
   * @param {TimeRange} range
   * @param {TimeRange | null} base
   * @param {string} remark
   */
  compare(kind, range, base, remark) {
    /** @param {TimeRange} wanted */
    const isEmpty = (wanted) => !overlap(wanted, kind) || this.chart.isEmpty(wanted);
    if (isEmpty(range))
      return this.settle(null, `Nothing was recorded from ${formatRange(range)}.`);
    const version = Math.min(kind.until, Math.max(range.until, base?.until ?? 0));
    const alone = HistoryPage.query(kind, range, null);
    if (base && isEmpty(base)) {
      const why = `Nothing was recorded in the base, ${formatRange(base)}, so this is the range alone. Drag with Shift to choose another base.`;
      return this.show("stacks", alone, version, why);
    }
    const query = HistoryPage.query(kind, range, base);
    /** @type {ProfileData | undefined} */
    const data = this.stacks("stacks", query, version)?.data;
    if (data?.range && data.baseRange && data.range.since === data.baseRange.since) {
      const why =
        "The range and its base fall in the same window, so this is the range alone. A comparison takes two windows.";
      return this.show("alone", alone, version, why);
    }
    this.show("stacks", query, version, remark);
  }

  /**
   * @param {string} slot
   * @param {URLSearchParams} query
   * @param {number} version
   */
  stacks(slot, query, version) {
    return this.daemon.want(slot, `history/stacks?${query}`, { version, delay: ASKING_DELAY });
  }

  /**
   * What to ask for as well, if the whole range was too much, or came without an id or a label
   * that the address needs.
   * @param {Pick<Answer, "data" | "status">} whole
   */
  static details({ data, status }) {
    const details = new URLSearchParams();
    if (data ? selectionLacksIds(data.threads) : status === 503)
      for (const term of selectionTerms()) details.append("select", term);
    const { keys } = viewer.filters.read().filter;
    if (data && keys.some((key) => !labelKeys(data).includes(key)))
      for (const key of keys) details.append("by", key);
    return String(details);
  }

  /**
   * @param {string} slot
   * @param {URLSearchParams} query
   * @param {number} version
   * @param {string} remark
   */
  show(slot, query, version, remark) {
    const whole = this.stacks(slot, query, version);
    if (!whole) {
      for (const stale of ["details", "causes"]) this.daemon.forget(stale);
      return;
    }
    const details = HistoryPage.details(whole);
    const detailed = details
      ? this.stacks("details", new URLSearchParams(`${query}&${details}`), version)
      : whole;
    if (!detailed) return;
    const answer = detailed.data || !whole.data ? detailed : whole;
    /** @type {ProfileData | null} */
    const data = answer.data;
    if (!data) return this.settle(null, answer.error);
    if (answer !== whole && new URLSearchParams(details).has("select"))
      selectionRestoreIds(data.threads);
    // Whole windows are read, so they cover more or less than what was asked for.
    if (data.baseRange)
      data.baseTitle = formatRange(data.baseRange) + (data.normalizes ? ", normalized" : "");
    this.entitle(data.range ? formatRange(data.range) : "");
    this.settle(data, [remark, detailed.error].filter(Boolean).join(" "));

    const narrowing = String(viewer.narrowing);
    const narrowed = [query, narrowing].filter(Boolean).join("&");
    byId("download", HTMLAnchorElement).href = Daemon.url(`history/profile?${narrowed}`);
    const total = viewer.weighed && amountAt(viewer.weighed.nodes.total, 0);
    if (!data.causes || !narrowing) return;
    const causes =
      total?.now || total?.base
        ? this.daemon.want("causes", `history/causes?${narrowed}`, { version })
        : { data: null, error: "" };
    if (!causes || causes.error || viewer.narrowCauses?.narrowing === narrowing) return;
    viewer.narrowCauses = { narrowing, causes: causes.data };
    viewer.showCauses();
  }
}

const historyPage = new HistoryPage();
