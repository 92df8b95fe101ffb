// The profile that the page holds. `format/html/data.rs` writes it.

/** @typedef {"app" | "gem" | "core" | "native" | "synthetic" | "unknown"} Origin */
/** @typedef {[name: string, value: string][]} Labels */
/** @typedef {{path: string, short: string, source: Record<number, string>, mayDiffer: boolean, isWithheld: boolean}} SourceFile */
/** @typedef {{sql: string, calls: number, ns: number, rows: number | null, place: string | null, isPlaceGuessed: boolean}} Query */
/** @typedef {{kind: string, share: number, summary: string, remedy: string, path: string | null, line: number | null}} Finding */

/**
 * @typedef {object} Data Each string of numbers is a column, for `unpackColumn`.
 * @property {string | null} title
 * @property {{name: string, unit: string}[]} metrics
 * @property {number} metric
 * @property {boolean} isMetricChosen
 * @property {string | null} dashboard The address to link back to.
 * @property {number | null} pid
 * @property {number | null} startedAtMs
 * @property {number | null} durationNs
 * @property {number | null} requestedHz
 * @property {number | null} reachedHz
 * @property {number | null} overheadNs
 * @property {[reason: string, count: number][]} lost
 * @property {string[]} notes
 * @property {string | null} memory How much of the process's memory the live objects explain.
 * @property {[name: string, value: unknown][]} metadata
 * @property {Finding[]} findings
 * @property {{slowest: Query[], groups: number, calls: number, ns: number}} queries
 * @property {SourceFile[]} files
 * @property {[name: string, file: number | null, line: number | null, origin: Origin, gem: string | null,
 *   template: string | null][]} functions
 * @property {[id: number | null, name: string | null][]} threads
 * @property {Labels[]} labelSets
 * @property {[thread: number, state: string | null, labels: number][]} contexts
 * @property {{function: string, line: string}} frames
 * @property {{callerSteps: string, frame: string}} stacks
 * @property {{stack: string, context: string, values: string[], timedByThread: number[], edgeSteps: string,
 *   idle: string | null}} samples
 * @property {{kinds: string[], kind: string, thread: string, startSteps: string, duration: string, attributes: string}} spans
 */

/**
 * @typedef {object} Func
 * @property {string} name
 * @property {string} caption What it is shown as.
 * @property {SourceFile | null} file
 * @property {number | null} line
 * @property {Origin} origin
 * @property {string | null} gem
 * @property {boolean} isFold It stands for all the folded frames of its gem.
 */

/** @typedef {{kind: string, caption: string, thread: number, start: number, end: number, attributes: Labels}} Span */

/** @param {string} text */
function unpackColumn(text) {
  const bytes = atob(text);
  const values = new Float64Array(bytes.length);
  let count = 0;
  for (let at = 0; at < bytes.length; count++) {
    // Arithmetic, because bit operators stop at 32 bits.
    let byte = bytes.charCodeAt(at++);
    const isNegative = byte & 1;
    let size = (byte & 0x7f) >> 1;
    for (let scale = 64; byte & 0x80; scale *= 128) {
      byte = bytes.charCodeAt(at++);
      size += (byte & 0x7f) * scale;
    }
    values[count] = isNegative ? -size - 1 : size;
  }
  return values.slice(0, count);
}

/** @param {string} text */
function unpackSteps(text) {
  const values = unpackColumn(text);
  for (let index = 1; index < values.length; index++) values[index] += values[index - 1];
  return values;
}

/** @param {string} text */
function unpackIds(text) {
  return new Int32Array(unpackColumn(text));
}

/** @type {Data} */
export const data = JSON.parse(document.getElementById("profile")?.textContent ?? "");

export const STATES = ["running", "native", "gc", "gvl_wait", "blocked"];
export const BASELINE_LABEL = "pprof::base";

/** Every file has one of these, so the name alone says nothing. */
const FILE_BODY = /<top \(required\)>$/;

/** @type {Func[]} */
export const functions = data.functions.map(([name, fileId, line, origin, gem, template]) => {
  const file = fileId === null ? null : data.files[fileId];
  const caption = file && FILE_BODY.test(name) ? `${name} ${file.short.split("/").slice(-2).join("/")}` : name;
  return { name, caption: template ?? caption, file, line, origin, gem, isFold: false };
});

/** Each gem's stand-in among `functions`. */
export const folds = new Map();
for (const gem of new Set(functions.map((func) => func.gem))) {
  if (gem === null) continue;
  folds.set(gem, functions.length);
  functions.push({ name: gem, caption: `${gem} ⋯`, file: null, line: null, origin: "gem", gem, isFold: true });
}

export const frames = { func: unpackIds(data.frames.function), line: unpackIds(data.frames.line) };

/** A tree in which a caller comes before its callees. Stack 0 is the empty one, and has no function. */
export const stacks = (() => {
  const frame = unpackIds(data.stacks.frame);
  const func = frame.map((id, stack) => (stack === 0 ? -1 : frames.func[id]));
  return { count: frame.length, caller: new Int32Array(unpackSteps(data.stacks.callerSteps)), frame, func };
})();

/** What samples have besides their stack. */
export const contexts = data.contexts.map(([thread, state, labels]) => {
  return { thread, state, labels: data.labelSets[labels].filter(([name]) => name !== BASELINE_LABEL) };
});

/** Those with a time come first, thread by thread and in order. Times are nanoseconds from the start. */
export const samples = (() => {
  const [stack, edges] = [unpackIds(data.samples.stack), unpackSteps(data.samples.edgeSteps)];
  const [start, end] = [new Float64Array(edges.length / 2), new Float64Array(edges.length / 2)];
  for (let index = 0; index < start.length; index++) {
    start[index] = edges[2 * index];
    end[index] = edges[2 * index + 1];
  }
  const [context, values] = [unpackIds(data.samples.context), data.samples.values.map(unpackColumn)];
  return { count: stack.length, timed: start.length, stack, context, values, start, end };
})();

/** 1 for each sample of a thread that had nothing to do. `reading/idle.rs` has the rule. */
export const idle = data.samples.idle === null ? new Int32Array(samples.count) : unpackIds(data.samples.idle);
export const hasIdle = data.samples.idle !== null;

/** A thread's timed samples are those from `first` up to `last`, which is not one of them. */
export const threads = (() => {
  let last = 0;
  return data.threads.map(([id, name], index) => {
    const first = last;
    last += data.samples.timedByThread[index];
    return { id, name: name ?? (id === null ? "(no thread)" : `thread ${id}`), first, last };
  });
})();

/** Thread by thread, by start. @type {Span[]} */
export const spans = (() => {
  const [thread, attributeIds] = [unpackIds(data.spans.thread), unpackIds(data.spans.attributes)];
  const [start, length] = [unpackSteps(data.spans.startSteps), unpackColumn(data.spans.duration)];
  return Array.from(unpackIds(data.spans.kind), (kindId, index) => {
    const [kind, attributes] = [data.spans.kinds[kindId], data.labelSets[attributeIds[index]]];
    const caption = attributes.find(([name]) => name === "name")?.[1] ?? kind;
    return { kind, caption, thread: thread[index], start: start[index], end: start[index] + length[index], attributes };
  });
})();

export const isDifference =
  data.labelSets.some((labels) => labels.some(([name]) => name === BASELINE_LABEL)) ||
  samples.values.some((column) => column.some((value) => value < 0));

export const hasTimeline = samples.timed > 0 || spans.length > 0;

/** All the time that the timeline covers. @type {[number, number]} */
export const extent = [
  samples.start.reduce((least, start) => Math.min(least, start), 0),
  spans.reduce(
    (most, span) => Math.max(most, span.end),
    samples.end.reduce((most, end) => Math.max(most, end), data.durationNs || 1),
  ),
];

/** @param {string} name The index of that metric, or -1. */
export function metricNamed(name) {
  return data.metrics.findIndex((metric) => metric.name === name);
}

/**
 * The thread's first sample that ends at `time` or later, or else its `last`.
 * @param {number} thread
 * @param {number} time
 */
export function sampleFrom(thread, time) {
  let { first: low, last: high } = threads[thread];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (samples.end[middle] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Func} func @param {number | null} line */
export function place(func, line = func.line) {
  if (!func.file) return "";
  const parts = func.file.short.split("/");
  const path =
    func.origin === "app" && parts[0] === "" && parts.length > 4 ? `…/${parts.slice(-3).join("/")}` : func.file.short;
  return line ? `${path}:${line}` : path;
}
