import assert from "node:assert/strict";
import { timeIn, truth } from "./pages.js";
import {
  BAR_HEIGHT,
  assertTime,
  barsAt,
  cardText,
  colorAt,
  namesAt,
  pointAt,
  press,
  testPage,
  textOf,
  tooltipAt,
  totalOf,
} from "./viewer.js";

testPage("opens on findings, queries and time by state, then the app's hottest line", "shop.html", async (page) => {
  const [findings, queries, first, second] = await page.getByRole("region").all();
  assert.match(await findings.innerText(), /^Findings.*in one query, SELECT 1, from app\/shop.rb:7/s);
  assert.match(await queries.innerText(), /^Queries.*1 ×\s+SELECT 1/s);
  assert.match(await first.innerText(), /^Time by state.*Running.*Blocked/s);
  assert.match(await second.innerText(), /^Hottest lines in the app.*?%\nLedger.book\(0.2\) # items\napp\/shop.rb:4/s);
  assert.match(await textOf(page, "header"), /\d+ samples · 10 threads · [\d,]+ Hz reached of 997/);
  assert.match(await cardText(page, "Spans"), /sql\nRate Load\n1 ×/);
  assert.match(await cardText(page, "Metadata"), /status\n200\ncounters.gc_time_ns\n1.50 ms/);
});

testPage("leaves idle threads out until they are asked for", "shop.html#functions", async (page) => {
  await press(page, "wall");
  assert.equal(await totalOf(page, "Queue#pop"), null);
  assert.ok(timeIn(await totalOf(page, "Kernel#sleep")) > 0.25e9);
  await page.getByLabel("Thread").selectOption("all");
  assert.ok(timeIn(await totalOf(page, "Queue#pop")) > 7 * truth.duration * 1e9);
});

testPage("switches label, thread and metric", "shop.html#flame", async (page) => {
  await page.getByLabel("Label").selectOption({ label: "tenant: globex" });
  assertTime(await tooltipAt(page, 0.5, 10), truth.globex);
  await page.getByLabel("Label").selectOption({ label: "Any label" });
  await page
    .getByLabel("Thread")
    .selectOption({ label: await page.locator("option", { hasText: "main" }).innerText() });
  await press(page, "wall");
  assertTime(await tooltipAt(page, 0.4, 10), truth.mainWall);
});

testPage("folds gems, colours by origin, zooms and inverts", "shop.html#flame", async (page) => {
  const names = await namesAt(page, 0.2);
  const row = names.indexOf("Shop#checkout");
  assert.deepEqual(names.slice(row), ["Shop#checkout", "Ledger.book", "ledger"]);
  const [app, gem] = [await colorAt(page, 0.2, row), await colorAt(page, 0.2, row + 1)];
  assert.ok(app[0] > app[2] && gem[0] < gem[2]);

  await page.mouse.click(...(await pointAt(page, 0.2, (row + 0.5) * BAR_HEIGHT)));
  assert.match(
    await textOf(page, ".details"),
    /^Shop#checkout.*Lines.*Ledger.book\(0.2\).*line 4 · self .*Ledger.book\(0.05\).*line 3/s,
  );
  assert.equal((await namesAt(page, 0.97))[row], "Shop#checkout");
  await press(page, "Reset zoom");
  assert.notEqual((await namesAt(page, 0.97))[row], "Shop#checkout");

  await press(page, "Fold gems");
  await press(page, "Inverted");
  assert.deepEqual((await namesAt(page, 0.2)).slice(1, 4), ["Ledger.add_up", "Ledger.prepare", "Ledger.book"]);
});

testPage("searches, also inside folded gems", "shop.html#flame", async (page) => {
  await page.keyboard.press("/");
  await page.keyboard.type("PREPARE");
  assert.match(await textOf(page, "output"), /^1 function: /);
  assertTime(await textOf(page, "output"), truth.cpu["Ledger.prepare"]);
  const row = (await namesAt(page, 0.2)).indexOf("Ledger.prepare");
  const opacities = [(await colorAt(page, 0.2, row))[3], (await colorAt(page, 0.2, row - 1))[3]];
  assert.ok(opacities[0] === 255 && opacities[1] < 128);

  await page.getByLabel("Search").fill("/#(checkout|refund)$/");
  assertTime(await textOf(page, "output"), truth.cpu["Shop#checkout"] + truth.cpu["Shop#refund"]);
  await page.getByLabel("Search").fill("/(/");
  assert.equal(await textOf(page, "output"), "No function");
});

testPage("sorts functions, and follows callers and callees", "shop.html#functions", async (page) => {
  const names = () => page.locator("tbody .name").allTextContents();
  assert.equal((await names())[0], "Ledger.add_up");
  for (const name of ["Shop#checkout", "Ledger.book"]) assertTime(await totalOf(page, name), truth.cpu[name]);
  await page.getByRole("button", { name: "Function", exact: true }).click();
  assert.deepEqual(await names(), (await names()).sort(new Intl.Collator().compare));

  await page.locator("tbody .name", { hasText: "Ledger.book" }).click();
  assert.match(await cardText(page, "Callees"), /Ledger\s*\.prepare/);
  const refund = page.getByRole("region", { name: "Callers" }).getByRole("button").filter({ hasText: "Shop#refund" });
  assertTime(await refund.innerText(), truth.cpu["Shop#refund"], 0.05);
  await refund.click();
  assert.equal(await textOf(page, ".details h2"), "Shop#refund");
});

testPage("filters the other views by a range of the timeline", "shop.html#timeline", async (page) => {
  const [start, length] = truth.spanSeconds;
  const [middle, spanY] = [(start + length / 2) / truth.duration, 66];
  assert.match(await tooltipAt(page, middle, spanY), /^Rate Load.*kind: sql\nsql: SELECT 1/s);
  assert.match(await tooltipAt(page, middle, 46), /^Blocked in Kernel#sleep.*tenant: globex/s);
  await page.mouse.click(...(await pointAt(page, middle, spanY)));
  assertTime(await textOf(page, ".chip"), length * 1e9);

  await page.mouse.move(...(await pointAt(page, (start + length / 4) / truth.duration, spanY)));
  await page.mouse.down();
  await page.mouse.move(...(await pointAt(page, (start + (3 * length) / 4) / truth.duration, spanY)));
  await page.mouse.up();
  await press(page, "Functions");
  assert.match(await textOf(page, "main"), /^No cpu in this selection/);
  await press(page, "Show wall time");
  assertTime(await totalOf(page, "Kernel#sleep"), (length / 2) * 1e9, 0.15);
  assert.equal(await totalOf(page, "Shop#checkout"), null);
  await page.locator(".chip").click();
  assert.notEqual(await totalOf(page, "Shop#checkout"), null);
});

testPage("opens a lane to its stacks, and zooms in time", "shop.html#timeline", async (page) => {
  const middle = (truth.spanSeconds[0] + truth.spanSeconds[1] / 2) / truth.duration;
  assert.match(await tooltipAt(page, middle, 90), /^Shop#fetch_rates/);
  await page.mouse.click(...(await pointAt(page, 0.02, 28)));
  assert.match(await tooltipAt(page, middle, 90), /^<main>/);
  for (const key of ["+", "+", "ArrowRight", "Enter"]) await page.keyboard.press(key);
  assertTime(await textOf(page, ".chip"), (truth.duration / 4) * 1e9, 0.02);
});

testPage("works from the keyboard", "names.html", async (page) => {
  for (const key of ["2", "ArrowDown", "ArrowDown", "ArrowRight"]) await page.keyboard.press(key);
  assert.equal(await page.locator("main [aria-live]").textContent(), "__proto__, 1 (25.0%)");
  await page.keyboard.press("Enter");
  assert.deepEqual(await namesAt(page, 0.1), ["all", "main", "__proto__", "constructor"]);
  for (const key of ["Escape", "3", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  assert.equal(await textOf(page, ".details h2"), "constructor");
  await page.keyboard.press("?");
  assert.ok(await page.getByRole("dialog").isVisible());
});

testPage("shows a rise in red and a fall in blue", "change.html", async (page) => {
  assert.match(await textOf(page, ".verdict"), /^samples: 100 → 110 \+10 \+10.0%\n.*share of the baseline's total/);
  await press(page, "Flame graph");
  assert.match((await barsAt(page, 0.2))[2], /^parse\n60 → 90, \+30 \(\+30.0%\)/);
  const [rise, fall] = [await colorAt(page, 0.3, 2), await colorAt(page, 0.9, 2)];
  assert.ok(rise[0] > rise[2] + 20 && fall[2] > fall[0] + 20);
});

for (const name of ["names.html", "labels.html"]) {
  testPage(`keeps markup as text in ${name}`, name, async (page) => {
    for (const key of ["1", "3", "Enter"]) {
      await page.keyboard.press(key);
      assert.ok((await page.locator("main").textContent()).includes("<img src=x onerror=alert(1)>"));
    }
    await page.keyboard.press("2");
    assert.ok((await barsAt(page, 0.2)).join().includes("<img src=x onerror=alert(1)>"));
    await page.keyboard.press("4");
    if (name === "labels.html") {
      assert.match(await tooltipAt(page, 0.5, 66), /^<\/script><img/);
      assert.match(await page.title(), /^<\/title><\/script><img/);
    }
    assert.deepEqual([await page.locator("img").count(), await page.locator("script").count()], [0, 2]);
  });
}

testPage("reaches the leaf of 5,000 frames", "deep.html#flame", async (page) => {
  await page.locator("main .surface").evaluate((surface) => surface.scrollBy(0, 1e6));
  await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
  const { height } = await page.locator("main canvas").boundingBox();
  assert.match(await tooltipAt(page, 0.5, height - 1.5 * BAR_HEIGHT), /^call4999/);
  await press(page, "Timeline");
  assert.match(await textOf(page, "main"), /^This profile has no timeline/);
});

testPage("says that it is empty", "empty.html", async (page) => {
  for (const key of ["1", "2", "3"]) {
    await page.keyboard.press(key);
    assert.match(await textOf(page, "main"), /^This profile has no samples/);
  }
});

testPage("shows what was lost", "lossy.html#flame", async (page) => {
  await press(page, `${truth.lost} lost`);
  assert.match(await cardText(page, "Recording"), /lost\n\d+ stack_over_max_memory/);
});

const paperOf = (page) => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
testPage(
  "follows the system's dark theme, and switches",
  "shop.html#flame",
  async (page) => {
    const [paper, bar] = [await paperOf(page), await colorAt(page, 0.2, 1)];
    await press(page, "Light or dark");
    assert.deepEqual([paper, await paperOf(page)], ["rgb(24, 27, 33)", "rgb(255, 255, 255)"]);
    assert.ok((await colorAt(page, 0.2, 1))[1] > bar[1] + 50);
  },
  { colorScheme: "dark" },
);
