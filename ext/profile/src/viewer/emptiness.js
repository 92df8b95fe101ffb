// What stands in for a view that has nothing to show.

import { button, el } from "./dom.js";
import { contexts, data, hasTimeline, metricNamed, samples } from "./profile.js";
import { NO_FILTERS, choose, chosen, selection } from "./store.js";

/** Why a metric of memory has no value here, or null. */
function memoryReason() {
  const [{ name }, column] = [data.metrics[chosen.metric], samples.values[chosen.metric]];
  if (!/^(alloc|inuse)_/.test(name)) return null;
  if (!column.some(Boolean)) {
    return name.startsWith("inuse")
      ? "No object was still alive at the end. Objects from before the recording are not followed."
      : "No allocation was sampled. Only one object in many is, so short work may have none; allocations: :exact counts all.";
  }
  const has = (/** @type {(index: number) => boolean} */ test) => column.some((value, index) => value && test(index));
  if (chosen.range && !has((index) => index < samples.timed)) {
    return "Memory is added up over the whole profile, so none of it falls in a range of time.";
  }
  if (chosen.state && !has((index) => contexts[samples.context[index]].state !== null)) {
    return "States divide time. Memory is not recorded by state.";
  }
  return "None of the sampled objects belongs to this selection.";
}

/** Why the view has nothing to show, and what to do about it; or null. */
export function emptiness() {
  if (chosen.view === "timeline") {
    const reason = "It holds totals only, as do StackRecorder windows, differences and other tools' files.";
    return hasTimeline ? null : [el("h2", {}, "This profile has no timeline"), el("p", {}, reason)];
  }
  if (selection().sizeTally.sum > 0) return null;
  if (!memoryReason() && !samples.values.some((column) => column.some(Boolean))) {
    const advice =
      "Nothing ran for long enough to be sampled, or a filter left nothing. Profile more work, or raise the frequency.";
    return [el("h2", {}, "This profile has no samples"), el("p", {}, advice)];
  }
  const isFiltered = chosen.thread !== null || chosen.state || chosen.label || chosen.range;
  const wall = metricNamed("wall");
  return [
    el("h2", {}, `No ${data.metrics[chosen.metric].name} in ${isFiltered ? "this selection" : "this profile"}`),
    el("p", {}, memoryReason()),
    isFiltered && button("Clear the filters", () => choose(NO_FILTERS)),
    wall >= 0 && wall !== chosen.metric && button("Show wall time", () => choose({ metric: wall })),
  ];
}
