// The call paths that explain a difference. lsprofd finds them, and the page only lists them.
"use strict";

/**
 * @typedef {object} CausesData
 * @property {number} type
 * @property {number} whole the total of the base
 * @property {{now: number, base: number, name: string, file: string, clauses: string[]}[]} items
 */

/**
 * @param {Model | null} model
 * @param {CausesData | null} causes
 * @param {boolean} areExact whether they are those of the selection, filters and type that are shown
 */
function causesShow(model, causes, areExact) {
  const section = byId("causes", HTMLElement);
  section.hidden = !model || !causes;
  section.replaceChildren();
  if (!model || !causes) return;
  const type = model.data.types[causes.type];
  const figures = new Figures(type, causes.whole, true, 1);
  const scope = areExact ? "" : ` in all of ${type.name}, before any selection or filter here`;
  const rows = causes.items.map((cause) => {
    const [first, ...rest] = cause.clauses;
    const namesakes = model.functions.filter((fn) => isCode(fn) && fn[0] === cause.name);
    const fn = namesakes.find(([, , , file]) => file === cause.file) ?? namesakes[0];
    const button = element("button", "", first ?? "");
    button.title = "Show its callers and callees";
    button.addEventListener("click", () =>
      address.set({ function: fn ? functionLabel(fn) : cause.name, "no-table": null }),
    );
    const change = cause.now - cause.base;
    const figure = [figures.value(change), figures.share(change)].map((text) =>
      element("td", change > 0 ? "more" : "less", signed(change, text)),
    );
    return element("tr", "", ...figure, element("td", "path", button, ` ${rest.join(" ")}`));
  });
  const title = rows.length ? `Causes${scope}` : `No call path changed by more than noise${scope}.`;
  section.append(
    element("table", "", element("caption", "", title), element("tbody", "", ...rows)),
  );
}
