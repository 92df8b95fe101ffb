// Puts the page together, and handles the keys that work everywhere.

import { Activity } from "./activity.js";
import { followAddress } from "./address.js";
import { spansCard, statesCard } from "./breakdowns.js";
import { el, fill } from "./dom.js";
import { emptiness } from "./emptiness.js";
import { findingsCard } from "./findings.js";
import { FlameView, toggleFolding } from "./flame_view.js";
import { FunctionView } from "./function_view.js";
import { help, pageHeader } from "./header.js";
import { Overview, aboutCards } from "./overview.js";
import { data, samples } from "./profile.js";
import { queriesCard } from "./queries.js";
import { NO_FILTERS, choose, chosen, darkSystem, isDark, listeners, toggleTheme } from "./store.js";
import { TimelineView } from "./timeline_view.js";
import { TABS, Toolbar } from "./toolbar.js";
import { hideTooltip, tooltip } from "./tooltip.js";

const flameView = new FlameView();
/** @type {Record<string, {element: HTMLElement, render(): void, enter?(): void, stepBack?(): boolean}>} */
const views = {
  overview: new Overview((bar) => flameView.open(bar)),
  flame: flameView,
  functions: new FunctionView(),
  timeline: new TimelineView(),
};
const [toolbar, activity, stage] = [new Toolbar(), new Activity(), el("main")];

function renderPage() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  const focused = document.activeElement;
  hideTooltip();
  toolbar.render();
  activity.element.hidden = samples.timed === 0 || chosen.view === "timeline";
  const [view, message] = [views[chosen.view], emptiness()];
  if (message) {
    const cards = chosen.view === "overview" && [
      findingsCard,
      queriesCard(),
      statesCard(),
      el("div", { class: "cards" }, spansCard(), aboutCards()),
    ];
    fill(stage, el("div", { class: "overview scrolls" }, el("div", { class: "empty" }, message), cards));
  } else {
    if (stage.firstChild !== view.element) {
      fill(stage, view.element);
      view.enter?.();
    }
    view.render();
  }
  activity.surface.draw();
  if (focused && !focused.isConnected && document.activeElement === document.body) focusFirst(".details h2[tabindex]");
}

/** Puts the focus on what `selector` finds in the view, or else where the arrows work. @param {string} selector */
function focusFirst(selector) {
  const target = stage.querySelector(selector) ?? stage.querySelector("[tabindex], button");
  if (target instanceof HTMLElement) target.focus({ preventScroll: true });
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
  t: toggleTheme,
  Escape: undoOneStep,
};

/** @param {string} view */
function openByKey(view) {
  choose({ view });
  focusFirst("[tabindex]");
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (help.open || event.ctrlKey || event.metaKey || event.altKey || (isTyping && event.key !== "Escape")) return;
  if (shortcuts[event.key]) event.preventDefault();
  shortcuts[event.key]?.();
});
darkSystem.addEventListener("change", () => choose({}));

document.body.append(pageHeader(), toolbar.element, activity.element, stage, tooltip, help);
listeners.push(renderPage);
followAddress();
