// Our files in viewers that are not ours.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { ROOT, launch, openPage } from "./browser.js";
import { folder, isAbout, timeIn, truth } from "./pages.js";

test("speedscope reads pprof, folded stacks and trace events", async (context) => {
  const browser = await launch();
  context.after(() => browser.close());
  const rowOf = async (file) => {
    const page = await openPage(browser, pathToFileURL(`${ROOT}/node_modules/speedscope/dist/release/index.html`).href);
    await page.locator("input[type=file]").setInputFiles(`${folder}/${file}`);
    await page.getByText("Sandwich").click();
    return page.getByRole("row").filter({ hasText: "Shop#checkout" }).first().innerText();
  };
  const cpu = truth.cpu["Shop#checkout"];
  assert.equal(Number((await rowOf("shop.folded")).match(/[\d,]+/)[0].replaceAll(",", "")), cpu);
  assert.ok(isAbout(timeIn(await rowOf("shop.pb.gz")), cpu));
  assert.ok(timeIn(await rowOf("shop.json")) > 0.8 * cpu);
});

test("the Firefox Profiler reads its own format and trace events", async (context) => {
  // Nothing needs symbols, but without a server of ours it would be free to ask Mozilla's.
  const symbols = createServer((_, response) => response.writeHead(404).end()).listen(0, "127.0.0.1");
  context.after(() => symbols.close());
  await once(symbols, "listening");
  const env = { ...process.env, PROFILER_CLI_SESSION_DIR: `${folder}/firefox` };
  const ask = async (...args) =>
    (await promisify(execFile)(`${ROOT}/node_modules/.bin/profiler-cli`, args, { env })).stdout;
  const askJson = async (...args) => JSON.parse(await ask(...args, "--json"));
  const infoOnceLoaded = async (tries = 300) => {
    try {
      return await askJson("profile", "info", "--all");
    } catch (error) {
      if (tries === 0) throw error;
      return setTimeout(200).then(() => infoOnceLoaded(tries - 1));
    }
  };
  const inFile = async (file, thread, questions) => {
    // `load` gives its daemon half a second to start. A daemon that is late goes on loading.
    await ask("load", `${folder}/${file}`, "--symbol-server", `http://127.0.0.1:${symbols.address().port}`).catch(
      (error) => assert.match(error.message, /did not become ready|started but cannot be reached/),
    );
    try {
      const threads = (await infoOnceLoaded()).processes.flatMap((process) => process.threads);
      await ask("thread", "select", threads.find(({ name }) => name === thread).threadHandle);
      await questions(threads);
    } finally {
      await ask("stop");
    }
  };
  const spanNamed = async (name) =>
    (await askJson("thread", "markers", "--list")).flatMarkers.find((it) => it.name === name);

  await inFile("shop.firefox.json.gz", "main", async (threads) => {
    assert.equal(threads.length, 10);
    const { functions } = await askJson("thread", "functions");
    assert.ok(isAbout(functions.find(({ name }) => name === "<main>").totalSamples * 1e6, truth.mainWall, 0.05));
    const { label, category, duration } = await spanNamed("sql");
    assert.deepEqual([label, category, isAbout(duration / 1e3, truth.spanSeconds[1])], ["Rate Load", "Span", true]);
  });
  await inFile("shop.json", "main: spans", async () => {
    assert.ok(isAbout((await spanNamed("Rate Load")).duration / 1e3, truth.spanSeconds[1]));
  });
});
