// Sums over the stacks of the samples that are selected. Each takes time in proportion to the number of stacks.

import { frames, functions, stacks } from "./profile.js";

/** The stacks in an order that has each one's callees right after it, and for each stack how many those are. */
const preorder = (() => {
  const callees = new Int32Array(stacks.count);
  for (let stack = stacks.count - 1; stack > 0; stack--) callees[stacks.caller[stack]] += callees[stack] + 1;
  const [order, nextFree] = [new Int32Array(stacks.count), new Int32Array(stacks.count).fill(1)];
  for (let stack = 1; stack < stacks.count; stack++) {
    const rank = nextFree[stacks.caller[stack]];
    nextFree[stacks.caller[stack]] += callees[stack] + 1;
    order[rank] = stack;
    nextFree[stack] = rank + 1;
  }
  return { order, callees };
})();

/** For each stack, the innermost that is in the app's code, or 0. */
export const appStacks = new Int32Array(stacks.count);
for (let stack = 1; stack < stacks.count; stack++) {
  appStacks[stack] = functions[stacks.func[stack]].origin === "app" ? stack : appStacks[stacks.caller[stack]];
}

/**
 * For each stack, one of the function's calls that it is in, or 0.
 * @param {number} id
 * @param {(above: number, stack: number) => number} pick Chooses between a call and the one chosen above it, if any.
 */
export function callsOf(id, pick) {
  const calls = new Int32Array(stacks.count);
  for (let stack = 1; stack < stacks.count; stack++) {
    const above = calls[stacks.caller[stack]];
    calls[stack] = stacks.func[stack] === id ? pick(above, stack) : above;
  }
  return calls;
}

/**
 * Each node's value with that of all below it.
 * @param {Float64Array} own
 * @param {ArrayLike<number>} parents
 */
export function withDescendants(own, parents) {
  const totals = own.slice();
  for (let node = totals.length - 1; node > 0; node--) totals[parents[node]] += totals[node];
  return totals;
}

/**
 * The indexes of the values that are not 0, the greatest first whatever its sign.
 * @param {Float64Array} values
 */
export function ranking(values) {
  /** @type {number[]} */
  const ids = [];
  values.forEach((value, id) => value !== 0 && ids.push(id));
  return ids.sort((a, b) => Math.abs(values[b]) - Math.abs(values[a]));
}

export class Tally {
  /** @param {Float64Array} self By stack. */
  constructor(self) {
    this.self = self;
    this.total = withDescendants(self, stacks.caller);
    this.sum = this.total[0];
    this.selfByFunction = this.selfBy(functions.length, (stack) => stacks.func[stack]);
    this.totalByFunction = this.totalBy(functions.length, (stack) => stacks.func[stack]);
  }

  /**
   * @param {number} keys How many there can be.
   * @param {(stack: number) => number} keyOf A negative key leaves the stack out.
   */
  selfBy(keys, keyOf) {
    const sums = new Float64Array(keys);
    for (let stack = 1; stack < stacks.count; stack++) {
      const key = this.self[stack] === 0 ? -1 : keyOf(stack);
      if (key >= 0) sums[key] += this.self[stack];
    }
    return sums;
  }

  /**
   * Like `selfBy`, with callees. A sample counts once for a key, however often recursion puts that key on its stack.
   * @param {number} keys
   * @param {(stack: number) => number} keyOf
   */
  totalBy(keys, keyOf) {
    const [sums, countedUpTo] = [new Float64Array(keys), new Int32Array(keys)];
    for (let rank = 1; rank < stacks.count; rank++) {
      const stack = preorder.order[rank];
      const key = keyOf(stack);
      if (key < 0 || rank <= countedUpTo[key]) continue;
      sums[key] += this.total[stack];
      countedUpTo[key] = rank + preorder.callees[stack];
    }
    return sums;
  }

  /** By function. Under recursion only the outermost call has a caller, so that these add up to the total. @param {number} id */
  callersOf(id) {
    const outermost = callsOf(id, (above, stack) => above || stack);
    return this.selfBy(functions.length, (stack) => stacks.func[stacks.caller[outermost[stack]]]);
  }

  /** By function. Only the innermost call has a callee, so that these and self add up to the total. @param {number} id */
  calleesOf(id) {
    const callees = new Int32Array(stacks.count).fill(-1);
    for (let stack = 1; stack < stacks.count; stack++) {
      const [caller, func] = [stacks.caller[stack], stacks.func[stack]];
      if (func !== id) callees[stack] = stacks.func[caller] === id ? func : callees[caller];
    }
    return this.selfBy(functions.length, (stack) => callees[stack]);
  }

  /** By frame: the value of each of the app's lines, with the gems and core methods that it calls. */
  appLines() {
    return this.selfBy(frames.line.length, (stack) => (appStacks[stack] ? stacks.frame[appStacks[stack]] : -1));
  }

  /** The same by function. */
  appFunctions() {
    return this.selfBy(functions.length, (stack) => stacks.func[appStacks[stack]]);
  }

  /** By function: where the value of one of `appLines` was spent. @param {number} frame */
  leavesUnder(frame) {
    const isUnder = (/** @type {number} */ stack) => appStacks[stack] && stacks.frame[appStacks[stack]] === frame;
    return this.selfBy(functions.length, (stack) => (isUnder(stack) ? stacks.func[stack] : -1));
  }
}
