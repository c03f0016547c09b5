// What the editor starts from: a stored policy, a copy of one, or what a session reached.

import { path } from "../../lib/api.js";
import { plural, sessionName } from "../../lib/format.js";
import { allowlist, isHostName } from "./rules.js";
import { NO_REVISION } from "./scope.js";

/** @import { Attempt, NamedPolicy, Policy } from "../../../types/admin.js" */
/** @import { Scope } from "./scope.js" */

/** @typedef {{name: string, revision: string, base: Policy, builtin?: boolean, about?: string}} Source */

/** The built-in policy that has every default. */
const EMPTY_POLICY = "offline";
const CONNECTIONS_READ = 10_000;
const HOSTS_DRAFTED = 500;

/**
 * @param {Scope} scope
 * @param {string} id
 * @param {AbortSignal} signal
 * @returns {Promise<Source>}
 */
async function fromSession(scope, id, signal) {
  const route = path`replays/${id}/events`;
  const [replay, policies, connections] = await Promise.all([
    scope.ask("GET", path`replays/${id}`),
    scope.list(route, { type: "session.started,policy.changed" }),
    scope.first(route, { type: "egress.allowed" }, CONNECTIONS_READ, signal),
  ]);
  const policy = policies.at(-1)?.data.policy;
  if (!policy) throw new Error("The session's policy has been erased from its replay.");
  /** @type {Attempt[]} */
  const all = connections.items.map(({ data }) => data).filter(({ host }) => host);
  const hosts = [...new Set(all.map(({ host }) => host))];
  const names = hosts.filter(isHostName);
  const kept = new Set(names.slice(0, HOSTS_DRAFTED));
  const reached = all.filter(({ host }) => kept.has(host));
  reached.sort((a, b) => a.host.localeCompare(b.host));
  const addresses = hosts.length - names.length;
  const sentences = [
    `Drafted from the ${plural(kept.size, "host")} that ${sessionName(replay)} reached.`,
    "Its policy's settings are kept, and so are the rules that deny, ask or name addresses.",
    "The guest chose where to go, so remove what you do not know.",
    connections.hasMore && `Only its first ${plural(CONNECTIONS_READ, "connection")} were read.`,
    names.length > kept.size && `It reached ${plural(names.length - kept.size, "other host")} too.`,
    addresses > 0 && `No rule was added for the ${plural(addresses, "host")} reached by address.`,
  ];
  const about = sentences.filter(Boolean).join(" ");
  return { name: "", revision: NO_REVISION, base: allowlist(policy, reached), about };
}

/**
 * @param {Scope} scope
 * @param {URLSearchParams} route
 * @param {AbortSignal} signal
 * @returns {Promise<Source>}
 */
export async function loadSource(scope, route, signal) {
  const [name, copy, session] = ["policy", "copy", "reached"].map((key) => route.get(key));
  if (session && !name) return fromSession(scope, session, signal);
  const wanted = name || copy || EMPTY_POLICY;
  /** @type {NamedPolicy | undefined} */
  const found = (await scope.list("policies")).find((each) => each.name === wanted);
  if (!found) throw new Error(`There is no policy named "${wanted}" in this project.`);
  const { policy: base, revision, builtin } = found;
  return name ? { name, revision, base, builtin } : { name: "", revision: NO_REVISION, base };
}
