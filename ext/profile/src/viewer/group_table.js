// The table of gems, files, lines or labels that takes the place of the functions.

import { figure } from "./cards.js";
import { el, squeezable } from "./dom.js";
import { GROUPINGS, groups } from "./groups.js";
import { isDifference } from "./profile.js";
import { chosen, matcher } from "./store.js";

/** @typedef {import("./groups.js").Group} Group */

/** Each group after the one that loaded it. @param {Group[]} sorted @returns {[Group, number][]} */
function asTree(sorted) {
  /** @type {Map<Group | null, Group[]>} */
  const children = new Map([[null, []]]);
  for (const group of sorted) children.set(group, []);
  for (const group of sorted) (children.get(group.parent) ?? children.get(null))?.push(group);
  /** @param {Group | null} parent @param {number} depth @returns {[Group, number][]} */
  const under = (parent, depth) => (children.get(parent) ?? []).flatMap((it) => [[it, depth], ...under(it, depth + 1)]);
  return under(null, 0);
}

/** Loaded files make a tree, unless a search has taken branches out. */
export function isTree() {
  return chosen.groupBy === "require" && !matcher() && !isDifference;
}

/** A tree begins with its greatest files alone, or small ones would push whole branches out of sight. */
export function rowLimit() {
  return isTree() ? Math.ceil(chosen.tableRows / 5) : chosen.tableRows;
}

export function groupTitle() {
  return GROUPINGS.get(chosen.groupBy) ?? "";
}

/** For each row, what draws it. */
export function groupRows() {
  const test = matcher();
  const [first, second] = /** @type {("self" | "total")[]} */ (
    chosen.sortBy === "Total" || isTree() ? ["total", "self"] : ["self", "total"]
  );
  const found = groups().filter((group) => (group.self || group.total) && (!test || test(group.name)));
  found.sort((a, b) => Math.abs(b[first]) - Math.abs(a[first]) || Math.abs(b[second]) - Math.abs(a[second]));
  if (chosen.isReversed && !isTree()) found.reverse();
  const flat = found.map((group) => /** @type {const} */ ([group, 0]));
  const rows = isTree() ? [...asTree(found.slice(0, rowLimit())), ...flat.slice(rowLimit())] : flat;
  return rows.map(([{ name, self, total }, depth]) => () => {
    const text = el("span", { class: "name", title: name }, squeezable("· ".repeat(depth) + name, /\/[^/]*$/));
    return el("tr", {}, el("td", {}, figure(self)), el("td", {}, figure(total)), el("td", { class: "group" }, text));
  });
}
