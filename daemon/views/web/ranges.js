// The range and the base that the address means, given what the history covers now.
"use strict";

const RANGE_KEYS = ["since", "until", "last", "base-since", "base-until", "compare", "normalize"];
const USUAL_LENGTH = 300e3;

/** @param {string | undefined} text milliseconds @returns {number} 0 if it is no time */
function timeRead(text) {
  const time = Math.round(Number(text));
  return time > 0 && time < 2 ** 43 ? time : 0;
}

/** @param {(string | undefined)[]} ends @returns {TimeRange | null} */
function rangeRead(ends) {
  const [since, until] = ends.map(timeRead);
  return since && until > since ? { since, until } : null;
}

/** @param {string} prefix */
function addressRange(prefix) {
  return rangeRead([address.get(`${prefix}since`), address.get(`${prefix}until`)]);
}

/** Says which of the address's times cannot be used. */
function rangeErrors() {
  const errors = ["", "base-"]
    .filter((prefix) => address.has(`${prefix}since`) || address.has(`${prefix}until`))
    .filter((prefix) => !addressRange(prefix))
    .map(
      (prefix) =>
        `The address's ${prefix}since and ${prefix}until are not applied: give both, in that order, as milliseconds since 1970.`,
    );
  if (address.has("last") && !timeRead(address.get("last")))
    errors.push("The address's last is not applied: give milliseconds.");
  return errors;
}

/** @param {string} prefix @param {TimeRange | null} range */
function rangeKeys(prefix, range) {
  return {
    [`${prefix}since`]: range ? String(range.since) : "",
    [`${prefix}until`]: range ? String(range.until) : "",
  };
}

/** @param {TimeRange} a @param {TimeRange} b */
function overlap(a, b) {
  return a.since < b.until && b.since < a.until;
}

/**
 * The base never overlaps the range. Without a fixed range, the page follows the present.
 * @param {TimeRange} history
 * @returns {{range: TimeRange, base: TimeRange | null, follows: boolean, remark: string}}
 */
function rangesResolve(history) {
  const fixed = addressRange("");
  const follows = !fixed;
  const length = timeRead(address.get("last")) || USUAL_LENGTH;
  const range = fixed ?? {
    since: Math.max(history.until - length, history.since),
    until: history.until,
  };
  const given = addressRange("base-");
  if (given ? !overlap(given, range) : !address.has("compare"))
    return { range, base: given, follows, remark: "" };
  if (given && (given.since < range.since || given.until > range.until)) {
    const base =
      range.since - given.since >= given.until - range.until
        ? { since: given.since, until: range.since }
        : { since: range.until, until: given.until };
    return { range, base, follows, remark: "The base leaves out its overlap with the range." };
  }
  const before = { since: Math.max(2 * range.since - range.until, 1), until: range.since };
  if (
    follows
      ? history.until - 2 * length >= history.since
      : range.since > history.since || range.until <= history.since
  ) {
    const remark = given
      ? "The base lay within the range, so the time before the range is the base."
      : "";
    return { range, base: before, follows, remark };
  }
  const until = Math.min(range.until, history.until);
  const middle = Math.ceil((history.since + until) / 2);
  return {
    range: { since: middle, until },
    base: { since: history.since, until: middle },
    follows,
    remark:
      "The history does not reach back far enough for a base, so this compares two halves of it.",
  };
}
