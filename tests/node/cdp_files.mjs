// Playwright uploads a file and downloads two, and prints a line of JSON after each step.
// Usage: node cdp_files.mjs CDP_URL SITE_URL FOLDER [FILE_TO_UPLOAD]

import { chromium } from "playwright-core";

const [endpoint, site, folder, upload] = process.argv.slice(2);
const say = (value) => console.log(JSON.stringify(value));

// With isLocal, Playwright sends a file's path and not its contents.
const browser = await chromium.connectOverCDP(endpoint, { isLocal: true });
const page = browser.contexts()[0].pages()[0];
await page.goto(site);
const messages = [];
page.on("console", (message) => message.text().startsWith("Deskbox") && messages.push(message.text()));

if (upload) {
  await page.setInputFiles("#file", upload);
  say(await page.evaluate("(async ([f]) => [f.name, await f.text()])(file.files)"));
}

for (const name of ["first", "second"]) {
  const held = page.waitForEvent("console", {
    predicate: (message) => message.text().includes(`"${name}.bin" is held`),
    timeout: 60000,
  });
  const [download] = await Promise.all([page.waitForEvent("download"), page.click(`#${name}`)]);
  let finished = false;
  const failure = download.failure().finally(() => (finished = true));
  await held;
  await page.title();
  say({ finished });
  if (!(await failure)) await download.saveAs(`${folder}/${download.suggestedFilename()}`);
  await page.title();
  say({ failure: await failure, message: messages.at(-1) });
}
await browser.close();
