// Opens an exported replay at one event, and prints what the page then shows as JSON.
// Usage: node replay_export.js FILE SEQ

import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const [file, seq] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage();
const problems = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("request", (request) => request.isNavigationRequest() || problems.push(request.url()));

await page.goto(`${pathToFileURL(file)}#seq=${seq}`);
await page.locator("canvas[data-frame], .stage-cover h2").waitFor();
const shown = await page.evaluate(() => ({
  title: document.title,
  image: document.querySelector("canvas")?.toDataURL().split(",")[1],
  label: document.querySelector(".stage-cover h2")?.textContent,
  events: document.querySelector(".event-list")?.textContent,
  detail: JSON.parse(document.querySelector(".record pre")?.textContent ?? ""),
}));
await browser.close();
console.log(JSON.stringify({ ...shown, problems }));
