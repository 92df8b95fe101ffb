// A headless browser, and this checkout's gem, for the tests and benchmarks of its pages.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium, firefox } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const RUBY = process.env.RUBY ?? "ruby";

const IS_FIREFOX = process.env.TEST_BROWSER === "firefox";

/** The program that the variable names, or else the first on PATH. */
function executable(variable, names) {
  const onPath = process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name)));
  const path = process.env[variable] ?? onPath.find(existsSync);
  if (!path) throw new Error(`${names[0]} is not on PATH: install it, or name it in ${variable}`);
  return path;
}

export function launch() {
  // This channel speaks WebDriver BiDi, so it drives a Firefox that lacks Playwright's patches. From 1.65 on, Playwright
  // sends a command that Debian's Firefox does not know. It cannot switch the theme either, so Firefox is always dark.
  if (IS_FIREFOX) {
    const firefoxUserPrefs = { "layout.css.prefers-color-scheme.content-override": 0 };
    const executablePath = executable("FIREFOX", ["firefox-esr", "firefox"]);
    return firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs });
  }
  const executablePath = executable("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]);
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
