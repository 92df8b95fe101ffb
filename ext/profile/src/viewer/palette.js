// Colours for the canvases. Those with names are in style.css.

import { hashOf } from "./identity.js";
import { functions } from "./profile.js";
import { derived, isDark } from "./store.js";

/** Hue, how far it may vary, and saturation. */
const TINTS = {
  app: [36, 10, 96],
  gem: [216, 30, 64],
  core: [210, 0, 10],
  native: [184, 10, 56],
  synthetic: [335, 0, 62],
  unknown: [28, 44, 82],
};

/** @type {Map<string, number>} */
const SPAN_HUES = new Map([
  ["sql", 205],
  ["view", 135],
  ["controller", 265],
  ["cache", 48],
  ["gc", 335],
  ["syscall", 170],
]);

/** A number from 0 to 1 that is always the same for the text. @param {string} text */
function scatter(text) {
  return hashOf(text) / 2 ** 32;
}

/** @param {number} hue @param {number} saturation @param {number} shade From 0 to 1. */
function tint(hue, saturation, shade) {
  return isDark()
    ? `hsl(${hue} ${saturation * 0.78}% ${32 + 5 * shade}%)`
    : `hsl(${hue} ${saturation}% ${82 - 6 * shade}%)`;
}

/** By function. The frames of one gem have one hue. */
export const functionColors = derived(
  () => [isDark()],
  () =>
    functions.map(({ name, origin, gem }) => {
      const [hue, spread, saturation] = TINTS[origin];
      const isVague = origin === "synthetic" && name !== "(garbage collection)";
      return tint(hue + spread * (scatter(gem ?? name) - 0.5), isVague ? 0 : saturation, scatter(name));
    }),
);

/** Red for a rise and blue for a fall, the stronger the more of the bar has changed. @param {number} change -1 to 1. */
export function changeColor(change) {
  const [hue, strength] = [change > 0 ? 4 : 214, Math.sqrt(Math.abs(change))];
  const lightness = isDark() ? 24 + 18 * strength : 90 - 22 * strength;
  return `hsl(${hue} ${(isDark() ? 68 : 92) * strength}% ${lightness}%)`;
}

/** Hue and saturation. Only a thread that is kept from a CPU stands out. @type {Map<string, number[]>} */
const TURN_TINTS = new Map([
  ["on CPU", [135, 30]],
  ["preempted", [4, 100]],
  ["asleep", [0, 0]],
]);

/** @param {string} kind @param {string} caption */
export function spanColor(kind, caption) {
  const turn = kind === "scheduler" && TURN_TINTS.get(caption);
  if (turn) return tint(turn[0], turn[1], 1);
  return tint(SPAN_HUES.get(kind) ?? 360 * scatter(kind), 68, 0.6);
}

const namedColors = derived(
  () => [isDark()],
  () => new Map(),
);

/** A custom property of the style sheet. @param {string} name @returns {string} */
export function color(name) {
  const known = namedColors();
  if (!known.has(name)) known.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  return known.get(name);
}
