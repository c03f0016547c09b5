// Every live session at a glance. Tiles keep their places, so that nothing moves under the pointer;
// the ones that need a person stand out instead.

import { describeWaiting } from "../lib/describe.js";
import { h, keyedList, slot } from "../lib/dom.js";
import { messageOf, plural, sessionName, shorten } from "../lib/format.js";
import { isTakenOver, may } from "../lib/roles.js";
import { linkTo } from "../lib/route.js";
import { badge, controllerBadge, isolationBadge, labelBadges } from "../parts/badges.js";
import { button, checkbox, failure, loading, placeholder, tool } from "../parts/controls.js";
import { openNewSession } from "../parts/new-session.js";
import { openEndSession } from "../parts/session-dialogs.js";
import { thumbnail } from "../parts/thumbnail.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Context, Page } from "../parts/shell.js" */

/** @param {Session} session */
const needsPerson = (session) => describeWaiting(session).length > 0;

/** @param {Session} session */
function pageName(session) {
  if (isTakenOver(session) && session.controller.private) return "The page is hidden";
  return shorten(session.page?.title || session.page?.url || "No page open", 120);
}

/**
 * @param {Session} session
 * @param {string} text
 */
function matches({ id, subject, labels, page }, text) {
  const pairs = Object.entries(labels ?? {}).map(([key, value]) => `${key}: ${value}`);
  const words = [id, subject, page?.title, page?.url, ...pairs].join("\n");
  return words.toLowerCase().includes(text.trim().toLowerCase());
}

/**
 * @param {Context} context
 * @param {Session} first
 * @param {AbortSignal} signal
 */
function tile(context, first, signal) {
  const picture = thumbnail(context.api, first, signal);
  const waiting = h("div", { class: "tile-waiting" });
  const page = h("p", { class: "tile-page" });
  const badges = h("div", { class: "row" });
  const name = sessionName(first);
  const element = h(
    "article",
    { class: "tile card", "aria-label": name },
    picture.element,
    waiting,
    h(
      "header",
      {},
      h("div", {}, h("h2", {}, h("a", { href: linkTo({ session: first.id }) }, name)), page),
      may(context.me, "manage") &&
        tool("End session", "power", () => openEndSession(context, first)),
    ),
    badges,
  );

  let shown = "";
  return {
    element,
    /** @param {Session} session */
    update(session) {
      // Any event of any session brings the whole list anew, and few of its items have changed.
      const latest = JSON.stringify({ ...session, seq: null });
      if (latest === shown) return;
      shown = latest;
      picture.update(session);
      element.classList.toggle("needs-person", needsPerson(session));
      element.classList.toggle("paused", ["paused", "sleeping"].includes(session.state));
      waiting.replaceChildren(
        ...describeWaiting(session).map((text) => badge(text, { tone: "urgent" })),
      );
      page.textContent = pageName(session);
      badges.replaceChildren(
        controllerBadge(context.me, session),
        isolationBadge(session.isolation),
        ...labelBadges(session.labels),
      );
    },
  };
}

/** @type {Page} */
export function wallPage(context, _route, signal) {
  const { fleet, me } = context;
  const summary = h("p");
  const filter = h("input", {
    type: "search",
    "aria-label": "Filter sessions",
    placeholder: "Filter by name, label or page",
    oninput: render,
  });
  const onlyWaiting = checkbox("Only waiting", { onchange: render });
  const grid = h("div", { class: "wall" });
  const status = h("div");
  /** @type {(sessions: Session[]) => void} */
  const showTiles = keyedList(grid, (session, life) => tile(context, session, life), signal);
  /** @type {(state: {error: string, loaded: boolean, all: boolean, some: boolean}) => void} */
  const showStatus = slot(status, ({ error, loaded, all, some }) => {
    if (!loaded && error) return [failure("Sessions could not be loaded", error, fleet.refresh)];
    if (!loaded) return [loading("Loading sessions…")];
    if (!all)
      return [
        placeholder(
          "monitor",
          "No sessions are running",
          "Each one appears here as soon as it starts.",
        ),
      ];
    return [!some && placeholder("search", "No session matches", "Change or clear the filter.")];
  });

  function render() {
    const { sessions, loaded, error } = fleet;
    const shown = sessions.filter(
      (session) =>
        matches(session, filter.value) && (!onlyWaiting.input.checked || needsPerson(session)),
    );
    const waiting = sessions.filter(needsPerson).length;
    const tally = `${plural(sessions.length, "session")}, ${waiting || "none"} waiting for a person`;
    summary.textContent = sessions.length ? tally : "";
    filter.hidden = onlyWaiting.element.hidden = sessions.length === 0;
    showTiles(shown);
    showStatus({
      error: error ? messageOf(error) : "",
      loaded,
      all: sessions.length > 0,
      some: shown.length > 0,
    });
  }

  fleet.watch(render, signal);
  const look = /** @type {const} */ ({ kind: "primary", icon: "plus" });
  return h(
    "div",
    { class: "page wide" },
    h(
      "header",
      { class: "page-header" },
      h("div", { class: "page-title" }, h("h1", {}, "Sessions"), summary),
      filter,
      onlyWaiting.element,
      may(me, "manage") && button("New session", () => openNewSession(context), look),
    ),
    status,
    grid,
  );
}
