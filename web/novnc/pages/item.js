// The pages that a chat links to: one approval, one download or one file. A link only names its
// item. Whoever opens it acts with their own sign-in, and nothing happens until they press a button.

import { ApiError, hasCode, path } from "../lib/api.js";
import { guardClicks } from "../lib/click-guard.js";
import { fill, h, saveBlob } from "../lib/dom.js";
import { messageOf, sessionName, visible } from "../lib/format.js";
import { may } from "../lib/roles.js";
import { linkTo } from "../lib/route.js";
import { coalesce } from "../lib/timing.js";
import { approvalCard } from "../parts/approval-card.js";
import { button, failure, loading, placeholder } from "../parts/controls.js";
import { downloadRow } from "../parts/download-row.js";

/** @import { Approval, Download } from "../../types/inbox.js" */
/** @import { Context, Page } from "../parts/shell.js" */

/**
 * @param {string} title
 * @param {HTMLElement} summary
 * @param {HTMLElement} content
 */
function frame(title, summary, content) {
  const heading = h("div", { class: "page-title" }, h("h1", {}, title), summary);
  return h("div", { class: "page item" }, h("header", { class: "page-header" }, heading), content);
}

/**
 * A page with one card, which follows its item.
 * @template Item
 * @param {Context} context
 * @param {AbortSignal} signal
 * @param {object} kind
 * @param {string} kind.title
 * @param {() => Promise<Item>} kind.load
 * @param {(item: Item) => boolean} kind.waits
 * @param {(item: Item) => {element: HTMLElement, update: (item: Item) => void}} kind.card
 */
function decisionPage({ fleet }, signal, { title, load, waits, card: makeCard }) {
  const summary = h("p", { role: "status" });
  const place = h("div", { class: "stack cards" }, loading("Loading…"));
  // This is below the card, so that its coming and going does not move that.
  const others = h("a", { href: linkTo({ inbox: true }) });
  /** @type {ReturnType<typeof makeCard> | null} */
  let card = null;

  const refresh = coalesce(async () => {
    try {
      const item = await load();
      if (signal.aborted) return;
      if (!card) fill(place, (card = makeCard(item)).element, others);
      card.update(item);
      summary.textContent = waits(item) ? "Waiting for your decision" : "Nothing more to do here";
      const more = fleet.waitingCount - (waits(item) ? 1 : 0);
      others.textContent = `${more} more in the inbox`;
      others.hidden = more <= 0;
    } catch (error) {
      if (card) return;
      const gone = placeholder("inbox", "Nothing waits at this link", messageOf(error));
      const broken = failure("This could not be loaded", messageOf(error), refresh);
      fill(place, hasCode(error, "not_found") ? gone : broken);
    }
  });

  // A card names its session, which the fleet must know first.
  fleet.watch(() => (fleet.loaded || fleet.error) && refresh(), signal);
  return frame(title, summary, place);
}

/** @type {Page} */
export function approvalPage(context, route, signal) {
  const waits = (/** @type {Approval} */ { state }) => state === "pending";
  return decisionPage(context, signal, {
    title: "Approval",
    load: () => context.api.get(path`approvals/${route.get("approval") || "none"}`),
    waits,
    card(approval) {
      const { element, end } = approvalCard(context, approval, signal, "inbox");
      return { element, update: (latest) => waits(latest) || end() };
    },
  });
}

/** @type {Page} */
export function downloadPage(context, route, signal) {
  const session = route.get("session") || "none";
  return decisionPage(context, signal, {
    title: "Download",
    async load() {
      /** @type {Download[]} */
      const all = await context.api.list(path`sessions/${session}/downloads`);
      const download = all.find(({ id }) => id === route.get("download"));
      if (download) return download;
      throw new ApiError("not_found", "It was decided before its session ended, or never existed.");
    },
    waits: ({ state }) => state === "held",
    card: () => downloadRow(context, session, "inbox"),
  });
}

/** @type {Page} */
export function filePage({ api, fleet, me }, route, signal) {
  const session = route.get("session") || "none";
  const file = route.get("file") ?? "";
  const name = file.split("/").at(-1) ?? "";
  const where = h("a", { href: linkTo({ session }) });
  const problem = h("p", { class: "problem", role: "alert" });
  fleet.watch(() => (where.textContent = sessionName(fleet.session(session))), signal);

  async function save() {
    problem.textContent = "";
    try {
      saveBlob(await api.blob(path`sessions/${session}/files`, { query: { path: file } }), name);
    } catch (error) {
      const needsControl = hasCode(error, "forbidden") && may(me, "operate");
      problem.textContent = needsControl
        ? "An operator reads files only while in control. Take the session over, and come back."
        : messageOf(error);
    }
  }

  const words = h(
    "div",
    { class: "download-words" },
    h("header", {}, h("h3", {}, visible(name))),
    where,
    file !== name && h("p", {}, visible(file)),
    h("p", {}, "It comes from the agent's desktop, and has not been scanned."),
  );
  const footer = h("footer", {}, button("Save", save, { kind: "primary" }));
  const card = guardClicks(h("article", { class: "download card" }, words, footer));
  const summary = h("p", {}, "You can save it for as long as its session runs");
  return frame("File", summary, h("div", { class: "stack cards" }, card, problem));
}
