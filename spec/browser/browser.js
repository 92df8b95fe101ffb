// Headless Chromium, and this checkout's gem, for the tests and benchmarks of its pages.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const RUBY = process.env.RUBY ?? "ruby";

/** The Chromium that CHROMIUM names, or else the first on PATH. */
export function launch() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("Chromium is not on PATH: install it, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens a page. `page.problems` collects its exceptions and console errors, which include what a content security
 * policy refused, and `page.requested` every address that it asked for. Options are those of Playwright's `newPage`.
 */
export async function openPage(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, ...options });
  Object.assign(page, { problems: [], requested: [] });
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => page.problems.push(error.stack ?? error.message));
  page.on("console", (message) => message.type() === "error" && page.problems.push(message.text()));
  page.on("request", (request) => page.requested.push(request.url()));
  await page.goto(url);
  return page;
}

/** Runs Ruby with the gem loaded, and returns what it prints. */
export function ruby(args, options = {}) {
  return execFileSync(RUBY, [`-I${ROOT}/lib`, "-rstackprof_rs", ...args], { encoding: "utf8", ...options });
}
