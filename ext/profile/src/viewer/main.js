// Puts the page together, and handles the keys that work everywhere.

import { Activity } from "./activity.js";
import { spansCard, statesCard } from "./breakdowns.js";
import { button, el, fill } from "./dom.js";
import { FlameView, toggleFolding } from "./flame_view.js";
import { FunctionView } from "./function_view.js";
import { help, pageHeader } from "./header.js";
import { Overview, aboutCards } from "./overview.js";
import { data, hasTimeline, metricNamed, samples } from "./profile.js";
import { NO_FILTERS, choose, chosen, listeners, selection } from "./store.js";
import { TimelineView } from "./timeline_view.js";
import { TABS, Toolbar } from "./toolbar.js";
import { hideTooltip, tooltip } from "./tooltip.js";

const flameView = new FlameView();
/** @type {Record<string, {element: HTMLElement, render(): void, stepBack?(): boolean}>} */
const views = {
  overview: new Overview((bar) => flameView.open(bar)),
  flame: flameView,
  functions: new FunctionView(),
  timeline: new TimelineView(),
};
const [toolbar, activity, stage] = [new Toolbar(), new Activity(), el("main")];

/** Why the view has nothing to show, and what to do about it; or null. */
function emptiness() {
  if (chosen.view === "timeline") {
    const reason = "It holds totals only, as do StackRecorder windows, differences and other tools' files.";
    return hasTimeline ? null : [el("h2", {}, "This profile has no timeline"), el("p", {}, reason)];
  }
  if (selection().sizeTally.sum > 0) return null;
  if (!samples.values.some((column) => column.some(Boolean))) {
    const advice =
      "Nothing ran for long enough to be sampled, or a filter left nothing. Profile more work, or raise the frequency.";
    return [el("h2", {}, "This profile has no samples"), el("p", {}, advice)];
  }
  const isFiltered = chosen.thread !== null || chosen.state || chosen.label || chosen.range;
  const wall = metricNamed("wall");
  return [
    el("h2", {}, `No ${data.metrics[chosen.metric].name} in ${isFiltered ? "this selection" : "this profile"}`),
    isFiltered && button("Clear the filters", () => choose(NO_FILTERS)),
    wall >= 0 && wall !== chosen.metric && button("Show wall time", () => choose({ metric: wall })),
  ];
}

function renderPage() {
  document.documentElement.dataset.theme = chosen.isDark ? "dark" : "light";
  hideTooltip();
  toolbar.render();
  activity.element.hidden = samples.timed === 0 || chosen.view === "timeline";
  const [view, message] = [views[chosen.view], emptiness()];
  if (message) {
    const cards = chosen.view === "overview" && [
      statesCard(),
      el("div", { class: "cards" }, spansCard(), aboutCards()),
    ];
    fill(stage, el("div", { class: "overview scrolls" }, el("div", { class: "empty" }, message), cards));
  } else {
    if (stage.firstChild !== view.element) fill(stage, view.element);
    view.render();
  }
  activity.surface.draw();
}

function undoOneStep() {
  if (document.activeElement !== toolbar.search && views[chosen.view].stepBack?.()) return;
  toolbar.search.blur();
  if (chosen.query) choose({ query: "" });
  else choose(chosen.func === null ? NO_FILTERS : { func: null });
}

/** @type {Record<string, (() => void) | undefined>} */
const shortcuts = {
  ...Object.fromEntries(Object.keys(TABS).map((view, index) => [index + 1, () => openByKey(view)])),
  "/": () => toolbar.search.select(),
  "?": () => help.showModal(),
  m: () => choose({ metric: (chosen.metric + 1) % data.metrics.length }),
  i: () => choose({ isInverted: !chosen.isInverted }),
  g: toggleFolding,
  t: () => choose({ isDark: !chosen.isDark }),
  Escape: undoOneStep,
};

/** Puts the focus where the arrows work. @param {string} view */
function openByKey(view) {
  choose({ view });
  const target = stage.querySelector("[tabindex]");
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (help.open || event.ctrlKey || event.metaKey || event.altKey || (isTyping && event.key !== "Escape")) return;
  if (shortcuts[event.key]) event.preventDefault();
  shortcuts[event.key]?.();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", (event) => choose({ isDark: event.matches }));

document.body.append(pageHeader(), toolbar.element, activity.element, stage, tooltip, help);
listeners.push(renderPage);
choose(Object.hasOwn(TABS, location.hash.slice(1)) ? { view: location.hash.slice(1) } : {});
