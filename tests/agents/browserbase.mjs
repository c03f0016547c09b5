// Programs as Browserbase's users write them. They know of Deskbox only through
// BROWSERBASE_BASE_URL and BROWSERBASE_API_KEY. Usage: browserbase.mjs SCENARIO INPUT-AS-JSON
import assert from "node:assert/strict";
import fs from "node:fs";
import Browserbase from "@browserbasehq/sdk";
import { chromium } from "playwright-core";

const [scenario, text] = process.argv.slice(2);
const input = JSON.parse(text);
const bb = new Browserbase({ apiKey: process.env.BROWSERBASE_API_KEY });

async function open(options) {
  const session = await bb.sessions.create(options);
  const browser = await chromium.connectOverCDP(session.connectUrl);
  const context = browser.contexts()[0];
  return { session, browser, context, page: context.pages()[0] };
}

async function signIn(page) {
  await page.goto(input.start_url);
  await page.fill("input[name=u]", input.name);
  await page.fill("input[name=p]", input.placeholder);
  await page.press("input[name=p]", "Enter");
  await page.getByRole("link", { name: "Log Out" }).waitFor();
}

async function quickstart() {
  const { session, browser, context, page } = await open({ projectId: "your_project_id" });
  const cdp = await context.newCDPSession(page);
  await cdp.send("Browser.setDownloadBehavior", {
    behavior: "allow",
    downloadPath: "downloads",
    eventsEnabled: true,
  });
  await signIn(page);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "Report" }).click(),
  ]);
  assert.equal(await download.failure(), null);

  await bb.sessions.uploads.create(session.id, { file: fs.createReadStream("notes.csv") });
  await page.goto(input.upload_url);
  await page.locator(".qq-uploader input[type=file]").waitFor({ state: "attached" });
  const { root } = await cdp.send("DOM.getDocument");
  const { nodeId } = await cdp.send("DOM.querySelector", {
    nodeId: root.nodeId,
    selector: ".qq-uploader input[type=file]",
  });
  await cdp.send("DOM.setFileInputFiles", { files: ["/tmp/.uploads/notes.csv"], nodeId });
  await page.getByRole("button", { name: "Upload", exact: true }).click();
  await page.getByRole("link", { name: "notes.csv" }).waitFor();
  await page.close();
  await browser.close();

  const zip = await bb.sessions.downloads.list(session.id);
  fs.writeFileSync("downloads.zip", Buffer.from(await zip.arrayBuffer()));
  return session.id;
}

async function contexts() {
  const { id } = await bb.contexts.create();
  const first = await open({ browserSettings: { context: { id, persist: true } } });
  await signIn(first.page);
  await first.browser.close();

  const signedIn = [];
  for (const browserSettings of [{ context: { id } }, {}]) {
    const { session, browser, page } = await open({ browserSettings });
    await page.goto(input.start_url);
    signedIn.push(await page.getByRole("link", { name: "Log Out" }).isVisible());
    await browser.close();
    await bb.sessions.update(session.id, { status: "REQUEST_RELEASE" });
  }
  const saved = await bb.contexts.retrieve(id);
  assert.ok(saved.updatedAt > saved.createdAt);
  await bb.contexts.delete(id);
  await assert.rejects(bb.contexts.retrieve(id), Browserbase.NotFoundError);
  return signedIn;
}

async function tour() {
  const extension = await bb.extensions.create({ file: fs.createReadStream("extension.zip") });
  assert.deepEqual(await bb.extensions.retrieve(extension.id), extension);
  const userMetadata = { run: { id: "tour" }, tries: 2 };
  const { session, browser, page } = await open({
    extensionId: extension.id,
    keepAlive: true,
    api_timeout: 900,
    userMetadata,
    browserSettings: { viewport: { width: 1024, height: 768 } },
  });
  await bb.extensions.delete(extension.id);
  await page.goto(input.start_url);
  assert.equal(await page.evaluate("screen.width"), 1024);
  const live = await bb.sessions.debug(session.id, { expiresIn: 600 });
  assert.equal(live.pages[0].url, page.url());
  await browser.close();

  const again = await chromium.connectOverCDP((await bb.sessions.retrieve(session.id)).connectUrl);
  assert.equal(again.contexts()[0].pages()[0].url(), live.pages[0].url);
  await again.close();
  const q = "user_metadata['run']['id']:'tour'";
  const [listed] = await bb.sessions.list({ status: "RUNNING", q });
  assert.deepEqual([listed.id, listed.userMetadata], [session.id, userMetadata]);
  assert.equal(Math.floor((Date.parse(listed.expiresAt) - Date.parse(listed.createdAt)) / 3e5), 3);

  const released = await bb.sessions.update(session.id, { status: "REQUEST_RELEASE" });
  assert.deepEqual(await bb.sessions.list({ status: "COMPLETED", q }), [released]);
  const logs = await bb.sessions.logs.list(session.id);
  return logs.filter(({ method }) => method === "Page.navigate").map((log) => log.request.params.url);
}

async function errors() {
  const calls = [
    () => new Browserbase({ apiKey: "bb_live_wrong" }).sessions.list(),
    () => bb.sessions.create({ api_timeout: -1 }),
    () => bb.sessions.create({ browserSettings: { riskPolicyId: "offline" } }),
    () => bb.sessions.retrieve("nothing"),
    () => bb.sessions.create({ proxies: true }),
    () => bb.projects.list(),
  ];
  const failures = await Promise.all(calls.map((call) => call().catch((error) => error)));
  return failures.map((error) => [error.constructor.name, error.message]);
}

console.log(JSON.stringify(await { quickstart, contexts, tour, errors }[scenario]()));
