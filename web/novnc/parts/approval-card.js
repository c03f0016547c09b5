// One approval: the screen at that moment, the exact request, the decision, and how it ended.

import { hasCode, path } from "../lib/api.js";
import { guardClicks } from "../lib/click-guard.js";
import { approvalSubject, site, whileInControl } from "../lib/describe.js";
import { h, showBlob } from "../lib/dom.js";
import { sessionName, shorten, stopwatch, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { NO_LONGER_WAITING, approvalOutcome, unknownOutcome } from "../lib/outcomes.js";
import { linkTo } from "../lib/route.js";
import { every, sleep } from "../lib/timing.js";
import { showOutcome } from "./card-list.js";
import { button, toast } from "./controls.js";
import { requestView } from "./request-view.js";

/** @import { Approval } from "../../types/inbox.js" */
/** @import { Context } from "./shell.js" */

const URGENT_MS = 30_000;
/** How long, and how often, an ended approval is asked for again. */
const FAILURE_MS = 60_000;
const POLL_MS = 1000;

/** @param {Approval} approval */
function asker({ from, controller }) {
  if (from === "shell") return "A program";
  return controller ? "The browser" : "The agent";
}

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
  const route = path`approvals/${approval.id}`;
  const note = h("input", { "aria-label": "Note", placeholder: "Note (optional)", maxlength: 500 });
  const subject = visible(`${approvalSubject(approval)}${whileInControl(approval)}`);
  const waiting = new AbortController();
  signal.addEventListener("abort", () => waiting.abort());

  /** @param {Approval} latest */
  function conclude(latest) {
    const sessionLives = fleet.sessions.some(({ id }) => id === approval.session);
    showOutcome(element, approvalOutcome(latest, sessionLives));
    if (latest.failure && !element.isConnected) {
      toast(
        shorten(`The request to ${subject} was allowed, but failed: ${latest.failure}`, 300),
        "bad",
      );
    }
  }

  /**
   * Shows how it ended. What was allowed may yet fail, and whoever allowed it is told so even after
   * the card has gone.
   * @param {Approval} [mine] the answer to a decision that was made on this card
   */
  async function end(mine) {
    if (waiting.signal.aborted) return;
    waiting.abort();
    element.ariaLabel = `Ended: ${subject}`;
    let known = mine;
    if (known) conclude(known);
    else showOutcome(element, NO_LONGER_WAITING);
    const until = AbortSignal.any([AbortSignal.timeout(FAILURE_MS), ...(mine ? [] : [signal])]);
    const mayChange = () => !known || (!known.failure && /pending|allowed/.test(known.state));
    while (mayChange() && !until.aborted) {
      try {
        conclude((known = /** @type {Approval} */ (await api.get(route))));
      } catch (error) {
        if (!known) showOutcome(element, unknownOutcome(error));
        if (hasCode(error, "unauthorized", "not_found")) return;
      }
      await sleep(POLL_MS, until);
    }
  }

  /** @param {object} decision */
  const decide = (decision) => async () => {
    const body = { ...decision, note: note.value || undefined };
    end(await api.post(route, body).finally(fleet.refresh));
  };

  const title = `${asker(approval)} wants to ${subject}`;
  const allow = button("Allow once", decide({ decision: "allow" }), { kind: "primary" });
  const allowSite = button("Allow this site", decide({ decision: "allow", remember: "session" }));
  allowSite.title = visible(`Allow ${site(approval)} for the rest of this session`);
  const request = requestView(api, approval, signal);
  allow.disabled = request.whole !== null;
  request.whole?.then(() => (allow.disabled = false));
  const where = linkTo({ session: approval.session });
  const body = h(
    "div",
    { class: "request-body" },
    h("header", {}, h("h3", {}, title), countdown(approval.expires_at, waiting.signal)),
    place === "inbox" && h("a", { href: where }, sessionName(fleet.session(approval.session))),
    request.element,
    h(
      "footer",
      {},
      note,
      allow,
      approval.rememberable && allowSite,
      button("Deny", decide({ decision: "deny" }), { kind: "refuse" }),
    ),
  );
  const hasScreen = place === "inbox" && approval.state === "pending";
  const screen = hasScreen && screenOf(context, approval, signal);
  const element = h("article", { class: "request card", "aria-label": title }, screen, body);
  return { element: guardClicks(element), end: () => void end() };
}
