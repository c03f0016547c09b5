// One pending approval: the screen at that moment, the exact request, and the decision.

import { path } from "../lib/api.js";
import { guardClicks } from "../lib/click-guard.js";
import { approvalSubject, site } from "../lib/describe.js";
import { h, showBlob } from "../lib/dom.js";
import { bytes, sessionName, stopwatch, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { linkTo } from "../lib/route.js";
import { every } from "../lib/timing.js";
import { button } from "./controls.js";

/** @import { Approval } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

const URGENT_MS = 30_000;

/**
 * @param {string} deadline
 * @param {AbortSignal} signal
 */
function countdown(deadline, signal) {
  const text = h("span");
  const element = h("span", { class: "badge", role: "timer" }, icon("clock"), text);
  every(1000, signal, () => {
    const left = Date.parse(deadline) - Date.now();
    text.textContent = `${stopwatch(left)} left`;
    element.classList.toggle("bad", left < URGENT_MS);
  });
  return element;
}

/**
 * All of the request that the server gave. Of a long body that is the start, as `bodyNotes` says.
 * @param {Approval} approval
 */
function requestText({ kind, method, url, host, port, body, params, message }) {
  if (kind === "site") return url ? `${method} ${url}` : `${host}:${port}`;
  if (kind === "request") return [`${method} ${url}`, body].filter(Boolean).join("\n\n");
  return [message, params && JSON.stringify(params, null, 2)].filter(Boolean).join("\n\n");
}

/** @param {Approval} approval */
function bodyNotes({ body_truncated, body_size, body_sha256 }) {
  return [
    body_truncated &&
      h("p", { class: "problem" }, `Only the start of a ${bytes(body_size ?? 0)} body is shown.`),
    body_sha256 && h("p", { class: "hash" }, `Body SHA-256 ${body_sha256}`),
  ];
}

/**
 * @param {Context} context
 * @param {Approval} approval
 * @param {AbortSignal} signal
 */
function screenOf({ api }, approval, signal) {
  const image = h("img", { alt: "The screen when the approval was requested" });
  const frame = h("button", { type: "button", class: "request-screen", title: "Enlarge" });
  frame.ariaExpanded = "false";
  frame.onclick = () => (frame.ariaExpanded = String(frame.ariaExpanded !== "true"));
  api
    .blob(path`approvals/${approval.id}/screen`, { signal })
    .then((blob) => showBlob(image, blob))
    .then(
      () => frame.append(image),
      () => frame.append("No picture of that moment"),
    );
  return frame;
}

/**
 * @param {Context} context
 * @param {Approval} approval
 * @param {AbortSignal} signal
 * @param {"inbox" | "session"} place beside the live view the picture and the link are left out
 */
export function approvalCard(context, approval, signal, place) {
  const { api, fleet } = context;
  const note = h("input", { "aria-label": "Note", placeholder: "Note (optional)", maxlength: 500 });

  /** @param {object} decision */
  const decide = (decision) => async () => {
    const body = { ...decision, note: note.value || undefined };
    await api.post(path`approvals/${approval.id}`, body).finally(fleet.refresh);
  };

  const asker = approval.from === "shell" ? "A program" : "The agent";
  const title = visible(`${asker} wants to ${approvalSubject(approval)}`);
  const allowSite = button("Allow this site", decide({ decision: "allow", remember: "session" }));
  allowSite.title = visible(`Allow ${site(approval)} for the rest of this session`);
  const where = linkTo({ session: approval.session });
  const body = h(
    "div",
    { class: "request-body" },
    h("header", {}, h("h3", {}, title), countdown(approval.expires_at, signal)),
    place === "inbox" && h("a", { href: where }, sessionName(fleet.session(approval.session))),
    h("pre", { tabindex: 0 }, visible(requestText(approval))),
    ...bodyNotes(approval),
    h(
      "footer",
      {},
      note,
      button("Allow once", decide({ decision: "allow" }), { kind: "primary" }),
      approval.rememberable && allowSite,
      button("Deny", decide({ decision: "deny" }), { kind: "refuse" }),
    ),
  );
  const screen = place === "inbox" && screenOf(context, approval, signal);
  const element = h("article", { class: "request card", "aria-label": title }, screen, body);
  return { element: guardClicks(element) };
}
