// The console's main flows in Debian's Firefox, which Puppeteer drives over WebDriver BiDi.
// Playwright needs a patched Firefox, so the helpers of visit.js that take a page are of no use.

import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { pathToFileURL } from "node:url";

import { until } from "../visit.js";

const SHOTS = process.env.DESKBOX_CONSOLE_SHOTS;
const LIVE_CANVAS = ".stage[data-state=live] canvas";

/** Runs in the page: the first visible element of a kind whose text or label holds `text`. */
function findVisible(selector, text) {
  return [...document.querySelectorAll(selector)].find(
    (each) => each.checkVisibility() && `${each.textContent} ${each.ariaLabel}`.includes(text),
  );
}

/** Runs in the page: the colour at the centre of a canvas or an image. */
function centreOf(selector) {
  const source = document.querySelector(selector);
  const width = source?.naturalWidth ?? source?.width;
  const height = source?.naturalHeight ?? source?.height;
  if (!width || !height) return null;
  const context = /** @type {any} */ (document.createElement("canvas").getContext("2d"));
  context.drawImage(source, width >> 1, height >> 1, 1, 1, 0, 0, 1, 1);
  return [...context.getImageData(0, 0, 1, 1).data];
}

class Tab {
  constructor(page) {
    this.page = page;
  }

  find(selector, text = "") {
    return until(`${selector} shows "${text}"`, async () =>
      (await this.page.evaluateHandle(findVisible, selector, text)).asElement(),
    );
  }

  /** Clicks with the mouse until the page has heard it, since a guarded button is inert at first. */
  press(text, selector = "button") {
    return until(`"${text}" is pressed`, async () => {
      const element = await this.find(`${selector}:not([aria-disabled=true], :disabled)`, text);
      const heard = await element.evaluateHandle((target) => {
        const state = { clicked: false };
        target.addEventListener("click", () => (state.clicked = true), { once: true });
        return state;
      });
      // It fails if the page has replaced the element meanwhile.
      await element.click().catch(() => {});
      return heard.evaluate(({ clicked }) => clicked);
    });
  }

  seeColour(selector, colour) {
    return until(`${selector} shows ${colour}`, async () => {
      const pixel = await this.page.evaluate(centreOf, selector);
      return pixel && colour.every((value, index) => Math.abs(value - pixel[index]) < 8);
    });
  }

  async save(name) {
    if (!SHOTS) return;
    await mkdir(SHOTS, { recursive: true });
    await this.page.screenshot({ path: `${SHOTS}/firefox-${name}.png` });
  }
}

async function signInAndWatch(tab, { url, admin, colour }) {
  await tab.page.goto(`${url}/console/`);
  await (await tab.find("input[type=password]")).type(`${admin}\n`);
  await tab.seeColour(".tile img", colour);
  await tab.save("wall");
  await tab.press("Invoices", ".tile a");
  await tab.seeColour(LIVE_CANVAS, colour);
}

async function takeOverAndType(visit, tab) {
  await tab.press("Take over");
  await (await tab.find(".stage.interactive canvas")).click();
  await tab.page.keyboard.type("Grüße, Firefox!");
  await visit.typed("Grüße, Firefox!");
  await tab.page.keyboard.press("Backspace");
  await (await tab.find("[aria-label='Text to type']")).type(" 日本\n");
  await visit.typed("Grüße, Firefox 日本");
  await tab.save("control");
  await tab.press("Hand back");
  await tab.find(".badge", "Agent in control");
}

async function decide(visit, tab, { site }) {
  await tab.press("Inbox", "nav a");
  const command = `curl -s -d amount=10 ${site}/pay`;
  const paying = visit.agent("exec", { command, timeout_ms: 120_000 });
  await tab.find("article", `${site}/pay`);
  await tab.save("inbox");
  await tab.press("Allow once");
  assert.equal((await paying).stdout, "paid");

  await visit.agent("navigate", { url: `${site}/report.csv` });
  await tab.press("Release");
  const read = () => visit.agent("exec", { command: "cat ~/Downloads/report.csv" });
  await until("the file is in the guest", async () => (await read()).stdout === "a,b\n1,2\n");
}

async function play(visit, tab, { admin, session, site, colour }) {
  await visit.agent("navigate", { url: `${site}/blue`, observe: true });
  await visit.api(admin, "DELETE", `sessions/${session}`);
  await tab.press("Replays", "nav a");
  await tab.press("Invoices", ".replay h2 a");
  await tab.find(".badge", "Verified");
  await tab.press("handed back");
  await tab.seeColour("img.stage-screen", colour);
  await tab.save("player");
  await tab.page.select("[aria-label=Speed]", "16");
  await tab.press("Play", ".transport button");
  await tab.seeColour("img.stage-screen", [0, 0, 255]);
}

async function playExport(tab, { api, admin, session, folder }) {
  const headers = { Authorization: `Bearer ${admin}` };
  const response = await fetch(`${api}/v1/replays/${session}/export?format=html`, { headers });
  await writeFile(`${folder}/replay.html`, await response.text());
  await tab.page.goto(pathToFileURL(`${folder}/replay.html`).href);
  await tab.press("The session ended");
  await tab.seeColour("canvas", [0, 0, 255]);
}

export async function inFirefox(visit, args) {
  const { launch } = await import("puppeteer-core");
  const browser = await launch({ browser: "firefox", executablePath: args.firefox });
  const tab = new Tab(await browser.newPage());
  const problems = [];
  tab.page.on("pageerror", (error) => problems.push(`${error}`));
  try {
    await tab.page.setViewport({ width: 1360, height: 800 });
    await signInAndWatch(tab, args);
    await takeOverAndType(visit, tab);
    await decide(visit, tab, args);
    await play(visit, tab, args);
    await playExport(tab, args);
    assert.deepEqual(problems, []);
  } catch (error) {
    console.error(await tab.page.evaluate(() => document.body.innerText), problems);
    await tab.save("failure");
    throw error;
  } finally {
    await browser.close();
  }
}
