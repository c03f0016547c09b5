// A small picture of a session that refreshes while it is on screen. Unlike the live view it takes
// none of the session's viewer places.

import { path } from "../lib/api.js";
import { h, showBlob, slot } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { isTakenOver } from "../lib/roles.js";
import { coalesce, every } from "../lib/timing.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */

const REFRESH_MS = 1500;
const MAX_EDGE = 640;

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

  const refresh = coalesce(async () => {
    if (!onScreen || document.hidden || isPrivate() || session.state === "starting") return;
    try {
      const route = path`sessions/${session.id}/thumbnail`;
      await showBlob(image, await api.blob(route, { query: { max_edge: MAX_EDGE }, signal }));
      if (!isPrivate()) show("picture");
    } catch {
      if (!isPrivate()) show("failed");
    }
  });

  const observer = new IntersectionObserver((entries) => {
    onScreen = entries[entries.length - 1].isIntersecting;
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
