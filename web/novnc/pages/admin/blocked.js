// Blocked requests, grouped by host, each with the way to allow it or the reason why there is none.

import { h } from "../../lib/dom.js";
import { dateAndTime, plural, sessionName, shorten } from "../../lib/format.js";
import { inFormTerms } from "../../lib/messages.js";
import { linkTo } from "../../lib/route.js";
import { badge } from "../../parts/badges.js";
import { button, placeholder } from "../../parts/controls.js";
import { openAllow } from "./allow-dialog.js";
import { readBlocks, SESSIONS_READ } from "./blocks.js";
import { entry, group, heading, hint, loaded, notice } from "./pieces.js";
import { isHostName } from "./rules.js";

/** @import { Attempt } from "../../../types/admin.js" */
/** @import { Blocked, BlockedHost, Remedy } from "./blocks.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

const HOSTS_SHOWN = 200;
const TEXT_SHOWN = 400;
const URL_SHOWN = 160;

/** @param {Attempt} attempt */
function whyStuck({ host, message = "" }) {
  if (!isHostName(host)) {
    return "It is not a host's name. A rule that names an address opens it even if it is private, so that is written only in the editor.";
  }
  if (/The answer was no|Nobody (decided|answered)/.test(message)) {
    return "The rule asked a person, as it should.";
  }
  if (/^[A-Z-]+ \//.test(message)) {
    return "That rule is about this method or path. A rule for the whole host would undo it, so change it in the editor.";
  }
  if (["private", "loopback"].some((kind) => message.startsWith(`${host} leads to a ${kind}`))) {
    return 'If the site is yours, give its rule an "Address to dial" in the editor.';
  }
  return "A rule for the host would not change that.";
}

/** @param {Remedy} remedy */
function isLifted({ policy, insertions, behind, stuck }) {
  return Boolean(policy) && insertions.length + behind.size + stuck.length === 0;
}

/**
 * @param {string} host
 * @param {Blocked} session
 */
function sessionLink(host, { replay, policy, events }) {
  const seq = events.find(({ data }) => data.host === host)?.seq;
  const href = linkTo(policy ? { session: replay.id } : { replay: replay.id, seq });
  return h("a", { href }, shorten(sessionName(replay), 60), policy ? " (live)" : "");
}

/**
 * @param {Scope} scope
 * @param {string} host
 * @param {Remedy} remedy
 * @param {Refresh} refresh
 */
function remedyRow(scope, host, remedy, refresh) {
  const { named, policy, sessions, attempts, insertions, behind, stuck } = remedy;
  const where = named
    ? h("a", { href: scope.link({ policy: named.name }) }, named.name)
    : "its own policy";
  const links = sessions.flatMap((each, at) => [at > 0 && ", ", sessionLink(host, each)]);
  const said = (/** @type {Attempt} */ { message }) =>
    shorten(inFormTerms(message ?? ""), TEXT_SHOWN);
  const allow = (/** @type {string} */ label) =>
    policy && button(label, () => openAllow(scope, host, remedy, policy, refresh));
  const draft = scope.link({ policy: true, reached: sessions[0].replay.id });
  return h(
    "div",
    { class: "remedy" },
    h(
      "div",
      {},
      h("p", {}, ...links, " under ", where),
      ...[...new Set(stuck.map(whyStuck))].map((why) => {
        const [latest, ...others] = stuck.filter((attempt) => whyStuck(attempt) === why);
        return hint(`${said(latest)} ${why}${others.length > 0 ? " There are more like it." : ""}`);
      }),
      stuck.length === 0 && !isLifted(remedy) && hint(said(attempts[0])),
      behind.size > 0 && hint("The policy allows it now, but a live session has an older copy."),
      !policy && hint("The session is not running, and its policy is not stored."),
    ),
    insertions.length > 0 && allow("Allow in the policy"),
    insertions.length === 0 && behind.size > 0 && allow("Apply to live sessions"),
    !policy && h("a", { class: "button", href: draft }, "Draft a policy"),
    isLifted(remedy) && badge("Allowed now", { icon: "check", tone: "good" }),
  );
}

/**
 * @param {Scope} scope
 * @param {BlockedHost} blocked
 * @param {Refresh} refresh
 */
function hostEntry(scope, { host, count, latest, remedies }, refresh) {
  const { method, url } = latest.data;
  return entry(
    {
      name: shorten(host, 253) || "No host",
      badges: [
        /(^|\.)xn--/.test(host) &&
          badge("International name", { tone: "warn", title: "It may look like another name." }),
      ],
      facts: [
        plural(count, "request"),
        `last on ${dateAndTime(latest.time)}`,
        url && shorten(`${method} ${url}`, URL_SHOWN),
      ],
    },
    ...remedies.map((remedy) => remedyRow(scope, host, remedy, refresh)),
  );
}

/** @type {AdminPage} */
export function blockedPage(scope, route, signal) {
  const only = route.get("session");
  return loaded(
    () => readBlocks(scope, only, signal),
    ({ hosts, sessions, unread, hasOlder }, refresh) => {
      /** @type {(lifted: boolean) => HTMLElement[]} */
      const entries = (lifted) =>
        hosts
          .slice(0, HOSTS_SHOWN)
          .filter(({ remedies }) => remedies.every(isLifted) === lifted)
          .map((each) => hostEntry(scope, each, refresh));
      const cut = sessions.filter(({ isCut }) => isCut).map(({ replay }) => sessionName(replay));
      const gaps = [
        hasOlder && `Only the newest ${SESSIONS_READ} sessions with a refusal were read.`,
        hosts.length > HOSTS_SHOWN &&
          `The latest ${HOSTS_SHOWN} of ${hosts.length} hosts are shown.`,
        cut.length > 0 && `There are more refusals than these in the replay of ${cut.join(", ")}.`,
        ...unread,
      ].filter(Boolean);
      const whose = only
        ? sessionName(sessions[0]?.replay ?? { id: only, labels: null })
        : "recent sessions";
      return [
        heading(
          "Blocked requests",
          `What the proxy refused ${whose}, by host.`,
          only && h("a", { class: "button", href: scope.link({ blocked: true }) }, "All sessions"),
          button("Refresh", refresh, { icon: "reset" }),
        ),
        gaps.length > 0 && notice(gaps.join(" ")),
        group("Blocked", entries(false)),
        group("Allowed since", entries(true)),
        hosts.length + unread.length === 0 &&
          placeholder("blocked", "Nothing was blocked", "Requests that are refused appear here."),
      ];
    },
  );
}
