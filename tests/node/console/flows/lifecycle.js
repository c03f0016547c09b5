// Flows about a session's life: pausing, copying, and what it leaves behind.

import assert from "node:assert/strict";

import { doubleTap, holdAnswer, loseAnswer, sessionOf, submit } from "../control.js";
import { press } from "../press.js";
import { button, liveCanvas, see, seeColour, until } from "../visit.js";

export async function pauseExtendReset(visit, { admin, viewer, session, colour }) {
  const record = () => visit.api(admin, "GET", `sessions/${session}`);
  const [page, watcher] = [await visit.watch(admin), await visit.watch(viewer)];
  assert.equal(await button(watcher, "Pause").count(), 0);
  assert.equal(await button(page, "Fork").count(), 0, "a container cannot fork");

  assert.equal(await doubleTap(button(page, "Pause"), "Resume"), false);
  await see(watcher.getByRole("group", { name: "Live view" }), "Paused");
  await see(page.getByRole("log"), "admin paused the session");
  assert.equal((await record()).state, "paused");
  await seeColour(liveCanvas(page), colour);
  await visit.inspect(page, "session-paused");
  await watcher.getByRole("link", { name: "Sessions" }).click();
  await see(watcher.getByRole("article"), "Paused");
  await seeColour(watcher.locator(".tile img"), colour);
  await visit.inspect(watcher, "wall-paused");
  await press(button(page, "Resume"));
  await see(watcher.getByRole("article"), "Agent in control");

  const before = Date.parse((await record()).expires_at);
  await button(page, "Extend").click();
  await page.getByLabel("Add").selectOption("4 hours");
  await page.getByLabel("Idle minutes").fill("90");
  await visit.inspect(page, "extend");
  await submit(page, "Extend");
  await see(page.getByRole("log"), "admin extended the session");
  const extended = await record();
  assert.equal(Math.round((Date.parse(extended.expires_at) - before) / 60_000), 240);
  assert.equal(extended.idle_timeout_s, 5400);
  await see(page.getByRole("timer"), /^4:\d\d:\d\d left$/);

  await button(page, "Reset").click();
  await submit(page, "Reset");
  await see(page.getByRole("log"), "admin reset the desktop");
  await seeColour(liveCanvas(page), [255, 255, 255]);
}

export async function profiles(visit, { admin, site, colour }) {
  const page = await visit.open(`#saved&token=${admin}`);
  await see(page.getByRole("region", { name: "Browser profiles" }), "None yet");
  await page.getByRole("link", { name: "Sessions" }).click();
  await button(page, "New session").click();
  await page.getByLabel("Start page").fill(site);
  await page.getByLabel("Size").selectOption("small");
  await page.getByLabel("Time zone").fill("Mars/Olympus");
  await page.getByLabel("Locale").fill("sv");
  await page.getByLabel("Browser profile").fill("CRM");
  await button(page, "Start session").click();
  await see(page.getByRole("dialog"), 'Time zone "Mars/Olympus" is unknown');
  await page.getByLabel("Time zone").fill("Europe/Stockholm");
  await visit.inspect(page, "new-session-profile");
  await submit(page, "Start session");
  await seeColour(liveCanvas(page), colour);
  await see(page, "Europe/Stockholm, sv-SE");
  const writer = sessionOf(page);
  await button(page, "End session").click();
  await see(page.getByRole("dialog"), "saved in the profile crm");
  await submit(page, "End session");
  await see(page.getByRole("log"), "Saved the profile crm");

  await page.getByRole("link", { name: "Saved" }).click();
  const row = page.getByRole("article", { name: "crm" });
  await button(row, "New session").click();
  await page.getByLabel("Do not save changes").check();
  await submit(page, "Start session");
  await see(page, "profile: crm (read-only)");
  const reader = sessionOf(page);
  await page.getByRole("link", { name: "Saved" }).click();
  await see(row, "In use by 1 session");
  await button(row, "Delete").click();
  await button(page.getByRole("dialog"), "Delete").click();
  await see(page.getByRole("dialog"), `Session ${reader} is using`);
  await visit.api(admin, "DELETE", `sessions/${reader}`);
  await submit(page, "Delete");
  await row.waitFor({ state: "detached" });
  return writer;
}

export async function snapshotAndFork(visit, { admin, session, colour }) {
  const page = await visit.watch(admin);
  page.setDefaultTimeout(180_000);
  const dialog = page.getByRole("dialog");
  const get = (route) => visit.api(admin, "GET", route);
  const cancel = async (tool, action, route) => {
    const { made, release } = await holdAnswer(page, route);
    await button(page, tool).click();
    await button(dialog, action).click();
    await dialog.getByRole("progressbar").waitFor();
    const answer = await made;
    await submit(page, "Cancel");
    release();
    await page.unrouteAll({ behavior: "wait" });
    return answer;
  };

  assert.ok((await cancel("Snapshot", "Take snapshot", /\/snapshot$/)).id);
  await until("the snapshot is gone", async () => (await get("snapshots")).items.length === 0);
  const [unwanted] = (await cancel("Fork", "Fork", /\/fork$/)).items;
  await until("it ends", async () => (await get(`sessions/${unwanted.id}`)).state === "ended");
  assert.equal(sessionOf(page), session);

  await loseAnswer(page, /\/snapshot$/);
  await button(page, "Snapshot").click();
  await page.getByLabel("Name", { exact: true }).fill("<b>Half done</b>");
  await visit.inspect(page, "snapshot");
  await button(dialog, "Take snapshot").click();
  await see(dialog, "The server cannot be reached");
  await submit(page, "Take snapshot");
  assert.equal((await get("snapshots")).items.length, 1);
  await see(page.getByRole("log"), "admin took a snapshot");
  await button(page, "Fork").click();
  await visit.inspect(page, "fork");
  await submit(page, "Fork");
  await see(page, `From ${session}`);
  const child = sessionOf(page);
  await seeColour(liveCanvas(page), colour);
  await press(button(page, "Pause"));
  await press(button(page, "Move to disk"));
  await see(page, "Paused on disk");
  assert.equal((await get(`sessions/${child}`)).on_disk, true);
  await visit.inspect(page, "session-child");
  await press(button(page, "Resume"));
  await see(page, "Agent in control");
  await seeColour(liveCanvas(page), colour);
  await visit.api(admin, "DELETE", `sessions/${child}`);

  await page.evaluate((id) => (location.hash = `replay=${id}`), child);
  await see(page.getByRole("group", { name: "Events" }), `As a copy of ${session}`);
  await visit.inspect(page, "player-child");
  await page.getByRole("link", { name: `From ${session}` }).click();
  await see(page.getByRole("group", { name: "Events" }), "admin forked it into 1 session");
  await seeColour(page.locator(".stage img"), colour);

  await page.getByRole("link", { name: "Saved" }).click();
  const row = page.getByRole("article", { name: "<b>Half done</b>" });
  await row.waitFor();
  await visit.inspect(page, "saved");
  await button(row, "New session").click();
  await visit.inspect(page, "new-session-snapshot");
  await submit(page, "Start session");
  await seeColour(liveCanvas(page), colour);
  await visit.api(admin, "DELETE", `sessions/${sessionOf(page)}`);
  await page.getByRole("link", { name: "Saved" }).click();
  await button(row, "Delete").click();
  await submit(page, "Delete");
  await row.waitFor({ state: "detached" });
}

/** One server stands in for a fleet: its lists are given the field that a fleet adds. */
export async function missingNodes(visit, { auditor }) {
  const page = await visit.open(`#token=${auditor}`);
  await page.route(/\/v1\/replays\?/, async (route) => {
    const list = await (await route.fetch()).json();
    await route.fulfill({ json: { ...list, missing_nodes: ["b", "c"] } });
  });
  await button(page, "Search").click();
  const notice = page.getByText("No answer from 2 nodes of the fleet (b, c)");
  await notice.waitFor();
  await visit.inspect(page, "missing-nodes");
  await page.unrouteAll({ behavior: "wait" });
  await button(page, "Search").click();
  await until("the notice goes", async () => (await notice.count()) === 0);
}
