// The SQL statements, each with the line that ran it.

import { card, figure, shortList } from "./cards.js";
import { el } from "./dom.js";
import { data } from "./profile.js";
import { amount, counted, duration } from "./units.js";

const QUERY_ROWS = 5;

/** @param {import("./profile.js").Query} query */
function queryRow({ sql, calls, ns, rows, place, isPlaceGuessed }) {
  const about = [place && `${isPlaceGuessed ? "probably " : ""}${place}`, rows !== null && counted(rows, "row")];
  return el(
    "tr",
    {},
    el("td", {}, figure(ns, duration(ns), data.durationNs ?? 0)),
    el("td", { class: "calls" }, `${amount(calls, "count")} ×`),
    el("td", {}, el("code", {}, sql), el("small", {}, about.filter(Boolean).join(" · "))),
  );
}

export function queriesCard() {
  const { slowest, groups, calls, ns } = data.queries;
  if (groups === 0) return null;
  const rows = shortList("queries", slowest, QUERY_ROWS, queryRow);
  const more = slowest.length > QUERY_ROWS && rows.pop();
  const listed = groups > slowest.length ? `; the slowest ${slowest.length} of ${groups} statements` : "";
  const hint = `${amount(calls, "count")} in ${duration(ns)}, measured, for the whole profile${listed}`;
  return card("Queries", hint, el("table", { class: "queries" }, el("tbody", {}, rows)), more);
}
