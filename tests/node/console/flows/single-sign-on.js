// Flows about people who sign in through a real provider.

import assert from "node:assert/strict";

import { press } from "../press.js";
import { button, liveCanvas, see, until } from "../visit.js";

async function signInAs(page, account) {
  await button(page, "Sign in with Corp").click();
  await page.getByLabel("Account").fill(account);
  await button(page, "Continue").click();
}

/** One sign-in supervises a session and then reads its replay, in every tab. */
export async function singleSignOn(visit, { admin, session }) {
  const page = await visit.open(`#session=${session}`);
  const other = await visit.openTab(page, "#replays");
  await button(other, "Sign in with Corp").waitFor();
  await page.bringToFront();
  await visit.inspect(page, "sign-in-provider");

  await signInAs(page, "nobody");
  await see(page, "The provider did not sign you in: there is no such account");
  await signInAs(page, "stranger");
  await see(page, "A Stranger (stranger@corp.test) is in no group");
  const callback = page.waitForRequest(/[?&]code=/);
  await signInAs(page, "lead");
  await liveCanvas(page).waitFor();
  assert.equal(new URL(page.url()).search, "");
  await other.getByRole("heading", { name: "Replays", exact: true }).waitFor();

  const thief = await visit.open((await callback).url());
  await see(thief, "That sign-in was not started in this tab");
  await thief.close();

  await other.getByLabel("Project").selectOption("lab");
  await see(other, /This page needs another role/);
  await other.evaluate((id) => (location.hash = `session=${id}`), session);
  await see(other, "You are in the project lab; choose another");
  await other.getByLabel("Project").selectOption("default");
  await liveCanvas(other).waitFor();
  await page.bringToFront();
  await press(button(page, "Take over"));
  await button(page, "Hand back").waitFor();
  await visit.inspect(page, "signed-in-person");
  await button(page, "Sign out").click();
  await see(page, "You are in control of Invoices");
  await visit.inspect(page, "sign-out");
  await button(page.getByRole("dialog"), "Sign out").click();
  await see(other, "You signed out in another tab");
  await until("every sign-in is revoked", async () => {
    const { items } = await visit.api(admin, "GET", "tokens");
    return !items.some((token) => token.person);
  });

  // The provider still remembers the last person, and is made to ask.
  await signInAs(page, "owner");
  await see(page, "The Owner");
}

export async function signInByAnotherName(visit, { url }) {
  const page = await visit.open(`${url.replace("127.0.0.1", "localhost")}/console/#replays`);
  await signInAs(page, "lead");
  await page.getByRole("heading", { name: "Replays", exact: true }).waitFor();
  assert.equal(page.url(), `${url}/console/#replays`);
}

/** The server's sign-ins last a few seconds. */
export async function signInExpires(visit) {
  const page = await visit.open("#replays");
  const other = await visit.openTab(page, "#inbox");
  await page.bringToFront();
  await signInAs(page, "lead");
  for (const tab of [page, other]) await see(tab, "Your sign-in ends at");
  for (const tab of [page, other]) await see(tab, "Your sign-in no longer works: it has expired");
}

export async function providerIsDown(visit, { operator }) {
  const page = await visit.open("#");
  await button(page, "Sign in with Corp").click();
  await see(page, "The sign-in provider does not answer");
  await page.getByLabel("Or with a token").fill(operator);
  await page.keyboard.press("Enter");
  await button(page, "Sign out").waitFor();
}
