// The small ranked tables that the overview and the details are made of.

import { actsAsButton, button, el, squeezable, swatch } from "./dom.js";
import { functions, isDifference, place } from "./profile.js";
import { choose, chosen, selection, shownAmount, shownShare } from "./store.js";
import { ranking } from "./tally.js";

/** @typedef {import("./dom.js").Child} CardChild */

const LONGEST_LIST = 1000;

/** @param {string} title @param {string} hint @param {...(CardChild | CardChild[])} content */
export function card(title, hint, ...content) {
  const heading = el("h2", {}, title, hint && el("span", { class: "hint" }, hint));
  return el("section", { class: "card", "aria-label": title }, heading, ...content);
}

/** An amount and its share, over a bar as long as that share. @param {number} value */
export function figure(value, amountText = shownAmount(value), whole = selection().whole) {
  const length = whole ? Math.min(100, Math.abs((100 * value) / whole)) : 0;
  const trend = isDifference && value !== 0 ? (value > 0 ? "rise" : "fall") : "";
  const share = el("span", { class: "share" }, shownShare(value, whole));
  return el("span", { class: `figure ${trend}`, style: `--length: ${length}%` }, el("span", {}, amountText), share);
}

/**
 * @param {string} key
 * @param {(() => void) | null} click
 * @param {...(CardChild | CardChild[])} content
 */
export function row(key, click, ...content) {
  return el("div", { class: "row", ...(click && { role: "button", ...actsAsButton(key, click) }) }, ...content);
}

/** @param {import("./profile.js").Func} func */
export function functionName(func) {
  const title = [func.name, place(func)].filter(Boolean).join("\n");
  return el(
    "span",
    { class: "name function", title },
    swatch(func.origin),
    squeezable(func.caption, / \S+$|[#.][^#.]*$/),
  );
}

/**
 * The functions with the greatest values.
 * @param {string} key
 * @param {Float64Array} values By function.
 * @param {number} limit
 * @param {(func: number) => void} pick
 */
export function functionRows(key, values, limit, pick) {
  return shortList(key, ranking(values), limit, (id) =>
    row(`${key} ${id}`, () => pick(id), figure(values[id]), functionName(functions[id])),
  );
}

/**
 * The first few items, and a button that opens the rest.
 * @template Item
 * @param {string} key
 * @param {Item[]} items
 * @param {number} limit
 * @param {(item: Item) => HTMLElement} draw
 */
export function shortList(key, items, limit, draw) {
  if (items.length <= limit) return items.map(draw);
  const others = chosen.longLists.filter((list) => list !== key);
  const isOpen = others.length < chosen.longLists.length;
  const rows = items.slice(0, isOpen ? LONGEST_LIST : limit).map(draw);
  const rest = `and ${items.length - rows.length} more`;
  const toggle = () => choose({ longLists: isOpen ? others : [...others, key] }, true);
  const attributes = { class: "plain link", "data-key": `more ${key}`, "aria-expanded": isOpen };
  const unlisted = isOpen && items.length > rows.length && `${rest} `;
  return [
    ...rows,
    el("div", { class: "muted more" }, unlisted, button(isOpen ? "Show fewer" : rest, toggle, attributes)),
  ];
}
