// A browser for one flow. Whatever the flow does, an uncaught error, a breach of the content
// security policy or a request to another origin fails it.
//
// With DESKBOX_CONSOLE_SHOTS=FOLDER, each page is saved there in both widths and both themes, and
// anything serious that axe-core finds in one of them fails the flow.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import axe from "axe-core";
import { chromium } from "playwright-core";

const TIMEOUT_MS = 60_000;
const POLL_MS = 100;
const SHOTS = process.env.DESKBOX_CONSOLE_SHOTS;
const DESKTOP = { width: 1360, height: 800 };
const PHONE = { width: 375, height: 760 };

/** Waits until `probe` gives something truthy, and returns that. */
export async function until(what, probe) {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`Timed out waiting until ${what}`);
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });

/** Waits for text to be on show. */
export const see = (scope, text) =>
  scope.getByText(text).filter({ visible: true }).first().waitFor();

/** Waits until the centre of a canvas or image has about this colour; JPEG shifts it a little. */
export function seeColour(picture, colour) {
  const centre = (source) => {
    const [width, height] = [
      source.naturalWidth ?? source.width,
      source.naturalHeight ?? source.height,
    ];
    if (!width || !height) return null;
    const context = /** @type {any} */ (new OffscreenCanvas(1, 1).getContext("2d"));
    context.drawImage(source, width >> 1, height >> 1, 1, 1, 0, 0, 1, 1);
    return [...context.getImageData(0, 0, 1, 1).data];
  };
  return until(`${picture} shows ${colour}`, async () => {
    const pixel = await picture.evaluate(centre);
    return pixel && colour.every((value, index) => Math.abs(value - pixel[index]) < 8);
  });
}

export const liveCanvas = (scope) => scope.locator(".stage[data-state=live] canvas");

const twoFrames = (page) =>
  page.evaluate(
    () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))),
  );

/** Runs in the page. A button that has just moved is dimmed for a moment. */
function buttonsAreAwake() {
  const scope = document.querySelector(":modal") ?? document;
  return ![...scope.querySelectorAll("button[aria-disabled]")].some((each) =>
    each.checkVisibility(),
  );
}

/** What axe-core finds serious or critical on the page as it is now. */
async function seriousViolations(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => globalThis.axe.run());
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}

export class Visit {
  #browser;
  #args;
  #problems = [];

  static async start(args) {
    return new Visit(await chromium.launch({ executablePath: "/usr/bin/chromium" }), args);
  }

  constructor(browser, args) {
    this.#browser = browser;
    this.#args = args;
  }

  /** A new browser profile, as another person would have, at an address or a console route. */
  async open(address, initScript) {
    const url = new URL(address, `${this.#args.url}/console/`);
    const context = await this.#browser.newContext({
      viewport: DESKTOP,
      locale: "en-GB",
      permissions: ["clipboard-read", "clipboard-write"],
    });
    context.setDefaultTimeout(TIMEOUT_MS);
    if (initScript) await context.addInitScript(initScript);
    const origins = [url.origin, new URL(this.#args.url).origin, this.#args.issuer];
    context.on("weberror", (failure) => this.#problems.push(failure.error().stack));
    context.on("dialog", (dialog) => this.#problems.push(`A dialog opened: ${dialog.message()}`));
    context.on("console", (message) => {
      const isBreach = /Content Security Policy/.test(message.text());
      if (isBreach && !/frame-ancestors/.test(message.text())) this.#problems.push(message.text());
    });
    context.on("request", (request) => {
      const { protocol, origin } = new URL(request.url());
      if (protocol.startsWith("http") && !origins.includes(origin)) {
        this.#problems.push(`A request left for ${request.url()}`);
      }
    });
    const page = await context.newPage();
    await page.goto(url.href);
    return page;
  }

  /** Another tab of the same browser as `page`. */
  async openTab(page, address) {
    const tab = await page.context().newPage();
    await tab.goto(new URL(address, `${this.#args.url}/console/`).href);
    return tab;
  }

  /** The session's page for the holder of `token`, once its live view is connected. */
  async watch(token, initScript) {
    const page = await this.open(`#session=${this.#args.session}&token=${token}`, initScript);
    await liveCanvas(page).waitFor();
    return page;
  }

  /** Calls the API directly and gives the answer's body, also for an error. */
  async api(token, method, route, body) {
    const response = await fetch(`${this.#args.api}/v1/${route}`, {
      method,
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    return JSON.parse((await response.text()) || "{}");
  }

  /** Calls a method as the session's agent. */
  agent(method, params = {}) {
    return this.api(this.#args.agent, "POST", `sessions/${this.#args.session}/${method}`, params);
  }

  /** Waits until the mock site's text field holds exactly this. */
  typed(text) {
    const read = async () => (await fetch(`${this.#args.site}/typed`)).text();
    return until(`the page holds "${text}"`, async () => (await read()) === text).catch(async () =>
      assert.equal(await read(), text),
    );
  }

  /** Checks that a page fits a phone. When it is being reviewed, also audits and saves it. */
  async inspect(page, name) {
    for (const [size, viewport] of Object.entries({ phone: PHONE, desktop: DESKTOP })) {
      await page.setViewportSize(viewport);
      const width = await page.evaluate(() => document.documentElement.scrollWidth);
      assert.ok(width <= viewport.width, `${name} is ${width} pixels wide on a ${size}`);
      for (const colorScheme of SHOTS ? ["dark", "light"] : []) {
        await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
        await twoFrames(page);
        await page.waitForFunction(buttonsAreAwake);
        const path = `${SHOTS}/${name}-${size}-${colorScheme}.png`;
        await page.screenshot({ path, fullPage: size === "phone", animations: "disabled" });
        for (const found of await seriousViolations(page)) {
          this.#problems.push(`${name}, ${size}, ${colorScheme}: ${found}`);
        }
      }
    }
    // noVNC rescales a frame after its box has changed, and a click before that would miss.
    await twoFrames(page);
  }

  assertClean() {
    assert.deepEqual(this.#problems, []);
  }

  async explainFailure() {
    const pages = this.#browser.contexts().flatMap((context) => context.pages());
    for (const [index, page] of pages.entries()) {
      console.error(`--- ${page.url()}\n${await page.evaluate(() => document.body.innerText)}`);
      if (SHOTS) await page.screenshot({ path: `${SHOTS}/failure-${index}.png` });
    }
    console.error(this.#problems.join("\n"));
  }

  end() {
    return this.#browser.close();
  }
}
