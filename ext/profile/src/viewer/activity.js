// The strip above every view: how many threads were in each state over time. Dragging on it selects a range.

import { el } from "./dom.js";
import { extent, samples } from "./profile.js";
import { SHOWN, choose, derived, visibility } from "./store.js";
import { Surface } from "./surface.js";
import { AXIS_HEIGHT, TimeAxis } from "./time_axis.js";

export class Activity {
  constructor() {
    this.surface = new Surface("Activity over time", () => this.paint());
    this.axis = new TimeAxis(this.surface, extent, () => choose({ range: null }));
    this.element = el("div", { class: "activity", title: "Drag to select a range of time" }, this.surface.element);
    /** For the width at which it was last drawn. */
    this.kept = derived(
      () => [visibility()],
      () => ({ loads: /** @type {Float32Array[]} */ ([]) }),
    );
  }

  paint() {
    const [kept, { width, height }] = [this.kept(), this.surface];
    if (kept.loads[0]?.length !== width) kept.loads = this.axis.loads(0, samples.timed, SHOWN);
    const { loads } = kept;
    const busiest = loads[0].reduce(
      (most, _, x) =>
        Math.max(
          most,
          loads.reduce((sum, load) => sum + load[x], 0),
        ),
      0,
    );
    this.axis.paintTicks();
    this.axis.paintLoads(loads, height, (height - AXIS_HEIGHT) / (busiest || 1));
    this.axis.paintRange();
  }
}
