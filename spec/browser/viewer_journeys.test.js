// Jobs that take several steps, in which the viewer must keep its place.

import assert from "node:assert/strict";
import { timeIn, truth } from "./pages.js";
import { BAR_HEIGHT, assertTime, cardText, namesAt, pointAt, press, testPage, textOf, totalOf } from "./viewer.js";

const settled = (page, pattern) => page.waitForFunction((source) => location.hash.match(source), pattern.source);
const focused = (page) =>
  page.evaluate(() => `${document.activeElement.tagName} ${document.activeElement.textContent}`);

async function zoomTo(page, name, across = 0.2) {
  const row = (await namesAt(page, across)).indexOf(name);
  assert.ok(row > 0, `${name} has no bar`);
  await page.mouse.click(...(await pointAt(page, across, (row + 0.5) * BAR_HEIGHT)));
}

/** What the page says, what its controls hold, and two columns of its graph. */
async function everything(page) {
  const controls = await page.locator("select, input").evaluateAll((all) => all.map((control) => control.value));
  const pressed = await page.locator('[aria-pressed="true"], [aria-current="true"]').allTextContents();
  const bars = (await page.locator(".flame").count()) > 0 && [await namesAt(page, 0.1), await namesAt(page, 0.9)];
  return [await textOf(page, ".toolbar"), await textOf(page, "main"), controls, pressed, bars];
}

testPage("keeps the whole view through a reload and Back", "shop.html", async (page) => {
  await press(page, "Flame graph");
  await press(page, "wall");
  await page.getByLabel("Label").selectOption({ label: "tenant: acme" });
  await press(page, "Fold gems");
  await page.getByLabel("Search").fill("ledger");
  const unzoomed = await everything(page);
  await zoomTo(page, "Ledger.prepare");
  const zoomed = await everything(page);
  assert.notDeepEqual(zoomed, unzoomed);

  await page.reload();
  assert.deepEqual(await everything(page), zoomed);
  await page.evaluate(() => history.back());
  await page.getByRole("button", { name: "Reset zoom" }).waitFor({ state: "detached" });
  assert.deepEqual(await everything(page), unzoomed);
});

testPage("keeps an inverted zoom, the table's order and the timeline's place", "shop.html#flame", async (page) => {
  const steps = [
    [() => press(page, "Inverted").then(() => zoomTo(page, "Ledger.book")), /inverted=1&zoom=/],
    [() => press(page, "Functions").then(() => press(page, "Total")), /sort=Total/],
    [() => press(page, "Timeline").then(() => press(page, "Stacks")), /lanes=/],
    [
      () =>
        page
          .locator("main canvas")
          .press("+")
          .then(() => page.keyboard.press("Enter")),
      /range=.*time=/,
    ],
  ];
  for (const [step, address] of steps) {
    await step();
    await settled(page, address);
    const before = await everything(page);
    await page.reload();
    assert.deepEqual(await everything(page), before);
  }
});

testPage(
  "passes over what an address says of another profile",
  "shop.html#functions?metric=x&thread=x&label=x&range=9_1&zoom=x-y&function=x&sort=x&rows=-1&lanes=x&q=%",
  async (page) => {
    await page.getByLabel("Search").fill("");
    assertTime(await totalOf(page, "Shop#checkout"), truth.cpu["Shop#checkout"]);
    await press(page, "Flame graph");
    assert.ok((await namesAt(page, 0.2)).includes("Shop#checkout"));
  },
);

testPage("says in every view that idle threads are left out, also to a search", "shop.html", async (page) => {
  for (const key of ["1", "2", "4", "3"]) {
    await page.keyboard.press(key);
    assert.ok(timeIn(await page.getByRole("note").innerText()) > 7 * truth.duration * 1e9);
  }
  await page.getByLabel("Search").fill("Queue#pop");
  assert.equal(await textOf(page, "output"), "Only in idle threads");
});

testPage("opens a difference in waiting on wall time, and blames the worker", "waiting.html", async (page) => {
  assert.match(await textOf(page, ".verdict"), /^wall: /);
  assert.match(await cardText(page, "Largest changes in the app"), /^[^%]*%\s+Mill\s*#fetch/);
});

testPage("shows a match that a zoomed, folded gem would hide", "audit.html#flame", async (page) => {
  await zoomTo(page, "ledger");
  await page.getByLabel("Search").fill("needle");
  assert.ok([...(await namesAt(page, 0.1)), ...(await namesAt(page, 0.85))].includes("Audit.needle"));
  await press(page, "Fold gems");
  assert.ok((await namesAt(page, 0.85)).includes("Audit.needle"), "the match is scrolled into sight");
});

testPage("stays zoomed when the gem is unfolded", "audit.html#flame", async (page) => {
  await zoomTo(page, "ledger");
  await press(page, "Unfold ledger");
  assert.ok((await namesAt(page, 0.97)).includes("Audit.large"));
  await press(page, "Functions");
  assert.match(await page.locator("tbody").textContent(), /<top \(required\)> app\/nightly.rb/);
});

testPage(
  "counts a recursive call's callers once, and opens long lists",
  "walk.html#functions?function=walk",
  async (page) => {
    assert.match(await cardText(page, "Callers"), /^Callers\s+36\s+90.0%\s+main\s+4\s+10.0%\s+skip$/);
    await press(page, "and 18 more");
    assert.equal((await cardText(page, "Callees")).match(/step\d+/g).length, 30);
  },
);

testPage(
  "draws a long method as one bar, and adds up a lane in the range",
  "mill.html#timeline?lanes=",
  async (page) => {
    await page.evaluate(() => {
      const { fillText } = CanvasRenderingContext2D.prototype;
      window.texts = [];
      CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
        window.texts.push(text);
        fillText.call(this, text, ...rest);
      };
    });
    for (const key of ["4", "+", "Enter"]) await page.keyboard.press(key);
    const texts = await page.evaluate(() => window.texts);
    assert.ok(texts.some((text) => text.includes("Mill#grind")));
    assertTime(
      texts.findLast((text) => text.endsWith("in the range")),
      timeIn(await textOf(page, ".chip")),
      0.05,
    );
  },
);

if (truth.hasAllocations) {
  testPage("names the class that a line allocates, and says why a page is empty", "memory.html", async (page) => {
    await press(page, "alloc_objects");
    assert.match(await cardText(page, "Hottest lines in the app"), /"sack".dup }\napp\/mill.rb:9 · (100% )?String/);
    await page.evaluate(() => (location.hash += "&range=1_1000000"));
    await page.getByText("none of it falls in a range of time").waitFor();
  });
}

testPage("shows the focus on a graph, and keeps it after Enter", "shop.html", async (page) => {
  await page.keyboard.press("2");
  assert.equal(await page.locator("main canvas").evaluate((canvas) => getComputedStyle(canvas).outlineStyle), "solid");
  await page.keyboard.press("1");
  await page.keyboard.press("Enter");
  assert.equal(await focused(page), "H2 Shop#checkout");
  await page.getByRole("region", { name: "Callees" }).getByRole("button").first().press("Enter");
  assert.equal(await focused(page), "H2 Ledger.book");
});

testPage(
  "leaves room for names on a phone",
  "shop.html#functions",
  async (page) => {
    assert.ok((await page.locator("tbody .name").first().boundingBox()).width > 190);
    for (const key of ["1", "2", "3", "4"]) {
      await page.keyboard.press(key);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    }
  },
  { viewport: { width: 390, height: 800 } },
);

testPage("groups by gem, line and loaded file, and keeps that in the address", "audit.html#functions", async (page) => {
  const rowsBy = async (label) => {
    await page.getByLabel("Group by").selectOption({ label });
    return page.locator("td.group").allTextContents();
  };
  assert.equal((await rowsBy("Gem"))[0], "ledger");
  assert.match((await rowsBy("Line of the app"))[0], /app\/nightly\.rb:1$/);
  const files = await rowsBy("Loaded file");
  assert.match(
    files.find((name) => name.includes("nightly")),
    /^(· )+app\/nightly\.rb$/,
  );
  assert.match(await textOf(page, "tbody tr:has-text('nightly')"), /(9\d|100)\.\d%/);
  await page.reload();
  assert.deepEqual(await page.locator("td.group").allTextContents(), files);
});

testPage("groups by a label", "shop.html#functions?by=label:tenant", async (page) => {
  assert.ok((await page.locator("td.group").allTextContents()).includes("acme"));
});
