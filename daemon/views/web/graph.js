// Draws the frames that are wide enough to see, in the rows that are scrolled into view.
"use strict";

const ROW_HEIGHT = 19;
const NARROWEST_FRAME = 1;
const NARROWEST_LABEL = 24;

/**
 * @typedef {object} Box
 * @property {Frame | null} frame null for siblings that are each too narrow
 * @property {number} x
 * @property {number} width
 */

/**
 * @typedef {object} GraphOwner
 * @property {(frame: Frame) => HTMLElement[]} describe
 * @property {(frame: Frame | null) => void} onPoint
 * @property {(frame: Frame) => void} onZoom
 * @property {Figures | null} figures
 */

class Graph {
  /** @param {GraphOwner} owner */
  constructor(owner) {
    this.owner = owner;
    this.canvas = byId("graph", HTMLCanvasElement);
    this.pane = byId("graph-pane", HTMLElement);
    /** @type {Tree | null} */
    this.tree = null;
    /** @type {Frame | null} the one that fills the width */
    this.focus = null;
    /** @type {Frame | null} where the keyboard is */
    this.cursor = null;
    /** @type {Uint8Array | null} by function */
    this.matches = null;
    /** @type {Box[][]} */
    this.rows = [];
    /** @type {Map<number, string>} by function */
    this.colours = new Map();

    this.pane.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.layOut()).observe(this.pane);
    this.canvas.addEventListener("mousemove", (event) => this.hover(event, this.frameAt(event)));
    this.canvas.addEventListener("mouseleave", (event) => this.hover(event, null));
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.canvas.addEventListener("focus", () => this.draw());
    this.canvas.addEventListener("blur", () => this.draw());
    this.canvas.addEventListener("click", (event) => {
      const frame = this.frameAt(event);
      if (frame) owner.onZoom(frame);
    });
  }

  /** It has to be zoomed next. @param {Tree | null} tree */
  show(tree) {
    if (tree?.isInverted !== this.tree?.isInverted) this.pane.scrollTop = 0;
    const old = this.cursor && this.cursor !== this.focus ? this.tree?.pathOf(this.cursor) : "";
    this.cursor =
      tree && old && tree.isInverted === this.tree?.isInverted ? tree.frameAt(old) : null;
    this.tree = tree;
    this.colours.clear();
  }

  /**
   * @param {Frame | null} frame
   * @param {boolean} isMove else only the tree is new, and the view stays where the user has it
   */
  zoom(frame, isMove) {
    const isFirst = !this.focus;
    this.focus = frame;
    this.layOut();
    if (isMove || !this.cursor || !this.framesAt(this.cursor.depth).includes(this.cursor))
      this.cursor = frame;
    if (frame && (isMove || isFirst || this.pane.scrollTop > this.rows.length * ROW_HEIGHT))
      this.reveal(frame);
    this.draw();
  }

  layOut() {
    const { tree, focus } = this;
    const width = Math.max(this.pane.clientWidth - 8, 0);
    /** @type {Box[][]} */
    const rows = [];
    for (let frame = focus; frame; frame = frame.parent) rows.push([{ frame, x: 0, width }]);
    rows.reverse();
    while (tree && focus && frameSize(focus)) {
      const row = this.rowBelow(tree, rows[rows.length - 1], width / frameSize(focus));
      if (!row.length) break;
      rows.push(row);
    }
    this.rows = rows;
    byId("graph-height", HTMLElement).style.height = `${(rows.length + 1) * ROW_HEIGHT}px`;
    this.draw();
  }

  /**
   * @param {Tree} tree
   * @param {Box[]} above
   * @param {number} scale pixels for each unit of value
   */
  rowBelow(tree, above, scale) {
    /** @type {Box[]} */
    const row = [];
    for (const box of above) {
      let x = box.x;
      let rest = 0;
      for (const frame of box.frame ? tree.children(box.frame) : []) {
        const width = frameSize(frame) * scale;
        if (width < NARROWEST_FRAME) {
          rest += width;
        } else {
          row.push({ frame, x, width });
          x += width;
        }
      }
      if (rest >= NARROWEST_FRAME / 2) row.push({ frame: null, x, width: rest });
    }
    return row;
  }

  /**
   * @param {Frame} frame
   * @param {FunctionData[]} functions
   */
  colourOf(frame, functions) {
    const { figures } = this.owner;
    if (figures?.isDifference)
      return figures.isNoise(frame) ? changeColour(1, 1) : changeColour(frame.now, frame.base);
    if (this.matches?.[frame.fn]) return isDark() ? "#a23cc4" : "#e08cf7";
    let colour = this.colours.get(frame.fn);
    if (!colour) {
      const [name, kind] = functions[frame.fn] ?? ["", "process"];
      colour = kindColour(kind, name);
      this.colours.set(frame.fn, colour);
    }
    return colour;
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {string} name
   * @param {number} room
   */
  static fit(pen, name, room) {
    let text = name.slice(0, room / 3);
    if (text === name && pen.measureText(text).width <= room) return text;
    for (let width = pen.measureText(`${text}…`).width; text && width > room; ) {
      text = text.slice(0, Math.min(text.length - 1, Math.ceil((text.length * room) / width)));
      width = pen.measureText(`${text}…`).width;
    }
    return text.length > 1 ? `${text}…` : "";
  }

  /**
   * A Java method that does not fit loses its package, and then its class.
   * @param {CanvasRenderingContext2D} pen
   * @param {FunctionData} fn
   * @param {number} room
   */
  static shorten(pen, fn, room) {
    const label = functionLabel(fn);
    if (fn[1] !== "java") return label;
    const [, short] = functionParts(fn);
    const fits = (/** @type {string} */ text) =>
      text.length < room / 3 && pen.measureText(text).width <= room;
    return [label, short].find(fits) ?? short.slice(short.indexOf(".") + 1);
  }

  draw() {
    const top = this.pane.scrollTop;
    const height = Math.min(this.pane.clientHeight, (this.rows.length + 1) * ROW_HEIGHT);
    const pen = canvasPrepare(this.canvas, this.pane.clientWidth, height);
    const functions = this.tree?.model.functions;
    const [ink, faint] = [themeColour("--text"), themeColour("--line")];
    const end = Math.min(this.rows.length, (top + height) / ROW_HEIGHT);
    for (let depth = Math.floor(top / ROW_HEIGHT); functions && depth < end; depth++) {
      const y = depth * ROW_HEIGHT - top;
      for (const { frame, x, width } of this.rows[depth]) {
        const isDim = this.matches
          ? !frame || !this.matches[frame.fn]
          : depth < (this.focus?.depth ?? 0);
        const drawn = width > 3 ? width - 1 : width * 0.8;
        pen.globalAlpha = isDim ? 0.4 : 1;
        pen.fillStyle = frame ? this.colourOf(frame, functions) : faint;
        pen.fillRect(x, y, drawn, ROW_HEIGHT - 1);
        pen.globalAlpha = isDim ? 0.7 : 1;
        pen.fillStyle = pen.strokeStyle = ink;
        if (frame && width >= NARROWEST_LABEL) {
          const fn = functions[frame.fn] ?? ROOT_DATA;
          const name = Graph.shorten(pen, fn, width - 7);
          pen.fillText(Graph.fit(pen, name, width - 7), x + 4, y + ROW_HEIGHT / 2);
        }
        if (
          frame === this.cursor &&
          frame &&
          (frame !== this.focus || this.canvas.matches(":focus-visible"))
        ) {
          pen.globalAlpha = 1;
          pen.lineWidth = 2;
          pen.strokeRect(x + 1, y + 1, Math.max(drawn - 2, 1), ROW_HEIGHT - 3);
        }
      }
    }
  }

  /** @param {MouseEvent} event */
  frameAt(event) {
    const row = this.rows[Math.floor((event.offsetY + this.pane.scrollTop) / ROW_HEIGHT)];
    return (
      row?.find(({ x, width }) => event.offsetX >= x && event.offsetX < x + width)?.frame ?? null
    );
  }

  /**
   * @param {MouseEvent} event
   * @param {Frame | null} frame
   */
  hover(event, frame) {
    this.canvas.style.cursor = frame ? "pointer" : "";
    tooltipShow(event, frame ? this.owner.describe(frame) : []);
  }

  /** Scrolls so that a few rows below the frame are in view too. @param {Frame} frame */
  reveal(frame) {
    const { pane } = this;
    const top = frame.depth * ROW_HEIGHT;
    const below = Math.min(4 * ROW_HEIGHT, pane.clientHeight / 2);
    if (top < pane.scrollTop || top + below > pane.scrollTop + pane.clientHeight)
      pane.scrollTop = top - pane.clientHeight / 3;
  }

  /** @param {Frame | null | undefined} frame */
  point(frame) {
    if (!frame) return;
    this.cursor = frame;
    this.reveal(frame);
    this.draw();
    this.owner.onPoint(frame);
  }

  /** @param {number} depth */
  framesAt(depth) {
    return (this.rows[depth] ?? []).flatMap(({ frame }) => (frame ? [frame] : []));
  }

  /** Moves to the next of the matches that are shown, from the widest. */
  pointAtNextMatch() {
    const found = this.rows
      .flatMap((_, depth) => this.framesAt(depth))
      .filter((frame) => this.matches?.[frame.fn])
      .sort((a, b) => frameSize(b) - frameSize(a));
    const at = this.cursor ? found.indexOf(this.cursor) : -1;
    this.point(found[(at + 1) % found.length]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { cursor } = this;
    if (!cursor || event.ctrlKey || event.altKey || event.metaKey) return;
    const row = this.framesAt(cursor.depth);
    if (event.key === "ArrowUp") this.point(cursor.parent);
    else if (event.key === "ArrowDown")
      this.point(this.framesAt(cursor.depth + 1).find((frame) => frame.parent === cursor));
    else if (event.key === "ArrowLeft") this.point(row[row.indexOf(cursor) - 1]);
    else if (event.key === "ArrowRight") this.point(row[row.indexOf(cursor) + 1]);
    else if (event.key === "Enter" || event.key === " ") this.owner.onZoom(cursor);
    else if (event.key === "Backspace")
      this.owner.onZoom(this.focus?.parent ?? this.focus ?? cursor);
    else return;
    event.preventDefault();
  }
}
