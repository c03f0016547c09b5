// One session's call for help, in the inbox.

import { h, slot } from "../lib/dom.js";
import { sessionName, timeOfDay, visible } from "../lib/format.js";
import { helpOutcome } from "../lib/outcomes.js";
import { linkTo } from "../lib/route.js";
import { badge, controllerBadge } from "./badges.js";
import { showOutcome } from "./card-list.js";
import { thumbnail } from "./thumbnail.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

/**
 * @param {Context} context
 * @param {Session} first
 * @param {AbortSignal} signal
 */
export function helpCard({ api, fleet, me }, first, signal) {
  const picture = thumbnail(api, first, signal);
  const body = h("div", { class: "request-body" });
  const title = `${sessionName(first)} needs help`;
  const render = slot(body, (/** @type {Pick<Session, "waiting" | "controller">} */ latest) => [
    h(
      "header",
      {},
      h("h3", {}, title),
      badge(`since ${timeOfDay(latest.waiting?.help?.since ?? "")}`, { icon: "clock" }),
    ),
    h("blockquote", {}, visible(latest.waiting?.help?.message)),
    h(
      "footer",
      {},
      h("a", { class: "button primary", href: linkTo({ session: first.id }) }, "Open session"),
      controllerBadge(me, { ...first, ...latest, state: "running" }),
    ),
  ]);
  const element = h(
    "article",
    { class: "request card", "aria-label": title },
    picture.element,
    body,
  );
  let last = first;
  return {
    element,
    /** @param {Session} session */
    update(session) {
      last = session;
      picture.update(session);
      render({ waiting: session.waiting, controller: session.controller });
    },
    end() {
      const now = fleet.sessions.find(({ id }) => id === first.id);
      showOutcome(element, helpOutcome(last, now));
    },
  };
}
