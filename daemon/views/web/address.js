// The page's whole state, kept in the fragment of its address. Controls write it, and views read it.
"use strict";

/** @typedef {Record<string, string | string[] | boolean | null>} Changes false and null remove a key */

class Address {
  constructor() {
    this.query = new URLSearchParams(location.hash.slice(1));
    /** @type {(() => void)[]} */
    this.listeners = [];
    this.series = "";
    window.addEventListener("hashchange", () => {
      const query = new URLSearchParams(location.hash.slice(1));
      if (String(query) === String(this.query)) return;
      this.query = query;
      this.series = "";
      for (const listener of this.listeners) listener();
    });
  }

  /** @param {string} key */
  get(key) {
    return this.query.get(key) ?? "";
  }

  /** @param {string} key */
  all(key) {
    return this.query.getAll(key).filter(Boolean);
  }

  /** @param {string} key */
  has(key) {
    return this.query.has(key);
  }

  /** @param {string[]} keys */
  pick(keys) {
    return new URLSearchParams([...this.query].filter(([key]) => keys.includes(key)));
  }

  /**
   * @param {Changes} changes
   * @param {string} series changes in a row that share it, as keystrokes do, are one step for Back
   */
  set(changes, series = "") {
    const before = String(this.query);
    for (const [key, value] of Object.entries(changes)) {
      if (value === true) this.query.set(key, "");
      else if (value && typeof value === "string") this.query.set(key, value);
      else this.query.delete(key);
      if (Array.isArray(value)) for (const item of value) this.query.append(key, item);
    }
    if (String(this.query) !== before) {
      // history.pushState() refuses an address that has credentials.
      if (series && series === this.series) location.replace(`#${this.query}`);
      else location.hash = `#${this.query}`;
      this.series = series;
    }
    for (const listener of this.listeners) listener();
  }

  /**
   * Makes a button switch a key that has no value.
   * @param {string} key also the button's id
   * @param {Changes} more
   */
  toggle(key, more = {}) {
    const button = byId(key, HTMLElement);
    const show = () => button.setAttribute("aria-pressed", String(this.has(key)));
    button.addEventListener("click", () => this.set({ [key]: !this.has(key), ...more }));
    this.listeners.push(show);
    show();
  }
}

const address = new Address();
