// The flame graph with its switches, its key and the details.

import { Details } from "./details.js";
import { button, el, fill, swatch } from "./dom.js";
import { FlameGraph, trunkRows } from "./flame_graph.js";
import { folds, functions, isDifference } from "./profile.js";
import { choose, chosen, rootBar } from "./store.js";
import { nearestMatch, rearrange, zoomOf, zoomedBar } from "./zoom.js";

/** A longer trunk is scrolled out of the way. */
const LONGEST_TRUNK = 12;
const ROWS_UNDER_ZOOM = 16;

export function colorKey() {
  const origins = new Set(functions.map((func) => func.origin));
  const kinds = isDifference
    ? [
        ["rise", "more than before"],
        ["fall", "less"],
      ]
    : /** @type {const} */ (["app", "gem", "core", "native"])
        .filter((kind) => origins.has(kind))
        .map((kind) => [kind, kind]);
  return el(
    "span",
    { class: "key" },
    kinds.map(([kind, name]) => el("span", {}, swatch(kind), name)),
  );
}

export function foldSwitch() {
  const attributes = { "aria-pressed": chosen.foldsGems, title: "One bar for each gem (g)" };
  return folds.size > 0 && button("Fold gems", toggleFolding, attributes);
}

export function toggleFolding() {
  rearrange({ foldsGems: !chosen.foldsGems, unfolded: [] });
}

export class FlameView {
  constructor() {
    this.graph = new FlameGraph((bar) => this.open(bar), zoomedBar);
    this.details = new Details();
    this.switches = el("div", { class: "switches" });
    const main = el("div", { class: "pane" }, this.switches, this.graph.element);
    this.element = el("div", { class: "split" }, main, this.details.element);
    this.arrangement = "";
  }

  /** @param {import("./call_tree.js").Bar} bar */
  open(bar) {
    choose({ view: "flame", zoom: zoomOf(bar), func: bar.func < 0 ? null : bar.func });
    this.graph.surface.canvas.focus({ preventScroll: true });
  }

  /** Its scroll position was lost while another view had its place. */
  enter() {
    this.arrangement = "";
  }

  /** Undoes the zoom, and says whether there was one. */
  stepBack() {
    if (chosen.zoom === null) return false;
    choose({ zoom: null, func: null });
    return true;
  }

  /** After a change in how the tree is arranged, scrolls to the match, else the zoom, else the end of the trunk. */
  scroll() {
    const [{ graph }, before, zoomed] = [this, this.arrangement, zoomedBar()];
    this.arrangement = JSON.stringify([
      chosen.isInverted,
      chosen.foldsGems,
      chosen.unfolded,
      chosen.query,
      zoomed.path,
    ]);
    if (this.arrangement === before) return graph.surface.draw();

    const [match, isZoomed] = [nearestMatch(), zoomed !== rootBar()];
    graph.cursor = isZoomed ? zoomed : null;
    if (isZoomed) graph.reveal(zoomed, ROWS_UNDER_ZOOM);
    else graph.startAt(Math.max(0, trunkRows() - LONGEST_TRUNK));
    if (match && chosen.func === null) graph.reveal(match.bar);
  }

  render() {
    /** @param {string} name @param {boolean} isInverted @param {string} title */
    const direction = (name, isInverted, title) =>
      button(name, () => choose({ isInverted }), { "aria-pressed": chosen.isInverted === isInverted, title });
    fill(
      this.switches,
      el(
        "span",
        { class: "segments" },
        direction("Top-down", false, "From the callers (i)"),
        direction("Inverted", true, "From the leaves (i)"),
      ),
      foldSwitch(),
      chosen.zoom !== null && button("Reset zoom", () => this.stepBack(), { title: "Esc" }),
      colorKey(),
    );
    this.details.render();
    this.scroll();
  }
}
