// Says, above every view, that idle threads are left out.

import { button, el } from "./dom.js";
import { hasIdle, isDifference } from "./profile.js";
import { choose, hidesIdle, idleTally, matches } from "./store.js";
import { duration } from "./units.js";

/** For a search that has found nothing in the working threads. */
export function matchesOnlyIdle() {
  return hasIdle && !!matches()?.some((isMatch, id) => isMatch && idleTally().totalByFunction[id] > 0);
}

export function idleNote() {
  if (!hasIdle || !hidesIdle() || idleTally().sum === 0) return null;
  const text = isDifference ? "Idle threads left out" : `${duration(idleTally().sum)} of idle threads left out`;
  return el(
    "span",
    { class: "muted", role: "note" },
    `${text} `,
    button("Show", () => choose({ showsIdle: true })),
  );
}
