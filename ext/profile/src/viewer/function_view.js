// Every function in a table that sorts, beside the details.

import { figure, functionName } from "./cards.js";
import { Details } from "./details.js";
import { actsAsButton, button, el, fill, squeezable } from "./dom.js";
import { functions, place } from "./profile.js";
import { choose, chosen, matches, selection } from "./store.js";

const ROWS_A_PAGE = 200;
const COLUMNS = /** @type {const} */ (["Self", "Total", "Function", "File"]);

export class FunctionView {
  constructor() {
    this.details = new Details();
    this.table = el("div", { class: "pane scrolls" });
    this.element = el("div", { class: "split" }, this.table, this.details.element);
    /** @type {typeof COLUMNS[number]} */
    this.column = "Self";
    this.isReversed = false;
    this.limit = ROWS_A_PAGE;
  }

  sortedIds() {
    const [{ tally, sizeTally }, found] = [selection(), matches()];
    const by = (/** @type {Float64Array} */ values) => (/** @type {number} */ a, /** @type {number} */ b) =>
      Math.abs(values[b]) - Math.abs(values[a]);
    const [bySelf, byTotal, { compare }] = [by(tally.selfByFunction), by(tally.totalByFunction), new Intl.Collator()];
    /** @type {Record<typeof COLUMNS[number], (a: number, b: number) => number>} */
    const orders = {
      Self: (a, b) => bySelf(a, b) || byTotal(a, b),
      Total: (a, b) => byTotal(a, b) || bySelf(a, b),
      Function: (a, b) => compare(functions[a].caption, functions[b].caption),
      File: (a, b) => compare(functions[a].file?.short ?? "", functions[b].file?.short ?? "") || byTotal(a, b),
    };
    const ids = Array.from(functions.keys()).filter((id) => sizeTally.totalByFunction[id] > 0 && (!found || found[id]));
    ids.sort(orders[this.column]);
    return this.isReversed ? ids.reverse() : ids;
  }

  /** @param {typeof COLUMNS[number]} column */
  heading(column) {
    const isNumber = column === "Self" || column === "Total";
    const order = this.column === column ? (isNumber === this.isReversed ? "ascending" : "descending") : null;
    const sort = () => {
      this.isReversed = this.column === column && !this.isReversed;
      this.column = column;
      this.render();
    };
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

  render() {
    const ids = this.sortedIds();
    const showMore = () => {
      this.limit *= 4;
      this.render();
    };
    const head = el(
      "thead",
      {},
      el(
        "tr",
        {},
        COLUMNS.map((column) => this.heading(column)),
      ),
    );
    const { scrollTop } = this.table;
    fill(
      this.table,
      el(
        "table",
        {},
        head,
        el(
          "tbody",
          {},
          ids.slice(0, this.limit).map((id) => this.line(id)),
        ),
      ),
      ids.length > this.limit &&
        el("p", { class: "more" }, button(`Show more of the other ${ids.length - this.limit}`, showMore)),
      ids.length === 0 && el("p", { class: "empty" }, "No function matches."),
    );
    this.table.scrollTop = scrollTop;
    this.details.render();
  }
}
