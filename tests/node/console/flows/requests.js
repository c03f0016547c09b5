// What the inbox shows of a request or a held file before a decision, and of its outcome after.

import assert from "node:assert/strict";

import { press } from "../press.js";
import { button, liveCanvas, see, seeColour } from "../visit.js";

/** A list of fields as [name, value], without the remarks beside them. */
const fieldsOf = async (card, kind) => {
  await card.locator(`dl.${kind}`).waitFor();
  const texts = await card.locator(`dl.${kind} bdi`).allTextContents();
  return texts.flatMap((name, index) => (index % 2 ? [] : [[name, texts[index + 1]]]));
};

export async function inspectedRequests(visit, { operator, admin, session, secure, site }) {
  const page = await visit.open(`#inbox&token=${operator}`);
  const cardOf = (text) => page.getByRole("article").filter({ hasText: text });
  const run = (command) => visit.agent("exec", { command, timeout_ms: 120_000 });

  // The amount comes after a file that is longer than what an approval carries, in Latin-1.
  await run("head -c 300000 /dev/urandom > scan.pdf; printf 'Jos\\351' > payee");
  const upload = run(`curl -s -F doc=@scan.pdf -F 'payee=<payee;type=text/plain;charset=latin1' \
    -F amount=99000 ${secure}/pay?multipart`);
  let card = cardOf("?multipart");
  assert.deepEqual(await fieldsOf(card, "amounts"), [["amount", "99000"]]);
  assert.deepEqual((await fieldsOf(card, "fields")).slice(1), [
    ["doc", "scan.pdf (application/pdf, 300 KB)"],
    ["payee", "José"],
  ]);
  await visit.inspect(page, "inbox-multipart");
  await press(button(card, "Deny"));
  await see(card, "Denied by ada");
  assert.notEqual((await upload).stdout, "paid");

  const lines = Array.from({ length: 300 }, (_, index) => `"line ${index}"`);
  const order = `{"lines": [${lines}], "total": 1.10, "total": 9007199254740993}`;
  const json = run(`curl -s --json '${order}' ${secure}/pay?json`);
  card = cardOf("?json");
  assert.deepEqual(await fieldsOf(card, "amounts"), [
    ["total", "1.10"],
    ["total", "9007199254740993"],
  ]);
  await see(card, "repeated");
  await see(card, "Not shown: 101 fields.");
  await press(button(card, "Allow once"));
  assert.equal((await json).stdout, "paid");

  // Nothing listens on that port.
  const down = run(`curl -s -d amount=5 ${secure}:81/pay?down`);
  card = cardOf("?down");
  await press(button(card, "Allow once"));
  await see(card, /Allowed by ada, but it failed: .*desk\.test/);
  await down;
  await visit.inspect(page, "inbox-outcomes");

  const cut = run(`curl -s -d amount=6 ${secure}/pay?restart`).catch(() => {});
  card = cardOf("?restart");
  await card.hover();
  await fetch(`${site}/restart`);
  await see(card, "Cancelled: the server restarted");
  await cut;

  // A person in control sends the browser's form.
  await visit.agent("navigate", { url: `${secure}/form` });
  await visit.api(operator, "POST", `sessions/${session}/takeover`, {});
  await page.evaluate((id) => (location.hash = `session=${id}`), session);
  await liveCanvas(page).waitFor();
  await visit.api(operator, "POST", `sessions/${session}/click`, { x: 600, y: 500 });
  card = cardOf("payee");
  await see(card, "The browser wants to send a POST request to desk.test, with ada in control");
  assert.deepEqual(await fieldsOf(card, "amounts"), [["amount", "€1,250.00"]]);
  assert.deepEqual(await fieldsOf(card, "fields"), [["payee", "José ⟨U+202E⟩Núñez"]]);
  await see(card.locator("pre"), "amount=%E2%82%AC1%2C250.00");
  await visit.inspect(page, "session-form");
  await press(button(card, "Allow once"));
  await see(card, "Allowed by ada");
  await see(page.getByRole("log"), "Opened Paid");

  // What a real shell prints for a command that is typed key by key.
  await button(page, "Open terminal").click();
  await see(page.getByRole("log"), "ada: Opened a terminal");
  await page.locator(".terminal-box").click();
  await page.keyboard.type("echo one line of $((6 * 7))\n", { delay: 60 });
  const log = page.getByRole("log");
  await see(log, "one line of 42");
  assert.deepEqual(await log.getByText("In a terminal").allTextContents(), [
    "In a terminal: echo one line of $((6 * 7))",
  ]);
  await visit.api(operator, "POST", `sessions/${session}/handback`, {});
  await visit.agent("navigate", { url: `${secure}:82/blocked` });
  await see(log, `Not done: go to ${secure}:82/blocked`);

  const rules = [{ action: "ask", host: "desk.test", methods: ["POST"] }];
  const policy = { approval_timeout_s: 8, egress: { rules } };
  await visit.api(admin, "PUT", `sessions/${session}/policy`, policy);
  await run(`curl -s -d amount=7 ${secure}/pay?late`);
  await see(cardOf("?late"), "Expired: nobody decided in time");
}

export async function previews(visit, { operator, colleague, session, site, markup, colour }) {
  const page = await visit.open(`#inbox&token=${operator}`);
  const cardOf = (name) => page.getByRole("article").filter({ hasText: `${site}/${name}` });
  const fetchFile = (name) => visit.agent("exec", { command: `curl -s ${site}/${name}` });
  const open = async (name) => {
    await fetchFile(name);
    await button(cardOf(name), "Preview").click();
    return cardOf(name).getByRole("group", { name: "Preview" });
  };

  const table = await open("list.csv");
  await see(table, "This is only the start");
  assert.deepEqual((await table.locator("td").allTextContents()).slice(0, 4), [
    "name",
    "sum",
    `a; "b" ${markup}`,
    "1,50",
  ]);
  assert.equal(await table.locator("tr").count(), 100);
  await seeColour((await open("photo.png")).locator("canvas"), colour);
  await visit.inspect(page, "inbox-previews");

  for (const name of ["page.html", "logo.svg"]) {
    const preview = await open(name);
    await see(preview, markup);
    assert.equal(await preview.locator("*").count(), 1);
  }
  await see(await open("vast.png"), "too large, at 20000 × 20000 pixels");
  await fetchFile("tool.bin");
  await button(cardOf("tool.bin"), "Release").hover();
  assert.equal(await button(cardOf("tool.bin"), "Preview").count(), 0);

  const route = `sessions/${session}/downloads`;
  const { id } = (await visit.api(colleague, "GET", route)).items.at(-1);
  await visit.api(colleague, "POST", `${route}/${id}/reject`, { note: "Not ours" });
  await see(cardOf("tool.bin"), "Rejected by grace: Not ours");
}
