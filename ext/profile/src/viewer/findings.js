// What is wrong, and what to do about it. `findings/` in Rust works these out.

import { card } from "./cards.js";
import { el } from "./dom.js";
import { data, frames, functions } from "./profile.js";
import { choose } from "./store.js";

/** @param {import("./profile.js").Finding} finding */
function item({ kind, share, summary, remedy, path, line }) {
  const frame = frames.func.findIndex((id, index) => functions[id].file?.path === path && frames.line[index] === line);
  const func = frames.func[frame];
  const code = frame >= 0 && line !== null && functions[func].file?.source[line];
  const open = () => choose({ view: "functions", func });
  return el(
    "li",
    { "data-kind": kind },
    el("span", { class: "figure", style: `--length: ${100 * share}%` }, `${Math.round(100 * share)}%`),
    el(
      "div",
      {},
      el("b", {}, summary),
      code &&
        el("button", { type: "button", class: "plain", title: "Open this method", click: open }, el("code", {}, code)),
      el("p", {}, remedy),
    ),
  );
}

/** It stays the same under any filter. */
export const findingsCard =
  data.findings.length > 0 &&
  card("Findings", "for the whole profile", el("ol", { class: "findings" }, data.findings.map(item)));
