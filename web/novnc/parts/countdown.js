// The time that a session has left. It keeps its place when the server warns of the end, so that
// the screen does not move under the pointer of the person in control.

import { describeExpiry } from "../lib/describe.js";
import { h } from "../lib/dom.js";
import { dateAndTime, stopwatch } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { duration } from "../lib/messages.js";
import { isOver } from "../lib/roles.js";
import { every } from "../lib/timing.js";
import { toast } from "./controls.js";

/** @import { Session } from "../../types/api.js" */

const TICK_MS = 500;

/** @param {AbortSignal} signal */
export function countdown(signal) {
  const left = h("span");
  const sentence = h("span", { class: "spoken" });
  const element = h("span", { role: "timer", hidden: true }, icon("clock"), left, sentence);
  let endsAt = 0;
  let suffix = "";
  let isAsleep = false;
  let warnedOf = "";

  function tick() {
    const ms = endsAt - Date.now();
    const text = `${isAsleep ? duration(ms / 1000) : stopwatch(ms)} ${suffix}`;
    if (left.textContent !== text) left.textContent = text;
  }

  every(TICK_MS, signal, tick);
  return {
    element,
    /** @param {Session} session */
    update(session) {
      const { expiring, expires_at } = session;
      element.hidden = isOver(session) || !expires_at;
      if (element.hidden) return;
      endsAt = Date.parse(expiring?.ends_at ?? expires_at);
      isAsleep = session.state === "sleeping";
      suffix = expiring?.cause === "idle" ? "left if unused" : "left";
      if (isAsleep) suffix = "left to wake it";
      element.className = `badge ${expiring ? "urgent" : "outline"}`;
      element.title = sentence.textContent = expiring
        ? describeExpiry(expiring)
        : `The session ends by ${dateAndTime(expires_at)}${isAsleep ? " unless it is woken" : ""}`;
      if (expiring && expiring.ends_at !== warnedOf) toast(describeExpiry(expiring), "bad");
      warnedOf = expiring?.ends_at ?? "";
      tick();
    },
  };
}
