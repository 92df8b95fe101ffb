// The title, the facts that say how far the profile can be trusted, and the help.

import { button, el } from "./dom.js";
import { data, isDifference, metricNamed, samples, threads } from "./profile.js";
import { choose, toggleTheme } from "./store.js";
import { amount, counted, duration } from "./units.js";

const SHORTCUTS = [
  ["1 2 3 4", "Overview, flame graph, functions, timeline"],
  ["/", "Search names and files. /pattern/ is a regular expression"],
  ["m", "Next metric"],
  ["i", "Invert the flame graph"],
  ["g", "Fold or unfold gems"],
  ["t", "Light or dark"],
  ["← ↑ ↓ →", "Move in the flame graph or a table; pan the timeline"],
  ["Enter", "Zoom to the bar; open the row; select the time in view"],
  ["+ −", "Zoom the timeline"],
  ["Esc", "Undo the zoom, then the search, then the filters"],
];

export const help = el(
  "dialog",
  { "aria-label": "Keys", click: () => help.close() },
  el("h2", {}, "Keys"),
  el(
    "dl",
    {},
    SHORTCUTS.flatMap(([keys, action]) => [el("dt", {}, el("kbd", {}, keys)), el("dd", {}, action)]),
  ),
);

function headlineFacts() {
  const [counts, threadCount] = [
    samples.values[metricNamed("samples")],
    threads.filter(({ id }) => id !== null).length,
  ];
  const { durationNs, reachedHz, requestedHz, startedAtMs, pid } = data;
  return [
    isDifference && "Difference from a baseline; percentages are of the baseline's total",
    durationNs && duration(durationNs),
    counts &&
      !isDifference &&
      counted(
        counts.reduce((sum, count) => sum + count, 0),
        "sample",
      ),
    threadCount > 0 && counted(threadCount, "thread"),
    reachedHz !== null &&
      `${amount(reachedHz, "count")} Hz reached${requestedHz === null ? "" : ` of ${amount(requestedHz, "count")}`}`,
    pid !== null && `pid ${pid}`,
    startedAtMs !== null && `${new Date(startedAtMs).toISOString().slice(0, 19).replace("T", " ")} UTC`,
  ].filter(Boolean);
}

function showRecording() {
  choose({ view: "overview" });
  document.querySelector('[aria-label="Recording"]')?.scrollIntoView();
}

export function pageHeader() {
  const lost = data.lost.reduce((sum, [, count]) => sum + count, 0);
  const losses = data.lost.map(([reason, count]) => `${count} ${reason}`).join("\n");
  return el(
    "header",
    {},
    data.dashboard !== null && el("a", { href: data.dashboard }, "← Dashboard"),
    el("h1", { title: data.title }, data.title ?? "Profile"),
    el("span", { class: "muted facts" }, headlineFacts().join(" · ")),
    lost > 0 && button(`${amount(lost, "count")} lost`, showRecording, { class: "warning", title: losses }),
    data.notes.length > 0 &&
      button(counted(data.notes.length, "note"), showRecording, { class: "warning", title: data.notes.join("\n") }),
    el("span", { class: "aside" }),
    button("◐", toggleTheme, {
      class: "plain",
      "aria-label": "Light or dark",
      title: "Light or dark (t)",
    }),
    button("?", () => help.showModal(), { class: "plain", "aria-label": "Keys", title: "Keys (?)" }),
  );
}
