// The console behind a fleet's front door: the wall shows every node's session, and a person takes
// each over. The sessions show a green page.
import assert from "node:assert/strict";

import { press } from "./console/press.js";
import { button, liveCanvas, seeColour, until, Visit } from "./console/visit.js";

const GREEN = [0, 128, 0];
const [url, token, ...sessions] = process.argv.slice(2);
const visit = await Visit.start({ url, api: url });
try {
  const page = await visit.open(`#token=${token}`);
  const tiles = page.getByRole("article");
  await until("each session has a tile", async () => (await tiles.count()) === sessions.length);
  for (const tile of await tiles.all()) await seeColour(tile.locator("img"), GREEN);
  await visit.inspect(page, "fleet-wall");

  for (const session of sessions) {
    const view = await visit.open(`#session=${session}&token=${token}`);
    await seeColour(liveCanvas(view), GREEN);
    await press(button(view, "Take over"));
    const handBack = button(view, "Hand back").first();
    await handBack.waitFor();
    const { controller } = await visit.api(token, "GET", `sessions/${session}`);
    assert.equal(controller.kind, "human");
    await press(handBack);
    await button(view, "Take over").waitFor();
  }
  visit.assertClean();
} catch (error) {
  await visit.explainFailure();
  throw error;
} finally {
  await visit.end();
}
