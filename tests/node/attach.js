// Attaches Playwright to the CDP URL given, and prints the value of the page's first input.
import { chromium } from "playwright-core";

const browser = await chromium.connectOverCDP(process.argv[2], { timeout: 180_000 });
const [page] = browser.contexts()[0].pages();
console.log(await page.locator("input").first().inputValue({ timeout: 180_000 }));
await browser.close();
