// Playwright fills in a page's first field, in a session's browser. Arguments: TEXT URL.

import { writeFile } from "node:fs/promises";

import { Client } from "deskbox";
import { chromium } from "playwright-core";

const [text, url] = process.argv.slice(2);

await using session = await new Client().createSession();
console.error(`Watch at ${session.viewUrl}`);

await using browser = await chromium.connectOverCDP(session.cdpUrl);
const [page] = browser.contexts()[0].pages();
await page.goto(url);
const field = page.locator("input:visible, textarea:visible").first();
await field.fill(text);
await Promise.all([page.waitForEvent("load"), field.press("Enter")]);
console.log(await page.title());

// Deskbox's own methods see the whole desktop, with the browser's frame and dialogs.
await writeFile("desktop.png", await session.screenshotBytes());
