// The links that a chat gives its user.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { press } from "../press.js";
import { button, see } from "../visit.js";

/** Someone who once opened the link of `scripts/start`, and has closed that tab since. */
export async function releaseWithOneClick(visit, { startLink, link }) {
  const first = await visit.open(startLink);
  await button(first, "Sign out").waitFor();
  assert.doesNotMatch(first.url(), /token|remember/);
  const blank = await visit.openTab(first, "about:blank");
  await first.close();

  const page = await visit.openTab(blank, link);
  await press(button(page, "Release"));
  await see(page, "Released by admin");
}

async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await button(page, "Sign in").click();
}

export async function chatLinks(visit, { links, operator, admin, agent }) {
  const page = await visit.open(links.download);
  await see(page, "A download waits for your decision");
  await visit.inspect(page, "item-sign-in");
  // The model's own token opens no way to decide.
  await signIn(page, agent);
  await see(page, "This page needs another role");
  await button(page, "Sign in").click();
  await signIn(page, operator);
  await see(page, "wanted.csv");
  await see(page, "2 more in the inbox");
  assert.equal(await page.locator("article").count(), 1);
  await visit.inspect(page, "item-download");
  await press(button(page, "Release"));
  await see(page, "Nothing more to do here");
  await page.reload();
  await see(page, "Released by ada");

  await page.goto(links.approval);
  await see(page, "│ echo again");
  await visit.inspect(page, "item-approval");
  await press(button(page, "Deny"));
  await see(page, "Denied by ada");
  await page.reload();
  await see(page, "Denied by ada");
  await visit.inspect(page, "item-decided");

  await page.goto(links.download.replace("download=", "download=9"));
  await see(page, "Nothing waits at this link");
  await page.goto(links.file);
  await press(button(page, "Save"));
  await see(page, "Take the session over");

  const own = await visit.open(`${links.file}&token=${admin}`);
  await see(own, "has not been scanned");
  await visit.inspect(own, "item-file");
  const [saved] = await Promise.all([own.waitForEvent("download"), press(button(own, "Save"))]);
  return { name: saved.suggestedFilename(), text: await readFile(await saved.path(), "utf8") };
}
