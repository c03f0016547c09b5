// Browser notifications for what newly waits for a person.

import { approvalSubject, describeExpiry } from "../lib/describe.js";
import { sessionName, shorten } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { button, toast } from "./controls.js";

/** @import { Fleet } from "../lib/fleet.js" */

const MAX_AT_ONCE = 3;
const MAX_BODY = 200;

const permission = () => ("Notification" in window ? Notification.permission : "denied");

/** @param {Fleet} fleet */
function waitingItems(fleet) {
  return [
    ...fleet.needingHelp.map(({ id, waiting }) => ({
      tag: `help ${id} ${waiting?.help?.since}`,
      session: id,
      body: `Needs help: ${waiting?.help?.message}`,
    })),
    ...fleet.approvals.map((approval) => ({
      tag: `approval ${approval.id}`,
      session: approval.session,
      body: `Wants to ${approvalSubject(approval)}`,
    })),
    ...fleet.downloads.map(({ id, session, name }) => ({
      tag: `download ${session} ${id}`,
      session,
      body: `Downloaded ${name}`,
    })),
    ...fleet.sessions.flatMap(({ id, expiring }) =>
      expiring
        ? [
            {
              tag: `expiring ${id} ${expiring.ends_at}`,
              session: id,
              body: describeExpiry(expiring),
            },
          ]
        : [],
    ),
  ];
}

/**
 * @param {string} title
 * @param {{tag: string, body: string}} item the tag makes several open tabs show it once
 */
function notify(title, { tag, body }) {
  try {
    const notification = new Notification(title, { tag, body: shorten(body, MAX_BODY) });
    notification.onclick = () => {
      window.focus();
      location.hash = linkTo({ inbox: true });
    };
  } catch {
    // Chrome on Android grants the permission, yet notifies only from a service worker.
  }
}

/**
 * @param {Fleet} fleet
 * @param {AbortSignal} signal
 */
export function notifyOfWaiting(fleet, signal) {
  /** @type {Set<string> | null} null until the first load, whose items are not news */
  let known = null;
  fleet.watch(() => {
    if (!fleet.loaded) return;
    const items = waitingItems(fleet);
    const fresh = items.filter(({ tag }) => known && !known.has(tag));
    known = new Set(items.map(({ tag }) => tag));
    if (permission() !== "granted") return;
    for (const item of fresh.slice(0, MAX_AT_ONCE)) {
      notify(sessionName(fleet.session(item.session)), item);
    }
  }, signal);
}

/** A button that asks for the permission, or null if the browser has its answer already. */
export function notificationsButton() {
  if (permission() !== "default") return null;
  const ask = async () => {
    if ((await Notification.requestPermission()) === "granted") toast("Notifications are on");
    if (permission() !== "default") element.remove();
  };
  const element = button("Turn on notifications", ask, { icon: "bell" });
  return element;
}
