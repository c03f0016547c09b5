// A flow in which connections fail, and the page has to say why.

import { once } from "node:events";

import WebSocket from "ws";

import { takeOver } from "../control.js";
import { button, liveCanvas, see } from "../visit.js";

export async function connectionTrouble(visit, { admin, operator, viewer, session, api }) {
  const { limits } = await visit.api(admin, "GET", "info");
  const sockets = [];
  while (sockets.length < limits.viewers) {
    const address = `${api.replace("http", "ws")}/v1/sessions/${session}/vnc`;
    sockets.push(new WebSocket(address, { headers: { Authorization: `Bearer ${admin}` } }));
    await once(sockets[sockets.length - 1], "message");
  }
  const late = await visit.open(`#session=${session}&token=${viewer}`);
  await see(
    late.locator(".stage"),
    new RegExp(`^The session already has ${limits.viewers} viewers`),
  );
  await visit.inspect(late, "session-full");
  for (const socket of sockets) socket.close();
  await liveCanvas(late).waitFor();
  await late.close();

  // First the terminal's own code cannot be fetched, and later only its ticket.
  const page = await visit.watch(operator);
  const terminal = page.getByRole("region", { name: "Terminal" });
  await takeOver(page);
  for (const unreachable of [/xterm\.js/, /\/v1\/tickets/]) {
    await page.route(unreachable, (route) => route.abort());
    await button(page, "Open terminal").click();
    await see(terminal, "Not connected. The server cannot be reached");
    await visit.inspect(page, "terminal-unreachable");
    await page.unrouteAll();
    await button(page, "Open terminal").click();
    await see(terminal, /^Connected$/);
    await button(page, "Close terminal").click();
  }
  await page.close();

  const guest = await visit.api(admin, "POST", "tokens", { role: "viewer" });
  const embedded = await visit.open(`embed.html#session=${session}&token=${guest.token}`);
  await embedded.route(/\/v1\//, (route) => route.abort());
  await embedded.reload();
  await see(embedded, "The server cannot be reached");
  await embedded.unrouteAll();
  await liveCanvas(embedded).waitFor();
  await visit.api(admin, "DELETE", `tokens/${guest.id}`);
  await see(embedded, "This link has expired");

  const brief = await visit.api(operator, "POST", `sessions/${session}/share`, { ttl_s: 1 });
  await see(
    await visit.open(`embed.html#${brief.view_url.split("#")[1]}`),
    "This link has expired",
  );
}
