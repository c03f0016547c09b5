// The list of policies.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dateAndTime, plural, sessionName, visible } from "../../lib/format.js";
import { badge } from "../../parts/badges.js";
import { button, field, select, tool } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { entry, group, heading, hint, loaded, openWarning } from "./pieces.js";
import { unsavedIn } from "./unsaved.js";

/** @import { NamedPolicy, Token } from "../../../types/admin.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

const SESSIONS_OFFERED = 100;
/** @type {Record<string, string>} */
const OTHERWISE = { deny: "denied", ask: "asked about", allow: "allowed" };

/** @param {Scope} scope */
async function openDraftChoice(scope) {
  const { items } = await scope.first("replays", {}, SESSIONS_OFFERED);
  if (items.length === 0) throw new Error("No session has run in this project yet.");
  const session = select(
    items.map((each) => [each.id, `${sessionName(each)} (${dateAndTime(each.started_at)})`]),
  );
  openDialog({
    title: "Draft a policy from a session",
    body: [
      hint("The draft allows the hosts that the session reached, and denies all others."),
      field("Session", session),
    ],
    submit: "Draft",
    action: () => (location.hash = scope.link({ policy: true, reached: session.value })),
  });
}

/**
 * @param {Scope} scope
 * @param {NamedPolicy} named
 * @param {Refresh} refresh
 */
async function openDelete(scope, { name, revision }, refresh) {
  /** @type {Token[]} */
  const tokens = await scope.list("tokens");
  const granted = tokens.filter(({ policies, session }) => !session && policies?.includes(name));
  const names = [...new Set(granted.map(({ subject }) => visible(subject)))].join(", ");
  openWarning({
    title: `Delete the policy ${name}?`,
    body: [
      h("p", {}, "No session can be started with it any more. Those that run under it go on."),
      names && h("p", {}, `It is granted to ${names}.`),
    ],
    submit: "Delete",
    action: () =>
      scope.ask("DELETE", path`policies/${name}`, { query: { revision } }).finally(refresh),
  });
}

/**
 * @param {Scope} scope
 * @param {NamedPolicy} named
 * @param {Refresh} refresh
 */
function policyEntry(scope, named, refresh) {
  const { name, builtin, policy } = named;
  return entry({
    name,
    href: scope.link({ policy: name }),
    badges: [policy.sudo && badge("sudo", { tone: "warn" }), !policy.shell && badge("No shell")],
    facts: [
      plural(policy.egress.rules.length, "rule"),
      `other hosts are ${OTHERWISE[policy.egress.default]}`,
      policy.secrets.length > 0 && `secrets: ${policy.secrets.join(", ")}`,
      policy.extensions && `extensions: ${policy.extensions.join(", ")}`,
    ],
    actions: [
      h("a", { class: "button", href: scope.link({ policy: true, copy: name }) }, "Copy"),
      !builtin && tool("Delete", "trash", () => openDelete(scope, named, refresh)),
    ],
  });
}

/** @type {AdminPage} */
export function policiesPage(scope) {
  /** @type {(all: NamedPolicy[], builtin: boolean, refresh: Refresh) => HTMLElement[]} */
  const entries = (all, builtin, refresh) =>
    all
      .filter((each) => each.builtin === builtin)
      .sort((a, b) => a.name.localeCompare(b.name))
      .map((each) => policyEntry(scope, each, refresh));
  const unsaved = [...unsavedIn(scope)].map(([href, { name }]) =>
    entry({ name: visible(name) || "New policy", href, facts: ["Kept until this tab closes"] }),
  );
  return loaded(
    () => scope.list("policies"),
    (all, refresh) => [
      heading(
        "Policies",
        "What a session may reach, which secrets it may use, and what waits for a person.",
        button("Draft from a session", () => openDraftChoice(scope)),
        h("a", { class: "button primary", href: scope.link({ policy: true }) }, "New policy"),
      ),
      group("Unsaved edits", unsaved),
      group("Stored", entries(all, false, refresh), "None yet. Write one, or copy a built-in one."),
      group("Built in", entries(all, true, refresh)),
    ],
  );
}
