// The files that pages.rb writes, in a folder that lasts as long as the tests.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ROOT, ruby } from "./browser.js";

export const folder = mkdtempSync(join(tmpdir(), "stackprof_rs_pages"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));

/** What the gem's own API says of those profiles. Times are in nanoseconds, unless their names say seconds. */
export const truth = JSON.parse(ruby([`${ROOT}/spec/browser/pages.rb`], { cwd: folder }));

/** The first time in a text, in nanoseconds. */
export function timeIn(text) {
  const [, count, unit] = text.match(/([\d.]+) ?(s|ms|µs|ns)/);
  return count * { s: 1e9, ms: 1e6, µs: 1e3, ns: 1 }[unit];
}

/** Whether two values are the same to the three digits that pages show. */
export function isAbout(shown, exact, share = 0.006) {
  return Math.abs(shown - exact) <= share * exact;
}
