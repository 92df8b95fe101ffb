// Times the viewer, and speedscope beside it, on large.html and large.pb.gz in a folder. Prints milliseconds as JSON.

import { pathToFileURL } from "node:url";
import { ROOT, launch, openPage } from "../spec/browser/browser.js";

const ROUNDS = 5;
const [, , folder] = process.argv;
const browser = await launch();
const times = { open: { stackprof_rs: [], speedscope: [] }, zoom: { top_down: [], inverted: [], timeline: [] } };

/** The page's clock, once its next frame is painted. It starts when the page is asked for. */
function painted(page) {
  return page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))),
  );
}

/** From an event of that type until the frame after it is painted. */
async function response(page, type, act) {
  await page.evaluate((name) => {
    globalThis.responded = new Promise((done) => {
      const finish = (event) =>
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - event.timeStamp)));
      addEventListener(name, finish, { once: true });
    });
  }, type);
  await act();
  return page.evaluate(() => globalThis.responded);
}

async function ours() {
  const page = await openPage(browser, pathToFileURL(`${folder}/large.html`).href);
  await page.getByText("Hottest lines in the app").waitFor();
  times.open.stackprof_rs.push(await painted(page));

  await page.keyboard.press("2");
  const { x, y } = await page.locator("main canvas").boundingBox();
  for (const direction of ["top_down", "inverted"]) {
    await painted(page);
    times.zoom[direction].push(await response(page, "click", () => page.mouse.click(x, y + 30)));
    await page.keyboard.press("i");
  }
  await page.keyboard.press("4");
  await painted(page);
  times.zoom.timeline.push(await response(page, "keydown", () => page.keyboard.press("+")));
  await page.close();
}

async function speedscope() {
  const page = await openPage(browser, pathToFileURL(`${ROOT}/node_modules/speedscope/dist/release/index.html`).href);
  const began = await painted(page);
  await page.locator("input[type=file]").setInputFiles(`${folder}/large.pb.gz`);
  await page.getByText("Sandwich").waitFor({ timeout: 180_000 });
  times.open.speedscope.push((await painted(page)) - began);
  await page.close();
}

try {
  for (let round = 0; round < ROUNDS; round++) await ours();
  await speedscope();
  console.log(JSON.stringify(times));
} finally {
  await browser.close();
}
