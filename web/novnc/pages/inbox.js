// All that waits for a person, across sessions: calls for help, approvals and held downloads.

import { h, keyedList, slot } from "../lib/dom.js";
import { messageOf, sessionName, timeOfDay, visible } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { approvalCard } from "../parts/approval-card.js";
import { badge, controllerBadge } from "../parts/badges.js";
import { failure, loading, placeholder } from "../parts/controls.js";
import { downloadRow } from "../parts/download-row.js";
import { notificationsButton } from "../parts/notifications.js";
import { thumbnail } from "../parts/thumbnail.js";

/** @import { Approval, Session } from "../../types/api.js" */
/** @import { Row } from "../lib/dom.js" */
/** @import { HeldDownload } from "../lib/fleet.js" */
/** @import { Context, Page } from "../parts/shell.js" */

/**
 * @param {Context} context
 * @param {Session} first
 * @param {AbortSignal} signal
 */
function helpCard({ api, me }, first, signal) {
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
  return {
    element: h("article", { class: "request card", "aria-label": title }, picture.element, body),
    /** @param {Session} session */
    update(session) {
      picture.update(session);
      render({ waiting: session.waiting, controller: session.controller });
    },
  };
}

/**
 * A titled list that is hidden while it is empty.
 * @template {{id: string}} Item
 * @param {string} title
 * @param {(item: Item, signal: AbortSignal) => Row<Item>} create
 * @param {AbortSignal} signal
 */
function group(title, create, signal) {
  const list = h("div", { class: "stack" });
  const element = h("section", { class: "stack" }, h("h2", { class: "eyebrow" }, title), list);
  const showRows = keyedList(list, create, signal);
  /** @param {Item[]} items */
  const show = (items) => {
    element.hidden = items.length === 0;
    showRows(items);
  };
  return { element, show };
}

/**
 * @param {Context} context
 * @param {{download: HeldDownload}} item
 */
function heldRow(context, { download }) {
  const { element, update } = downloadRow(context, download.session, "inbox");
  return {
    element,
    update: (/** @type {{download: HeldDownload}} */ item) => update(item.download),
  };
}

/**
 * A download's id is unique only within its session.
 * @param {HeldDownload} download
 */
const keyed = (download) => ({ id: `${download.session}/${download.id}`, download });

/** @type {Page} */
export function inboxPage(context, _route, signal) {
  const { fleet } = context;
  const approvals = group(
    "Approvals",
    (/** @type {Approval} */ approval, life) => approvalCard(context, approval, life, "inbox"),
    signal,
  );
  const help = group(
    "Calls for help",
    (/** @type {Session} */ session, life) => helpCard(context, session, life),
    signal,
  );
  const [downloads, kept] = ["Held downloads", "Kept from ended sessions"].map((title) =>
    group(
      title,
      (/** @type {{id: string, download: HeldDownload}} */ item) => heldRow(context, item),
      signal,
    ),
  );
  const status = h("div");
  /** @type {(state: {error: string, loaded: boolean, empty: boolean}) => void} */
  const showStatus = slot(status, ({ error, loaded, empty }) => {
    if (!loaded && error) return [failure("The inbox could not be loaded", error, fleet.refresh)];
    if (!loaded) return [loading("Loading the inbox…")];
    const text = "Approvals, calls for help and held downloads appear here.";
    return [empty && placeholder("check", "Nothing is waiting for you", text)];
  });

  fleet.watch(() => {
    approvals.show(fleet.approvals);
    help.show(fleet.needingHelp);
    downloads.show(fleet.downloads.map(keyed));
    kept.show(fleet.kept.map(keyed));
    const error = fleet.error ? messageOf(fleet.error) : "";
    showStatus({ error, loaded: fleet.loaded, empty: fleet.waitingCount === 0 });
  }, signal);

  const title = h("div", { class: "page-title" }, h("h1", {}, "Inbox"));
  return h(
    "div",
    { class: "page" },
    h("header", { class: "page-header" }, title, notificationsButton()),
    status,
    approvals.element,
    help.element,
    downloads.element,
    kept.element,
  );
}
