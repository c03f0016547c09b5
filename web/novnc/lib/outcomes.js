// How an approval, a download or a call for help ended, in the words of its card.

import { actorName, messageOf } from "./format.js";
import { isTakenOver } from "./roles.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Approval, Download } from "../../types/inbox.js" */
/** @import { Words } from "./describe.js" */

/** @type {Words} */
export const NO_LONGER_WAITING = { icon: "clock", text: "No longer waiting" };

/** @param {unknown} error */
export const unknownOutcome = (error) => ({
  ...NO_LONGER_WAITING,
  text: "No longer waiting, and its outcome cannot be read",
  detail: messageOf(error),
});

/**
 * @param {Approval} approval
 * @param {boolean} sessionLives
 * @returns {Words}
 */
export function approvalOutcome(approval, sessionLives) {
  const { state, decided_by: who, note, failure, reason, remembered } = approval;
  switch (state) {
    case "allowed": {
      const text = `Allowed by ${who}${remembered ? " for the rest of the session" : ""}`;
      return failure
        ? { icon: "alert", tone: "warn", text: `${text}, but it failed`, detail: failure }
        : { icon: "check", tone: "good", text, detail: note ?? "" };
    }
    case "denied":
      return { icon: "blocked", tone: "bad", text: `Denied by ${who}`, detail: note ?? "" };
    case "expired":
      return { icon: "clock", tone: "bad", text: "Expired", detail: "nobody decided in time" };
    case "cancelled": {
      // Without a reason, the server itself cancelled it on finding that it had lost the worker.
      const detail = reason ?? (sessionLives ? "the server restarted" : "the session stopped");
      return { icon: "close", text: "Cancelled", detail };
    }
    default:
      return NO_LONGER_WAITING;
  }
}

/**
 * @param {Download | undefined} download
 * @returns {Words}
 */
export function downloadOutcome(download) {
  const { state, decided_by: who, reason, path } = download ?? {};
  switch (state) {
    case "released": {
      const text = `Released by ${who ?? "the policy"}`;
      return { icon: "check", tone: "good", text, detail: path ? `now at ${path}` : "" };
    }
    case "rejected": {
      const text = who ? `Rejected by ${who}` : "Rejected";
      return { icon: "blocked", tone: "bad", text, detail: reason ?? "" };
    }
    case "removed":
      return { icon: "trash", text: "Removed", detail: reason ?? "" };
    case "held":
      return { icon: "clock", text: "Still held, now that its session has ended" };
    default:
      return { icon: "close", text: "No longer waiting, since its session has ended" };
  }
}

/**
 * @param {Session} before the session when it last waited
 * @param {Session | undefined} now
 * @returns {Words}
 */
export function helpOutcome(before, now) {
  if (!now) return { icon: "power", text: "The session ended" };
  return isTakenOver(before) && !isTakenOver(now)
    ? { icon: "check", tone: "good", text: `${actorName(before.controller)} handed back` }
    : { icon: "close", text: "The agent no longer waits for help" };
}
