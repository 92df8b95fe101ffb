// What a line allocates.

import { contexts, samples } from "./profile.js";
import { chosen, eachSelected } from "./store.js";

const MOST_CLASSES = 3;
const CLASS_OF_CONTEXT = contexts.map(({ labels }) => labels.find(([name]) => name === "allocation_class")?.[1]);

/**
 * For each key, words such as "80% String, 20% Array". There are none unless the metric is one of memory.
 * @param {(stack: number) => number} keyOf
 */
export function classesBy(keyOf) {
  /** @type {Map<number, Map<string, number>>} */
  const sums = new Map();
  if (CLASS_OF_CONTEXT.some(Boolean)) {
    eachSelected(chosen.metric, chosen.state, (index, value) => {
      const [name, key] = [CLASS_OF_CONTEXT[samples.context[index]], keyOf(samples.stack[index])];
      if (!name || value === 0) return;
      const byClass = sums.get(key) ?? new Map();
      sums.set(key, byClass.set(name, (byClass.get(name) ?? 0) + Math.abs(value)));
    });
  }
  return (/** @type {number} */ key) => {
    const classes = [...(sums.get(key) ?? [])].sort((a, b) => b[1] - a[1]);
    const whole = classes.reduce((sum, [, value]) => sum + value, 0);
    const words = classes
      .slice(0, MOST_CLASSES)
      .map(([name, value]) => `${Math.round((100 * value) / whole)}% ${name}`);
    return classes.length === 1 ? classes[0][0] : words.join(", ");
  };
}
