// Tokens with their roles and grants: those that admins made, sign-ins, and share links.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dateAndTime, plural, sessionName, visible } from "../../lib/format.js";
import { isTakenOver, rolesOf } from "../../lib/roles.js";
import { badge } from "../../parts/badges.js";
import { button, field } from "../../parts/controls.js";
import { openNewToken } from "./new-token.js";
import { entry, group, heading, hint, loaded, notice, openWarning } from "./pieces.js";
import { lineList } from "./policy-dialogs.js";
import { FIRST_ADMIN } from "./scope.js";

/** @import { Token } from "../../../types/admin.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

const TOKENS_READ = 10_000;
const TOKENS_SHOWN = 100;

/** @param {Token} token */
function kindOf({ person, shared_by, session, expires_at }) {
  if (person) return "Single sign-on";
  // The link that every session comes with has no time of its own to expire.
  if (shared_by && expires_at) return "Share links";
  return session ? "For one session" : "People and programs";
}

/**
 * The tokens that `token` made, those that they made, and so on.
 * @param {Token} token
 * @param {Token[]} all
 */
function descendants(token, all) {
  const family = new Set([token]);
  for (const { id } of family) {
    for (const each of all) if (each.parent === id) family.add(each);
  }
  return [...family].slice(1);
}

/** @param {Token} token */
function grantsOf(token) {
  const roles = rolesOf(token);
  const starts = roles.includes("agent") || roles.includes("operator");
  if (!starts || roles.includes("admin") || token.session) return [];
  return [
    `policies: ${token.policies?.join(", ") || "none"}`,
    Boolean(token.profiles?.length) && `profiles: ${token.profiles?.join(", ")}`,
    Boolean(token.volumes?.length) && `volumes: ${token.volumes?.join(", ")}`,
    Boolean(token.isolation?.length) && `isolation: ${token.isolation?.join(", ")}`,
  ];
}

/**
 * @param {Scope} scope
 * @param {Token} token
 * @param {Token[]} all
 * @param {Refresh} refresh
 */
async function openRevoke(scope, token, all, refresh) {
  const others = descendants(token, all);
  const ids = new Set([token, ...others].map(({ id }) => id));
  const controlled = (await scope.liveSessions()).filter(
    (session) => isTakenOver(session) && ids.has(session.controller.token_id ?? ""),
  );
  const named = others.map((each) => {
    const where = each.session ? `, for the session ${each.session}` : "";
    return `${each.subject} (${rolesOf(each).join(", ")}${where})`;
  });
  openWarning({
    title: `Revoke the token of ${visible(token.subject)}?`,
    body: [
      h("p", {}, "It stops working at once, and its connections close. Its sessions run on."),
      token.person
        ? h("p", {}, "They can sign in again for as long as their provider lets them.")
        : h("p", {}, "Every token that was made with it goes too, share links among them."),
      named.length > 0 && lineList(named),
      controlled.length > 0 &&
        notice(
          `It holds control of ${controlled.map(sessionName).join(", ")}. `,
          "The agent stays stopped until someone else takes over and hands back.",
        ),
      ids.has(scope.me.id) && notice("This signs you out."),
    ],
    submit: "Revoke",
    action: () => scope.ask("DELETE", path`tokens/${token.id}`).then(refresh),
  });
}

/**
 * @param {Scope} scope
 * @param {Token} token
 * @param {Token[]} all
 * @param {Refresh} refresh
 */
function tokenEntry(scope, token, all, refresh) {
  const { id, subject, person, shared_by, session, created_at, created_by, expires_at } = token;
  const hasExpired = expires_at !== null && Date.parse(expires_at) <= Date.now();
  const revoke = () => openRevoke(scope, token, all, refresh);
  const facts = [
    person && `${person.email ?? person.id} at ${person.issuer}`,
    shared_by && (expires_at ? `shared by ${shared_by}` : "the session's own link to watch it"),
    session && `session ${session}`,
    ...grantsOf(token),
    `made ${dateAndTime(created_at)}${created_by ? ` by ${created_by}` : ""}`,
    expires_at && `${hasExpired ? "expired" : "expires"} ${dateAndTime(expires_at)}`,
    id === FIRST_ADMIN ? "the first admin token, which cannot be revoked" : `id ${id}`,
  ];
  return entry({
    name: visible(subject),
    badges: [
      ...rolesOf(token).map((role) => badge(role, { tone: role === "admin" ? "human" : "" })),
      id === scope.me.id && badge("You", { tone: "accent" }),
      hasExpired && badge("Expired", { tone: "warn" }),
    ],
    facts: facts.map((fact) => fact && visible(fact)),
    actions: [id !== FIRST_ADMIN && button("Revoke", revoke, { kind: "refuse" })],
  });
}

/** @type {AdminPage} */
export function tokensPage(scope, _route, signal) {
  const filter = h("input", { type: "search", placeholder: "Name, role or id" });
  return loaded(
    () => scope.first("tokens", {}, TOKENS_READ, signal),
    ({ items, hasMore }, refresh) => {
      const lists = h("div", { class: "admin-content" });
      /** @param {string} kind */
      function section(kind) {
        const wanted = filter.value.trim().toLowerCase();
        /** @type {(token: Token) => boolean} */
        const matches = (token) =>
          [token.subject, token.id, token.person?.email, token.shared_by, ...rolesOf(token)].some(
            (text) => text?.toLowerCase().includes(wanted),
          );
        const found = items.filter((token) => kindOf(token) === kind && matches(token));
        const more = found.length - TOKENS_SHOWN;
        return group(kind, [
          ...found.slice(0, TOKENS_SHOWN).map((token) => tokenEntry(scope, token, items, refresh)),
          ...(more > 0 ? [hint(`Search to find the ${plural(more, "other")}.`)] : []),
        ]);
      }
      function show() {
        const kinds = ["People and programs", "Single sign-on", "Share links", "For one session"];
        const sections = kinds.flatMap((kind) => section(kind) ?? []);
        lists.replaceChildren(...(sections.length > 0 ? sections : [hint("No token is found.")]));
      }
      filter.oninput = show;
      show();
      return [
        heading(
          "Tokens",
          "Who can sign in or call the API, and what each may do.",
          button("New token", () => openNewToken(scope, refresh), { kind: "primary" }),
        ),
        field("Search", filter),
        hasMore && notice(`Only the newest ${plural(TOKENS_READ, "token")} were read.`),
        lists,
      ];
    },
  );
}
