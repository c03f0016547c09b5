// Flows in which a person decides: approvals and held downloads.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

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

export async function approvals(visit, { operator, session, site, other, colour }) {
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
  await see(page, "Nothing is waiting for you");

  const second = pay(9999);
  await card.getByLabel("Note").fill("Too much");
  await press(button(card, "Deny"));
  assert.notEqual((await second).stdout, "paid");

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
  page.on("request", (each) => /approvals\/[^/]+$/.test(each.url()) && decisions.push(each));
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
  await see(page, "Nothing is waiting for you");

  await page.evaluate((id) => (location.hash = `session=${id}`), session);
  await page.getByRole("tab", { name: "Files" }).click();
  const files = page.getByRole("tabpanel", { name: "Files" });
  await see(held(files, "report.csv"), "released");
  await visit.agent("navigate", { url: `${site}/setup.sh` });
  await see(held(files, "setup.sh"), "held");
  await visit.inspect(page, "session-files");
  await press(button(held(files, "setup.sh"), "Reject"));
  await see(held(files, "setup.sh"), "rejected");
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
  const kept = page.getByRole("article").filter({ hasText: "kept.sh" });
  await see(kept, "Kept until");
  await visit.inspect(page, "inbox-kept");
  const saving = page.waitForEvent("download");
  await press(button(kept, "Save"));
  assert.equal(await readFile(await (await saving).path(), "utf8"), "#!/bin/sh\n");
  await press(button(kept, "Reject"));
  await kept.waitFor({ state: "detached" });
}
