// Stacks as the bars of a flame graph: merged by function, with gems folded, top-down or inverted.

import { folds, functions, stacks } from "./profile.js";
import { withDescendants } from "./tally.js";

/** The tree of calls, without values. Node 0 is the root, and a parent comes before its children. */
export class Shape {
  /** @param {boolean[]} mayFold By function. */
  constructor(mayFold) {
    this.parent = [0];
    this.func = [-1];
    this.depth = [0];
    /** The node itself or its nearest ancestor that is the app's, or 0. */
    this.innermostOfApp = [0];
    this.firstChild = [0];
    this.nextSibling = [0];
    /** @type {Map<number, number>} */
    this.known = new Map();
    /** By stack: the node in which its samples end. */
    this.leafOf = new Int32Array(stacks.count);

    const foldOf = functions.map(({ gem }, func) => (gem !== null && mayFold[func] ? folds.get(gem) : -1));
    const asCaller = new Int32Array(stacks.count);
    for (let stack = 1; stack < stacks.count; stack++) {
      const [func, above] = [stacks.func[stack], asCaller[stacks.caller[stack]]];
      // What the app calls keeps its name: that is the line which its author can change.
      const isFolding = foldOf[func] >= 0 && functions[stacks.func[stacks.caller[stack]]]?.origin !== "app";
      const node = isFolding ? this.fold(above, foldOf[func]) : this.child(above, func);
      this.leafOf[stack] = node;
      asCaller[stack] = mayFold[func] && functions[func].origin === "core" && this.isFold(above) ? above : node;
    }
    this.known.clear();
  }

  /** @param {number} node */
  isFold(node) {
    return node > 0 && functions[this.func[node]].isFold;
  }

  /**
   * Gems call each other back and forth. A gem that is entered again gets no second bar.
   * @param {number} parent
   * @param {number} func
   */
  fold(parent, func) {
    for (let node = parent; this.isFold(node); node = this.parent[node]) if (this.func[node] === func) return node;
    return this.child(parent, func);
  }

  /** @param {number} parent @param {number} func */
  child(parent, func) {
    const key = parent * functions.length + func;
    let node = this.known.get(key);
    if (node === undefined) {
      node = this.parent.push(parent) - 1;
      this.func.push(func);
      this.depth.push(this.depth[parent] + 1);
      this.innermostOfApp.push(functions[func].origin === "app" ? node : this.innermostOfApp[parent]);
      this.firstChild.push(0);
      this.nextSibling.push(this.firstChild[parent]);
      this.firstChild[parent] = node;
      this.known.set(key, node);
    }
    return node;
  }

  /** From values by stack to values by node. @param {Float64Array} byStack */
  gather(byStack) {
    const byNode = new Float64Array(this.parent.length);
    for (let stack = 0; stack < stacks.count; stack++) byNode[this.leafOf[stack]] += byStack[stack];
    return byNode;
  }
}

/** A bar finds its children only when it is drawn wide enough to show them: an inverted tree is too big to build. */
export class Bar {
  /**
   * @param {number} func -1 for the root.
   * @param {number} size Its width. In a difference that is before and after together, and otherwise `value`.
   * @param {number} value
   * @param {() => Bar[]} expand
   */
  constructor(func, size, value, expand) {
    this.func = func;
    this.size = size;
    this.value = value;
    this.expand = expand;
    /** @type {Bar | null} */
    this.parent = null;
    /** @type {Bar[] | null} */
    this.expanded = null;
  }

  /** Widest first. */
  get children() {
    if (!this.expanded) {
      this.expanded = this.expand().sort((a, b) => b.size - a.size);
      for (const child of this.expanded) child.parent = this;
    }
    return this.expanded;
  }

  /** From the root to this bar. */
  get lineage() {
    const bars = [];
    for (let bar = /** @type {Bar | null} */ (this); bar; bar = bar.parent) bars.push(bar);
    return bars.reverse();
  }

  /** The functions from below the root to this bar. */
  get path() {
    return this.lineage.slice(1).map((bar) => bar.func);
  }

  /** The bar at the end of a path, or the last one on the way that there is. @param {number[]} path */
  descendant(path) {
    let bar = /** @type {Bar} */ (this);
    for (const func of path) {
      const child = bar.children.find((candidate) => candidate.func === func);
      if (!child) break;
      bar = child;
    }
    return bar;
  }
}

/** @param {Shape} shape @param {Float64Array} ownSizes @param {Float64Array} ownValues Both by node. */
export function topDown(shape, ownSizes, ownValues) {
  const [sizes, values] = [withDescendants(ownSizes, shape.parent), withDescendants(ownValues, shape.parent)];
  /** @param {number} node @returns {Bar} */
  const barOf = (node) =>
    new Bar(shape.func[node], sizes[node], values[node], () => {
      const children = [];
      for (let child = shape.firstChild[node]; child; child = shape.nextSibling[child]) {
        if (sizes[child] > 0) children.push(barOf(child));
      }
      return children;
    });
  return barOf(0);
}

/** @param {Shape} shape @param {Float64Array} sizes @param {Float64Array} values Both by node. */
export function bottomUp(shape, sizes, values) {
  /**
   * @param {number} func
   * @param {number[]} leaves The nodes whose samples the bar holds.
   * @param {number[]} callers For each of those, the next node on its way to the root.
   * @returns {Bar}
   */
  const barOf = (func, leaves, callers) => {
    let [size, value] = [0, 0];
    for (const leaf of leaves) {
      size += sizes[leaf];
      value += values[leaf];
    }
    return new Bar(func, size, value, () => {
      // Most bars have one caller, which then needs no sorting out.
      const first = shape.func[callers[0]];
      if (first >= 0 && callers.every((node) => shape.func[node] === first)) {
        return [
          barOf(
            first,
            leaves,
            callers.map((node) => shape.parent[node]),
          ),
        ];
      }
      /** @type {Map<number, {leaves: number[], callers: number[]}>} */
      const groups = new Map();
      callers.forEach((node, index) => {
        if (node === 0) return;
        let group = groups.get(shape.func[node]);
        if (!group) groups.set(shape.func[node], (group = { leaves: [], callers: [] }));
        group.leaves.push(leaves[index]);
        group.callers.push(shape.parent[node]);
      });
      return Array.from(groups, ([caller, group]) => barOf(caller, group.leaves, group.callers));
    });
  };
  const leaves = [];
  for (let node = 0; node < sizes.length; node++) if (sizes[node] > 0) leaves.push(node);
  return barOf(-1, leaves, leaves);
}
