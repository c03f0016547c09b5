// Flows in which a person decides: approvals and held downloads.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { request } from "node:http";

import { press } from "../press.js";
import { button, see, seeColour, until } from "../visit.js";

/** Runs in the page. Headless Chromium has no desktop to show a notification on. */
function catchNotifications() {
  const shown = [];
  class Caught {
    static permission = "granted";
    constructor(title, { body }) {
      shown.push(`${title}: ${body}`);
    }
  }
  Object.assign(window, { Notification: Caught, shown });
}

export async function approvals(visit, args) {
  const { operator, session, site, other, colour } = args;
  const page = await visit.open(`#inbox&token=${operator}`, catchNotifications);
  await see(page, "Nothing is waiting for you");
  const pay = (amount) =>
    visit.agent("exec", {
      command: `curl -s -d amount=${amount} ${site}/pay`,
      timeout_ms: 120_000,
    });
  const card = page.getByRole("article", { name: /wants to/ });

  const first = pay(10);
  await see(card, `POST ${site}/pay`);
  await see(card, "amount=10");
  await seeColour(card.locator("img"), colour);
  assert.equal(await button(card, "Allow this site").count(), 0);
  const started = await card.getByRole("timer").textContent();
  await until(
    "the countdown moves",
    async () => (await card.getByRole("timer").textContent()) < started,
  );
  assert.deepEqual(await page.evaluate("shown"), [
    "Invoices: Wants to send a POST request to desk.test",
  ]);
  await visit.inspect(page, "inbox");
  await press(button(card, "Allow once"));
  assert.equal((await first).stdout, "paid");
  await see(page.getByRole("article", { name: /^Ended/ }), "Allowed by ada");
  await see(page, "Nothing is waiting for you");

  const second = pay(9999);
  await card.getByLabel("Note").fill("Too much");
  await press(button(card, "Deny"));
  assert.notEqual((await second).stdout, "paid");
  await see(page.getByRole("article", { name: /^Ended/ }), "Denied by ada: Too much");

  await page.evaluate((id) => (location.hash = `session=${id}`), session);
  await see(page.getByRole("log"), "Too much");
  const fetchOther = () =>
    visit.agent("exec", { command: `curl -s ${other}`, timeout_ms: 120_000 });
  const third = fetchOther();
  await see(card, "wants to reach other.test");
  await visit.inspect(page, "session-approval");
  await until("the feed is at its end, although the card took its room", () =>
    page
      .getByRole("log")
      .evaluate((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 2),
  );
  const decisions = [];
  const isDecision = (each) => each.method() === "POST" && each.url().includes("/approvals/");
  page.on("request", (each) => isDecision(each) && decisions.push(each));
  // The second half of a double click, whose first half decided the card that was here before.
  for (const name of ["Deny", "Allow this site", "Allow once"]) {
    await button(card, name).hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  }
  await card.getByLabel("Note").fill("On purpose");
  await press(button(card, "Allow this site"));
  assert.equal((await third).stdout, "other");
  assert.equal((await fetchOther()).stdout, "other");
  assert.deepEqual(
    decisions.map((each) => each.postDataJSON().note),
    ["On purpose"],
  );
  await cancelledCalls(visit, page, args);
}

/** A command that is given up while it waits for approval, and an upload that Hand back cuts. */
async function cancelledCalls(visit, page, { admin, agent, operator, session, api }) {
  const route = `sessions/${session}`;
  const send = (token, method, name, headers = {}) =>
    request(`${api}/v1/${route}/${name}`, {
      method,
      headers: { Authorization: `Bearer ${token}`, ...headers },
    }).on("error", () => {});
  await visit.api(admin, "PUT", `${route}/policy`, { confirm: ["exec"] });
  const command = send(agent, "POST", "exec").end(JSON.stringify({ command: "touch never" }));
  const card = page.getByRole("article").filter({ hasText: "touch never" });
  await card.hover();
  command.destroy();
  await see(card, "Cancelled: the request was withdrawn");

  await visit.api(operator, "POST", `${route}/takeover`, {});
  const upload = send(operator, "PUT", "files?path=big.bin", { "Content-Length": 1_000_000 });
  upload.write("the start");
  await see(page.getByRole("log"), "ada: Asked to write big.bin");
  await visit.api(operator, "POST", `${route}/handback`, {});

  const seeNeitherDone = async (list) => {
    await see(list, "ada: Cut short: write big.bin");
    await see(list.locator(".line", { hasText: "touch never" }), "Not done: run a command");
    assert.doesNotMatch(await list.innerText(), /Wrote|Ran a command\s+touch/);
  };
  await seeNeitherDone(page.getByRole("log"));
  upload.destroy();
  const player = await visit.open(`#replay=${session}&token=${admin}`);
  const events = player.getByRole("group", { name: "Events" });
  await seeNeitherDone(events);
  await see(events.getByRole("button", { name: /ada did not let it/ }), /^\d\d:\d\d:\d\d$/);
  await visit.inspect(player, "player-cancelled");
}

export async function downloads(visit, { operator, session, site }) {
  const page = await visit.open(`#inbox&token=${operator}`);
  const held = (scope, name) => scope.getByRole("article").filter({ hasText: name });
  await visit.agent("navigate", { url: `${site}/report.csv` });
  await see(held(page, "report.csv"), "held");
  await visit.inspect(page, "inbox-download");
  const saving = page.waitForEvent("download");
  await press(button(held(page, "report.csv"), "Save a copy to inspect"));
  assert.equal(await readFile(await (await saving).path(), "utf8"), "a,b\n1,2\n");
  await press(button(held(page, "report.csv"), "Release"));
  await see(held(page, "report.csv"), "Released by ada: now at /home/user/Downloads/report.csv");
  await see(page, "Nothing is waiting for you");

  await page.evaluate((id) => (location.hash = `session=${id}`), session);
  await page.getByRole("tab", { name: "Files" }).click();
  const files = page.getByRole("tabpanel", { name: "Files" });
  await see(held(files, "report.csv"), "released");
  await visit.agent("navigate", { url: `${site}/setup.sh` });
  await see(held(files, "setup.sh"), "held");
  await visit.inspect(page, "session-files");
  await press(button(held(files, "setup.sh"), "Reject"));
  await see(held(files, "setup.sh"), "Rejected by ada");
}

/** The session has a held download, and ends while the operator watches. */
export async function keptDownloads(visit, { operator, admin, session, api }) {
  const asAdmin = (method, route, body) =>
    fetch(`${api}/v1/sessions/${session}${route}`, {
      method,
      headers: { Authorization: `Bearer ${admin}` },
      body: JSON.stringify(body),
    });
  const page = await visit.watch(operator);
  await asAdmin("POST", "/extend", { ttl_s: 6 });
  await see(page.locator(".page-title"), /The session ends at .* unless it is extended/);
  await visit.inspect(page, "session-expiring");
  await asAdmin("DELETE", "");

  await page.evaluate(() => (location.hash = "inbox"));
  const kept = page.getByRole("article").filter({ hasText: /kept\.sh.*Kept until/ });
  await see(kept, "Kept until");
  // For a moment the server gives a download both as its session's and as kept.
  await page.route("**/v1/quarantine?*", async (route) => {
    const { items } = await visit.api(operator, "GET", "quarantine");
    await route.fulfill({ json: { items: [...items, ...items], next: null } });
  });
  await page.reload();
  await see(kept, "Kept until");
  assert.equal(await kept.count(), 1);
  await page.unrouteAll({ behavior: "wait" });
  await visit.inspect(page, "inbox-kept");
  const saving = page.waitForEvent("download");
  await press(button(kept, "Save"));
  assert.equal(await readFile(await (await saving).path(), "utf8"), "#!/bin/sh\n");
  await press(button(kept, "Reject"));
  await see(kept, "Rejected by ada");
}
