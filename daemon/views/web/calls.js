// The small tables above that of functions: a function's callers and callees, and each label's values.
"use strict";

// Those past it are only counted.
const MAX_BREAKDOWN_ROWS = 50;

/** A cell with a function's name as a button. @param {FunctionData} fn @param {(() => void) | null} onClick */
function nameCell(fn, onClick) {
  const [name, kind, modules, file] = fn;
  const [javaPackage, short] = functionParts(fn);
  const label = element(onClick ? "button" : "span", "", short);
  const where = kind === "label" || name.startsWith(`${modules}+0x`) ? "" : modules;
  const cell = element(
    "td",
    "name",
    element(
      "div",
      "",
      swatch(kindColour(kind, "")),
      label,
      element("span", "faint", javaPackage || where),
    ),
  );
  if (onClick) label.addEventListener("click", onClick);
  cell.title = [name, where, file].filter(Boolean).join("\n");
  return cell;
}

/**
 * @param {string} title
 * @param {Map<number, Amount>} amounts by function
 * @param {Model} model
 * @param {Figures} figures
 */
function breakdown(title, amounts, model, figures) {
  const order = [...amounts].sort(([, a], [, b]) => figures.compare(a, b));
  const rows = order.slice(0, MAX_BREAKDOWN_ROWS).map(([number, amount]) => {
    const fn = model.functions[number];
    const choose = isCode(fn) ? () => address.set({ function: functionLabel(fn) }) : null;
    return element("tr", "", nameCell(fn, choose), ...figures.cells(amount));
  });
  const rest = order.length - rows.length;
  if (rest || !order.length)
    rows.push(element("tr", "", element("td", "name faint", rest ? `and ${rest} more` : "None")));
  return element("table", "", element("caption", "", title), element("tbody", "", ...rows));
}

/**
 * @param {Weighed | null} weighed
 * @param {string[]} keys
 */
function groupsShow(weighed, keys) {
  const tables = keys.flatMap((key) => {
    if (!weighed) return [];
    const { model, functions, figures } = weighed;
    /** @type {Map<number, Amount>} */
    const amounts = new Map();
    for (let fn = model.data.functions.length; fn < model.functions.length; fn++) {
      const amount = amountAt(functions.total, fn);
      if (model.functions[fn][2] === key && (amount.now || amount.base)) amounts.set(fn, amount);
    }
    return [breakdown(`By ${key}`, amounts, model, figures)];
  });
  byId("groups", HTMLElement).replaceChildren(...tables);
}

class CallsPanel {
  constructor() {
    this.name = "";
    byId("calls-close", HTMLElement).addEventListener("click", () =>
      address.set({ function: null }),
    );
    byId("calls-focus", HTMLElement).addEventListener("click", () =>
      address.set({ focus: patternOf(this.name) }),
    );
    byId("calls-hide", HTMLElement).addEventListener("click", () =>
      address.set({
        hide: [address.get("hide"), patternOf(this.name)].filter(Boolean).join("|"),
        function: null,
      }),
    );
  }

  /**
   * @param {Weighed | null} weighed
   * @param {string} label of the function, or "" to close the panel
   */
  show(weighed, label) {
    byId("calls", HTMLElement).hidden = !weighed || !label;
    if (!weighed || !label) return;
    const { model, nodes, functions, figures } = weighed;
    const fn = model.functionNamed(label);
    const [self, total] = [functions.self, functions.total].map((sides) => amountAt(sides, fn));
    const isThere = fn >= 0 && Boolean(total.now || total.base);
    this.name = model.functions[fn]?.[0] ?? label;
    byId("calls-name", HTMLElement).textContent = byId("calls-name", HTMLElement).title = label;
    const { callers, callees } = model.weighCalls(fn, nodes);
    byId("calls-body", HTMLElement).replaceChildren(
      ...(isThere
        ? [
            element("p", "faint", model.functions[fn].slice(2, 4).filter(Boolean).join(" · ")),
            element("p", "", `Total: ${figures.describe(total)}`),
            element("p", "", `Self: ${figures.describe(self)}`),
            breakdown("Callers", callers, model, figures),
            breakdown("Callees", callees, model, figures),
          ]
        : [element("p", "faint", "It is in none of the samples that are shown.")]),
    );
  }
}
