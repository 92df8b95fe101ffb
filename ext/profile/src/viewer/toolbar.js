// The tabs, the filters and the search, which hold for every view.

import { sumsByKey } from "./breakdowns.js";
import { button, el, fill, menu, option } from "./dom.js";
import { idleNote, matchesOnlyIdle } from "./idle_note.js";
import { contexts, data, hasIdle, metricNamed, samples, stacks, threads } from "./profile.js";
import { choose, chosen, matches, selection, shownAmount, shownShare } from "./store.js";
import { STATE_NAMES } from "./timeline_view.js";
import { counted, duration } from "./units.js";
import { rearrange } from "./zoom.js";

export const TABS = { overview: "Overview", flame: "Flame graph", functions: "Functions", timeline: "Timeline" };
/** A label such as a request id can have a value for each sample. The heaviest are offered. */
const MOST_LABEL_CHOICES = 1000;
const MOST_METRIC_BUTTONS = 4;

/** How much each context matters over the whole profile, to put the menus in order. */
function contextWeights() {
  const [weights, column] = [new Float64Array(contexts.length), samples.values[data.metric]];
  samples.context.forEach((context, index) => (weights[context] += Math.abs(column[index]) + Number.MIN_VALUE));
  return weights;
}

/** An address can choose what a menu does not offer. @param {HTMLSelectElement} select @param {string} value */
function showIn(select, value, text = "") {
  select.value = value;
  if (select.value !== value) select.append(option(value, text));
  select.value = value;
}

/** @param {Float64Array} weights */
function threadMenu(weights) {
  const each = [...sumsByKey(weights, ({ thread }) => [thread]).keys()].map((thread) => {
    const { id, name } = threads[thread];
    return option(thread, id === null || name.endsWith(` ${id}`) ? name : `${name} (${id})`);
  });
  const groups = hasIdle
    ? [option("working", "Working threads"), option("all", "All threads, idle too")]
    : [option("all", "All threads")];
  const pick = (/** @type {string} */ value) =>
    choose(/^\d/.test(value) ? { thread: Number(value) } : { thread: null, showsIdle: value === "all" });
  return each.length > 1 ? menu("Thread", pick, groups, each) : null;
}

/** @param {Float64Array} weights */
function labelMenu(weights) {
  const keys = [...sumsByKey(weights, ({ labels }) => labels.map((label) => JSON.stringify(label))).keys()];
  const options = keys
    .slice(0, MOST_LABEL_CHOICES)
    .sort()
    .map((key) => option(key, JSON.parse(key).join(": ")));
  return keys.length > 0
    ? menu("Label", (key) => choose({ label: JSON.parse(key) }), [option("null", "Any label")], options)
    : null;
}

function searchResult() {
  const found = matches();
  if (!found) return "";
  const count = found.filter((isMatch, id) => isMatch && selection().sizeTally.totalByFunction[id] > 0).length;
  const [value] = selection().tally.totalBy(1, (stack) => (found[stacks.func[stack]] ? 0 : -1));
  if (count === 0) return matchesOnlyIdle() ? "Only in idle threads" : "No function";
  return `${counted(count, "function")}: ${shownAmount(value)} ${shownShare(value)}`;
}

export class Toolbar {
  constructor() {
    const weights = contextWeights();
    this.tabs = el("nav", { "aria-label": "Views" });
    this.metricButtons = el("span", { class: "segments", role: "group", "aria-label": "Metric" });
    this.metricMenu = menu(
      "Metric",
      (id) => choose({ metric: Number(id) }),
      data.metrics.map(({ name }, id) => option(id, name)),
    );
    this.threadMenu = threadMenu(weights);
    this.labelMenu = labelMenu(weights);
    this.chips = el("span", { class: "chips" });
    this.result = el("output", { class: "muted aside" });
    this.search = el("input", {
      type: "search",
      placeholder: "Search  /",
      "aria-label": "Search",
      spellcheck: false,
      autocomplete: "off",
      input: () => rearrange({ query: this.search.value, func: null }, !!this.search.value && !!chosen.query),
      keydown: (/** @type {KeyboardEvent} */ event) =>
        event.key === "Enter" && chosen.view === "overview" && choose({ view: "flame" }),
    });
    const metrics = data.metrics.length > MOST_METRIC_BUTTONS ? this.metricMenu : this.metricButtons;
    this.element = el(
      "div",
      { class: "toolbar" },
      this.tabs,
      metrics,
      this.threadMenu,
      this.labelMenu,
      this.chips,
      this.result,
      this.search,
    );
  }

  render() {
    const { state, range } = chosen;
    const tab = (/** @type {[string, string]} */ [view, name]) =>
      button(name, () => choose({ view }), { "aria-current": chosen.view === view });
    const ids = Array.from(data.metrics.keys()).sort(
      (a, b) => Number(a === metricNamed("samples")) - Number(b === metricNamed("samples")),
    );
    const metricButton = (/** @type {number} */ metric) =>
      button(data.metrics[metric].name, () => choose({ metric }), { "aria-pressed": chosen.metric === metric });
    const chip = { class: "chip", title: "Remove this filter" };
    fill(this.tabs, Object.entries(TABS).map(tab));
    fill(this.metricButtons, ids.slice(0, MOST_METRIC_BUTTONS).map(metricButton));
    fill(
      this.chips,
      state && button(STATE_NAMES[state], () => choose({ state: null }), chip),
      range &&
        button(`${duration(range[1] - range[0])} from ${duration(range[0])}`, () => choose({ range: null }), chip),
      idleNote(),
    );
    this.metricMenu.value = String(chosen.metric);
    const thread = chosen.thread ?? (hasIdle && !chosen.showsIdle ? "working" : "all");
    if (this.threadMenu) showIn(this.threadMenu, String(thread), threads[chosen.thread ?? -1]?.name);
    if (this.labelMenu) showIn(this.labelMenu, JSON.stringify(chosen.label), chosen.label?.join(": "));
    if (this.search.value !== chosen.query) this.search.value = chosen.query;
    this.result.textContent = searchResult();
  }
}
