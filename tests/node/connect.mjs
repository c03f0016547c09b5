// Connects to an address with Playwright and with Puppeteer, and prints what each then knows: the
// session, or the error. Playwright takes an HTTP address through discovery.
import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const [address] = process.argv.slice(2);
const GET_SESSION = /** @type {any} */ ("Deskbox.getSession");

async function withPlaywright() {
  const browser = await chromium.connectOverCDP(address);
  const session = await (await browser.newBrowserCDPSession()).send(GET_SESSION);
  const width = await browser.contexts()[0].pages()[0].evaluate("screen.width");
  await browser.close();
  return { ...session, width };
}

async function withPuppeteer() {
  const browser = await puppeteer.connect({
    browserWSEndpoint: address.replace(/^http/, "ws"),
    defaultViewport: null,
  });
  const [page] = await browser.pages();
  const session = await (await page.createCDPSession()).send(GET_SESSION);
  const width = await page.evaluate("screen.width");
  await browser.close();
  return { ...session, width };
}

const outcomes = [];
for (const connect of [withPlaywright, withPuppeteer])
  outcomes.push(await connect().catch((error) => ({ error: error.message })));
console.log(JSON.stringify(outcomes));
