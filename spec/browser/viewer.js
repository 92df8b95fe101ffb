// What the viewer's tests open pages and read them with.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launch, openPage } from "./browser.js";
import { folder, isAbout, timeIn } from "./pages.js";

export const BAR_HEIGHT = 20;
const browser = await launch();
after(() => browser.close());

/** Every page must also run without an error, and ask for nothing but itself. */
export function testPage(title, name, body, options) {
  test(title, async () => {
    const url = pathToFileURL(`${folder}/`) + name;
    const page = await openPage(browser, url, options);
    try {
      await body(page);
      assert.deepEqual(
        [page.problems, page.requested.filter((other) => !other.startsWith(url.split("#")[0]))],
        [[], []],
      );
    } finally {
      await page.close();
    }
  });
}

export const textOf = (page, selector) => page.locator(selector).first().innerText();
export const cardText = (page, name) => page.getByRole("region", { name, exact: true }).innerText();
export const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
export const assertTime = (text, ns, share) => assert.ok(isAbout(timeIn(text), ns, share), `${text} is not ${ns} ns`);

/** The point in the main canvas at a share of its width, and so many pixels down. */
export async function pointAt(page, across, y) {
  const box = await page.locator("main canvas").boundingBox();
  return [box.x + across * box.width, box.y + y];
}

export async function tooltipAt(page, across, y) {
  await page.mouse.move(...(await pointAt(page, across, y)));
  return page.locator(".tooltip").evaluate((tooltip) => (tooltip.hidden ? "" : tooltip.innerText));
}

/** The tooltips of the bars in sight in one column of the flame graph. Firefox takes long over real moves of the mouse. */
export function barsAt(page, across) {
  const read = (canvas, [share, step]) => {
    const [{ x, y, width, height }, tooltip] = [canvas.getBoundingClientRect(), document.querySelector(".tooltip")];
    const bars = [];
    for (let down = step / 2; down < height; down += step) {
      canvas.dispatchEvent(new PointerEvent("pointermove", { clientX: x + share * width, clientY: y + down }));
      if (!tooltip.hidden) bars.push(tooltip.innerText);
    }
    return bars;
  };
  return page.locator("main canvas").evaluate(read, [across, BAR_HEIGHT]);
}

export const namesAt = async (page, across) => (await barsAt(page, across)).map((text) => text.split("\n")[0]);

/** Red, green and blue, near the top of a bar. */
export function colorAt(page, across, row) {
  const read = (canvas, [x, y]) => [...canvas.getContext("2d").getImageData(x * canvas.width, y, 1, 1).data];
  return page.locator("main canvas").evaluate(read, [across, row * BAR_HEIGHT + 2]);
}

export async function totalOf(page, name) {
  const row = page.getByRole("row").filter({ has: page.locator(".name", { hasText: name }) });
  return (await row.count()) === 0 ? null : row.first().getByRole("cell").nth(1).innerText();
}
