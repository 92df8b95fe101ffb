// Names for the address that mean the same on a later page of the same code, which indexes would not.

import { functions, stacks, threads } from "./profile.js";

/**
 * Each item's short name, or if others share that, its long one. A count tells apart what is still the same.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} shortName
 * @param {(item: Item) => string} longName
 */
function distinctNames(items, shortName, longName) {
  const [uses, repeats] = [new Map(), new Map()];
  for (const item of items) uses.set(shortName(item), (uses.get(shortName(item)) ?? 0) + 1);
  return items.map((item) => {
    const name = uses.get(shortName(item)) === 1 ? shortName(item) : longName(item);
    repeats.set(name, (repeats.get(name) ?? 0) + 1);
    return repeats.get(name) === 1 ? name : `${name} ${repeats.get(name)}`;
  });
}

export const functionKeys = distinctNames(
  functions,
  ({ name }) => name,
  ({ name, file, line }) => [name, file?.short, line].filter(Boolean).join(" "),
);

export const threadKeys = distinctNames(
  threads,
  ({ name }) => name,
  ({ name, id }) => `${name} ${id}`,
);

/** FNV-1a. @param {string} text */
export function hashOf(text) {
  let hash = 2166136261;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return hash >>> 0;
}

/** By stack: a hash of the functions from the root to it. Lines play no part, as they play none in a flame graph. */
export const pathHashes = (() => {
  const own = functions.map(({ name, file }) => hashOf(`${name} ${file?.short}`));
  const hashes = new Uint32Array(stacks.count);
  for (let stack = 1; stack < stacks.count; stack++) {
    const above = hashes[stacks.caller[stack]];
    hashes[stack] = Math.imul((above << 5) | (above >>> 27), 16777619) + own[stacks.func[stack]];
  }
  return hashes;
})();
