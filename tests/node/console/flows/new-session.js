// Flows about the form that starts a session.

import assert from "node:assert/strict";

import { holdAnswer, loseAnswer, sessionOf, submit } from "../control.js";
import { button, liveCanvas, see, until } from "../visit.js";

const CREATE = /\/v1\/sessions$/;

export async function oneOrNone(visit, { admin }) {
  const page = await visit.open(`#sessions&token=${admin}`);
  const dialog = page.getByRole("dialog");
  const statesOf = async (name) => {
    const { items } = await visit.api(admin, "GET", "sessions");
    return items.filter(({ labels }) => labels.name === name).map(({ state }) => state);
  };
  const ends = (name) => until(`${name} ends`, async () => `${await statesOf(name)}` === "ended");
  const start = async (name) => {
    await button(page, "New session").click();
    await page.getByLabel("Name", { exact: true }).fill(name);
    await button(dialog, "Start session").click();
  };

  const { made, release } = await holdAnswer(page, CREATE);
  await start("escaped");
  await see(dialog, "Starting the desktop…");
  await made;
  await visit.inspect(page, "new-session-starting");
  await page.keyboard.press("Escape");
  await dialog.waitFor({ state: "detached" });
  await see(page, "Cancelled");
  release();
  await ends("escaped");
  assert.equal(sessionOf(page), null);
  await page.unrouteAll();

  await loseAnswer(page, CREATE);
  await start("given up");
  await see(dialog, "The server cannot be reached");
  await submit(page, "Cancel");
  await ends("given up");

  await loseAnswer(page, CREATE);
  await start("repeated");
  await see(dialog, "The server cannot be reached");
  await submit(page, "Start session");
  await liveCanvas(page).waitFor();
  assert.deepEqual(await statesOf("repeated"), ["running"]);
  await button(page, "End session").click();
  await dialog.locator("form").evaluate((form) => form.requestSubmit());
  assert.equal(await dialog.getByRole("progressbar").count(), 0, "only a press destroys");
  await submit(page, "End session");
  await ends("repeated");
}

export async function grantedPolicies(visit, { admin, granted }) {
  const offered = async (page) => {
    await button(page, "New session").first().click();
    await page.getByLabel("Policy").waitFor();
    return page.getByLabel("Policy").locator("option").allInnerTexts();
  };
  const owner = await visit.open(`#sessions&token=${admin}`);
  const all = await offered(owner);
  assert.ok(all[0] === "web" && all.includes("billing") && all.includes("support"), `${all}`);
  await owner.setViewportSize({ width: 360, height: 640 });
  const size = owner.getByLabel("Size");
  const { width } = await size.boundingBox();
  assert.ok(width >= (await size.evaluate(naturalWidth)), "Size is not cut off");

  const page = await visit.open(`#sessions&token=${granted}`);
  const startAndEnd = async () => {
    await submit(page, "Start session");
    await liveCanvas(page).waitFor();
    const { policy } = await visit.api(admin, "DELETE", `sessions/${sessionOf(page)}`);
    await page.getByRole("link", { name: "Sessions" }).click();
    return policy;
  };
  assert.deepEqual(await offered(page), ["billing", "support"]);
  await page.getByLabel("Policy").selectOption("support");
  await page.getByLabel("Browser profile").fill("Ada");
  assert.equal(await startAndEnd(), "support");

  await offered(page);
  await page.getByLabel("Browser profile").fill("Ada");
  assert.equal(await startAndEnd(), "support", "a profile keeps the policy it was saved under");
  await visit.api(admin, "DELETE", "profiles/ada");
}

function naturalWidth(element) {
  const copy = document.body.appendChild(element.cloneNode(true));
  copy.style.position = "absolute";
  const { width } = copy.getBoundingClientRect();
  copy.remove();
  return width;
}
