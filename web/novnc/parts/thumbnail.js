// A small picture of a session that refreshes while it is on screen. Unlike the live view it takes
// none of the session's viewer places.

import { path } from "../lib/api.js";
import { h, showBlob, slot } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { isTakenOver } from "../lib/roles.js";
import { coalesce, every, limiter } from "../lib/timing.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */

const REFRESH_MS = 1500;
const MAX_EDGE = 640;
const TIMEOUT_MS = 10_000;
const inTurn = limiter(3);

/** @typedef {"picture" | "private" | "waiting" | "failed"} Showing */

/**
 * @param {Api} api
 * @param {Session} session
 * @param {AbortSignal} signal
 */
export function thumbnail(api, session, signal) {
  const image = h("img", { alt: "" });
  const element = h("div", { class: "thumbnail" });
  const show = slot(element, (/** @type {Showing} */ showing) => {
    if (showing === "picture") return [image];
    if (showing === "private") return [icon("lock"), "Private takeover"];
    if (showing === "failed") return [icon("monitor"), "No picture"];
    return [h("span", { class: "spinner" })];
  });
  const isPrivate = () => isTakenOver(session) && session.controller.private;
  let onScreen = false;

  const isWanted = () =>
    onScreen && !document.hidden && !signal.aborted && !isPrivate() && session.state !== "starting";

  async function load() {
    // It may have left the screen while it waited for its turn.
    if (!isWanted()) return;
    try {
      const blob = await api.blob(path`sessions/${session.id}/thumbnail`, {
        query: { max_edge: MAX_EDGE },
        signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
      });
      await showBlob(image, blob);
      if (!isPrivate()) show("picture");
    } catch {
      if (!isPrivate()) show("failed");
    }
  }

  const refresh = coalesce(async () => {
    if (isWanted()) await inTurn(load);
  });

  const observer = new IntersectionObserver((entries) => {
    onScreen = entries[entries.length - 1].isIntersecting;
    element.classList.toggle("on-screen", onScreen);
    refresh();
  });
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  show("waiting");
  every(REFRESH_MS, signal, refresh);

  return {
    element,
    /** @param {Session} latest */
    update(latest) {
      session = latest;
      if (isPrivate()) show("private");
    },
  };
}
