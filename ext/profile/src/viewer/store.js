// What the user has chosen, and what follows from that. Views read it and redraw when it changes.

import { Shape, bottomUp, topDown } from "./call_tree.js";
import { idle } from "./idle.js";
import {
  contexts,
  data,
  functions,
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

export const chosen = {
  ...NO_FILTERS,
  view: "overview",
  metric: data.metric,
  showsIdle: false,
  query: "",
  isInverted: false,
  foldsGems: functions.some((func) => func.origin === "app" && func.file),
  /** Gems that stay open while the others are folded. @type {string[]} */
  unfolded: [],
  /** The function whose details are shown. @type {number | null} */
  func: null,
  isDark: matchMedia("(prefers-color-scheme: dark)").matches,
};

/** @type {(() => void)[]} */
export const listeners = [];

let choicesMade = 0;

/** @param {Partial<typeof chosen>} changes */
export function choose(changes) {
  Object.assign(chosen, changes);
  choicesMade++;
  for (const listener of listeners) listener();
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
function shareInRange(index, [from, to], isTime) {
  if (index >= samples.timed) return 0;
  const [start, end] = [samples.start[index], samples.end[index]];
  if (!isTime || start === end) return Number(end > from && end <= to);
  return Math.max(0, Math.min(end, to) - Math.max(start, from)) / (end - start);
}

/**
 * One metric's sums over the selected samples. A size is a sum without signs, which differs only in a difference.
 * @param {number} metric
 * @param {string | null} state
 */
function sumsOf(metric, state) {
  const [values, sizes] = [new Float64Array(stacks.count), new Float64Array(stacks.count)];
  const [byContext, sizeByContext] = [new Float64Array(contexts.length), new Float64Array(contexts.length)];
  const passes = contextsIn(state);
  const [column, isTime] = [samples.values[metric], NANOSECONDS_IN.has(data.metrics[metric].unit)];
  const [{ range }, isHiding] = [chosen, hidesIdle()];
  let idleSum = 0;
  for (let index = 0; index < samples.count; index++) {
    const context = samples.context[index];
    if (!passes[context]) continue;
    const value = column[index] * (range ? shareInRange(index, range, isTime) : 1);
    if (idle[index]) idleSum += value;
    if (idle[index] && isHiding) continue;
    values[samples.stack[index]] += value;
    sizes[samples.stack[index]] += Math.abs(value);
    byContext[context] += value;
    sizeByContext[context] += Math.abs(value);
  }
  return { metric, values, sizes, byContext, sizeByContext, idleSum };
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
  () => [chosen.foldsGems, chosen.unfolded, chosen.foldsGems && matches()],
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
