// Flows that take replays out of the server, add notes to them, and page through a search.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";

import { currentEvent, download, exportAs, framesOf, inkOf } from "../player.js";
import { button, see, seeColour, until } from "../visit.js";

/** Makes a replay with an allowed, a denied and a refused act, a private takeover and an erasure. */
async function recordPayments(visit, { admin, operator, session, site }) {
  for (const decision of ["allow", "deny"]) {
    const command = `curl -s -d amount=10 ${site}/pay`;
    const paying = visit.agent("exec", { command, timeout_ms: 120_000 });
    const { id } = await until("it asks", async () => {
      const { items } = await visit.api(operator, "GET", `approvals?session=${session}`);
      return items.find(({ state }) => state === "pending");
    });
    await visit.api(operator, "POST", `approvals/${id}`, { decision });
    await paying;
  }
  await visit.agent("type", { text: "zanzibar invoice", observe: true });
  await visit.api(operator, "POST", `sessions/${session}/takeover`, { private: true });
  await visit.agent("key", { keys: "x" });
  await visit.api(operator, "POST", `sessions/${session}/handback`, {});
  await visit.agent("navigate", { url: `${site}/blue`, observe: true });
  await visit.api(admin, "DELETE", `sessions/${session}`);
  const stretch = { from_ms: (await framesOf(visit, { admin, session })).at(-1), to_ms: 10 ** 7 };
  assert.ifError((await visit.api(admin, "POST", `replays/${session}/erase`, stretch)).error);
}

/** Runs in the page. The next video comes as a long one does: without a length, and unfinished. */
function holdNextVideo() {
  const real = window.fetch;
  window.fetch = async (url, options) => {
    if (!`${url}`.includes("format=mp4")) return real(url, options);
    window.fetch = real;
    Object.assign(window, { videoSignal: options?.signal });
    const bytes = new Uint8Array(await (await real(url, options)).arrayBuffer());
    return new Response(new ReadableStream({ start: (stream) => stream.enqueue(bytes) }));
  };
}

async function cancelVideo(visit, page) {
  const dialog = page.getByRole("dialog");
  await page.evaluate(holdNextVideo);
  await button(page, "Export").click();
  await dialog.getByLabel("Format").selectOption("mp4");
  await button(dialog, "Export").click();
  await see(dialog, /Encoded \d+:\d\d of \d+:\d\d/);
  assert.ok(await dialog.getByLabel("Format").isDisabled());
  await visit.inspect(page, "export-video");
  await button(dialog, "Cancel").click();
  await dialog.waitFor({ state: "detached" });
  assert.ok(await page.evaluate("videoSignal.aborted"));
}

export async function exportedPage(visit, args) {
  await recordPayments(visit, args);
  const page = await visit.open(`#replay=${args.session}&token=${args.auditor}`);
  const names = [];
  page.on("download", (each) => names.push(each.suggestedFilename()));
  await cancelVideo(visit, page);
  const wordsOf = () => page.locator(".event-list .line-words").allInnerTexts();
  const inConsole = await wordsOf();
  const file = await exportAs(page, "html", args.folder);
  assert.deepEqual(names, [`${args.session}.html`]);

  await page.goto(pathToFileURL(file).href);
  await page.getByRole("heading", { name: "Payments" }).waitFor();
  assert.equal(await page.title(), "Payments · Replay");
  assert.deepEqual(await wordsOf(), inConsole);
  const line = (name) => page.getByRole("button", { name });
  await line("ada allowed it to send a POST").locator(".good").waitFor();
  await line("ada did not let it send a POST").locator(".bad").waitFor();
  await line("Not done: press x").waitFor();

  const canvas = page.locator("canvas");
  await line("Typed “zanzibar invoice”").click();
  await seeColour(canvas, args.colour);
  await until("the typed text shows", async () => (await inkOf(canvas)) > 1000);
  await visit.inspect(page, "export-page");
  for (const [name, label] of [
    ["ada took over privately", "Private takeover"],
    ["The session ended", "admin erased the screen"],
  ]) {
    await line(name).click();
    await see(page.locator(".stage"), label);
    assert.ok(await canvas.isHidden());
  }
  await page.getByLabel("List every record").check();
  await line("The result of type").click();
  await page.getByText("This event's record").click();
  await see(page.locator(".record"), '"type": "result"');
  await visit.inspect(page, "export-page-record");
}

async function addNote(visit, page) {
  const dialog = page.getByRole("dialog");
  await button(page, "Add labels or a score").click();
  await dialog.getByLabel("Score").fill("0");
  await dialog.getByLabel("Labels").fill("outcome");
  await dialog.getByLabel("Comment").fill("<b>Lost</b> its way");
  await button(dialog, "Add note").click();
  await see(dialog, 'name=value; "outcome" is not');
  await dialog.getByLabel("Labels").fill("outcome: wrong page\n\n by = a=b");
  await visit.inspect(page, "player-add-note");
  await button(dialog, "Add note").click();
  await see(page.getByRole("list", { name: "Signed notes" }), "<b>Lost</b> its way");
  await see(page.locator(".page-title"), "Score 0, by auditor");
  await visit.inspect(page, "player-notes");
}

/** Gives the commands that the console shows, having saved what they need in `folder`. */
export async function evaluation(visit, { auditor, session, folder }) {
  const page = await visit.open(`#replay=${session}&token=${auditor}`);
  const dialog = page.getByRole("dialog");
  const save = async (name) => {
    const saved = await download(page, button(dialog, name));
    await saved.saveAs(`${folder}/${saved.suggestedFilename()}`);
  };
  await addNote(visit, page);

  await button(page, "Verify offline").click();
  await see(dialog, "BEGIN PUBLIC KEY");
  const commands = [await dialog.locator(".command").textContent()];
  await visit.inspect(page, "player-verify");
  await save("Save keys.pem");
  await save("Export");

  await page.getByRole("link", { name: "Replays" }).click();
  const card = page.getByRole("article", { name: "Trial 0" });
  await see(card, "Score 0, by auditor");
  await see(card, "outcome: wrong page");
  await page.getByLabel("Label").fill("suite: forms");
  await page.keyboard.press("Enter");
  await page.waitForURL(/label=/);
  await until("two are found", async () => (await page.getByRole("article").count()) === 2);
  await visit.inspect(page, "replays-scored");
  await button(page, "Export these").click();
  await dialog.getByLabel("Beside each replay file").selectOption("jsonl");
  commands.push(await dialog.locator(".command").textContent());
  await visit.inspect(page, "replays-export");
  await save("Export");
  return commands;
}

export async function searchAndReturn(visit, { auditor }) {
  const page = await visit.open(`#replay&token=${auditor}`);
  // Two replays make a page, so that five are enough.
  await page.route(/\/v1\/replays\?/, (route) =>
    route.continue({
      url: route
        .request()
        .url()
        .replace(/limit=\d+/, "limit=2"),
    }),
  );
  await page.getByRole("link", { name: "All replays" }).click();
  await page.getByLabel("Words").fill("lukasz");
  await page.getByLabel("Actor").fill("bot-zoe");
  await page.getByLabel("Label").fill("team: accounts payable");
  await page.keyboard.press("Enter");
  const card = (number) => page.getByRole("article", { name: `Batch ${number}` });
  assert.equal(await card(4).locator("mark").first().textContent(), "Łukasz");
  for (const number of [1, 0]) {
    await button(page, "Show more").click();
    await card(number).waitFor();
  }
  await button(card(1), "More matches").click();
  const hit = card(1).getByRole("link", { name: "Łukasz 12" });
  await hit.waitFor();
  assert.equal(await card(1).locator("a.hit").count(), 13);
  assert.ok(await button(card(1), "More matches").isHidden());
  await visit.inspect(page, "replays-hits");

  await hit.evaluate((link) => link.scrollIntoView({ block: "center" }));
  const { y } = await hit.boundingBox();
  await hit.click();
  await see(currentEvent(page), "Set the clipboard");
  await page.goBack();
  await hit.and(page.locator(":focus")).waitFor();
  assert.equal(await page.getByRole("article").count(), 5);
  assert.ok(Math.abs((await hit.boundingBox()).y - y) < 2);
}
