// Which bar of the flame graph is zoomed to, and where the search's matches are.
//
// A zoom names real calls and not a bar, so it outlasts folding, unfolding and filters. Top-down it is the hash of one
// stack. Inverted it is two: that of a stack in which samples end, and that of the caller whose bar it is.

import { pathHashes } from "./identity.js";
import { stacks } from "./profile.js";
import { callShape, choose, chosen, derived, matches, rootBar, selection } from "./store.js";

/** @typedef {import("./call_tree.js").Bar} Bar */

/** The functions of the bars that hold a node's own samples, from the graph's top. @param {number} leaf */
function pathOf(leaf) {
  const shape = callShape();
  const funcs = [];
  for (let node = leaf; node > 0; node = shape.parent[node]) funcs.push(shape.func[node]);
  return chosen.isInverted ? funcs : funcs.reverse();
}

/**
 * By node: for how many bars its path is the same as this one.
 * @param {number[]} path
 */
function agreement(path) {
  const { parent, func, depth } = callShape();
  const bars = new Int32Array(parent.length);
  for (let node = 1; node < parent.length; node++) {
    if (chosen.isInverted) {
      for (let at = node; at > 0 && func[at] === path[bars[node]]; at = parent[at]) bars[node]++;
    } else {
      const above = bars[parent[node]];
      bars[node] = above + Number(above === depth[parent[node]] && func[node] === path[above]);
    }
  }
  return bars;
}

/** Null for the root. @param {Bar} bar */
export function zoomOf(bar) {
  const [{ path }, shape, { sizeTally }] = [bar, callShape(), selection()];
  if (path.length === 0) return null;
  const [agreeing, weights] = [agreement(path), chosen.isInverted ? sizeTally.self : sizeTally.total];
  let heaviest = 0;
  for (let stack = 1; stack < stacks.count; stack++) {
    const node = shape.leafOf[stack];
    const isIn = agreeing[node] === path.length && (chosen.isInverted || shape.depth[node] === path.length);
    if (isIn && (heaviest === 0 || weights[stack] > weights[heaviest])) heaviest = stack;
  }
  if (!chosen.isInverted) return pathHashes[heaviest].toString(36);

  let [node, caller] = [shape.leafOf[heaviest], heaviest];
  for (let up = 1; up < path.length; up++) node = shape.parent[node];
  while (caller > 0 && shape.leafOf[caller] !== node) caller = stacks.caller[caller];
  return [heaviest, caller].map((stack) => pathHashes[stack].toString(36)).join("-");
}

/** The bar that has the whole width. If a filter has emptied it, that is the nearest above it. */
export const zoomedBar = derived(
  () => [rootBar(), chosen.zoom],
  () => {
    if (chosen.zoom === null) return rootBar();
    const shape = callShape();
    const [leaf, caller = 0] = chosen.zoom
      .split("-")
      .map((hash) => shape.leafOf[Math.max(0, pathHashes.indexOf(parseInt(hash, 36)))]);
    const bars = chosen.isInverted ? Math.max(1, shape.depth[leaf] - shape.depth[caller] + 1) : Infinity;
    return rootBar().descendant(pathOf(leaf).slice(0, bars));
  },
);

/** The widest match that is nearest to the zoom, and the lowest bar that holds them both. Null if there is none. */
export const nearestMatch = derived(
  () => [zoomedBar(), matches()],
  () => {
    const found = matches();
    if (!found) return null;
    const [shape, { path }] = [callShape(), zoomedBar()];
    const [agreeing, sizes] = [agreement(path), shape.gather(selection().sizes)];
    const hasMatch = new Uint8Array(sizes.length);
    let best = 0;
    for (let node = 1; node < sizes.length; node++) {
      hasMatch[node] = hasMatch[shape.parent[node]] | Number(found[shape.func[node]]);
      if (!hasMatch[node] || sizes[node] === 0) continue;
      if (best === 0 || (agreeing[node] - agreeing[best] || sizes[node] - sizes[best]) > 0) best = node;
    }
    if (best === 0) return null;
    const [own, shared] = [pathOf(best), agreeing[best]];
    const below = own.findIndex((func, row) => row >= shared - 1 && found[func]);
    const row = below >= 0 ? below : own.findLastIndex((func) => found[func]);
    return { bar: rootBar().descendant(own.slice(0, row + 1)), around: rootBar().descendant(own.slice(0, shared)) };
  },
);

/**
 * Changes the search or the folding, and widens a zoom that would then hide every match.
 * @param {Parameters<typeof choose>} choice
 */
export function rearrange(...choice) {
  choose(...choice);
  const around = chosen.zoom === null ? null : nearestMatch()?.around;
  if (around && around !== zoomedBar()) choose({ zoom: zoomOf(around) }, true);
}
