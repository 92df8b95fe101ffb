// The panel beside the flame graph and the table: one function's lines, callers and callees.

import { card, figure, functionRows, row } from "./cards.js";
import { button, el, fill } from "./dom.js";
import { frames, functions, isDifference, stacks } from "./profile.js";
import { choose, chosen, matches, selection, shownSides } from "./store.js";
import { ranking, stacksAround } from "./tally.js";
import { whereabouts } from "./tooltip.js";

const DETAIL_ROWS = 12;

/** @param {number} func */
function showFunction(func) {
  choose({ func });
}

/** @param {number} id @param {Int32Array} around */
function linesCard(id, around) {
  const [{ tally }, { file }] = [selection(), functions[id]];
  const totals = tally.totalBy(
    frames.line.length,
    (stack) => (stacks.func[stack] === id ? stacks.frame[stack] : -1),
    around,
  );
  const sampled = ranking(totals).filter((frame) => frames.line[frame] > 0);
  const rows = sampled
    .sort((a, b) => frames.line[a] - frames.line[b])
    .map((frame) => {
      const [line, text] = [frames.line[frame], file?.source[frames.line[frame]]];
      const code = el("code", { class: "name", title: text }, el("span", { class: "muted" }, `${line}  `), text);
      return row("", null, figure(totals[frame]), code);
    });
  return (
    rows.length > 0 &&
    card("Lines", file?.mayDiffer ? "the source may have changed since" : "with what each calls", rows)
  );
}

/** @param {number} id */
function functionDetails(id) {
  const [{ tally, sizeTally }, around] = [selection(), stacksAround(id)];
  const callerOf = (/** @type {number} */ stack) => stacks.func[stacks.caller[stack]];
  const callers = tally.totalBy(
    functions.length,
    (stack) => (stacks.func[stack] === id ? callerOf(stack) : -1),
    around,
  );
  const callees = tally.totalBy(
    functions.length,
    (stack) => (callerOf(stack) === id ? stacks.func[stack] : -1),
    around,
  );
  /** @param {string} name @param {"selfByFunction" | "totalByFunction"} kind */
  const sum = (name, kind) => {
    const both = isDifference && el("span", { class: "muted" }, shownSides(sizeTally[kind][id], tally[kind][id]));
    return row("", null, figure(tally[kind][id]), el("span", { class: "name" }, name), both);
  };
  /** @param {string} title @param {Float64Array} values */
  const neighbors = (title, values) =>
    values.some(Boolean) && card(title, "", functionRows(title, values, DETAIL_ROWS, showFunction));
  return [
    card("In all stacks", "", sum("total", "totalByFunction"), sum("self", "selfByFunction")),
    linesCard(id, around),
    neighbors("Callers", callers),
    neighbors("Callees", callees),
  ];
}

/** @param {string} gem */
function gemDetails(gem) {
  const totals = selection().tally.totalByFunction.map((value, id) => (functions[id].gem === gem ? value : 0));
  return [
    el(
      "p",
      {},
      button(`Unfold ${gem}`, () => choose({ unfolded: [...chosen.unfolded, gem], func: null })),
    ),
    card("Its functions", "total", functionRows("gem", totals, 2 * DETAIL_ROWS, showFunction)),
  ];
}

function overallDetails() {
  const [{ tally }, found] = [selection(), matches()];
  const values = found ? tally.totalByFunction.map((value, id) => (found[id] ? value : 0)) : tally.selfByFunction;
  const rows = functionRows("top", values, 2 * DETAIL_ROWS, showFunction);
  return found
    ? card("Matches", "total", rows)
    : card(isDifference ? "Largest changes" : "Hottest functions", "self", rows);
}

export class Details {
  constructor() {
    this.element = el("aside", { class: "details", "aria-label": "Details" });
  }

  render() {
    if (chosen.func === null) return fill(this.element, overallDetails());
    const func = functions[chosen.func];
    const close = button("×", () => choose({ func: null }), { class: "plain", "aria-label": "Close the details" });
    const heading = el(
      "div",
      { class: "subject" },
      el("h2", { title: func.name }, func.isFold ? func.name : func.caption),
      close,
    );
    fill(this.element, heading, whereabouts(func), func.isFold ? gemDetails(func.name) : functionDetails(chosen.func));
  }
}
