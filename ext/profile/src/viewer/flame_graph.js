// The flame graph: callers above their callees, or when inverted below, and the widest to the left.

import { el } from "./dom.js";
import { changeColor, color, functionColors } from "./palette.js";
import { functions, isDifference } from "./profile.js";
import { chosen, matches, rootBar, shownAmount, shownShare, shownSides } from "./store.js";
import { Surface } from "./surface.js";
import { hideTooltip, showTooltip, whereabouts } from "./tooltip.js";

/** @typedef {import("./call_tree.js").Bar} Bar */
/** @typedef {{bar: Bar, x: number, width: number}} Placed */

export const BAR_HEIGHT = 20;
const NARROWEST_BAR = 1;
/** How far the graph is laid out past what can be seen. */
const ROWS_AHEAD = 12;

/** @param {Bar} bar */
function captionOf(bar) {
  return bar.func < 0 ? "all" : functions[bar.func].caption;
}

/** @param {Bar} bar */
function figuresOf(bar) {
  const figures = `${shownAmount(bar.value)} (${shownShare(bar.value) || "new"})`;
  return isDifference ? `${shownSides(bar.size, bar.value)}, ${figures}` : figures;
}

/** How many rows at the top say nothing, since nearly every sample has the same call in them. */
export function trunkRows() {
  let [bar, rows] = [rootBar(), 0];
  for (; bar.children[0]?.size >= 0.97 * rootBar().size && !chosen.isInverted; bar = bar.children[0]) rows++;
  return rows;
}

export class FlameGraph {
  /** @param {(bar: Bar) => void} onPick @param {() => Bar} zoomed The bar that has the whole width. */
  constructor(onPick, zoomed = rootBar) {
    this.onPick = onPick;
    this.zoomed = zoomed;
    this.surface = new Surface("Flame graph", () => this.paint());
    this.announcer = el("div", { class: "unseen", "aria-live": "polite" });
    this.element = el("div", { class: "flame" }, this.surface.element, this.announcer);
    /** The bar that the keyboard is on. @type {Bar | null} */
    this.cursor = null;
    /** @type {Placed[][]} */
    this.rows = [];
    /**
     * Runs of bars that are too narrow to draw, whose gap would pass for self time.
     * @type {{x: number, width: number, row: number}[]}
     */
    this.specks = [];
    /** Rows at the top that are out of sight, and so must be laid out before it can scroll there. */
    this.firstRow = 0;

    const { canvas } = this.surface;
    canvas.tabIndex = 0;
    canvas.addEventListener("pointermove", (event) => this.hover(event));
    canvas.addEventListener("keydown", (event) => this.press(event));
    canvas.addEventListener("focus", () => {
      if (!canvas.matches(":focus-visible")) return;
      this.cursor ??= this.rows[Math.floor(this.surface.top / BAR_HEIGHT)]?.[0].bar ?? null;
      this.surface.draw();
    });
    canvas.addEventListener("click", (event) => {
      const bar = this.barAt(event);
      hideTooltip();
      if (bar) onPick(bar);
    });
  }

  /** @param {number} row */
  startAt(row) {
    this.firstRow = row;
    this.surface.draw();
    this.surface.element.scrollTop = row * BAR_HEIGHT;
    this.surface.draw();
  }

  /** Row by row, from the zoomed bar's ancestors down to a little past the last row in sight. */
  layOut() {
    const [root, { width, top, height }] = [rootBar(), this.surface];
    // A filter makes a new tree, in which the cursor stays on the same calls.
    this.cursor &&= root.descendant(this.cursor.path);
    const zoomed = this.zoomed();
    const rows = zoomed.lineage.map((bar) => [{ bar, x: 0, width }]);
    const lastRow =
      Math.max((top + height) / BAR_HEIGHT, rows.length, this.firstRow + height / BAR_HEIGHT) + ROWS_AHEAD;
    this.specks = [];
    while (rows.length < lastRow) {
      const row = [];
      for (const parent of rows[rows.length - 1]) {
        let [x, rest] = [parent.x, 0];
        for (const bar of parent.bar.children) {
          const barWidth = (width * bar.size) / zoomed.size;
          if (barWidth < NARROWEST_BAR) rest += barWidth;
          else {
            row.push({ bar, x, width: barWidth });
            x += barWidth;
          }
        }
        if (rest >= 2 * NARROWEST_BAR) this.specks.push({ x, width: rest, row: rows.length });
      }
      if (row.length === 0) break;
      rows.push(row);
    }
    this.rows = rows;
    this.surface.setSheetHeight((rows.length + 1) * BAR_HEIGHT);
    return zoomed;
  }

  paint() {
    const { surface } = this;
    const zoomDepth = this.layOut().lineage.length - 1;
    const [colors, found] = [functionColors(), matches()];
    for (const { x, width, row } of this.specks) surface.rectangle(x, row * BAR_HEIGHT, width, 5, color("line"));
    this.rows.forEach((row, depth) => {
      const y = depth * BAR_HEIGHT;
      if (!surface.shows(y, BAR_HEIGHT)) return;
      for (const { bar, x, width } of row) {
        const paint = isDifference ? changeColor(bar.value / bar.size || 0) : (colors[bar.func] ?? color("line"));
        const isFaded = found ? !found[bar.func] : depth < zoomDepth;
        const aside = width > 100 ? shownAmount(bar.value) : "";
        surface.box({ x, y, width, height: BAR_HEIGHT }, paint, captionOf(bar), isFaded, aside);
        if (bar === this.cursor || bar.func === chosen.func) {
          surface.pen.strokeStyle = color("ink");
          surface.pen.lineWidth = bar === this.cursor ? 2 : 1;
          if (width > 3 || bar === this.cursor) surface.pen.strokeRect(x + 0.5, y + 0.5, width - 2, BAR_HEIGHT - 2);
        }
      }
    });
  }

  /** @param {MouseEvent} event */
  barAt(event) {
    const { x, y } = this.surface.pointOf(event);
    return this.rows[Math.floor(y / BAR_HEIGHT)]?.find((placed) => x >= placed.x && x < placed.x + placed.width)?.bar;
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const bar = this.barAt(event);
    this.surface.canvas.style.cursor = bar ? "pointer" : "";
    if (!bar) return hideTooltip();
    const func = functions[bar.func];
    showTooltip(event, [el("b", {}, func?.name ?? "all"), el("div", {}, figuresOf(bar)), func && whereabouts(func)]);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const cursor = this.cursor ?? rootBar();
    const depth = cursor.lineage.length - 1;
    const row = (this.rows[depth] ?? []).map((placed) => placed.bar);
    /** @type {Record<string, Bar | null | undefined>} */
    const moves = {
      ArrowUp: cursor.parent,
      ArrowDown: this.rows[depth + 1]?.find((placed) => placed.bar.parent === cursor)?.bar,
      ArrowLeft: row[row.indexOf(cursor) - 1],
      ArrowRight: row[row.indexOf(cursor) + 1],
    };
    if (event.key === "Enter") return this.onPick(cursor);
    if (!(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.cursor = moves[event.key] ?? cursor;
    this.announcer.textContent = `${captionOf(this.cursor)}, ${figuresOf(this.cursor)}`;
    this.reveal(this.cursor);
  }

  /** Scrolls as little as shows the bar and some rows below it. @param {Bar} bar @param {number} rowsBelow */
  reveal(bar, rowsBelow = 3) {
    const { surface } = this;
    const row = bar.lineage.length - 1;
    this.firstRow = row;
    surface.draw();
    const lowest = (Math.min(row + rowsBelow, this.rows.length) + 1) * BAR_HEIGHT - surface.height;
    surface.element.scrollTop = Math.min(Math.max(row - 1, 0) * BAR_HEIGHT, Math.max(surface.top, lowest));
    surface.draw();
  }
}
