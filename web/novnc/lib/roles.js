// What to offer each role. This only hides buttons; the server decides what is allowed.

/** @import { Identity, Session } from "../../types/api.js" */

const ROLES_THAT_MAY = {
  watch: ["admin", "operator", "viewer", "agent"],
  operate: ["admin", "operator"],
  manage: ["admin", "operator", "agent"],
  audit: ["admin", "auditor"],
  administer: ["admin"],
};

/**
 * Whoever its token belongs to, a view in another site's frame behaves as a nameless viewer's.
 * @type {Identity}
 */
export const ONLOOKER = { id: "", role: "viewer", subject: null, project: null, session: null };

/** @typedef {keyof typeof ROLES_THAT_MAY} Ability */

/**
 * @param {Identity} me
 * @param {Ability} ability
 */
export function may(me, ability) {
  if (ability === "manage" && me.session) return false;
  return rolesOf(me).some((role) => rolesThatMay(ability).includes(role));
}

/** @param {Ability} ability */
export function rolesThatMay(ability) {
  return ROLES_THAT_MAY[ability];
}

/** @param {{role: string, roles?: string[]}} token */
export function rolesOf(token) {
  return token.roles ?? [token.role];
}

/**
 * Control belongs to a token, not to a name.
 * @param {Identity} me
 * @param {Session} session
 */
export function holdsControl(me, session) {
  return isTakenOver(session) && session.controller.token_id === me.id;
}

/** @param {Session} session */
export function isTakenOver(session) {
  return !isOver(session) && session.controller?.kind === "human";
}

/** @param {Session} session */
export function isOver(session) {
  return session.state === "ended" || session.state === "failed";
}

/**
 * Whether it has a desktop, be that running or stopped.
 * @param {Session} session
 */
export function hasDesktop(session) {
  return ["running", "paused", "sleeping"].includes(session.state);
}

/**
 * What to tell a person of several projects who cannot see something, or else "".
 * @param {Identity} me
 */
export function otherProjects({ person, project }) {
  const hasOthers = (person?.projects.length ?? 0) > 1;
  return hasOthers ? `You are in the project ${project}; choose another in the top bar.` : "";
}
