// The flame graph with its switches, its key and the details.

import { Details } from "./details.js";
import { button, el, fill, swatch } from "./dom.js";
import { FlameGraph, trunkRows } from "./flame_graph.js";
import { folds, functions, isDifference } from "./profile.js";
import { choose, chosen } from "./store.js";

/** A longer trunk is scrolled out of the way. */
const LONGEST_TRUNK = 12;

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
  choose({ foldsGems: !chosen.foldsGems, unfolded: [] });
}

export class FlameView {
  constructor() {
    this.graph = new FlameGraph((bar) => this.open(bar));
    this.details = new Details();
    this.switches = el("div", { class: "switches" });
    const main = el("div", { class: "pane" }, this.switches, this.graph.element);
    this.element = el("div", { class: "split" }, main, this.details.element);
    this.arrangement = "";
  }

  /** @param {import("./call_tree.js").Bar} bar */
  open(bar) {
    const wasShown = chosen.view === "flame";
    this.noteArrangement();
    this.graph.zoomTo(bar);
    choose({ view: "flame", func: bar.func < 0 ? null : bar.func });
    if (!wasShown) this.graph.reveal(bar);
    this.graph.surface.canvas.focus({ preventScroll: true });
  }

  /** Undoes the zoom, and says whether there was one. */
  stepBack() {
    if (!this.graph.zoomed) return false;
    this.graph.zoomTo(null);
    choose({ func: null });
    return true;
  }

  /** Says whether the tree is now arranged another way. */
  noteArrangement() {
    const before = this.arrangement;
    this.arrangement = JSON.stringify([chosen.isInverted, chosen.foldsGems, chosen.unfolded]);
    return this.arrangement !== before;
  }

  render() {
    const isRearranged = this.noteArrangement();
    if (isRearranged) this.graph.zoomTo(null);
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
      this.graph.zoomed && button("Reset zoom", () => this.stepBack(), { title: "Esc" }),
      colorKey(),
    );
    this.details.render();
    if (isRearranged) this.graph.startAt(Math.max(0, trunkRows() - LONGEST_TRUNK));
    else this.graph.surface.draw();
  }
}
