// The middleware's dashboard, in the example app under Puma.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { launch, openPage, ROOT, RUBY } from "./browser.js";

const MARKUP = "<img src=x onerror=alert(1)></script>";
const folder = mkdtempSync(join(tmpdir(), "stackprof_rs_dashboard"));
let browser, server, origin;

async function listeningAt(output) {
  let printed = "";
  for await (const chunk of output.iterator({ destroyOnReturn: false })) {
    printed += chunk;
    const address = printed.match(/Listening on (http:\S+)\n/);
    if (address) return address[1];
  }
  throw new Error(`Puma did not start:\n${printed}`);
}

before(async () => {
  server = spawn(RUBY, ["-e", "$stdout.sync = true; load Gem.bin_path('puma', 'puma')"], {
    cwd: `${ROOT}/examples/rails_app`,
    env: {
      ...process.env,
      PORT: "0",
      STACKPROF_RS_ENABLED: "1",
      STACKPROF_RS_PATH: folder,
      STACKPROF_RS_SERVER_TIMING: "1",
    },
    stdio: ["ignore", "pipe", "inherit"],
  });
  [origin, browser] = await Promise.all([listeningAt(server.stdout), launch()]);
  const paths = [...Array(50).fill("/search?q=stack"), ...Array(10).fill("/export"), "/posts"];
  for (const path of paths) await (await fetch(origin + path)).arrayBuffer();
});

after(async () => {
  await browser?.close();
  if (server.kill()) await once(server, "exit");
  rmSync(folder, { recursive: true });
});

test("a slow request is listed with its cause, and opens in the viewer", async () => {
  const page = await openPage(browser, `${origin}/profiler`);
  const row = page.locator("tr", { hasText: /in sleep, from .* in SearchIndex.refresh/ });
  await row.getByRole("link", { name: "PostsController#search" }).click();
  const finding = page.getByRole("region", { name: "Findings" }).getByRole("listitem").first();
  assert.match(await finding.textContent(), /in sleep, from app\/models\/search_index.rb:12.*Remove the sleep/);
  await finding.getByRole("button", { name: "def self.refresh" }).click();
  await page.locator(".details", { hasText: "SearchIndex.refresh" }).waitFor();
  assert.match(await page.title(), /PostsController#search/);
  assert.deepEqual(page.problems, []);
});

test("the first problem leads to its worst capture, whose SQL can be selected, and back", async () => {
  for (let run = 0; run < 2; run++) await (await fetch(`${origin}/causes/n_plus_one?profile=1`)).arrayBuffer();
  const page = await openPage(browser, `${origin}/profiler`);
  await page.getByRole("link", { name: "Problems" }).click();
  const problem = page.getByRole("listitem").filter({ hasText: "n_plus_one.html.erb" }).filter({ hasText: "N+1" });
  assert.match(await problem.innerText(), /in 2 captures.*CausesController#n_plus_one/s);
  await problem.getByRole("link", { name: /repeats of/ }).click();

  const query = page.getByRole("region", { name: "Queries" }).getByRole("row").filter({ hasText: "4,000 ×" });
  assert.match(await query.innerText(), /app\/views\/causes\/n_plus_one.html.erb:\d/);
  await query.locator("code").click({ clickCount: 3 });
  assert.match(await page.evaluate(() => String(getSelection())), /^SELECT .* FROM "orders"/);
  assert.doesNotMatch(await page.getByRole("region", { name: "Metadata" }).innerText(), /null/);
  await page.getByRole("link", { name: "Dashboard" }).click();
  await page.waitForURL(`${origin}/profiler/`);
  assert.deepEqual(page.problems, []);
});

test("a capture is found by its request id, and the filters outlast a reload", async () => {
  await (await fetch(`${origin}/posts?profile=1`, { headers: { "X-Request-Id": "ticket-4711" } })).arrayBuffer();
  const page = await openPage(browser, `${origin}/profiler/endpoints`);
  await page.getByRole("row", { name: "PostsController#index" }).getByRole("link", { name: "captures" }).click();
  await page.getByLabel("Search").fill("TICKET-47");
  await page.getByRole("button", { name: "Filter" }).click();
  await page.waitForURL(/q=TICKET/);
  await page.reload();
  assert.match(await page.locator("tbody tr").innerText(), /^PostsController#index\s*asked for.*ticket-4711/s);
  assert.equal(await page.getByLabel("Endpoint").inputValue(), "PostsController#index");
});

test("every page fits a phone and a laptop, whatever the length of a path", async () => {
  const long = "x".repeat(250);
  await (await fetch(`${origin}/${long}?profile=1`, { headers: { "X-Request-Id": long } })).arrayBuffer();
  for (const width of [390, 1280]) {
    for (const path of ["", "/problems", "/endpoints", "/memory"]) {
      const page = await openPage(browser, `${origin}/profiler${path}`, { viewport: { width, height: 800 } });
      assert.ok(await page.locator("main").evaluate((main) => main.scrollWidth <= innerWidth), `${path} at ${width}`);
    }
  }
});

test("the browser reads the request's split from Server-Timing", async () => {
  const page = await openPage(browser, `${origin}/posts`);
  const entries = await page.evaluate(() =>
    performance
      .getEntriesByType("navigation")[0]
      .toJSON()
      .serverTiming.map((entry) => entry.toJSON()),
  );
  const [total, db] = ["total", "db"].map((name) => entries.find((entry) => entry.name === name));
  assert.ok(db.duration > 0 && db.duration < total.duration);
  assert.match(db.description, /^SQL \(\d+ quer/);
});

test("endpoints are ranked by the chosen column, and each has its flame graph", async () => {
  const page = await openPage(browser, `${origin}/profiler`);
  const first = page.locator("tbody tr td:first-child a").first();
  await page.getByRole("link", { name: "Endpoints" }).click();
  await page.getByRole("link", { name: "Requests", exact: true }).click();
  await page.waitForURL(/sort=requests/);
  assert.equal(await first.textContent(), "PostsController#search");

  await page.getByRole("link", { name: "PostsController#export" }).click();
  await page.locator("canvas:visible").first().waitFor();
  assert.deepEqual(page.problems, []);
});

test("a visitor's markup stays text", async () => {
  const reply = await fetch(`${origin}/${encodeURIComponent(MARKUP)}?profile=1`, {
    headers: { "X-Request-Id": MARKUP },
  });
  await reply.arrayBuffer();
  for (const path of [reply.headers.get("x-profile-url"), "/profiler", "/profiler/problems", "/profiler/endpoints"]) {
    const page = await openPage(browser, origin + path);
    assert.equal(await page.locator("img").count(), 0);
    assert.deepEqual(page.problems, []);
  }
});

test("a button on the example app's front page leads to its cause and culprit", async () => {
  const page = await openPage(browser, origin);
  await page.getByRole("button", { name: "lock" }).click();
  await page.getByRole("link", { name: /see why/ }).waitFor();
  const dashboard = await openPage(browser, `${origin}/profiler`);
  await dashboard.getByText(/waiting for a Mutex .* held by RivalsController#refresh/).waitFor();
  assert.deepEqual(page.problems, []);
});
