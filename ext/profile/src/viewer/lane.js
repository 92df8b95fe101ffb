// One thread on the timeline: its name, its states, its spans, and its calls.
// An open lane shows whole stacks. A closed one shows one row: the innermost of the app's calls that has room for its name.

import { color, functionColors, spanColor } from "./palette.js";
import { functions, metricNamed, sampleFrom, samples, threads } from "./profile.js";
import {
  FILTERED_OUT,
  SHOWN,
  callShape,
  chosen,
  derived,
  isShown,
  matcher,
  matches,
  shareInRange,
  visibility,
} from "./store.js";
import { duration } from "./units.js";

/** @typedef {import("./profile.js").Span} LaneSpan */
/** @typedef {import("./time_axis.js").TimeAxis} LaneAxis */

const NAME_HEIGHT = 22;
const STATES_HEIGHT = 14;
const LANE_ROW_HEIGHT = 18;
const LANE_GAP = 4;
const NARROWEST_NAMED_CALL = 48;
/** In pixels. A call is drawn across a moment that has no stack, if it goes on afterwards. */
const WIDEST_BRIDGE = 6;
/** Spans that overlap more deeply than this share the last row. */
const MOST_SPAN_ROWS = 24;

/** Each span goes in the row below the last one that is still open. @param {LaneSpan[]} own By start. */
function inRows(own) {
  /** @type {LaneSpan[][]} */
  const rows = [];
  for (const span of own) {
    const depth = Math.min(rows.findLastIndex((row) => row[row.length - 1].end > span.start) + 1, MOST_SPAN_ROWS - 1);
    (rows[depth] ??= []).push(span);
  }
  return rows;
}

/** The innermost call of a sample that is shown, or 0. @param {number} index */
function leafOf(index) {
  return index >= 0 && isShown(index) ? callShape().leafOf[samples.stack[index]] : 0;
}

/**
 * Visits each stretch of pixels that is in one call, callees before their callers.
 * @param {Int32Array} leaves By pixel.
 * @param {(node: number, x: number, end: number) => void} visit
 */
function eachCall(leaves, visit) {
  const shape = callShape();
  /** By depth: the call that is open, and where it began. */
  const open = [{ node: 0, x: 0 }];
  for (let x = 0; x <= leaves.length; x++) {
    const begun = [];
    let node = leaves[x] ?? 0;
    for (; open[shape.depth[node]]?.node !== node; node = shape.parent[node]) begun.push({ node, x });
    for (const ended of open.splice(shape.depth[node] + 1).reverse()) visit(ended.node, ended.x, x);
    for (const call of begun.reverse()) open.push(call);
  }
}

export class Lane {
  /** @param {number} thread @param {LaneSpan[]} own Its spans. */
  constructor(thread, own) {
    this.thread = thread;
    // The scheduler's spans tile the time, and nest in nothing.
    const turns = own.filter(({ kind }) => kind === "scheduler");
    this.spanRows = [...(turns.length > 0 ? [turns] : []), ...inRows(own.filter(({ kind }) => kind !== "scheduler"))];
    this.depth = 0;
    const [shape, marks] = [callShape(), visibility()];
    for (let index = threads[thread].first; index < threads[thread].last; index++) {
      if (marks[index] === SHOWN) this.depth = Math.max(this.depth, shape.depth[shape.leafOf[samples.stack[index]]]);
    }
    this.workNs = this.workIn(null);
    this.workInRange = derived(
      () => [chosen.range],
      () => this.workIn(chosen.range),
    );
    /** By pixel: the call in a closed lane's row. */
    this.oneRow = new Int32Array();
    this.isOpen = false;
    this.y = 0;
  }

  /** @param {import("./store.js").TimeRange | null} range */
  workIn(range) {
    const [marks, wall] = [visibility(), samples.values[metricNamed("wall")]];
    let ns = 0;
    for (let index = threads[this.thread].first; index < threads[this.thread].last; index++) {
      const whole = marks[index] === SHOWN ? (wall?.[index] ?? samples.end[index] - samples.start[index]) : 0;
      ns += whole * (range ? shareInRange(index, range, true) : 1);
    }
    return ns;
  }

  get spansY() {
    return this.y + NAME_HEIGHT + STATES_HEIGHT + LANE_GAP;
  }

  get stacksY() {
    return this.spansY + this.spanRows.length * LANE_ROW_HEIGHT + (this.spanRows.length > 0 ? LANE_GAP : 0);
  }

  get bottom() {
    return this.stacksY + (this.isOpen ? this.depth : Math.min(this.depth, 1)) * LANE_ROW_HEIGHT + LANE_GAP;
  }

  /** The sample that covers that time, or -1. @param {number} time */
  sampleAt(time) {
    const index = sampleFrom(this.thread, time);
    return index < threads[this.thread].last && samples.start[index] <= time ? index : -1;
  }

  /** The call that a sample has in a row, from 1, or else 0. @param {number} index @param {number} row */
  nodeOf(index, row) {
    const shape = callShape();
    let node = leafOf(index);
    while (shape.depth[node] > row) node = shape.parent[node];
    return shape.depth[node] === row ? node : 0;
  }

  /**
   * What is drawn at a point.
   * @param {LaneAxis} axis @param {{x: number, y: number}} point
   * @returns {{start: number, end: number, span?: LaneSpan, func?: number, sample?: number} | "name" | null}
   */
  at(axis, { x, y }) {
    if (y < this.y + NAME_HEIGHT) return "name";
    const [time, slack] = [axis.timeAt(x), axis.timeAt(1.5) - axis.timeAt(0)];
    if (y >= this.spansY && y < this.stacksY) {
      const row = this.spanRows[Math.floor((y - this.spansY) / LANE_ROW_HEIGHT)] ?? [];
      const within = (/** @type {number} */ reach) =>
        row.find(({ start, end }) => start - reach <= time && time <= end + reach);
      const span = within(0) ?? within(slack);
      return span ? { start: span.start, end: span.end, span } : null;
    }
    const sample = this.sampleAt(time);
    if (sample < 0) return null;
    if (y < this.spansY) return { start: samples.start[sample], end: samples.end[sample], sample };

    const row = Math.floor((y - this.stacksY) / LANE_ROW_HEIGHT) + 1;
    if (!this.isOpen && row > 1) return null;
    const depth = this.isOpen ? row : callShape().depth[this.oneRow[Math.floor(x)] ?? 0];
    const [node, { first, last }] = [this.nodeOf(sample, depth), threads[this.thread]];
    if (!node) return null;
    let [from, to] = [sample, sample];
    while (from > first && samples.end[from - 1] === samples.start[from] && this.nodeOf(from - 1, depth) === node)
      from--;
    while (to + 1 < last && samples.end[to] === samples.start[to + 1] && this.nodeOf(to + 1, depth) === node) to++;
    return { start: samples.start[from], end: samples.end[to], func: callShape().func[node] };
  }

  /** @param {LaneAxis} axis */
  paint(axis) {
    const [{ surface }, { id, name, last }] = [axis, threads[this.thread]];
    const title = `${this.isOpen ? "▾" : "▸"} ${name}`;
    const work = duration(this.workInRange()) + (chosen.range ? " in the range" : "");
    const about = [id !== null && !name.endsWith(` ${id}`) && `id ${id}`, work].filter(Boolean).join(" · ");
    surface.rectangle(0, this.y, surface.width, 1, color("line"));
    surface.text(title, 2, this.y + NAME_HEIGHT / 2 + 1, surface.width, color("ink"));
    surface.text(about, surface.widthOf(title) + 12, this.y + NAME_HEIGHT / 2 + 1, surface.width, color("muted"));

    const [from, to] = [
      sampleFrom(this.thread, axis.shown[0]),
      Math.min(sampleFrom(this.thread, axis.shown[1]) + 1, last),
    ];
    const bottom = this.y + NAME_HEIGHT + STATES_HEIGHT;
    surface.pen.globalAlpha = 0.2;
    axis.paintLoads(axis.loads(from, to, FILTERED_OUT), bottom, STATES_HEIGHT);
    surface.pen.globalAlpha = 1;
    axis.paintLoads(axis.loads(from, to, SHOWN), bottom, STATES_HEIGHT);
    this.paintSpans(axis);
    const leaves = this.leavesByPixel(axis);
    if (this.isOpen) eachCall(leaves, (node, x, end) => this.paintCall(axis, node, callShape().depth[node], x, end));
    else this.paintOneRow(axis, leaves);
  }

  /** @param {LaneAxis} axis @param {number} node @param {number} row @param {number} x @param {number} end */
  paintCall({ surface }, node, row, x, end) {
    const [func, y, found] = [callShape().func[node], this.stacksY + (row - 1) * LANE_ROW_HEIGHT, matches()];
    if (!node || !surface.shows(y, LANE_ROW_HEIGHT)) return;
    const box = { x, y, width: end - x, height: LANE_ROW_HEIGHT };
    surface.box(box, functionColors()[func], functions[func].caption, !!found && !found[func]);
  }

  /** Looks at one sample for each pixel, so the work does not grow with the profile. @param {LaneAxis} axis */
  leavesByPixel(axis) {
    const [{ parent }, leaves] = [callShape(), new Int32Array(axis.surface.width)];
    let last = -1;
    for (let x = 0; x < leaves.length; x++) {
      const index = this.sampleAt(axis.timeAt(x + 0.5));
      leaves[x] = leafOf(index);
      if (index >= 0 && !isShown(index)) last = -1;
      if (leaves[x] === 0) continue;
      if (last >= 0 && last + 1 < x && x - last - 1 <= WIDEST_BRIDGE) {
        let [before, after] = [leaves[last], leaves[x]];
        while (before !== after) [before, after] = before > after ? [parent[before], after] : [before, parent[after]];
        leaves.fill(before, last + 1, x);
      }
      last = x;
    }
    return leaves;
  }

  /** @param {LaneAxis} axis @param {Int32Array} leaves By pixel. */
  paintOneRow(axis, leaves) {
    const { innermostOfApp } = callShape();
    const row = new Int32Array(leaves.length);
    eachCall(leaves, (node, from, to) => {
      if (to - from < NARROWEST_NAMED_CALL) return;
      for (let x = from; x < to; x++) if (innermostOfApp[node] === node || !innermostOfApp[leaves[x]]) row[x] ||= node;
    });
    this.oneRow = row.map((node, x) => node || innermostOfApp[leaves[x]] || leaves[x]);
    for (let from = 0, to = 1; from < row.length; from = to++) {
      while (this.oneRow[to] === this.oneRow[from]) to++;
      this.paintCall(axis, this.oneRow[from], 1, from, to);
    }
  }

  /** @param {LaneAxis} axis */
  paintSpans(axis) {
    const [{ surface }, test] = [axis, matcher()];
    this.spanRows.forEach((row, depth) => {
      const y = this.spansY + depth * LANE_ROW_HEIGHT;
      let paintedTo = 0;
      for (const span of row) {
        const [x, end] = [Math.max(axis.xOf(span.start), 0), Math.min(axis.xOf(span.end), surface.width)];
        if (end < paintedTo || x > surface.width) continue;
        const box = { x, y, width: Math.max(end - x, 1), height: LANE_ROW_HEIGHT };
        const isFaded = !!test && !test(span.caption) && !test(span.kind);
        surface.box(
          box,
          spanColor(span.kind, span.caption),
          span.caption,
          isFaded,
          box.width > 100 ? duration(span.end - span.start) : "",
        );
        paintedTo = x + box.width;
      }
    });
  }
}
