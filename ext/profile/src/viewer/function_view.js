// Every function, or every group of them, in a table that sorts, beside the details.

import { figure, functionName } from "./cards.js";
import { Details } from "./details.js";
import { actsAsButton, button, el, fill, menu, option, squeezable } from "./dom.js";
import { groupRows, groupTitle, isTree, rowLimit } from "./group_table.js";
import { GROUPINGS } from "./groups.js";
import { matchesOnlyIdle } from "./idle_note.js";
import { functions, place } from "./profile.js";
import { choose, chosen, matches, selection } from "./store.js";

export const SORT_COLUMNS = ["Self", "Total", "Function", "File"];

export class FunctionView {
  constructor() {
    this.details = new Details();
    const choices = Array.from(GROUPINGS, ([by, title]) => option(by, title));
    this.groupMenu = menu(
      "Group by",
      (groupBy) => choose({ groupBy, func: null, sortBy: "Self", isReversed: false }),
      choices,
    );
    this.table = el("div", { class: "scrolls" });
    const pane = el(
      "div",
      { class: "pane" },
      el("label", { class: "switches" }, "Group by", this.groupMenu),
      this.table,
    );
    this.element = el("div", { class: "split" }, pane, this.details.element);
  }

  sortedIds() {
    const [{ tally, sizeTally }, found] = [selection(), matches()];
    const by = (/** @type {Float64Array} */ values) => (/** @type {number} */ a, /** @type {number} */ b) =>
      Math.abs(values[b]) - Math.abs(values[a]);
    const [bySelf, byTotal, { compare }] = [by(tally.selfByFunction), by(tally.totalByFunction), new Intl.Collator()];
    /** @type {Record<string, (a: number, b: number) => number>} */
    const orders = {
      Self: (a, b) => bySelf(a, b) || byTotal(a, b),
      Total: (a, b) => byTotal(a, b) || bySelf(a, b),
      Function: (a, b) => compare(functions[a].caption, functions[b].caption),
      File: (a, b) => compare(functions[a].file?.short ?? "", functions[b].file?.short ?? "") || byTotal(a, b),
    };
    const ids = Array.from(functions.keys()).filter((id) => sizeTally.totalByFunction[id] > 0 && (!found || found[id]));
    ids.sort(orders[chosen.sortBy]);
    return chosen.isReversed ? ids.reverse() : ids;
  }

  /** @param {string} column */
  heading(column) {
    const isNumber = column === "Self" || column === "Total";
    const order = chosen.sortBy === column ? (isNumber === chosen.isReversed ? "ascending" : "descending") : null;
    const sort = () => choose({ sortBy: column, isReversed: chosen.sortBy === column && !chosen.isReversed });
    return el(
      "th",
      { "aria-sort": order, class: isNumber ? "number" : null },
      button(column, sort, { class: "plain" }),
    );
  }

  /** @param {number} id */
  line(id) {
    const [{ tally }, func] = [selection(), functions[id]];
    return el(
      "tr",
      { "aria-current": id === chosen.func, ...actsAsButton(`function ${id}`, () => choose({ func: id })) },
      el("td", {}, figure(tally.selfByFunction[id])),
      el("td", {}, figure(tally.totalByFunction[id])),
      el("td", {}, functionName(func)),
      el("td", { class: "muted", title: func.file?.path }, squeezable(place(func), /\/[^/]*$/)),
    );
  }

  groupHeadings() {
    const figures = ["Self", "Total"].map((column) =>
      isTree() ? el("th", { class: "number" }, column) : this.heading(column),
    );
    return [...figures, el("th", { class: "group" }, groupTitle())];
  }

  render() {
    const isGrouped = chosen.groupBy !== "function";
    const rows = isGrouped ? groupRows() : this.sortedIds().map((id) => () => this.line(id));
    const headings = isGrouped ? this.groupHeadings() : SORT_COLUMNS.map((column) => this.heading(column));
    const shown = rows.slice(0, rowLimit()).map((draw) => draw());
    const showMore = () => choose({ tableRows: 4 * chosen.tableRows }, true);
    const none = isGrouped ? "Nothing matches." : "No function matches.";
    const { scrollTop } = this.table;
    fill(
      this.table,
      el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, shown)),
      rows.length > shown.length &&
        el("p", { class: "more" }, button(`Show more of the other ${rows.length - shown.length}`, showMore)),
      rows.length === 0 &&
        el("p", { class: "empty" }, matchesOnlyIdle() ? "Only idle threads match, and they are left out." : none),
    );
    this.table.scrollTop = scrollTop;
    this.groupMenu.value = chosen.groupBy;
    this.details.render();
  }
}
