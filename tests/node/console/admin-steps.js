// What the flows of the admin's pages share.

import { press } from "./press.js";
import { button } from "./visit.js";

export const entry = (page, name) => page.getByRole("article", { name, exact: true });
export const rule = (page, number) =>
  page.getByRole("group", { name: `Rule ${number}`, exact: true });
/** A field by the start of its label, which for a select goes on with its options. */
export const input = (scope, label) => scope.getByLabel(new RegExp(`^${label}`));

/** Follows a link of the admin's own bar, and waits for its page. */
export async function goTo(page, name, heading = name) {
  await page.getByRole("navigation", { name: "Admin" }).getByRole("link", { name }).click();
  await page.getByRole("heading", { name: heading, exact: true, level: 1 }).waitFor();
}

/** Presses a button of the open dialog, and waits for that dialog to go. */
export async function submit(page, name) {
  const dialog = await page.getByRole("dialog").elementHandle();
  await press(button(page.getByRole("dialog"), name));
  await dialog.waitForElementState("hidden");
}

/** Waits until the editor has checked what it holds, and says this of it. */
export const editorSays = (page, text) =>
  page.locator(".editor-header").getByText(text, { exact: true }).waitFor();
