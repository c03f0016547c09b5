// Flows about getting in: tokens, share links, the embedded view and a reverse proxy.

import assert from "node:assert/strict";

import { press } from "../press.js";
import { button, liveCanvas, see, seeColour } from "../visit.js";

async function submitToken(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

export async function signIn(visit, { admin, operator, auditor }) {
  const page = await visit.open("../");
  await see(page, "Sign in to Deskbox");
  await visit.inspect(page, "sign-in");
  await submitToken(page, "not-a-token");
  await page.getByRole("alert").filter({ hasText: /token/i }).waitFor();

  await page.getByLabel("Stay signed in").check();
  await submitToken(page, ` ${operator} `);
  await see(page, "No sessions are running");
  await button(page, "New session").first().waitFor();
  await visit.inspect(page, "wall-empty");
  await page.evaluate(() => sessionStorage.clear());
  await page.reload();
  await page.getByRole("link", { name: "Inbox" }).click();
  await see(page, "Nothing is waiting for you");

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await button(page, "Switch theme").click();
  await page.reload();
  await see(page, "Nothing is waiting for you");
  assert.notEqual(await background(), light);

  const { id } = await visit.api(operator, "GET", "whoami");
  await visit.api(admin, "DELETE", `tokens/${id}`);
  await see(page, "no longer works");

  await page.goto(`${page.url().split("#")[0]}#token=${auditor}`);
  await page.getByRole("heading", { name: "Replays", exact: true }).waitFor();
  assert.ok(!page.url().includes(auditor));
  await page.evaluate(() => (location.hash = "inbox"));
  await see(page, "This page needs another role");
  const other = await visit.openTab(page, `#token=${admin}`);
  await button(other, "Sign out").waitFor();
  // A tab that has left the console hears nothing, and still has its token when it comes back.
  const away = await visit.openTab(page, `#token=${admin}`);
  await button(away, "Sign out").waitFor();
  await away.goto(new URL("../healthz", away.url()).href);
  await button(page, "Sign out").click();
  await see(page, "Sign in to Deskbox");
  await see(other, "You signed out in another tab");
  await away.goto(page.url());
  await see(away, "Sign in to Deskbox");
  await page.reload();
  await see(page, "Sign in to Deskbox");
}

export async function share(visit, { operator, session, colour, listed, unlisted }) {
  const owner = await visit.watch(operator);
  await button(owner, "Share").click();
  await button(owner, "Create link").click();
  const frameAddress = await owner.getByLabel("Address for an iframe").inputValue();
  await visit.inspect(owner, "share");
  await button(owner, "Copy link").click();
  await see(owner, "Copied");
  const link = await owner.evaluate(() => navigator.clipboard.readText());
  await owner.goto(link);
  await owner.reload();
  await button(owner, "Take over").waitFor();
  await owner.close();

  const guest = await visit.open(link);
  await seeColour(liveCanvas(guest), colour);
  assert.ok(!guest.url().includes("token"));
  assert.equal(await button(guest, "Take over").count(), 0);
  await see(guest, "guest of ada");
  await button(guest, "Sign in to take over").click();
  await submitToken(guest, operator);
  await button(guest, "Take over").waitFor();
  await guest.close();

  const frameIn = async (origin) => {
    const page = await visit.open(origin);
    const refusal = page.waitForEvent("console", (message) =>
      /frame-ancestors/.test(message.text()),
    );
    refusal.catch(() => {});
    await page.locator("iframe").evaluate((frame, src) => (frame.src = src), frameAddress);
    return { page, refusal, frame: page.frameLocator("iframe") };
  };
  const embedding = await frameIn(listed);
  await seeColour(liveCanvas(embedding.frame), colour);
  assert.equal(await embedding.frame.getByRole("button").count(), 0);
  await embedding.page.close();
  await (
    await frameIn(unlisted)
  ).refusal;

  const brief = await visit.api(operator, "POST", `sessions/${session}/share`, { ttl_s: 2 });
  const late = await visit.open(brief.view_url);
  await see(late, "This link no longer works: it has expired");
  assert.equal(await late.getByText("admin.token").count(), 0);
}

export async function behindProxy(visit, { operator, site, colour, cut }) {
  const page = await visit.open("../");
  await submitToken(page, operator);
  await seeColour(page.locator(".thumbnail img"), colour);
  await page.getByRole("article").getByRole("link").click();
  await seeColour(liveCanvas(page), colour);
  await visit.agent("key", { keys: "shift" });
  await see(page, "Pressed shift");

  await fetch(`${cut}?on=1`);
  await see(page, "Connection lost");
  await see(page.locator(".stage"), "Reconnecting");
  await visit.agent("navigate", { url: `${site}/blue` });
  await fetch(cut);
  await seeColour(liveCanvas(page), [0, 0, 255]);
  await see(page, `Went to ${site}/blue`);
  await page.getByText("Connection lost").waitFor({ state: "hidden" });
  assert.equal(await page.getByText(/^Pressed shift/).textContent(), "Pressed shift");

  await press(button(page, "Take over"));
  await button(page, "Open terminal").click();
  await see(page.getByRole("region", { name: "Terminal" }), "Connected");
}
