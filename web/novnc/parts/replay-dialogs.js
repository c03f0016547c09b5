// The forms that hold and delete a replay, and what they share with those that erase from one.

import { path } from "../lib/api.js";
import { guardClicks } from "../lib/click-guard.js";
import { h } from "../lib/dom.js";
import { actorName, dateAndTime, sessionName, shorten } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { button, field } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Hold, KeptReplay } from "../../types/replays.js" */
/** @import { Context } from "./shell.js" */

/** @param {Hold} hold */
export function describeHold({ time, actor, reason }) {
  const why = reason ? `: ${shorten(reason, 1000)}` : ", with no reason given";
  return `Held by ${actorName(actor)} since ${dateAndTime(time)}${why}`;
}

/** @param {Hold} hold */
const quoteHold = (hold) => h("blockquote", {}, describeHold(hold));

/**
 * Says that an act is logged.
 * @param {string} replay
 * @param {string} what
 */
function logHint(replay, what) {
  const link = h("a", { href: linkTo({ log: true, replay }) }, "audit log");
  return h("p", { class: "hint log-hint" }, "The ", link, ` keeps ${what}.`);
}

/**
 * The field for why something is done to a replay.
 * @param {string} replay
 */
export function reasonField(replay) {
  const input = h("input", { name: "reason", placeholder: "Optional" });
  return {
    elements: [field("Reason", input), logHint(replay, "your name and the reason")],
    value: () => input.value || undefined,
  };
}

/**
 * Why the server would refuse to change a replay now, if it would.
 * @param {KeptReplay} replay
 * @param {{mayBeDamaged?: boolean}} [options]
 * @returns {HTMLElement[] | null}
 */
export function obstacleTo({ state, holds }, { mayBeDamaged } = {}) {
  if (holds.length > 0) {
    const text = "This replay is under a legal hold, and stays as it is until that is lifted.";
    return [h("p", {}, text), ...holds.map(quoteHold)];
  }
  if (state === "recording") return [h("p", {}, "This session is still running. End it first.")];
  if (state === "damaged" && !mayBeDamaged) {
    return [h("p", {}, "This replay fails its check, so it can only be deleted whole.")];
  }
  return null;
}

/**
 * @param {string} title
 * @param {HTMLElement[]} body
 */
export function openNotice(title, body) {
  return openDialog({ title, body, dismiss: "Close", action() {} });
}

/**
 * Opens a form that destroys something. It takes the place of another form, so its button may come
 * to lie where a second tap on that one's lands.
 * @param {Parameters<typeof openDialog>[0]} form
 */
export function openFinalStep(form) {
  const dialog = openDialog({ ...form, danger: true });
  dialog.querySelectorAll("footer").forEach(guardClicks);
  return dialog;
}

/**
 * @param {Context} context
 * @param {string} id
 * @param {Hold} hold
 * @param {() => unknown} onChange
 */
function openLift({ api, me }, id, hold, onChange) {
  const isMine = hold.actor.subject === me.subject;
  const effect = "With no hold left, the replay can be erased or deleted, also by retention.";
  openFinalStep({
    title: `Lift ${isMine ? "your" : `${actorName(hold.actor)}'s`} hold?`,
    body: [quoteHold(hold), h("p", {}, effect), logHint(id, "who lifted it")],
    submit: "Lift hold",
    async action() {
      const query = { holder: isMine ? null : hold.actor.subject };
      await api.request("DELETE", path`replays/${id}/hold`, { query });
      await onChange();
    },
  });
}

/**
 * Lists a replay's holds, each of which can be lifted, and places the caller's.
 * @param {Context} context
 * @param {KeptReplay} replay
 * @param {() => unknown} onChange
 */
export function openHold(context, { id, holds }, onChange) {
  const isHolding = holds.some(({ actor }) => actor.subject === context.me.subject);
  const reason = reasonField(id);
  /** @param {Hold} hold */
  function row(hold) {
    const lift = button("Lift", () => {
      dialog.close();
      openLift(context, id, hold, onChange);
    });
    lift.ariaLabel = `Lift the hold of ${actorName(hold.actor)}`;
    return h("div", { class: "hold" }, quoteHold(hold), lift);
  }
  const dialog = openDialog({
    title: "Legal hold",
    body: [
      h("p", {}, "A replay on hold cannot be deleted or erased, and retention leaves it alone."),
      ...holds.map(row),
      ...(isHolding ? [logHint(id, "every hold")] : reason.elements),
    ],
    submit: isHolding ? undefined : "Place hold",
    dismiss: isHolding ? "Close" : "Cancel",
    async action() {
      const body = { reason: reason.value() };
      await context.api.request("PUT", path`replays/${id}/hold`, { body });
      await onChange();
    },
  });
}

/**
 * @param {Context} context
 * @param {KeptReplay} replay
 */
export function openDelete({ api }, replay) {
  const obstacle = obstacleTo(replay, { mayBeDamaged: true });
  if (obstacle) return openNotice("This replay cannot be deleted now", obstacle);
  const reason = reasonField(replay.id);
  return openDialog({
    title: `Delete the replay of ${sessionName(replay)}?`,
    body: [h("p", {}, "This cannot be undone."), ...reason.elements],
    submit: "Delete replay",
    danger: true,
    async action() {
      const query = { reason: reason.value() };
      await api.request("DELETE", path`replays/${replay.id}`, { query });
      if (location.hash.includes(replay.id)) location.replace(linkTo({ replays: true }));
    },
  });
}
