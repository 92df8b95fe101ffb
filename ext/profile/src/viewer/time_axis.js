// What the activity strip and the timeline share: a scale, its ticks, and selecting a range by dragging.

import { color } from "./palette.js";
import { STATES, contexts, samples } from "./profile.js";
import { choose, chosen, visibility } from "./store.js";
import { hideTooltip } from "./tooltip.js";

/** @typedef {import("./store.js").TimeRange} Interval */

export const AXIS_HEIGHT = 18;
const SHORTEST_DRAG = 4;
const PIXELS_A_TICK = 110;
/** A sample without a state is drawn as running. */
const STATE_OF_CONTEXT = contexts.map(({ state }) => Math.max(0, STATES.indexOf(state ?? "")));

export class TimeAxis {
  /** @param {import("./surface.js").Surface} surface @param {Interval} shown @param {(event: MouseEvent) => void} onClick */
  constructor(surface, shown, onClick) {
    this.surface = surface;
    this.shown = shown;
    /** @type {{from: number, to: number} | null} In pixels. */
    this.drag = null;

    const { canvas } = surface;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = { from: surface.pointOf(event).x, to: surface.pointOf(event).x };
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!this.drag) return;
      this.drag.to = Math.min(Math.max(surface.pointOf(event).x, 0), surface.width);
      hideTooltip();
      surface.draw();
    });
    canvas.addEventListener("pointercancel", () => (this.drag = null));
    canvas.addEventListener("pointerup", (event) => {
      const [range, wasPressed] = [this.dragged(), this.drag];
      this.drag = null;
      if (range) choose({ range });
      else if (wasPressed) onClick(event);
    });
  }

  /** @returns {Interval | null} */
  dragged() {
    if (!this.drag || Math.abs(this.drag.to - this.drag.from) < SHORTEST_DRAG) return null;
    const { from, to } = this.drag;
    return [this.timeAt(Math.min(from, to)), this.timeAt(Math.max(from, to))];
  }

  /** @param {number} time */
  xOf(time) {
    return ((time - this.shown[0]) / (this.shown[1] - this.shown[0])) * this.surface.width;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.shown[0] + (x / this.surface.width) * (this.shown[1] - this.shown[0]);
  }

  /**
   * For each state, how many threads were in it at each pixel.
   * @param {number} first @param {number} last The samples to count.
   * @param {number} mark Their `visibility`.
   */
  loads(first, last, mark) {
    const [{ width }, [origin, end], marks] = [this.surface, this.shown, visibility()];
    const [loads, scale] = [STATES.map(() => new Float32Array(width)), width / (end - origin)];
    for (let index = first; index < last; index++) {
      if (marks[index] !== mark) continue;
      const from = Math.max((samples.start[index] - origin) * scale, 0);
      const to = Math.min((samples.end[index] - origin) * scale, width);
      if (from >= to) continue;
      const load = loads[STATE_OF_CONTEXT[samples.context[index]]];
      for (let x = Math.floor(from); x < to; x++) load[x] += Math.min(to, x + 1) - Math.max(from, x);
    }
    return loads;
  }

  /** Stacks `loads` up from `bottom`. @param {Float32Array[]} loads @param {number} bottom @param {number} scale */
  paintLoads(loads, bottom, scale) {
    const heights = new Float32Array(this.surface.width);
    loads.forEach((load, state) => {
      this.surface.pen.fillStyle = color(STATES[state]);
      // Pixels that look alike are one rectangle.
      const edges = (/** @type {number} */ x) =>
        [heights[x], heights[x] + load[x] * scale].map((y) => Math.round(4 * y) / 4);
      for (let x = 0, end = 1; x < load.length; x = end++) {
        if (load[x] === 0) continue;
        const [low, high] = edges(x);
        while (end < load.length && edges(end)[0] === low && edges(end)[1] === high) end++;
        this.surface.pen.fillRect(x, bottom - high, end - x, high - low);
      }
      load.forEach((threads, x) => (heights[x] += threads * scale));
    });
  }

  /** At the top of what can be seen. */
  paintTicks() {
    const { surface } = this;
    const rough = ((this.shown[1] - this.shown[0]) * PIXELS_A_TICK) / surface.width;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
    const [size, unit] = this.shown[1] >= 1e9 ? [1e9, "s"] : [1e6, "ms"];
    const decimals = Math.min(12, Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)));
    surface.rectangle(0, surface.top - 1, surface.width, AXIS_HEIGHT + 1, color("paper"));
    for (let count = 0; count <= surface.width / PIXELS_A_TICK + 1; count++) {
      const time = (Math.ceil(this.shown[0] / step) + count) * step;
      const x = Math.round(this.xOf(time));
      surface.rectangle(x, surface.top + 3, 1, AXIS_HEIGHT - 3, color("line"));
      surface.text(
        `${(time / size).toFixed(decimals)} ${unit}`,
        x + 4,
        surface.top + AXIS_HEIGHT / 2,
        PIXELS_A_TICK,
        color("muted"),
      );
    }
  }

  /** Veils what is outside the range. */
  paintRange() {
    const [range, { surface }] = [this.dragged() ?? chosen.range, this];
    if (!range) return;
    const [from, to] = range.map((time) => Math.min(Math.max(this.xOf(time), -2), surface.width + 2));
    surface.pen.globalAlpha = 0.65;
    surface.rectangle(0, surface.top, from, surface.height, color("paper"));
    surface.rectangle(to, surface.top, surface.width, surface.height, color("paper"));
    surface.pen.globalAlpha = 1;
    for (const x of [from, to]) surface.rectangle(x - 1, surface.top, 2, surface.height, color("accent"));
  }
}
