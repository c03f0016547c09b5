// A person who uses a workbench's servers in their own browser, starting from the console:
// `node workbench.js FLOW`, with its arguments as JSON on standard input. A request to any other
// host fails the flow. With DESKBOX_CONSOLE_SHOTS=FOLDER, each tab is saved there at the end.

import assert from "node:assert/strict";
import { json } from "node:stream/consumers";

import { chromium } from "playwright-core";

import { submit } from "./console/control.js";
import { button, see } from "./console/visit.js";

const TIMEOUT_MS = 150_000;
const SHOTS = process.env.DESKBOX_CONSOLE_SHOTS;

/** Clicks something, and gives the tab that it opens. */
async function tabOf(control) {
  const opened = control.page().context().waitForEvent("page");
  await control.click();
  return opened;
}

async function openFile(editor, folder, name) {
  const explorer = editor.getByRole("tree", { name: "Files Explorer" });
  const file = explorer.getByRole("treeitem", { name, exact: true });
  if (!(await file.isVisible())) {
    await explorer.getByRole("treeitem", { name: folder, exact: true }).click();
  }
  await file.dblclick();
  await editor.locator(`.monaco-editor.focused[data-uri$="${name}"]`).waitFor();
}

async function hotReload(page, { port }) {
  await page.getByRole("tab", { name: "Ports" }).click();
  await button(page, "Open a port").click();
  await page.getByRole("dialog").getByLabel("Port").fill(`${port}`);
  await submit(page, "Open port");
  const site = await tabOf(page.getByRole("link", { name: "Open", exact: true }));
  await see(site, "Closed for lunch");
  await site.getByRole("textbox").fill("half typed");

  const editor = await tabOf(button(page, "Editor"));
  // An editor that looks things up on the web does so for this file.
  await openFile(editor, "shop", "package.json");
  await openFile(editor, "shop", "main.js");
  await editor.keyboard.press("Control+Home");
  await editor.keyboard.press("End");
  await editor.keyboard.press("ArrowLeft");
  await editor.keyboard.press("ArrowLeft");
  for (let word = 0; word < 3; word++) await editor.keyboard.press("Control+Shift+ArrowLeft");
  await editor.keyboard.type("Open all day");
  await editor.keyboard.press("Control+S");
  await see(site, "Open all day");
  assert.equal(await site.getByRole("textbox").inputValue(), "half typed", "it did not reload");

  // The language server would fetch type definitions as it starts, so it must have started.
  await editor.keyboard.press("Control+End");
  await editor.keyboard.type("document.");
  await editor.locator(".squiggly-error").waitFor({ state: "attached" });
  await editor.keyboard.press("Escape");
  await editor.keyboard.press("Control+Space");
  await see(editor.locator(".suggest-widget"), "ATTRIBUTE_NODE");
  await editor.keyboard.press("Escape");

  await editor.keyboard.press("Control+Backquote");
  await editor.locator(".terminal.xterm.focus").waitFor();
  await editor.keyboard.type(
    "(node -p process.execPath; python -c 'import sys; print(sys.prefix)') >w; mv w where\n",
  );
  await editor.getByRole("treeitem", { name: "where", exact: true }).waitFor();
  assert.deepEqual(await editor.locator(".notification-list-item-message").allInnerTexts(), []);
}

async function pandasCell(page) {
  const lab = await tabOf(button(page, "JupyterLab"));
  await lab.locator(".jp-LauncherCard[data-category=Notebook]").click();
  await see(lab, /\| Idle$/);
  await lab
    .locator(".jp-Notebook .cm-content")
    .fill(
      "import pandas\n" +
        'totals = pandas.read_csv("sales.csv").groupby("region").sum()\n' +
        "totals.plot.barh(figsize=(5, 2))\ntotals",
    );
  await lab.keyboard.press("Shift+Enter");
  await lab.getByRole("cell", { name: "1234" }).waitFor();
  await lab.locator(".jp-RenderedImage img").waitFor();
  await lab.keyboard.press("Control+S");
  await lab.getByRole("dialog").getByRole("textbox").fill("totals.ipynb");
  await lab.keyboard.press("Enter");
  await lab.locator(".lm-TabBar-tab:not(.jp-mod-dirty)", { hasText: "totals.ipynb" }).waitFor();
  assert.equal(await lab.locator(".Toastify__toast").count(), 0);
}

const flow = { hotReload, pandasCell }[process.argv[2]];
const args = /** @type {any} */ (await json(process.stdin));
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const context = await browser.newContext({ viewport: { width: 1360, height: 800 } });
const elsewhere = [];
context.setDefaultTimeout(TIMEOUT_MS);
context.on("request", (request) => {
  const { protocol, hostname } = new URL(request.url());
  const isOurs = hostname === new URL(args.url).hostname || hostname.endsWith(".localhost");
  if (protocol.startsWith("http") && !isOurs) elsewhere.push(request.url());
});
try {
  const page = await context.newPage();
  await page.goto(`${args.url}/console/#session=${args.session}&token=${args.token}`);
  await flow(page, args);
  assert.deepEqual(elsewhere, []);
} finally {
  for (const [index, tab] of SHOTS ? context.pages().entries() : []) {
    await tab.screenshot({ path: `${SHOTS}/workbench-${flow.name}-${index}.png` });
  }
  await browser.close();
}
