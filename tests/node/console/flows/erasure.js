// Flows in which an admin erases a text, or a stretch of the screen.

import assert from "node:assert/strict";

import { currentEvent, exportAs, frameOf, framesOf, inkOf } from "../player.js";
import { press } from "../press.js";
import { button, see, seeColour, until } from "../visit.js";

/** Goes to a frame in the player, and gives its ink, or null if the player says that it is erased. */
async function inkAt(page, at_ms) {
  await page.getByLabel("Position").fill(`${at_ms}`);
  const picture = frameOf(page).and(page.locator(`[data-frame='{"at_ms":${at_ms}}']:visible`));
  await picture.or(page.getByRole("heading", { name: "Erased" })).waitFor();
  return (await picture.count()) ? inkOf(picture) : null;
}

/** Notes every erasure that the page asks for. */
function watchErasures(page) {
  const asked = [];
  page.on("request", (each) => each.url().endsWith("/erase") && asked.push(each.postDataJSON()));
  return asked;
}

export async function eraseText(visit, args) {
  const { admin, session, secret, folder } = args;
  const page = await visit.open(`#replay=${session}&token=${admin}`);
  const dialog = page.getByRole("dialog");
  const asked = watchErasures(page);
  await exportAs(page, "mp4", folder, "before.mp4");

  await button(page, "Erase").click();
  await dialog.getByLabel("Text to erase").fill("never typed");
  await button(dialog, "Find").click();
  await see(dialog, "No event holds that text");
  await visit.inspect(page, "erase-text");
  await button(dialog, "Cancel").click();

  await page.getByRole("button", { name: `Typed “${secret}”` }).click();
  await until("the text shows", async () => (await inkOf(frameOf(page))) > 1000);
  const typedAt = Number(await page.getByLabel("Position").inputValue());
  await button(page, "Show this event's record").click();
  await button(dialog, "Erase a text everywhere").click();
  assert.equal(await page.getByLabel("Text to erase").inputValue(), secret);
  await button(dialog, "Find").click();
  const found = page.getByRole("list", { name: "Events that hold it" });
  await see(found, `Typed “${secret}”`);
  await see(dialog, /This erases the screen from .* to the end/);
  await seeColour(dialog.getByAltText("Last picture to be erased"), [0, 0, 255]);
  const listed = await found.getByRole("listitem").count();
  await visit.inspect(page, "erase-findings");
  await dialog.getByLabel("Reason").fill("Half a reason");
  await page.keyboard.press("Enter");
  await dialog.getByLabel("Reason").fill("A password");
  await press(button(dialog, "Erase for good"));

  await see(currentEvent(page), "An erased event");
  await page.getByText("Verified", { exact: true }).waitFor();
  assert.deepEqual(asked, [{ text: secret, reason: "A password" }]);
  assert.ok(!(await page.content()).includes(secret));
  const frames = await framesOf(visit, args);
  const before = await inkAt(
    page,
    frames.findLast((at) => at < typedAt - 1),
  );
  assert.ok(before === null || before < 200);
  for (const at of frames.filter((each) => each > typedAt)) {
    assert.equal(await inkAt(page, at), null, `the frame at ${at}`);
  }
  await see(page.locator(".stage"), /admin erased the screen from .*: A password/);
  await visit.inspect(page, "player-erased");
  await exportAs(page, "mp4", folder, "after.mp4");
  return listed;
}

export async function eraseScreen(visit, args) {
  const page = await visit.open(`#replay=${args.session}&token=${args.admin}`);
  const dialog = page.getByRole("dialog");
  const looks = page.getByRole("button", { name: "Looked at the screen" });
  const asked = watchErasures(page);
  await looks.first().click();
  await button(page, "Erase").click();
  await button(dialog, "Choose a stretch of screen").click();
  const last = dialog.getByRole("slider", { name: "Last picture" });
  const chosen = Number(await last.inputValue());
  // The typing that follows builds on this picture.
  await press(button(dialog, "Erase for good"));
  await see(dialog, "Nothing was erased yet");
  assert.ok(Number(await last.inputValue()) > chosen);
  await press(button(dialog, "Cancel"));

  await looks.last().click();
  await button(page, "Erase").click();
  await button(dialog, "Choose a stretch of screen").click();
  await seeColour(dialog.getByAltText("First picture to be erased"), [0, 0, 255]);
  await dialog.getByRole("slider", { name: "Last picture" }).press("End");
  await see(dialog, /This erases the screen from .* to the end/);
  await dialog.getByLabel("Reason").fill("A customer's page");
  await visit.inspect(page, "erase-screen");
  await press(button(dialog, "Erase for good"));
  await see(page.locator(".stage"), "A customer's page");
  await looks.first().click();
  await frameOf(page).waitFor();
  await seeColour(frameOf(page), args.colour);

  await button(page, "Erase").click();
  await dialog.getByLabel("Text to erase").fill("Ada Lovelace");
  await button(dialog, "Find").click();
  await dialog.getByRole("slider", { name: "First picture" }).press("Home");
  await last.press("End");
  await press(button(dialog, "Erase for good"));
  await see(page, "An erased event");
  const [first] = await framesOf(visit, args);
  assert.equal(asked.at(-1).from_ms, first);
  assert.equal(await inkAt(page, first), null);
}

export async function eraseCommand(visit, { admin, session }) {
  const page = await visit.open(`#replay=${session}&token=${admin}`);
  await page.getByRole("button", { name: "In a terminal" }).first().click();
  await button(page, "Show this event's record").click();
  await button(page, "Erase only this event").click();
  await press(button(page, "Erase these events"));
  await see(currentEvent(page), "An erased event");
}

export async function eraseFromHeldFile(visit, { admin, session, secret }) {
  const page = await visit.open(`#replay=${session}&token=${admin}`);
  const dialog = page.getByRole("dialog");
  await button(page, "Erase").click();
  await dialog.getByLabel("Text to erase").fill(secret);
  await button(dialog, "Find").click();
  await see(dialog, "The text may also be in: accounts.csv");
  await dialog.getByLabel("Delete these files too").check();
  await visit.inspect(page, "erase-held-file");
  await press(button(dialog, "Erase for good"));
  await see(page, "Erased 0 events");
}
