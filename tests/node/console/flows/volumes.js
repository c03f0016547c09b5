// Flows about volumes.

import assert from "node:assert/strict";

import { sessionOf, submit } from "../control.js";
import { button, liveCanvas, see } from "../visit.js";

export async function volumes(visit, { admin }) {
  const page = await visit.open(`#saved&token=${admin}`);
  const dialog = page.getByRole("dialog");
  const row = page.getByRole("article", { name: "work" });
  const goToSaved = () => page.getByRole("link", { name: "Saved" }).click();
  const run = (id, command) => visit.api(admin, "POST", `sessions/${id}/exec`, { command });
  await see(page.getByRole("region", { name: "Volumes" }), "None yet");

  await button(page, "New volume").click();
  await dialog.getByLabel("Name").fill("Work");
  await dialog.getByLabel("Quota").fill("5000");
  await button(dialog, "Create volume").click();
  await see(dialog, "The quota must be more than 0, and at most");
  await dialog.getByLabel("Quota").fill("0.5");
  await visit.inspect(page, "volume-new");
  await submit(page, "Create volume");
  await see(row, "Never saved · 0 B of 500 MB");
  await button(row, "Quota").click();
  await dialog.getByLabel("Quota").fill("0.002");
  await submit(page, "Save");
  await see(row, "of 2.0 MB");

  await button(row, "New session").click();
  await dialog.getByLabel("Name", { exact: true }).fill("Writer");
  await dialog.getByLabel("Policy").selectOption("offline");
  assert.equal(await dialog.getByLabel("When idle").isVisible(), false, "a container cannot sleep");
  await visit.inspect(page, "new-session-volume");
  await submit(page, "Start session");
  await liveCanvas(page).waitFor();
  await see(page, "volume: work at /data/work");
  const writer = sessionOf(page);
  await run(writer, "echo good >/data/work/note");
  await button(page, "Save volumes").click();
  await see(page.getByRole("log"), "Saved the volume work");

  await page.getByRole("link", { name: "Sessions" }).click();
  await button(page, "New session").click();
  await button(dialog, "Add a volume").click();
  await see(dialog, "Another session writes it");
  await dialog.getByLabel("Folder").fill("/home/user/shared");
  await submit(page, "Start session");
  await see(page, "volume: work (read-only) at /home/user/shared");
  await see(page, "policy: offline");
  const reader = sessionOf(page);
  assert.equal((await run(reader, "cat shared/note")).stdout, "good\n");
  assert.equal(await button(page, "Save volumes").count(), 0);

  await goToSaved();
  await see(row, "Read by 1 session");
  await visit.inspect(page, "saved-volumes");
  await row.getByRole("link", { name: "Written by Writer" }).click();
  await run(writer, "head -c 5M /dev/urandom >/data/work/large");
  await button(page, "End session").click();
  await see(dialog, "The files in /data/work are saved in the volume work");
  await submit(page, "End session");
  await see(page.locator(".page-title"), "work was not saved: it is over its quota of 2.0 MB");
  await visit.inspect(page, "session-volume-unsaved");
  await goToSaved();
  await see(row, "It holds the last good save");
  await visit.inspect(page, "saved-volume-failed");

  await visit.api(admin, "DELETE", `sessions/${reader}`);
  await button(row, "Delete").click();
  await submit(page, "Delete");
  await row.waitFor({ state: "detached" });
}

export async function volumeGrant(visit, { admin }) {
  const page = await visit.open(`#tokens&token=${admin}`);
  await button(page, "New token").click();
  await page.getByRole("dialog").getByLabel("Name", { exact: true }).fill("builder");
  await page.getByLabel("Agent:").check();
  await page.getByLabel("Volumes that it may use").fill("build-*, cache");
  await visit.inspect(page, "token-volumes");
  await button(page, "Create token").click();
  const token = await page.getByLabel("Token", { exact: true }).inputValue();
  await submit(page, "Done");
  await see(page.getByRole("article", { name: "builder" }), "volumes: build-*, cache");
  return token;
}
