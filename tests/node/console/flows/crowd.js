// The wall with more sessions than a test could start. The page is the real one, and the list of
// sessions, their pictures and the feed of events are scripted. It returns what it has measured.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { submit } from "../control.js";
import { button, see, until } from "../visit.js";

const SESSIONS = 200;
const HOLDING_DOWNLOADS = 40;
const PAGE_ITEMS = 100;
const ROUNDS = 20;
const EVENTS_PER_ROUND = 25;
const POLL_S = 20;
const ANSWER_MS = 50;
/** A browser opens six connections to a server, and a click must find one of them free. */
const MAX_PICTURES_AT_ONCE = 3;
const MAX_LISTS_AT_ONCE = 2;

const sessionAt = (index) => ({
  id: `s${index}`,
  state: "running",
  isolation: "container",
  controller: { kind: "agent" },
  labels: { name: `Task ${index}`, team: "finance" },
  created_at: new Date(index * 1000).toISOString(),
  page: { url: "https://example.com/", title: "Start" },
  waiting: { approvals: 0, downloads: Number(index >= SESSIONS - HOLDING_DOWNLOADS), help: null },
});

function measure() {
  const figures = (globalThis.figures = { longTasks: [], clicks: [] });
  const collect = (list, keep) => (found) =>
    list.push(
      ...found
        .getEntries()
        .filter(keep)
        .map(({ duration }) => Math.round(duration)),
    );
  new PerformanceObserver(collect(figures.longTasks, () => true)).observe({ type: "longtask" });
  const clicks = new PerformanceObserver(collect(figures.clicks, ({ name }) => name === "click"));
  clicks.observe(/** @type {any} */ ({ type: "event", durationThreshold: 16 }));
}

async function scriptServer(page, sessions) {
  const picture = await page.screenshot({
    type: "jpeg",
    clip: { x: 0, y: 0, width: 640, height: 400 },
  });
  const server = { feed: /** @type {any} */ (null), asked: {}, most: {}, pictured: new Set() };
  const answer = (kind, pattern, respond) => {
    let now = 0;
    server.asked[kind] = server.most[kind] = 0;
    return page.route(pattern, async (route) => {
      server.asked[kind]++;
      server.most[kind] = Math.max(server.most[kind], ++now);
      await sleep(ANSWER_MS);
      now--;
      await route.fulfill(await respond(new URL(route.request().url()), route));
    });
  };
  await answer("info", /\/v1\/info/, async (_url, route) => {
    const info = await (await route.fetch()).json();
    return { json: { ...info, limits: { ...info.limits, list_items: PAGE_ITEMS } } };
  });
  await page.route(/\/v1\/(approvals|quarantine|policies|snapshots|profiles)\?/, (route) =>
    route.fulfill({ json: { items: [], next: null } }),
  );
  await answer("sessions", /\/v1\/sessions\?/, ({ searchParams }) => {
    const all = searchParams.get("state") === "running" ? sessions : [];
    const end = Number(searchParams.get("cursor")) + PAGE_ITEMS;
    return { json: { items: all.slice(end - PAGE_ITEMS, end), next: all[end] ? `${end}` : null } };
  });
  await answer("downloads", /\/downloads\?/, ({ pathname }) => ({
    json: { items: [{ id: pathname, name: "a.bin", state: "held", size: 1 }], next: null },
  }));
  await answer("pictures", /\/thumbnail\?/, ({ pathname }) => {
    server.pictured.add(pathname.split("/").at(-2));
    return { body: picture, contentType: "image/jpeg" };
  });
  await page.routeWebSocket(/\/v1\/events/, (socket) => void (server.feed = socket));
  return server;
}

export async function crowdedWall(visit, { admin }) {
  const sessions = Array.from({ length: SESSIONS }, (_, index) => sessionAt(index));
  const page = await visit.open(`#sessions&token=${admin}`, measure);
  await see(page, "No sessions are running");
  const server = await scriptServer(page, sessions);
  await page.reload();
  const tiles = page.locator(".tile");
  await until("all are shown", async () => server.feed && (await tiles.count()) === SESSIONS);
  await tiles.first().locator("img").waitFor();
  const loading = await page.evaluate(() => globalThis.figures.longTasks.splice(0));
  await page.evaluate(() => {
    const changed = (globalThis.changed = new Set());
    const note = ({ target }) =>
      target.closest(".thumbnail") || changed.add(target.closest(".tile")?.ariaLabel);
    const wall = /** @type {Element} */ (document.querySelector(".wall"));
    new MutationObserver((all) => all.forEach(note)).observe(wall, {
      subtree: true,
      childList: true,
    });
  });

  // Unlike the other times, the thread's own does not grow with the load on the machine.
  const cdp = await page.context().newCDPSession(page);
  await cdp.send("Performance.enable", { timeDomain: "threadTicks" });
  const before = { ...server.asked };
  const started = performance.now();
  const opening = [];
  for (let round = 0; round < ROUNDS; round++) {
    sessions[0].page.title = `Round ${round}`;
    for (let index = 0; index < EVENTS_PER_ROUND; index++) {
      server.feed.send(JSON.stringify({ type: "page.navigated", session: `s${index}`, data: {} }));
    }
    opening.push(await page.evaluate(timeToOpenForm));
    await page.locator("dialog button", { hasText: "Cancel" }).click();
    await page.locator(".tile-page", { hasText: new RegExp(`^Round ${round}$`) }).waitFor();
  }
  const seconds = Math.round((performance.now() - started) / 1000);
  const { longTasks, clicks } = await page.evaluate(() => globalThis.figures);
  const { metrics } = await cdp.send("Performance.getMetrics");
  const threadMs = Object.fromEntries(
    metrics
      .filter(({ name }) => /^(Task|Script|Layout|RecalcStyle)Duration$/.test(name))
      .map(({ name, value }) => [name, Math.round(value * 1000)]),
  );
  const asked = Object.fromEntries(
    Object.entries(server.asked).map(([kind, count]) => [kind, count - before[kind]]),
  );
  const changed = await page.evaluate(() => [...globalThis.changed]);
  const spinners = await page.evaluate(() => document.getAnimations().length);
  const figures = {
    seconds,
    threadMs,
    loading,
    longTasks,
    clicks,
    opening,
    asked,
    most: server.most,
    rebuilt: changed.length,
    spinners,
    pictured: server.pictured.size,
  };
  console.error(JSON.stringify(figures));

  assert.deepEqual(changed, ["Task 0"], "only the tile that has changed is rebuilt");
  assert.ok(server.pictured.size <= 20 && spinners <= 20, "tiles out of view cost nothing");
  assert.ok(server.most.pictures <= MAX_PICTURES_AT_ONCE);
  assert.ok(server.most.downloads <= MAX_LISTS_AT_ONCE);
  assert.ok(asked.downloads <= HOLDING_DOWNLOADS * (seconds / POLL_S + 2), "only polls ask again");
  assert.ok(asked.sessions < ROUNDS * EVENTS_PER_ROUND, "events share their requests");

  await tiles.last().scrollIntoViewIfNeeded();
  await tiles.last().locator("img").waitFor();
  await button(tiles.last(), "End session").click();
  await see(page.getByRole("dialog"), `End Task ${SESSIONS - 1}?`);
  await submit(page, "Cancel");
  await page.getByLabel("Filter sessions").fill("Task 137");
  await until("one is left", async () => (await tiles.count()) === 1);
  await page.unrouteAll({ behavior: "ignoreErrors" });
  return figures;
}

/** From a click on New session, which asks the server first, until its form has been drawn. */
async function timeToOpenForm() {
  const start = performance.now();
  /** @type {HTMLElement} */ (document.querySelector(".page-header .primary")).click();
  while (!document.querySelector("dialog")) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return Math.round(performance.now() - start);
}
