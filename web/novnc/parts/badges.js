// The small tags that say how a session is isolated, who drives it and how it is labelled.

import { h } from "../lib/dom.js";
import { actorName, shorten } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { holdsControl, isOver, isTakenOver } from "../lib/roles.js";

/** @import { Identity, Session } from "../../types/api.js" */
/** @import { IconName } from "../lib/icons.js" */

/** @type {Record<string, string>} */
const ISOLATION_NOTES = {
  kvm: "Isolation: a virtual machine with hardware virtualisation.",
  emulated: "Isolation: an emulated machine, which is no boundary between hostile tenants.",
  container: "Isolation: a container on the host's kernel, no boundary between hostile tenants.",
};

/**
 * @param {string} text
 * @param {{tone?: string, icon?: IconName, title?: string}} [look]
 */
export function badge(text, look = {}) {
  return h(
    "span",
    { class: `badge ${look.tone ?? ""}`, title: look.title },
    look.icon && icon(look.icon),
    h("span", {}, text),
  );
}

/** @param {string} level */
export function isolationBadge(level) {
  return badge(level, {
    icon: level === "kvm" ? "shield" : "alert",
    tone: level === "kvm" ? "good" : "",
    title: ISOLATION_NOTES[level],
  });
}

/**
 * @param {Identity} me
 * @param {Session} session
 */
export function controllerBadge(me, session) {
  if (isOver(session) || session.state !== "running") {
    return badge(session.state, { icon: "power", tone: session.state === "failed" ? "bad" : "" });
  }
  if (!isTakenOver(session)) return badge("Agent in control", { icon: "bot", tone: "accent" });
  const who = holdsControl(me, session) ? "You are" : `${actorName(session.controller)} is`;
  return session.controller.private
    ? badge(`${who} in private control`, { icon: "lock", tone: "human" })
    : badge(`${who} in control`, { icon: "person", tone: "human" });
}

/**
 * Every label but `name`, which is the title.
 * @param {Session["labels"]} labels
 */
export function labelBadges(labels) {
  return Object.entries(labels ?? {})
    .filter(([key]) => key !== "name")
    .map(([key, value]) => badge(shorten(`${key}: ${value}`, 60), { tone: "outline" }));
}
