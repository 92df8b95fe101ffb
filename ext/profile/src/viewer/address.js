// Keeps the choices in the address, such as `#flame?metric=wall&q=Post`, for reload, Back and links.

import { SORT_COLUMNS } from "./function_view.js";
import { GROUPINGS } from "./groups.js";
import { functionKeys, threadKeys } from "./identity.js";
import { STATES, contexts, data, extent, folds } from "./profile.js";
import { DEFAULTS, choose, chosen, listeners } from "./store.js";
import { TABS } from "./toolbar.js";

/** Browsers refuse changes of address that come as fast as a wheel turns. */
const PAUSE_MS = 100;

/**
 * @typedef {object} Parameter
 * @property {(value: any) => string} write
 * @property {(text: string) => unknown} read Undefined for a text that means nothing in this profile.
 */

/** @type {Parameter} */
const TEXT = { write: String, read: String };
/** @type {Parameter} */
const SWITCH = { write: (isOn) => (isOn ? "1" : "0"), read: (text) => text === "1" };
/** @type {Parameter} */
const COUNT = { write: String, read: (text) => (Number(text) >= 1 ? Math.floor(Number(text)) : undefined) };

/** Nanoseconds from the start. @type {Parameter} */
const TIMES = {
  write: (times) => times.map(Math.round).join("_"),
  read(text) {
    const [from, to] = text.split("_").map((time) => Math.min(Math.max(Number(time), extent[0]), extent[1]));
    return from < to ? [from, to] : undefined;
  },
};

/** @type {Parameter} */
const LABEL = {
  write: (label) => label.join(":"),
  read: (text) => contexts.flatMap(({ labels }) => labels).find((label) => label.join(":") === text),
};

/** @param {readonly string[]} names @returns {Parameter} */
function oneOf(names) {
  return { write: String, read: (text) => names.find((name) => name === text) };
}

/** @param {string[]} names @returns {Parameter} */
function indexIn(names) {
  return { write: (index) => names[index], read: (text) => (names.includes(text) ? names.indexOf(text) : undefined) };
}

/** @param {Parameter} item @returns {Parameter} */
function listOf(item) {
  return {
    write: (values) => values.map(item.write).join("\n"),
    read: (text) => text.split("\n").flatMap((part) => item.read(part) ?? []),
  };
}

/** @type {[name: string, choice: keyof import("./store.js").Choices, Parameter][]} */
const PARAMETERS = [
  ["metric", "metric", indexIn(data.metrics.map(({ name }) => name))],
  ["thread", "thread", indexIn(threadKeys)],
  ["state", "state", oneOf(STATES)],
  ["label", "label", LABEL],
  ["range", "range", TIMES],
  ["idle", "showsIdle", SWITCH],
  ["q", "query", TEXT],
  ["inverted", "isInverted", SWITCH],
  ["fold", "foldsGems", SWITCH],
  ["unfolded", "unfolded", listOf(oneOf([...folds.keys()]))],
  ["zoom", "zoom", TEXT],
  ["function", "func", indexIn(functionKeys)],
  ["more", "longLists", listOf(TEXT)],
  ["by", "groupBy", oneOf([...GROUPINGS.keys()])],
  ["sort", "sortBy", oneOf(SORT_COLUMNS)],
  ["reversed", "isReversed", SWITCH],
  ["rows", "tableRows", COUNT],
  ["time", "shownTime", TIMES],
  ["lanes", "openLanes", listOf(indexIn(threadKeys))],
  ["theme", "theme", oneOf(["light", "dark"])],
];

function addressOfChoices() {
  const changed = PARAMETERS.filter(([, key]) => JSON.stringify(chosen[key]) !== JSON.stringify(DEFAULTS[key]));
  const query = new URLSearchParams(changed.map(([name, key, { write }]) => [name, write(chosen[key])])).toString();
  return `#${chosen.view}${query && "?"}${query}`;
}

function choicesInAddress() {
  const [, view, query] = /^#?([^?]*)(.*)$/s.exec(location.hash) ?? [];
  const texts = new URLSearchParams(query);
  const values = PARAMETERS.map(([name, key, { read }]) => {
    const text = texts.get(name);
    return [key, (text === null ? undefined : read(text)) ?? DEFAULTS[key]];
  });
  return { ...Object.fromEntries(values), view: Object.hasOwn(TABS, view) ? view : DEFAULTS.view };
}

/** Shows what the address says, and keeps the two in step from then on. */
export function followAddress() {
  /** The address as the browser last had it from us, and as `addressOfChoices` gave it. */
  let [seen, written] = ["", ""];
  let [timer, isReading] = [0, false];

  const read = () => {
    isReading = true;
    choose(choicesInAddress());
    [seen, written, isReading] = [location.hash, addressOfChoices(), false];
  };
  /** @param {boolean} isSlight */
  const write = (isSlight) => {
    if (written === addressOfChoices()) return;
    written = addressOfChoices();
    if (isSlight) location.replace(written);
    else location.hash = written;
    seen = location.hash;
  };

  listeners.push((isSlight) => {
    clearTimeout(timer);
    if (isReading) return;
    if (isSlight) timer = window.setTimeout(() => write(true), PAUSE_MS);
    else write(false);
  });
  addEventListener("hashchange", () => location.hash !== seen && read());
  read();
}
