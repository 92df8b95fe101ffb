// The panel beside the flame graph and the table: one function's lines, callers and callees.

import { card, figure, functionRows, row, shortList } from "./cards.js";
import { classesBy } from "./classes.js";
import { button, el, fill } from "./dom.js";
import { frames, functions, isDifference, stacks } from "./profile.js";
import { choose, chosen, matches, selection, shownAmount, shownSides } from "./store.js";
import { callsOf, ranking } from "./tally.js";
import { whereabouts } from "./tooltip.js";
import { rearrange } from "./zoom.js";

const DETAIL_ROWS = 12;
const LINE_ROWS = 6;

/** @param {number} func */
function showFunction(func) {
  choose({ func });
}

/** @param {import("./profile.js").SourceFile | null} file */
export function sourceWarning(file) {
  if (file?.isWithheld) return "the file has changed since, so it is not quoted";
  return file?.mayDiffer ? "the source may have changed since" : "";
}

/** @param {number} id */
function linesCard(id) {
  const [{ tally }, { file }] = [selection(), functions[id]];
  const frameOf = (/** @type {number} */ stack) => (stacks.func[stack] === id ? stacks.frame[stack] : -1);
  const [totals, selves] = [tally.totalBy(frames.line.length, frameOf), tally.selfBy(frames.line.length, frameOf)];
  const innermost = callsOf(id, (_, stack) => stack);
  const classesOf = classesBy((stack) => frameOf(innermost[stack]));
  const sampled = ranking(totals).filter((frame) => frames.line[frame] > 0);
  const rows = shortList("lines", sampled, LINE_ROWS, (frame) => {
    const [line, text] = [frames.line[frame], file?.source[frames.line[frame]]];
    const about = [text && `line ${line}`, `self ${shownAmount(selves[frame])}`, classesOf(frame)].filter(Boolean);
    const code = el("code", { title: text }, text ?? `line ${line}`);
    return row(
      "",
      null,
      figure(totals[frame]),
      el("span", { class: "name" }, code, el("small", {}, about.join(" · "))),
    );
  });
  return rows.length > 0 && card("Lines", sourceWarning(file) || "with what each calls", rows);
}

/** @param {number} id */
function functionDetails(id) {
  const { tally, sizeTally } = selection();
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
    linesCard(id),
    neighbors("Callers", tally.callersOf(id)),
    neighbors("Callees", tally.calleesOf(id)),
  ];
}

/** @param {string} gem */
function gemDetails(gem) {
  const totals = selection().tally.totalByFunction.map((value, id) => (functions[id].gem === gem ? value : 0));
  return [
    el(
      "p",
      {},
      button(`Unfold ${gem}`, () => rearrange({ unfolded: [...chosen.unfolded, gem], func: null })),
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
      el("h2", { title: func.name, tabindex: -1 }, func.isFold ? func.name : func.caption),
      close,
    );
    fill(this.element, heading, whereabouts(func), func.isFold ? gemDetails(func.name) : functionDetails(chosen.func));
  }
}
