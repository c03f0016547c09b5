// Signs in to the wiki, downloads its report and uploads a file, with Playwright or Puppeteer.
// Usage: deskbox connect -- node cdp_libraries.mjs LIBRARY TASK_AS_JSON

import { chromium } from "playwright-core";
import puppeteer from "puppeteer-core";

const endpoint = process.env.DESKBOX_CDP_URL;
const task = JSON.parse(process.argv[3]);

async function withPlaywright() {
  const browser = await chromium.connectOverCDP(endpoint);
  const page = await browser.contexts()[0].newPage();
  await page.goto(task.start_url);
  await page.fill("[name=u]", task.name);
  await page.fill("[name=p]", task.password);
  await page.press("[name=p]", "Enter");

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("a.mediafile")]);
  await download.saveAs(`${task.folder}/${download.suggestedFilename()}`);

  await page.goto(task.upload_url);
  await page.setInputFiles(".qq-upload-button input", task.upload);
  await Promise.all([page.waitForResponse(/qqfile=/), page.click("#mediamanager__upload_button")]);
  await browser.close();
}

async function withPuppeteer() {
  const browser = await puppeteer.connect({ browserWSEndpoint: endpoint, defaultViewport: null });
  const page = await browser.newPage();
  await page.goto(task.start_url);
  await page.type("[name=u]", task.name);
  await page.type("[name=p]", task.password);
  await Promise.all([page.waitForNavigation(), page.keyboard.press("Enter")]);

  const cdp = await browser.target().createCDPSession();
  await cdp.send("Browser.setDownloadBehavior", {
    behavior: "allow",
    downloadPath: task.folder,
    eventsEnabled: true,
  });
  const ended = new Promise((resolve) =>
    cdp.on("Browser.downloadProgress", ({ state }) => state !== "inProgress" && resolve(state)),
  );
  await page.click("a.mediafile");
  if ((await ended) !== "completed") throw new Error("the download was canceled");

  await page.goto(task.upload_url);
  await (await page.waitForSelector(".qq-upload-button input")).uploadFile(task.upload);
  await Promise.all([
    page.waitForResponse((response) => response.url().includes("qqfile=")),
    page.click("#mediamanager__upload_button"),
  ]);
  await browser.disconnect();
}

await { playwright: withPlaywright, puppeteer: withPuppeteer }[process.argv[2]]();
