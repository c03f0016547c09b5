// A person at the console link given: waits until the live view shows the colour given, takes over,
// types a line, and hands back once stdin closes.
import { text } from "node:stream/consumers";
import { chromium } from "playwright-core";

import { press } from "./console/press.js";

const [link, colour, line] = process.argv.slice(2);
const timeout = 120_000;
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", timeout });
const page = await browser.newPage({ viewport: { width: 1500, height: 950 } });
page.setDefaultTimeout(timeout);
await page.goto(link);

const canvas = page.locator("canvas").first();
await page.waitForFunction(
  ([view, wanted]) => {
    const pixel = view.getContext("2d").getImageData(900, 600, 1, 1).data;
    return wanted.every((value, index) => Math.abs(value - pixel[index]) < 8);
  },
  [await canvas.elementHandle(), JSON.parse(colour)],
);

await press(page.getByRole("button", { name: "Take over", exact: true }));
const handBack = page.getByRole("button", { name: "Hand back", exact: true }).first();
await handBack.waitFor();
const box = await canvas.boundingBox();
if (!box) throw new Error("the live view is not on the page");
await page.mouse.click(box.x + box.width * 0.2, box.y + box.height * 0.2);
await page.keyboard.press("End");
await page.keyboard.type(`${line}\n`);

await text(process.stdin);
await press(handBack);
await page.getByRole("button", { name: "Take over", exact: true }).waitFor();
await browser.close();
