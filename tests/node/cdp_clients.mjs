// Drives a session with real Playwright and Puppeteer, and prints what they saw as JSON.
// Usage: node cdp_clients.mjs SCENARIO CDP_URL SITE_URL

import { tmpdir } from "node:os";
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [scenario, endpoint, site] = process.argv.slice(2);

const connectPlaywright = () => chromium.connectOverCDP(endpoint);
const connectPuppeteer = () =>
  puppeteer.connect({ browserWSEndpoint: endpoint, defaultViewport: null });

async function together() {
  const [first, second, third] = await Promise.all([
    connectPlaywright(),
    chromium.connectOverCDP(endpoint.replace(/^ws/, "http")), // by way of json/version/
    connectPuppeteer(),
  ]);
  const shared = [
    first.contexts()[0].pages()[0],
    second.contexts()[0].pages()[0],
    (await third.pages())[0],
  ];
  const [one, two, three] = /** @type {any[]} */ (shared);

  await one.goto(site);
  await one.fill("[name=a]", "first");
  await two.fill("[name=b]", "second");
  await three.type("[name=c]", "third");
  await two.setInputFiles("[name=f]", {
    name: "note.txt",
    mimeType: "text/plain",
    buffer: Buffer.from("uploaded"),
  });
  const uploaded = await three.evaluate("document.forms[0].f.files[0].text()");

  const rounds = Array.from({ length: 50 }, (_, round) => round);
  const echoes = await Promise.all(
    [one, two, three].map((page, client) =>
      Promise.all(rounds.map((round) => page.evaluate(`${client} * 100 + ${round}`))),
    ),
  );

  const own = await (await second.newContext()).newPage();
  await own.route("**/mocked", (route) => route.fulfill({ body: "intercepted" }));
  await own.goto(`${site}mocked`);
  const intercepted = await own.innerText("body");

  await third.close();
  await second.close();
  await one.click("button");
  await one.waitForURL("**/sent*");
  await first.close();
  return { uploaded, echoes, intercepted };
}

const untilHeld = (page) =>
  new Promise((resolve) =>
    page.on("console", (message) => message.text().includes("is held") && resolve(0)),
  );

// Each client asks for its downloads in a folder of its own, in both kinds of context.
async function downloads() {
  const announced = [];
  const playwright = await connectPlaywright();
  for (const [name, context] of Object.entries({
    "playwright-default": playwright.contexts()[0],
    "playwright-own": await playwright.newContext(),
  })) {
    const page = await context.newPage();
    await page.goto(`${site}?${name}`);
    const held = untilHeld(page);
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#link")]);
    await held;
    announced.push(download.suggestedFilename());
    await page.close();
  }
  await playwright.close();

  /** @type {import("puppeteer-core").DownloadBehavior} */
  const downloadBehavior = { policy: "allow", downloadPath: tmpdir() };
  const browser = await puppeteer.connect({ browserWSEndpoint: endpoint, downloadBehavior });
  for (const [name, context] of Object.entries({
    "puppeteer-default": browser.defaultBrowserContext(),
    "puppeteer-own": await browser.createBrowserContext({ downloadBehavior }),
  })) {
    const page = await context.newPage();
    await page.goto(`${site}?${name}`);
    const held = untilHeld(page);
    await page.click("#link");
    await held;
    await page.close();
  }
  await browser.disconnect();
  return { announced };
}

const scenarios = new Map(Object.entries({ together, downloads }));
console.log(JSON.stringify(await scenarios.get(scenario)?.()));
