// Sums by something coarser than functions. `transform/regroup.rs` has the same rules for reports.

import { contexts, frames, functions, stacks } from "./profile.js";
import { chosen, derived, selection } from "./store.js";

/** @typedef {{name: string, self: number, total: number, parent: Group | null}} Group */

const LOADS_CODE = /[#.](require|require_relative|gem_original_require)$/;

/** @param {number} stack */
function sourceOf(stack) {
  const { file, origin } = functions[stacks.func[stack]];
  return file && origin !== "native" && !file.path.startsWith("<internal:") ? file.short : null;
}

/** @param {(stack: number, file: string) => string} nameInFile @returns {(stack: number) => string | null} */
function unlessSynthetic(nameInFile) {
  return (stack) => {
    const [{ origin, name }, file] = [functions[stacks.func[stack]], sourceOf(stack)];
    return origin === "synthetic" ? name : file && nameInFile(stack, file);
  };
}

/** @param {number} stack */
function gemOf(stack) {
  const { gem, origin } = functions[stacks.func[stack]];
  return gem ?? (origin === "app" ? "(app)" : "(ruby)");
}

/** @param {number} stack */
function lineOf(stack) {
  const [{ origin, file }, line] = [functions[stacks.func[stack]], frames.line[stacks.frame[stack]]];
  return origin === "app" && file ? file.short + (line ? `:${line}` : "") : null;
}

/** Bootsnap loads a file from its cache, whose body is then named `<main>`. @param {number} stack */
function loadedFileOf(stack) {
  const [{ name }, caller] = [functions[stacks.func[stack]], functions[stacks.func[stacks.caller[stack]]]];
  const isBody = name === "<top (required)>" || (name === "<main>" && LOADS_CODE.test(caller?.name ?? ""));
  return isBody ? sourceOf(stack) : null;
}

/**
 * `nameOf` gives null for a frame that counts for its caller, and `rest` is for a stack that has only those.
 * @type {Record<string, {title: string, rest: string, nameOf: (stack: number) => string | null}>}
 */
const BY_STACK = {
  gem: { title: "Gem", rest: "(ruby)", nameOf: unlessSynthetic(gemOf) },
  file: { title: "File", rest: "(ruby)", nameOf: unlessSynthetic((_, file) => file) },
  line: { title: "Line of the app", rest: "(outside the app)", nameOf: lineOf },
  require: { title: "Loaded file", rest: "(not loading a file)", nameOf: loadedFileOf },
};

/** Each way to group, as `--by` names it, with its title. @type {Map<string, string>} */
export const GROUPINGS = new Map([["function", "Function"]]);
for (const [by, { title }] of Object.entries(BY_STACK)) GROUPINGS.set(by, title);
for (const { labels } of contexts) for (const [name] of labels) GROUPINGS.set(`label:${name}`, `Label: ${name}`);

/** By stack: the group that its own frame is in, and its innermost group, or -1. Group 0 is the rest. */
const membership = derived(
  () => [chosen.groupBy],
  () => {
    const { rest, nameOf } = BY_STACK[chosen.groupBy];
    const [ids, parents] = [new Map([[rest, 0]]), [-1]];
    const [own, innermost] = [0, 1].map(() => new Int32Array(stacks.count).fill(-1));
    for (let stack = 1; stack < stacks.count; stack++) {
      const [name, above] = [nameOf(stack), innermost[stacks.caller[stack]]];
      if (name !== null && !ids.has(name)) ids.set(name, parents.push(above) - 1);
      if (name !== null) own[stack] = ids.get(name) ?? 0;
      innermost[stack] = name === null ? above : own[stack];
    }
    return { names: [...ids.keys()], parents, own, innermost };
  },
);

/** @returns {Group[]} */
function groupsOfStacks() {
  const [{ names, parents, own, innermost }, { tally }] = [membership(), selection()];
  const selves = tally.selfBy(names.length, (stack) => Math.max(innermost[stack], 0));
  const totals = tally.totalBy(names.length, (stack) => own[stack]);
  totals[0] += tally.selfBy(1, (stack) => (innermost[stack] < 0 ? 0 : -1))[0];
  /** @type {Group[]} */
  const all = [];
  names.forEach((name, id) =>
    all.push({ name, self: selves[id], total: totals[id], parent: all[parents[id]] ?? null }),
  );
  return all;
}

/** @param {string} label @returns {Group[]} */
function groupsOfLabel(label) {
  const sums = new Map();
  selection().byContext.forEach((value, context) => {
    const name = contexts[context].labels.find(([name]) => name === label)?.[1] ?? "(none)";
    sums.set(name, (sums.get(name) ?? 0) + value);
  });
  return Array.from(sums, ([name, value]) => ({ name, self: value, total: value, parent: null }));
}

export const groups = derived(
  () => [chosen.groupBy, selection()],
  () =>
    Object.hasOwn(BY_STACK, chosen.groupBy) ? groupsOfStacks() : groupsOfLabel(chosen.groupBy.replace("label:", "")),
);
