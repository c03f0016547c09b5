// What the flows of the player share.

export const frameOf = (page) => page.getByAltText("The recorded screen");
export const currentEvent = (page) => page.locator(".line[aria-current]");

/** How many dark pixels an image has where the mock site's field has its first line. */
export function inkOf(picture) {
  return picture.evaluate((source) => {
    const [left, top, width, height] = [20, 100, 600, 60];
    const context = /** @type {any} */ (new OffscreenCanvas(width, height).getContext("2d"));
    context.drawImage(source, -left, -top);
    const { data } = context.getImageData(0, 0, width, height);
    let ink = 0;
    for (let at = 0; at < data.length; at += 4) ink += Number(data[at] < 100 && data[at + 3] > 0);
    return ink;
  });
}

/** Presses a button, and gives the download that follows. */
export async function download(page, target) {
  const [saved] = await Promise.all([page.waitForEvent("download"), target.click()]);
  return saved;
}

/** Exports the player's replay into `folder`, by default under the name that the console gives. */
export async function exportAs(page, format, folder, name = "") {
  await page.getByRole("button", { name: "Export", exact: true }).click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Format").selectOption(format);
  const saved = await download(page, dialog.getByRole("button", { name: "Export", exact: true }));
  const path = `${folder}/${name || saved.suggestedFilename()}`;
  await saved.saveAs(path);
  await dialog.waitFor({ state: "detached" });
  return path;
}

/** The times of all of a replay's frames. */
export async function framesOf(visit, { admin, session }) {
  const frames = [];
  for (let cursor = ""; cursor !== null;) {
    const query = cursor && `?cursor=${cursor}`;
    const { items, next } = await visit.api(admin, "GET", `replays/${session}/frames${query}`);
    frames.push(...items);
    cursor = next;
  }
  return frames;
}
