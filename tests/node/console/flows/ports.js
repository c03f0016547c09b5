// A flow about a session's ports.

import assert from "node:assert/strict";

import { submit } from "../control.js";
import { press } from "../press.js";
import { button, see } from "../visit.js";

async function portsTab(visit, token) {
  const page = await visit.watch(token);
  await page.getByRole("tab", { name: "Ports" }).click();
  return page;
}

export async function ports(visit, { admin, operator, colleague, viewer, session, port }) {
  const watcher = await visit.watch(viewer);
  assert.equal(await watcher.getByRole("tab", { name: "Ports" }).count(), 0);
  const [page, other] = [await portsTab(visit, operator), await portsTab(visit, colleague)];
  const [mine, theirs] = [page, other].map((tab) =>
    tab.getByRole("article", { name: `Port ${port}` }),
  );
  await see(page, "No port is open");
  assert.equal(await button(page, "Editor").count(), 0, "only the workbench has one");

  await button(page, "Open a port").click();
  await page.getByRole("dialog").getByLabel("Port").fill(`${port}`);
  await page.getByLabel("Expires after").selectOption("15 minutes");
  await visit.inspect(page, "port-new");
  await submit(page, "Open port");
  await button(mine, "Copy link").click();
  await see(page, "Copied");
  const link = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(await mine.getByRole("link", { name: "Open" }).getAttribute("href"), link);
  assert.equal(await (await fetch(`${link}hello.txt`)).text(), "hello");
  const [opened] = (await visit.api(admin, "GET", `sessions/${session}/ports`)).items;
  assert.equal(
    Math.round((Date.parse(opened.expires_at) - Date.parse(opened.created_at)) / 1000),
    900,
  );

  await see(theirs, "Opened by ada");
  assert.equal(await theirs.getByRole("link").count(), 0);
  await visit.agent("ports", { port: 5432, protocol: "tcp", ttl_s: 600 });
  await see(page.getByRole("article", { name: "Port 5432" }), "TCP forward");
  await visit.inspect(page, "ports");
  await visit.agent("ports", { port: 9000, ttl_s: 1 });

  await press(button(theirs, "Revoke"));
  await submit(other, "Revoke");
  await mine.waitFor({ state: "detached" });
  assert.equal((await fetch(`${link}hello.txt`)).ok, false);
  await page.getByRole("tab", { name: "Activity" }).click();
  await see(page.getByRole("log"), `grace revoked a link to port ${port}`);
  await see(page.getByRole("log"), "A link to port 9000 expired");
  await other.getByRole("article", { name: "Port 9000" }).waitFor({ state: "detached" });

  const player = await visit.open(`#replay=${session}&token=${admin}`);
  await see(player.getByRole("group", { name: "Events" }), `Port ${port} received a GET request`);
  await visit.inspect(player, "player-ports");
}

export async function portsInAPolicy(visit, { admin }) {
  const page = await visit.open(`#policy=preview&token=${admin}`);
  const choice = page.getByLabel("Opening a port");
  assert.equal(await choice.inputValue(), "deny");
  await choice.selectOption("Ask");
  await choice.scrollIntoViewIfNeeded();
  await visit.inspect(page, "policy-ports");
  await button(page, "Save").click();
  await see(page, /Saved/);
}
