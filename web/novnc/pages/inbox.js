// All that waits for a person, across sessions: calls for help, approvals and held downloads.

import { h, slot } from "../lib/dom.js";
import { messageOf } from "../lib/format.js";
import { failure, loading, placeholder } from "../parts/controls.js";
import { notificationsButton } from "../parts/notifications.js";
import { waitingCards } from "../parts/waiting-cards.js";

/** @import { Page } from "../parts/shell.js" */

/** @type {Page} */
export function inboxPage(context, _route, signal) {
  const { fleet } = context;
  const summary = h("p");
  // This is below the cards, so that its coming and going moves none of them.
  const status = h("div", { class: "inbox-status" });
  /** @type {(state: {error: string, loaded: boolean}) => void} */
  const showStatus = slot(status, ({ error, loaded }) => {
    if (!loaded && error) return [failure("The inbox could not be loaded", error, fleet.refresh)];
    if (!loaded) return [loading("Loading the inbox…")];
    const text = "Approvals, calls for help and held downloads appear here.";
    return [placeholder("check", "All clear", text)];
  });

  fleet.watch(() => {
    const { loaded, waitingCount: count } = fleet;
    const waiting = `${count || "Nothing"} ${count > 1 ? "are" : "is"} waiting for you`;
    const kept = fleet.kept.length > 0 ? ". Ended sessions have left files held" : "";
    if (loaded) summary.textContent = waiting + kept;
    showStatus({ error: fleet.error ? messageOf(fleet.error) : "", loaded });
  }, signal);

  const title = h("div", { class: "page-title" }, h("h1", {}, "Inbox"), summary);
  return h(
    "div",
    { class: "page" },
    h("header", { class: "page-header" }, title, notificationsButton()),
    waitingCards(context, signal),
    status,
  );
}
