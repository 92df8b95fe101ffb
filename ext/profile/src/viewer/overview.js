// The first view, which should be the answer: findings, time by state, the app's hottest lines, and the shape of the rest.

import { labelCards, spansCard, statesCard, threadsCard } from "./breakdowns.js";
import { card, figure, functionRows, row } from "./cards.js";
import { classesBy } from "./classes.js";
import { sourceWarning } from "./details.js";
import { el, fill } from "./dom.js";
import { findingsCard } from "./findings.js";
import { BAR_HEIGHT, FlameGraph, trunkRows } from "./flame_graph.js";
import { colorKey } from "./flame_view.js";
import { data, frames, functions, isDifference, place, stacks } from "./profile.js";
import { queriesCard } from "./queries.js";
import { choose, chosen, selection, shownAmount, shownShare, shownSides } from "./store.js";
import { appStacks, ranking } from "./tally.js";
import { amount, duration, percent } from "./units.js";

const OVERVIEW_ROWS = 6;
const OVERVIEW_BARS = 18;
const LONGEST_GLANCE = 60;

/** @param {number} func */
function openInTable(func) {
  choose({ view: "functions", func });
}

function linesOfTheApp() {
  const { tally } = selection();
  const values = tally.appLines();
  const hottest = ranking(values).slice(0, OVERVIEW_ROWS);
  const classesOf = classesBy((stack) => (appStacks[stack] ? stacks.frame[appStacks[stack]] : -1));
  const rows = hottest.map((frame) => {
    const [id, line, leaves] = [frames.func[frame], frames.line[frame], tally.leavesUnder(frame)];
    const [func, leaf] = [functions[id], ranking(leaves)[0]];
    const share = leaves[leaf] / values[frame];
    const mostly = leaf !== id && share >= 0.25 && `${Math.round(100 * share)}% in ${functions[leaf].caption}`;
    const code = func.file?.source[line];
    const about = [
      place(func, line),
      classesOf(frame),
      code && !place(func).includes(func.caption) && func.caption,
      mostly,
    ]
      .filter(Boolean)
      .join(" · ");
    const text = el(
      "span",
      { class: "name" },
      el("code", {}, code ?? func.caption),
      el("small", { title: func.file?.path }, about),
    );
    return row(`line ${frame}`, () => openInTable(id), figure(values[frame]), text);
  });
  const warning = hottest.map((frame) => sourceWarning(functions[frames.func[frame]].file)).find(Boolean);
  const hint = `estimated ${data.metrics[chosen.metric].name}, with the libraries that they call${warning ? `; ${warning}` : ""}`;
  return rows.length > 0 && card("Hottest lines in the app", hint, rows);
}

function hottestFunctions() {
  const rows = functionRows("self", selection().tally.selfByFunction, OVERVIEW_ROWS + 2, openInTable);
  const title = isDifference ? "Largest changes" : "Hottest functions";
  return card(
    title,
    `estimated self ${data.metrics[chosen.metric].name}`,
    rows.length > 0 ? rows : el("p", { class: "muted" }, "None."),
  );
}

function changesInTheApp() {
  const rows = functionRows("app", selection().tally.appFunctions(), OVERVIEW_ROWS + 2, openInTable);
  const hint = `${data.metrics[chosen.metric].name}, with the libraries that they call`;
  return rows.length > 0 && card("Largest changes in the app", hint, rows);
}

/** The metadata that says what was profiled, such as a request's path and status. All of it is further down. */
function glance() {
  const plain = data.metadata.filter(
    ([, value]) => ["string", "number"].includes(typeof value) && !data.title?.includes(String(value)),
  );
  const facts = flattened(plain)
    .filter(([, value]) => value.length <= LONGEST_GLANCE)
    .slice(0, OVERVIEW_ROWS);
  const items = facts.map(([name, value]) => el("span", {}, el("span", { class: "muted" }, `${name} `), value));
  return items.length > 0 && el("p", { class: "glance" }, items);
}

function verdict() {
  const { tally, sizeTally } = selection();
  const change = el(
    "b",
    { class: tally.sum > 0 ? "rise" : "fall" },
    `${shownAmount(tally.sum)} ${shownShare(tally.sum)}`,
  );
  return el(
    "p",
    { class: "verdict" },
    `${data.metrics[chosen.metric].name}: ${shownSides(sizeTally.sum, tally.sum)} `,
    change,
    el("small", {}, "Every percentage is a share of the baseline's total."),
  );
}

/** Nested names are joined by dots. @param {[string, unknown][]} entries @returns {[string, string][]} */
function flattened(entries) {
  return entries.flatMap(([name, value]) => {
    if (value === null) return [];
    if (typeof value !== "object" || Array.isArray(value)) {
      const isTime = typeof value === "number" && name.endsWith("_ns");
      return [[name, isTime ? duration(value) : typeof value === "string" ? value : JSON.stringify(value)]];
    }
    return flattened(Object.entries(value).map(([inner, member]) => [`${name}.${inner}`, member]));
  });
}

/** @param {string} title @param {[string, string][]} facts */
function factsCard(title, facts) {
  const list = facts.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);
  return facts.length > 0 && card(title, "", el("dl", {}, list));
}

/** @returns {[string, string][]} */
function recordingFacts() {
  const { overheadNs, durationNs } = data;
  const share = overheadNs !== null && durationNs ? ` (${percent(overheadNs, durationNs)} of the duration)` : "";
  return /** @type {[string, string][]} */ ([
    ...(overheadNs === null ? [] : [["sampler's time", duration(overheadNs) + share]]),
    ...data.lost.map(([reason, count]) => ["lost", `${amount(count, "count")} ${reason}`]),
    ...data.notes.map((note) => ["note", note]),
  ]);
}

export function aboutCards() {
  return [factsCard("Metadata", flattened(data.metadata)), factsCard("Recording", recordingFacts())];
}

export class Overview {
  /** @param {(bar: import("./call_tree.js").Bar) => void} openBar */
  constructor(openBar) {
    this.graph = new FlameGraph(openBar);
    this.above = el("div", { class: "stack" });
    this.below = el("div", { class: "cards" });
    this.hint = el("span", { class: "hint" });
    const flame = card("Flame graph", "", this.graph.element);
    flame.firstElementChild?.append(this.hint, colorKey());
    this.element = el("div", { class: "overview scrolls" }, this.above, flame, this.below);
  }

  render() {
    const ownCode = isDifference ? changesInTheApp() : linesOfTheApp();
    const [spans, others] = [spansCard(), [hottestFunctions(), ...labelCards(), threadsCard()]];
    // Spans say more than functions do, unless they are only the collector's.
    const spansLead = data.spans.kinds.some((kind) => kind !== "gc");
    const shown = (spansLead ? [ownCode, spans, ...others] : [ownCode, ...others, spans]).filter(Boolean);
    fill(
      this.above,
      isDifference ? verdict() : glance(),
      data.metrics[chosen.metric].name.startsWith("inuse_") && data.memory && el("p", { class: "glance" }, data.memory),
      findingsCard,
      queriesCard(),
      statesCard(),
      el("div", { class: "cards lead" }, shown.slice(0, 2)),
    );
    fill(this.below, shown.slice(2), aboutCards());
    this.renderGraph();
  }

  /** From where the stacks part ways. */
  renderGraph() {
    const [{ graph }, trunk] = [this, trunkRows()];
    const skipped = trunk > OVERVIEW_ROWS ? trunk - 1 : 0;
    this.hint.textContent = `${skipped ? `below ${skipped - 1} common callers; ` : ""}click a bar to open it`;
    graph.surface.element.style.height = `${OVERVIEW_BARS * BAR_HEIGHT}px`;
    graph.startAt(skipped);
    graph.surface.element.style.height = `${Math.min(graph.rows.length - skipped, OVERVIEW_BARS) * BAR_HEIGHT}px`;
    graph.startAt(skipped);
  }
}
