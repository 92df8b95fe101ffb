// Which samples are of threads that had nothing to do. A server has many, and their wall time would drown the work.

import { contexts, functions, metricNamed, samples, stacks, threads } from "./profile.js";

const WAITS_FOR_WORK = /[#.](sleep|pop|wait|select|join|accept)$/;
const ENTRY_POINT = /^<(main|top \(required\))>$/;

/** Whether each stack waits in a gem, with none of the app's code above it but the script that started it. */
function poolWaits() {
  const isWorking = functions.map((func) => func.origin === "app" && !ENTRY_POINT.test(func.name));
  const waits = functions.map((func) => WAITS_FOR_WORK.test(func.name));
  const [inApp, inGem, isPoolWait] = [0, 1, 2].map(() => new Uint8Array(stacks.count));
  for (let stack = 1; stack < stacks.count; stack++) {
    const [caller, func] = [stacks.caller[stack], stacks.func[stack]];
    const { origin } = functions[func];
    inApp[stack] = inApp[caller] | Number(isWorking[func]);
    inGem[stack] = origin === "app" ? 0 : inGem[caller] | Number(origin === "gem");
    isPoolWait[stack] = Number(waits[func] && !inApp[stack] && inGem[stack]);
  }
  return isPoolWait;
}

/**
 * Whether each thread was blocked in one place for nearly all of the profile.
 * @param {Float64Array} wall
 * @param {boolean[]} isUnlabelledWait By context.
 */
function parkedThreads(wall, isUnlabelledWait) {
  const [lives, longestWait] = [new Float64Array(threads.length), new Float64Array(threads.length)];
  const waits = new Map();
  for (let index = 0; index < samples.count; index++) {
    const [context, value] = [samples.context[index], Math.abs(wall[index])];
    const { thread } = contexts[context];
    lives[thread] += value;
    if (!isUnlabelledWait[context]) continue;
    const key = thread * stacks.count + samples.stack[index];
    waits.set(key, (waits.get(key) ?? 0) + value);
    longestWait[thread] = Math.max(longestWait[thread], waits.get(key));
  }
  const longestLife = lives.reduce((most, life) => Math.max(most, life), 0);
  return Array.from(lives, (life, thread) => life >= 0.8 * longestLife && longestWait[thread] >= 0.95 * life);
}

/** 1 for each idle sample. There are none unless some thread did work. */
export const idle = (() => {
  const none = new Uint8Array(samples.count);
  const wall = samples.values[metricNamed("wall")];
  if (!wall || threads.length < 2) return none;

  const isUnlabelledWait = contexts.map(({ state, labels }) => state === "blocked" && labels.length === 0);
  const [isPoolWait, isParked] = [poolWaits(), parkedThreads(wall, isUnlabelledWait)];
  if (contexts.every(({ thread }) => isParked[thread])) return none;
  return none.map((_, index) => {
    const context = samples.context[index];
    return Number(
      isUnlabelledWait[context] && (isParked[contexts[context].thread] || isPoolWait[samples.stack[index]]),
    );
  });
})();

export const hasIdle = idle.includes(1);
