// What the user has chosen, and what follows from that. Views read it and redraw when it changes.

import { Shape, bottomUp, topDown } from "./call_tree.js";
import {
  contexts,
  data,
  functions,
  idle,
  isDifference,
  metricNamed,
  sampleFrom,
  samples,
  spans,
  stacks,
  threads,
} from "./profile.js";
import { Tally } from "./tally.js";
import { NANOSECONDS_IN, amount, percent } from "./units.js";

/** @typedef {[number, number]} TimeRange */

export const NO_FILTERS = {
  thread: /** @type {number | null} */ (null),
  state: /** @type {string | null} */ (null),
  label: /** @type {[string, string] | null} */ (null),
  range: /** @type {TimeRange | null} */ (null),
};

/** A difference opens on wall time if it is more in waiting than in CPU time. */
function firstMetric() {
  const [cpu, wall] = [metricNamed("cpu"), metricNamed("wall")];
  if (!isDifference || data.isMetricChosen || data.metric !== cpu || wall < 0) return data.metric;
  const [inCpu, inWall] = [cpu, wall].map((metric) =>
    samples.values[metric].reduce((sum, value, index) => (idle[index] ? sum : sum + value), 0),
  );
  return Math.abs(inWall - inCpu) > Math.abs(inCpu) ? wall : cpu;
}

export const DEFAULTS = {
  ...NO_FILTERS,
  view: "overview",
  metric: firstMetric(),
  showsIdle: false,
  query: "",
  isInverted: false,
  foldsGems: functions.some((func) => func.origin === "app" && func.file),
  /** Gems that stay open while the others are folded. @type {string[]} */
  unfolded: [],
  /** The bar that has the whole width, as `zoom.js` names it. @type {string | null} */
  zoom: null,
  /** The function whose details are shown. @type {number | null} */
  func: null,
  /** The short lists that have been opened. @type {string[]} */
  longLists: [],
  /** What a row of the table is, as `--by` names it. */
  groupBy: "function",
  sortBy: "Self",
  isReversed: false,
  tableRows: 200,
  /** What the timeline is zoomed to. @type {TimeRange | null} */
  shownTime: null,
  /** The threads whose lanes show whole stacks, once the user has opened or closed one. @type {number[] | null} */
  openLanes: null,
  /** Null follows the system. @type {string | null} */
  theme: null,
};

/** @typedef {typeof DEFAULTS} Choices */

export const chosen = { ...DEFAULTS };

export const darkSystem = matchMedia("(prefers-color-scheme: dark)");

export function isDark() {
  return chosen.theme ? chosen.theme === "dark" : darkSystem.matches;
}

export function toggleTheme() {
  choose({ theme: isDark() ? "light" : "dark" });
}

/** @type {((isSlight: boolean) => void)[]} */
export const listeners = [];

let choicesMade = 0;

/**
 * @param {Partial<Choices>} changes
 * @param {boolean} isSlight One of many small steps, such as a letter typed, at which Back should not stop.
 */
export function choose(changes, isSlight = false) {
  if (changes.func !== undefined && changes.func !== chosen.func) chosen.longLists = [];
  if (changes.isInverted !== undefined && changes.isInverted !== chosen.isInverted) chosen.zoom = null;
  Object.assign(chosen, changes);
  choicesMade++;
  for (const listener of listeners) listener(isSlight);
}

/**
 * A value that is worked out again only when a choice has changed one of its inputs.
 * @template T
 * @param {() => unknown[]} inputs
 * @param {() => T} compute
 */
export function derived(inputs, compute) {
  /** @type {{inputs: unknown[], value: T} | null} */
  let last = null;
  let checkedAt = 0;
  return () => {
    if (last && checkedAt === choicesMade) return last.value;
    checkedAt = choicesMade;
    const now = inputs();
    if (!last || last.inputs.some((input, index) => input !== now[index])) last = { inputs: now, value: compute() };
    return last.value;
  };
}

/** By context: whether it has the chosen thread and label. */
export const allowed = derived(
  () => [chosen.thread, chosen.label],
  () =>
    contexts.map(({ thread, labels }) => {
      const { label } = chosen;
      const hasLabel = !label || labels.some(([name, value]) => name === label[0] && value === label[1]);
      return hasLabel && (chosen.thread === null || chosen.thread === thread);
    }),
);

/** A thread that is asked for by name is shown whole. */
export function hidesIdle() {
  return !chosen.showsIdle && chosen.thread === null;
}

export const SHOWN = 1;
export const FILTERED_OUT = 2;

/** By sample: SHOWN if it passes every filter but the range, FILTERED_OUT if not, and 0 if it is left out as idle. */
export const visibility = derived(
  () => [allowed(), chosen.state, hidesIdle()],
  () => {
    const [passes, isHiding, marks] = [contextsIn(chosen.state), hidesIdle(), new Uint8Array(samples.count)];
    for (let index = 0; index < samples.count; index++) {
      if (!(isHiding && idle[index])) marks[index] = passes[samples.context[index]] ? SHOWN : FILTERED_OUT;
    }
    return marks;
  },
);

/** @param {number} index */
export function isShown(index) {
  return visibility()[index] === SHOWN;
}

/** `allowed`, for one state or for all. @param {string | null} state */
function contextsIn(state) {
  return allowed().map((isAllowed, context) => isAllowed && (!state || contexts[context].state === state));
}

/**
 * How much of a sample is in the range. Time is cut at the range's ends; a count is at the sample's end.
 * @param {number} index
 * @param {TimeRange} range
 * @param {boolean} isTime
 */
export function shareInRange(index, [from, to], isTime) {
  if (index >= samples.timed) return 0;
  const [start, end] = [samples.start[index], samples.end[index]];
  if (!isTime || start === end) return Number(end > from && end <= to);
  return Math.max(0, Math.min(end, to) - Math.max(start, from)) / (end - start);
}

/**
 * Visits each selected sample, idle or not, with as much of its value as is in the range.
 * @param {number} metric
 * @param {string | null} state
 * @param {(index: number, value: number) => void} visit
 */
export function eachSelected(metric, state, visit) {
  const [passes, { range }] = [contextsIn(state), chosen];
  const [column, isTime] = [samples.values[metric], NANOSECONDS_IN.has(data.metrics[metric].unit)];
  for (let index = 0; index < samples.count; index++) {
    if (passes[samples.context[index]]) visit(index, column[index] * (range ? shareInRange(index, range, isTime) : 1));
  }
}

/**
 * One metric's sums over the selected samples. A size is a sum without signs, which differs only in a difference.
 * @param {number} metric
 * @param {string | null} state
 */
function sumsOf(metric, state) {
  const [values, sizes, idleSizes] = [0, 1, 2].map(() => new Float64Array(stacks.count));
  const [byContext, sizeByContext] = [new Float64Array(contexts.length), new Float64Array(contexts.length)];
  const isHiding = hidesIdle();
  eachSelected(metric, state, (index, value) => {
    const [stack, context] = [samples.stack[index], samples.context[index]];
    if (isHiding && idle[index]) {
      idleSizes[stack] += Math.abs(value);
      return;
    }
    values[stack] += value;
    sizes[stack] += Math.abs(value);
    byContext[context] += value;
    sizeByContext[context] += Math.abs(value);
  });
  return { metric, values, sizes, byContext, sizeByContext, idleSizes };
}

/** The two sides of a value in a difference. @param {number} size @param {number} value */
export function sides(size, value) {
  return { before: (size - value) / 2, after: (size + value) / 2 };
}

export const selection = derived(
  () => [chosen.metric, chosen.state, allowed(), chosen.range, hidesIdle()],
  () => {
    const sums = sumsOf(chosen.metric, chosen.state);
    const tally = new Tally(sums.values);
    const sizeTally = isDifference ? new Tally(sums.sizes) : tally;
    /** What shares are of: in a difference, the baseline. */
    const whole = isDifference ? sides(sizeTally.sum, tally.sum).before : tally.sum;
    return { ...sums, tally, sizeTally, whole };
  },
);

/** The selection in every state, and in wall time where there is that: only wall time shows the waits. */
export const inAllStates = derived(
  () => [selection()],
  () => sumsOf(metricNamed("wall") < 0 ? chosen.metric : metricNamed("wall"), null),
);

/** The spans of the chosen thread and label. A span has the labels of the sample that covers its middle. */
export const selectedSpans = derived(
  () => [allowed()],
  () =>
    spans.filter(({ thread, start, end }) => {
      if (!chosen.label) return chosen.thread === null || chosen.thread === thread;
      const covering = Math.min(sampleFrom(thread, (start + end) / 2), threads[thread].last - 1);
      return covering >= threads[thread].first && allowed()[samples.context[covering]];
    }),
);

/** What is searched for is never folded away. */
export const callShape = derived(
  () => [chosen.foldsGems, chosen.unfolded.join("/"), chosen.foldsGems && matches()],
  () => {
    const mayFold = (/** @type {import("./profile.js").Func} */ { gem }, /** @type {number} */ id) =>
      chosen.foldsGems && !chosen.unfolded.includes(gem ?? "") && !matches()?.[id];
    return new Shape(functions.map(mayFold));
  },
);

export const rootBar = derived(
  () => [callShape(), selection(), chosen.isInverted],
  () => {
    const [shape, { sizes, values }] = [callShape(), selection()];
    return (chosen.isInverted ? bottomUp : topDown)(shape, shape.gather(sizes), shape.gather(values));
  },
);

/** Tests text against the query: any part in any case, or a `/pattern/`. Null when there is no query. */
export const matcher = derived(
  () => [chosen.query],
  () => {
    const query = chosen.query.trim();
    if (!query) return null;
    try {
      const pattern = /^\/.+\/$/.test(query) && new RegExp(query.slice(1, -1), "i");
      if (pattern) return (/** @type {string} */ text) => pattern.test(text);
    } catch {
      // A pattern that is still being typed is looked for as it stands.
    }
    return (/** @type {string} */ text) => text.toLowerCase().includes(query.toLowerCase());
  },
);

/** By function: whether its name or its file matches the query. */
export const matches = derived(
  () => [matcher()],
  () => {
    const test = matcher();
    return test && functions.map(({ name, file, isFold }) => !isFold && (test(name) || (!!file && test(file.short))));
  },
);

/** What was left out as idle, in wall time. */
export const idleTally = derived(
  () => [inAllStates()],
  () => new Tally(inAllStates().idleSizes),
);

/** In the chosen metric's unit, with a sign in a difference. @param {number} value */
export function shownAmount(value, metric = chosen.metric) {
  return (isDifference && value > 0 ? "+" : "") + amount(value, data.metrics[metric].unit);
}

/** As a share of the selection. @param {number} value */
export function shownShare(value, whole = selection().whole) {
  return (isDifference && value > 0 && whole ? "+" : "") + percent(value, whole);
}

/** "before → after". @param {number} size @param {number} value */
export function shownSides(size, value, metric = chosen.metric) {
  return Object.values(sides(size, value))
    .map((side) => amount(side, data.metrics[metric].unit))
    .join(" → ");
}
