// A lane for each thread. Dragging selects a range of time, and so does a click on a span or a call.

import { button, el, fill, swatch } from "./dom.js";
import { foldSwitch } from "./flame_view.js";
import { Lane } from "./lane.js";
import { STATES, contexts, extent, functions, samples, threads } from "./profile.js";
import { callShape, choose, chosen, derived, selectedSpans, visibility } from "./store.js";
import { Surface } from "./surface.js";
import { AXIS_HEIGHT, TimeAxis } from "./time_axis.js";
import { showTooltip, whereabouts } from "./tooltip.js";
import { duration } from "./units.js";

/** @type {Record<string, string>} */
export const STATE_NAMES = { running: "Running", native: "Native", gc: "GC", gvl_wait: "GVL wait", blocked: "Blocked" };
const SHORTEST_VIEW_NS = 1000;

export class TimelineView {
  constructor() {
    this.surface = new Surface("Timeline", () => this.paint());
    this.axis = new TimeAxis(this.surface, extent, (event) => this.click(event));
    this.switches = el("div", { class: "switches" });
    this.element = el("div", { class: "pane timeline" }, this.switches, this.surface.element);
    this.lanes = derived(
      () => [visibility(), callShape()],
      () => {
        const spansOf = threads.map(() => /** @type {import("./profile.js").Span[]} */ ([]));
        for (const span of selectedSpans()) spansOf[span.thread].push(span);
        const lanes = spansOf.map((own, thread) => new Lane(thread, own));
        return lanes
          .filter((lane) => lane.depth > 0 || lane.workNs > 0 || lane.spanRows.length > 0)
          .sort((a, b) => b.workNs - a.workNs);
      },
    );

    const { canvas } = this.surface;
    canvas.tabIndex = 0;
    canvas.addEventListener("pointermove", (event) => this.axis.drag || showTooltip(event, this.describe(event)));
    canvas.addEventListener("keydown", (event) => this.press(event));
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  openLanes() {
    return chosen.openLanes ?? (this.lanes().length === 1 ? [this.lanes()[0].thread] : []);
  }

  paint() {
    let y = AXIS_HEIGHT;
    const lanes = this.lanes();
    const open = this.openLanes();
    this.axis.shown = chosen.shownTime ?? extent;
    lanes.forEach((lane) => {
      lane.isOpen = open.includes(lane.thread);
      lane.y = y;
      y = lane.bottom;
      if (this.surface.shows(lane.y, y - lane.y)) lane.paint(this.axis);
    });
    this.surface.setSheetHeight(y);
    this.axis.paintTicks();
    this.axis.paintRange();
  }

  /** @param {MouseEvent} event */
  hit(event) {
    const point = this.surface.pointOf(event);
    const lane = point.y > this.surface.top + AXIS_HEIGHT && this.lanes().find(({ bottom }) => point.y < bottom);
    return lane ? { lane, part: lane.at(this.axis, point) } : { lane: null, part: null };
  }

  /** @param {MouseEvent} event */
  describe(event) {
    const { part } = this.hit(event);
    this.surface.canvas.style.cursor = part === "name" ? "pointer" : "crosshair";
    if (!part || part === "name") return null;
    const when = el("div", {}, `${duration(part.end - part.start)}, from ${duration(part.start)}`);
    const pairs = (/** @type {import("./profile.js").Labels} */ labels) =>
      labels.map(([name, value]) => el("div", { class: "muted" }, `${name}: ${value}`));
    if (part.span) {
      const { caption, kind, attributes } = part.span;
      return [
        el("b", {}, caption),
        when,
        ...pairs([["kind", kind], ...attributes.filter(([name]) => name !== "name")]),
      ];
    }
    if (part.func !== undefined)
      return [el("b", {}, functions[part.func].name), when, whereabouts(functions[part.func])];
    const { state, labels } = contexts[samples.context[part.sample ?? 0]];
    const shape = callShape();
    const leaf = functions[shape.func[shape.leafOf[samples.stack[part.sample ?? 0]]]];
    return [el("b", {}, STATE_NAMES[state ?? ""] ?? "Sample", leaf && ` in ${leaf.caption}`), when, ...pairs(labels)];
  }

  /** @param {MouseEvent} event */
  click(event) {
    const { lane, part } = this.hit(event);
    if (part !== "name") return choose({ range: part && part.end > part.start ? [part.start, part.end] : null });
    const others = this.openLanes().filter((thread) => thread !== lane.thread);
    choose({ openLanes: lane.isOpen ? others : [...others, lane.thread] });
  }

  /** @param {number} from @param {number} length */
  show(from, length, isSlight = false) {
    const fitted = Math.min(Math.max(length, SHORTEST_VIEW_NS), extent[1] - extent[0]);
    const start = Math.min(Math.max(from, extent[0]), extent[1] - fitted);
    choose({ shownTime: fitted < extent[1] - extent[0] ? [start, start + fitted] : null }, isSlight);
  }

  /** @param {number} factor @param {number} anchor The part of the width that stays in place. @param {number} shift In widths. */
  move(factor, anchor, shift) {
    const [from, to] = this.axis.shown;
    this.show(from + (to - from) * (anchor * (1 - factor) + shift), (to - from) * factor, chosen.shownTime !== null);
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    const [{ width }, sideways] = [this.surface, event.shiftKey ? event.deltaX || event.deltaY : event.deltaX];
    if (event.ctrlKey || event.metaKey) {
      this.move(Math.exp(Math.min(Math.max(event.deltaY, -40), 40) / 100), this.surface.pointOf(event).x / width, 0);
    } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) this.move(1, 0, sideways / width);
    else return;
    event.preventDefault();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      "+": () => this.move(0.5, 0.5, 0),
      "=": () => this.move(0.5, 0.5, 0),
      "-": () => this.move(2, 0.5, 0),
      ArrowLeft: () => this.move(1, 0, -0.2),
      ArrowRight: () => this.move(1, 0, 0.2),
      Enter: () => choose({ range: [...this.axis.shown] }),
    };
    if (event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]?.();
  }

  /** Undoes the zoom, and says whether there was one. */
  stepBack() {
    if (chosen.shownTime === null) return false;
    choose({ shownTime: null });
    return true;
  }

  render() {
    const [{ range }, lanes] = [chosen, this.lanes()];
    const showsStacks = lanes.some(({ thread }) => this.openLanes().includes(thread));
    const toggleStacks = () => choose({ openLanes: showsStacks ? [] : lanes.map(({ thread }) => thread) });
    const states = STATES.filter((state) => contexts.some((context) => context.state === state));
    fill(
      this.switches,
      button("Stacks", toggleStacks, { "aria-pressed": showsStacks, title: "For one thread, click its name" }),
      foldSwitch(),
      range && button("Zoom to range", () => this.show(range[0], range[1] - range[0])),
      chosen.shownTime && button("Reset zoom", () => this.stepBack(), { title: "Esc" }),
      el("span", { class: "muted" }, "Drag to select · Ctrl and scroll to zoom"),
      el(
        "span",
        { class: "key" },
        states.map((state) => el("span", {}, swatch(state), STATE_NAMES[state])),
      ),
    );
    this.surface.draw();
  }
}
