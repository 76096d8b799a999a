// The lists of services, processes and threads. Each offers what those before it leave.
"use strict";

// Past this many, the lightest are not offered.
const MAX_CHOICES = 500;

/**
 * A thread can be chosen by a name, or by a name and an id.
 * @typedef {object} Level
 * @property {string} id
 * @property {string} all
 * @property {string[]} labels the keys of the labels with the name, and with any id
 * @property {(thread: ThreadData) => [name: string, id: number]} of
 */

/** @type {Level[]} */
const LEVELS = [
  { id: "service", all: "All services", labels: ["service_name"], of: (thread) => [thread[0], 0] },
  {
    id: "process",
    all: "All processes",
    labels: ["comm", "pid"],
    of: (thread) => [thread[1], thread[2]],
  },
  {
    id: "thread",
    all: "All threads",
    labels: ["thread_name", "tid"],
    of: (thread) => [thread[3], thread[4]],
  },
];

/**
 * @param {string} name
 * @param {number} id or 0 for all with the name
 */
function choiceKey(name, id) {
  return `${id} ${name}`;
}

/**
 * The terms of --select that choose what a list does. Quotes protect what a term would trim off, or
 * take for a part of its operator.
 * @param {Level} level
 */
function termsOf({ id, labels }) {
  const [, number, name] = /^(\d+) (.*)$/s.exec(byId(id, HTMLSelectElement).value) ?? [];
  if (name === undefined) return [];
  const term = `${labels[0]}=${/^[\s"'=~]|\s$/.test(name) ? `"${name}"` : name}`;
  return number === "0" ? [term] : [term, `${labels[1]}=${number}`];
}

/**
 * @param {Level} level
 * @param {ThreadData[]} threads
 * @param {number[]} weights
 */
function choicesOf(level, threads, weights) {
  /** @type {Map<string, {weight: number, ids: Map<number, number>}>} */
  const names = new Map();
  threads.forEach((thread, i) => {
    const [name, id] = level.of(thread);
    const group = names.get(name) ?? { weight: 0, ids: new Map() };
    group.weight += weights[i];
    if (id) group.ids.set(id, (group.ids.get(id) ?? 0) + weights[i]);
    names.set(name, group);
  });
  const choices = [...names].flatMap(([name, { weight, ids }]) => {
    const [only] = ids.keys();
    const remark = ids.size > 1 ? ` (all ${ids.size})` : only ? ` (${only})` : "";
    const members = [...(ids.size > 1 ? ids : [])].map(([id, part]) => ({
      key: choiceKey(name, id),
      label: `${name || "unnamed"} (${id})`,
      weight: part,
    }));
    return [{ key: choiceKey(name, 0), label: (name || "unnamed") + remark, weight }, ...members];
  });
  return choices.sort((a, b) => b.weight - a.weight).slice(0, MAX_CHOICES);
}

/**
 * Fills the lists anew, keeps what was chosen in them where it is still there, and returns which
 * threads that leaves.
 * @param {ThreadData[]} threads
 * @param {Float64Array} weights by thread
 */
function filtersApply(threads, weights) {
  let left = [...threads.keys()];
  for (const level of LEVELS) {
    const list = byId(level.id, HTMLSelectElement);
    const wanted = list.value;
    const whole = left.reduce((sum, i) => sum + weights[i], 0);
    const choices = choicesOf(
      level,
      left.map((i) => threads[i]),
      left.map((i) => weights[i]),
    );
    list.replaceChildren(
      new Option(level.all, ""),
      ...choices.map(
        ({ key, label, weight }) => new Option(`${label} · ${formatShare(weight, whole)}`, key),
      ),
    );
    list.value = choices.some(({ key }) => key === wanted) ? wanted : "";
    list.hidden = !threads.some((thread) => level.of(thread).some(Boolean));
    left = left.filter((i) => {
      const [name, id] = level.of(threads[i]);
      return !list.value || list.value === choiceKey(name, 0) || list.value === choiceKey(name, id);
    });
  }
  const isChosen = threads.map(() => false);
  for (const i of left) isChosen[i] = true;
  return isChosen;
}
