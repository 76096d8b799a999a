// Asks the daemon, and notices when it is away, hangs or is back.
"use strict";

const HEARTBEAT_INTERVAL = 2000;
const HEARTBEAT_TIMEOUT = 4000;
const BUSY_RETRY = 5000;

// After a query, following the present rests for this many times as long as the query took.
const REST_FACTOR = 10;
const LONGEST_REST = 60e3;

/**
 * @typedef {object} Answer
 * @property {any} data null after a refusal
 * @property {number} status
 * @property {string} error
 */

class Daemon {
  /**
   * @param {() => void} onAnswer also called when the daemon is back
   * @param {(wasAway: boolean) => void} onHeartbeat
   */
  constructor(onAnswer, onHeartbeat) {
    this.onAnswer = onAnswer;
    this.onHeartbeat = onHeartbeat;
    /** @type {Map<string, {key: string, request: AbortController, answer: Answer | null}>} */
    this.slots = new Map();
    // When it stopped answering, or 0.
    this.awaySince = 0;
    // On the clock of performance.now().
    this.restUntil = 0;
    this.beatLater();
  }

  /**
   * It leaves out credentials that the page's own address has, which fetch() refuses.
   * @param {string} route
   */
  static url(route) {
    return new URL(route, location.origin + location.pathname).href;
  }

  /** A proxy answers for a daemon that it cannot reach. @param {Response} response */
  static isAbsent({ status, headers }) {
    const isPlain = headers.get("Content-Type")?.startsWith("text/plain");
    return status === 502 || status === 504 || (status >= 500 && !isPlain);
  }

  /** @param {string} text */
  static alert(text) {
    const alert = byId("alert", HTMLElement);
    if (alert.textContent !== text) alert.textContent = text;
    alert.hidden = !text;
  }

  /** @param {boolean} hangs */
  lose(hangs) {
    this.awaySince ||= Date.now();
    this.restUntil = 0;
    for (const [name, { answer }] of this.slots) if (!answer) this.forget(name);
    const [, since] = timeParts(this.awaySince);
    const why = hangs
      ? `lsprofd has not answered since ${since}. It hangs, or its host or the network is overloaded.`
      : `lsprofd has been out of reach since ${since}. It has stopped, or the tunnel to it has closed.`;
    Daemon.alert(`${why} This page keeps trying, and shows what it last got.`);
  }

  beatLater() {
    setTimeout(async () => {
      if (!document.hidden) await this.beat();
      this.beatLater();
    }, HEARTBEAT_INTERVAL);
  }

  /** A query may rightly take a minute, so only this cheap route tells that the daemon hangs. */
  async beat() {
    const signal = AbortSignal.timeout(HEARTBEAT_TIMEOUT);
    try {
      const response = await fetch(Daemon.url("healthz"), { signal });
      const text = await response.text();
      if (Daemon.isAbsent(response)) return this.lose(response.status === 504);
      Daemon.alert(response.status === 503 ? sentence(`lsprofd is not healthy: ${text}`) : "");
    } catch {
      return this.lose(signal.aborted);
    }
    const wasAway = this.awaySince > 0;
    this.awaySince = 0;
    if (wasAway) for (const [name, { answer }] of this.slots) if (answer?.error) this.forget(name);
    this.onHeartbeat(wasAway);
    if (wasAway) this.onAnswer();
  }

  /** @param {string} slot */
  forget(slot) {
    this.slots.get(slot)?.request.abort();
    this.slots.delete(slot);
  }

  /**
   * Gives the answer if it has come. Else it asks, in place of the slot's last request.
   * @param {string} slot
   * @param {string} route with its query
   * @param {{version?: number, delay?: number}} options another version asks again
   */
  want(slot, route, { version = 0, delay = 0 } = {}) {
    const key = `${version} ${route}`;
    if (this.slots.get(slot)?.key === key) return this.slots.get(slot)?.answer ?? null;
    if (this.awaySince) return null;
    this.forget(slot);
    /** @type {{key: string, request: AbortController, answer: Answer | null}} */
    const entry = { key, request: new AbortController(), answer: null };
    this.slots.set(slot, entry);
    setTimeout(async () => {
      const answer = await this.fetch(route, entry.request.signal);
      if (!answer || this.slots.get(slot) !== entry) return;
      entry.answer = answer;
      if (answer.status === 503 && answer.error.includes("try again"))
        setTimeout(() => {
          if (this.slots.get(slot) === entry) this.forget(slot);
          this.onAnswer();
        }, BUSY_RETRY);
      this.onAnswer();
    }, delay);
    return null;
  }

  /**
   * @param {string} route
   * @param {AbortSignal} signal
   * @returns {Promise<Answer | null>}
   */
  async fetch(route, signal) {
    const started = performance.now();
    try {
      const response = await fetch(Daemon.url(route), { signal });
      if (response.status === 504) {
        const error = "A proxy gave up waiting for lsprofd. Choose a shorter range.";
        return { data: null, error, status: response.status };
      }
      if (!Daemon.isAbsent(response)) {
        const data = response.ok ? await response.json() : null;
        const error = response.ok ? "" : sentence(await response.text()) || response.statusText;
        const now = performance.now();
        const rest = Math.min(REST_FACTOR * (now - started), LONGEST_REST);
        this.restUntil = Math.max(this.restUntil, now + rest);
        return { data, error, status: response.status };
      }
    } catch {
      // The daemon is away, unless a later request has taken this one's place.
    }
    if (!signal.aborted) this.lose(false);
    return null;
  }
}
