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

/** @typedef {{name: string | null, id: number}} Choice null and 0 stand for any */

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

/** @type {Choice} */
const ANY = { name: null, id: 0 };

/** What the address's terms of --select choose at a level. @param {Level} level @returns {Choice} */
function choiceRead({ labels }) {
  const [name, id] = labels.map((key) =>
    address
      .all("select")
      .find((term) => term.startsWith(`${key}=`))
      ?.slice(key.length + 1)
      .replace(/^"(.*)"$/s, "$1"),
  );
  return { name: name ?? null, id: /^\d{1,15}$/.test(id ?? "") ? Number(id) : 0 };
}

/** Says which of the address's terms the lists cannot stand for. */
function selectionErrors() {
  const terms = address.all("select");
  const applied = LEVELS.flatMap((level) =>
    level.labels
      .slice(0, choiceRead(level).id ? 2 : 1)
      .map((key) => terms.find((term) => term.startsWith(`${key}=`))),
  );
  const keys = LEVELS.flatMap(({ labels }) => labels).join(", ");
  return terms
    .filter((term) => !applied.includes(term))
    .map((term) => `The selection ${term} is not applied: give one KEY=VALUE each for ${keys}.`);
}

/**
 * Quotes protect what a term would trim off, or take for a part of its operator.
 * @param {Choice[]} choices for the first levels
 */
function selectionTerms(choices = LEVELS.map(choiceRead)) {
  return choices.flatMap(({ name, id }, i) => {
    const [nameKey, idKey] = LEVELS[i].labels;
    return [
      ...(name === null ? [] : [`${nameKey}=${/^[\s"'=~]|\s$/.test(name) ? `"${name}"` : name}`]),
      ...(id ? [`${idKey}=${id}`] : []),
    ];
  });
}

/** The levels after it go back to all. @param {number} level @param {Choice} choice */
function selectionChoose(level, choice) {
  address.set({ select: selectionTerms([...LEVELS.slice(0, level).map(choiceRead), choice]) });
}

/** Whether an id is chosen that some samples may have lost by merging. @param {ThreadData[]} threads */
function selectionLacksIds(threads) {
  return LEVELS.some((level) => {
    const { name, id } = choiceRead(level);
    return id && threads.map(level.of).some((own) => !own[1] && (name ?? own[0]) === own[0]);
  });
}

/** Threads that the daemon has selected by an id have it, even if merging dropped it. @param {ThreadData[]} threads */
function selectionRestoreIds(threads) {
  const [, pid, tid] = LEVELS.map((level) => choiceRead(level).id);
  for (const thread of threads) {
    thread[2] ||= pid;
    thread[4] ||= tid;
  }
}

/** @param {Choice} choice */
function choiceLabel({ name, id }) {
  return [name === null ? "" : name || "unnamed", id ? `(${id})` : ""].filter(Boolean).join(" ");
}

/**
 * A name has its ids as choices too, unless some of its samples have none.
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
    group.ids.set(id, (group.ids.get(id) ?? 0) + weights[i]);
    names.set(name, group);
  });
  const choices = [...names].flatMap(([name, { weight, ids }]) => {
    if (ids.has(0)) ids.clear();
    const [only] = ids.keys();
    const remark = ids.size > 1 ? ` (all ${ids.size})` : only ? ` (${only})` : "";
    const members = [...(ids.size > 1 ? ids : [])].map(([id, part]) => ({
      choice: { name, id },
      label: choiceLabel({ name, id }),
      weight: part,
    }));
    return [{ choice: { name, id: 0 }, label: (name || "unnamed") + remark, weight }, ...members];
  });
  return choices.sort((a, b) => b.weight - a.weight).slice(0, MAX_CHOICES);
}

/**
 * Fills the lists. Gives which threads are chosen, and the first choice that has no samples.
 * @param {ThreadData[]} threads
 * @param {Float64Array} weights by thread
 * @param {(part: number, whole: number) => string} share
 */
function selectionApply(threads, weights, share) {
  let left = [...threads.keys()];
  let missing = "";
  for (const level of LEVELS) {
    const wanted = choiceRead(level);
    const isSet = wanted.name !== null || wanted.id > 0;
    const whole = left.reduce((sum, i) => sum + weights[i], 0);
    const choices = choicesOf(
      level,
      left.map((i) => threads[i]),
      left.map((i) => weights[i]),
    );
    left = left.filter((i) => {
      const [name, id] = level.of(threads[i]);
      return (wanted.name ?? name) === name && (wanted.id || id) === id;
    });
    const list = byId(level.id, HTMLSelectElement);
    listFill(
      list,
      [
        [JSON.stringify(ANY), level.all],
        ...choices.map(({ choice, label, weight }) => [
          JSON.stringify(choice),
          `${label} · ${share(weight, whole)}`,
        ]),
      ],
      [
        JSON.stringify(wanted),
        choiceLabel(wanted) + (left.length || !threads.length ? "" : " · no samples"),
      ],
    );
    list.hidden = !isSet && !threads.some((thread) => level.of(thread).some(Boolean));
    if (isSet && !left.length) missing ||= `${level.id} ${choiceLabel(wanted)}`;
  }
  const isChosen = threads.map(() => false);
  for (const i of left) isChosen[i] = true;
  return { isChosen, missing };
}
