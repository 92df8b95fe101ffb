// The overview's cards that split the selection by state, span, label and thread.

import { card, figure, row } from "./cards.js";
import { el, swatch } from "./dom.js";
import { spanColor } from "./palette.js";
import { STATES, contexts, data, isDifference, metricNamed, threads } from "./profile.js";
import {
  choose,
  chosen,
  inAllStates,
  selectedSpans,
  selection,
  shownAmount,
  shownShare,
  shownSides,
  sides,
} from "./store.js";
import { STATE_NAMES } from "./timeline_view.js";
import { amount, duration } from "./units.js";

const BREAKDOWN_ROWS = 6;
/** @type {Record<string, string>} */
const STATE_MEANINGS = {
  running: "On a CPU, holding the GVL",
  native: "On a CPU without the GVL: in a system call, or in C code that released it",
  gc: "Collecting garbage",
  gvl_wait: "Ready to run, and waiting for another thread to give up the GVL",
  blocked: "Asleep, or waiting for I/O or a lock",
};

/**
 * Sums by whatever `keysOf` gives for a context, the greatest first.
 * @template Key
 * @param {Float64Array} byContext
 * @param {(context: typeof contexts[number]) => Key[]} keysOf
 */
export function sumsByKey(byContext, keysOf) {
  /** @type {Map<Key, number>} */
  const sums = new Map();
  contexts.forEach((context, id) => {
    if (byContext[id] !== 0) for (const key of keysOf(context)) sums.set(key, (sums.get(key) ?? 0) + byContext[id]);
  });
  return new Map([...sums].sort((a, b) => Math.abs(b[1]) - Math.abs(a[1])));
}

/** @param {string} state */
function toggleState(state) {
  if (chosen.state === state) return choose({ state: null });
  const isOffCpu = state === "blocked" || state === "gvl_wait";
  choose({ state, metric: isOffCpu && chosen.metric === metricNamed("cpu") ? inAllStates().metric : chosen.metric });
}

export function statesCard() {
  const { metric, byContext, sizeByContext } = inAllStates();
  const [values, sizes] = [byContext, sizeByContext].map((sums) => sumsByKey(sums, ({ state }) => [state]));
  // Another tool's `state` label may share a word or two with ours.
  if (sizes.size === 0 || sizes.has(null)) return null;
  const [value, size] = [byContext, sizeByContext].map((sums) => sums.reduce((sum, part) => sum + part, 0));
  const whole = isDifference ? sides(size, value).before : value;
  const parts = STATES.filter((state) => sizes.has(state)).map((state) => ({
    state,
    value: values.get(state) ?? 0,
    size: sizes.get(state) ?? 0,
  }));

  const longest = Math.max(...Object.values(sides(size, value)));
  const bars = (isDifference ? /** @type {const} */ (["before", "after"]) : /** @type {const} */ (["after"])).map(
    (side) => {
      const segments = parts.map((part) => {
        const style = `width: ${(100 * sides(part.size, part.value)[side]) / longest}%; background: var(--${part.state})`;
        return el("i", {
          style,
          class: chosen.state && chosen.state !== part.state ? "faded" : null,
          click: () => toggleState(part.state),
        });
      });
      return el(
        "div",
        { class: "states" },
        isDifference && el("span", { class: "muted" }, side),
        el("div", {}, segments),
      );
    },
  );
  const legend = parts.map((part) =>
    el(
      "button",
      {
        class: "state",
        "data-key": part.state,
        "aria-pressed": chosen.state === part.state,
        title: STATE_MEANINGS[part.state],
        click: () => toggleState(part.state),
      },
      el("span", {}, swatch(part.state), STATE_NAMES[part.state]),
      el("b", {}, shownAmount(part.value, metric)),
      el(
        "span",
        { class: "muted" },
        isDifference ? shownSides(part.size, part.value, metric) : shownShare(part.value, whole),
      ),
    ),
  );
  const total = isDifference ? shownSides(size, value, metric) : amount(value, data.metrics[metric].unit);
  return card(
    "Time by state",
    `${total} of ${data.metrics[metric].name} time`,
    bars,
    el("div", { class: "legend" }, legend),
  );
}

/** Spans of one kind and name together, which is how a query in a loop shows itself. */
export function spansCard() {
  const [from, to] = chosen.range ?? [-Infinity, Infinity];
  /** @type {Map<string, {kind: string, caption: string, count: number, ns: number, thread: number, until: number}>} */
  const groups = new Map();
  for (const { kind, caption, thread, start, end } of selectedSpans()) {
    if (end < from || start > to) continue;
    const key = `${kind}\n${caption}`;
    const group = groups.get(key) ?? { kind, caption, count: 0, ns: 0, thread, until: from };
    // Time inside another span of the group is counted already.
    const counted = group.thread === thread ? group.until : from;
    const ns = Math.max(0, Math.min(end, to) - Math.max(start, counted));
    groups.set(
      key,
      Object.assign(group, { count: group.count + 1, ns: group.ns + ns, thread, until: Math.max(counted, end) }),
    );
  }
  const longest = [...groups.values()].sort((a, b) => b.ns - a.ns).slice(0, BREAKDOWN_ROWS + 2);
  const wall = inAllStates();
  const whole = wall.metric === metricNamed("wall") ? wall.byContext.reduce((sum, part) => sum + part, 0) : 0;
  const rows = longest.map(({ kind, caption, count, ns }) =>
    row(
      `span ${kind} ${caption}`,
      () => choose({ view: "timeline", query: caption }),
      figure(ns, duration(ns), whole),
      el("span", { class: "tag", style: `background: ${spanColor(kind, caption)}` }, kind),
      el("span", { class: "name", title: caption }, caption !== kind && caption),
      el("span", { class: "muted" }, `${amount(count, "count")} ×`),
    ),
  );
  return (
    rows.length > 0 &&
    card(
      "Spans",
      groups.size > rows.length ? `measured; the longest ${rows.length} of ${groups.size}` : "measured",
      rows,
    )
  );
}

/**
 * @template Key
 * @param {string} title
 * @param {Map<Key, number>} sums
 * @param {(key: Key) => string} nameOf
 * @param {(key: Key) => void} pick
 */
function choiceCard(title, sums, nameOf, pick) {
  const rows = [...sums].slice(0, BREAKDOWN_ROWS).map(([key, value]) => {
    return row(`${title} ${key}`, () => pick(key), figure(value), el("span", { class: "name" }, nameOf(key)));
  });
  return sums.size > 1 && card(title, sums.size > rows.length ? `${rows.length} of ${sums.size}` : "", rows);
}

export function threadsCard() {
  const sums = sumsByKey(selection().byContext, ({ thread }) => [thread]);
  return choiceCard(
    "Threads",
    sums,
    (thread) => threads[thread].name,
    (thread) => choose({ thread }),
  );
}

export function labelCards() {
  const { byContext } = selection();
  const names = [...sumsByKey(byContext, ({ labels }) => labels.map(([name]) => name)).keys()];
  return names.slice(0, BREAKDOWN_ROWS).map((name) => {
    const sums = sumsByKey(byContext, ({ labels }) =>
      labels.filter((label) => label[0] === name).map((label) => label[1]),
    );
    return choiceCard(`By ${name}`, sums, String, (value) => choose({ label: [name, value] }));
  });
}
