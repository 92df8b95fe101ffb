// Numbers as people read them.

/** @type {Map<string, number>} */
export const NANOSECONDS_IN = new Map([
  ["nanoseconds", 1],
  ["microseconds", 1e3],
  ["milliseconds", 1e6],
  ["seconds", 1e9],
]);
const GROUPED = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

/** @param {number} value @param {[number, string][]} steps Largest first. */
function scaled(value, steps) {
  const [size, suffix] = steps.find(([step]) => Math.abs(value) >= step * 0.9995) ?? steps[steps.length - 1];
  const count = value / size;
  const decimals = size === 1 || Math.abs(count) >= 99.95 ? 0 : Math.abs(count) >= 9.995 ? 1 : 2;
  return `${count.toFixed(decimals)} ${suffix}`;
}

/** @param {number} ns */
export function duration(ns) {
  return ns === 0
    ? "0"
    : scaled(ns, [
        [3600e9, "h"],
        [1e9, "s"],
        [1e6, "ms"],
        [1e3, "µs"],
        [1, "ns"],
      ]);
}

/** @param {number} value @param {string} unit */
export function amount(value, unit) {
  const each = NANOSECONDS_IN.get(unit);
  if (each) return duration(value * each);
  if (unit === "bytes")
    return scaled(value, [
      [2 ** 30, "GiB"],
      [2 ** 20, "MiB"],
      [2 ** 10, "KiB"],
      [1, "B"],
    ]);
  return GROUPED.format(value);
}

/** @param {number} part @param {number} whole */
export function percent(part, whole) {
  return whole === 0 ? "" : `${((100 * part) / whole).toFixed(1)}%`;
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${GROUPED.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}
