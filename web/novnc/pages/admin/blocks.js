// Reads the refusals of recent sessions from their replays, and works out for each host what the
// policies of those sessions say about it now. A guest chooses how many there are, so all is bounded.

import { path } from "../../lib/api.js";
import { messageOf, sessionName, visible } from "../../lib/format.js";
import { isHostBlock, isHostName, liftingRule, merged } from "./rules.js";
import { unless } from "./scope.js";

/** @import { Attempt, NamedPolicy, Policy, Verdict } from "../../../types/admin.js" */
/** @import { Replay, ReplayEvent } from "../../../types/api.js" */
/** @import { Insertion } from "./rules.js" */
/** @import { Scope } from "./scope.js" */

/**
 * A session that was refused something.
 * @typedef {object} Blocked
 * @property {Replay} replay
 * @property {string | null} policyName
 * @property {Policy | null} policy what it runs under; null unless it is running
 * @property {ReplayEvent[]} events
 * @property {boolean} isCut it has refusals that were not read
 */

/**
 * One host under one policy, and what can be done about it.
 * @typedef {object} Remedy
 * @property {NamedPolicy | null} named null for a session's own policy
 * @property {Policy | null} policy null if that session has ended
 * @property {Blocked[]} sessions
 * @property {Attempt[]} attempts the latest of each kind
 * @property {Insertion[]} insertions the rules that the policy lacks
 * @property {Set<Blocked>} behind live sessions that block it though the policy does not
 * @property {Attempt[]} stuck what no rule for the host would let through
 */

/** @typedef {{host: string, count: number, latest: ReplayEvent, remedies: Remedy[]}} BlockedHost */

export const SESSIONS_READ = 25;
const EVENTS_READ = 1000;
const HOSTS_PER_SESSION = 100;
const ATTEMPTS_PER_REMEDY = 8;
const REQUESTS_PER_CHECK = 200;
const PATH_TRIED_MAX = 1000;
const AT_ONCE = 5;

/**
 * @template Item
 * @param {Item[]} items
 * @param {number} size
 */
function chunks(items, size) {
  const count = Math.ceil(items.length / size);
  return Array.from({ length: count }, (_, at) => items.slice(at * size, (at + 1) * size));
}

/**
 * A session's first refusals and its latest, newest first.
 * @param {Scope} scope
 * @param {Replay} replay
 * @param {AbortSignal} signal
 */
async function readEvents(scope, replay, signal) {
  const read = (/** @type {number} */ cursor) =>
    scope.first(
      path`replays/${replay.id}/events`,
      { type: "egress.denied", cursor },
      EVENTS_READ,
      signal,
    );
  const { items, hasMore } = await read(0);
  if (hasMore) {
    items.push(...(await read(Math.max(items.at(-1).seq, replay.events - EVENTS_READ))).items);
  }
  /** @type {ReplayEvent[]} */
  const all = items.filter(({ data }) => typeof data.host === "string").reverse();
  const hosts = [...new Set(all.map(({ data }) => data.host))];
  const kept = new Set(hosts.slice(0, HOSTS_PER_SESSION));
  const events = all.filter(({ data }) => kept.has(data.host));
  return { events, isCut: hasMore || hosts.length > kept.size };
}

/**
 * @param {Scope} scope
 * @param {Replay} replay
 * @param {AbortSignal} signal
 * @returns {Promise<Blocked>}
 */
async function readSession(scope, replay, signal) {
  /** @type {(route: string) => Promise<any>} */
  const get = (route) =>
    scope.ask("GET", route, { signal }).catch(unless("not_found", "wrong_state", "unavailable"));
  const [read, session, policy] = await Promise.all([
    readEvents(scope, replay, signal),
    get(path`sessions/${replay.id}`),
    replay.state === "recording" ? get(path`sessions/${replay.id}/policy`) : null,
  ]);
  return { replay, policyName: session?.policy ?? null, policy, ...read };
}

/** @param {Attempt} attempt to a host with a name */
function requestOf({ host, port, method, url }) {
  const rest = /^https?:\/\/[^/]*(\/[^?#]*)/.exec(url ?? "")?.[1].slice(0, PATH_TRIED_MAX);
  return { url: `https://${host}:${port}${rest ?? "/"}`, method: method?.slice(0, 32) };
}

/**
 * @param {Scope} scope
 * @param {Policy} policy
 * @param {Attempt[]} attempts
 */
async function judge(scope, policy, attempts) {
  /** @type {Map<Attempt, Verdict>} */
  const verdicts = new Map();
  for (const some of chunks(attempts, REQUESTS_PER_CHECK)) {
    const report = await scope.check(policy, some.map(requestOf));
    some.forEach((attempt, at) => {
      verdicts.set(attempt, report.verdicts[2 * at + (attempt.from === "browser" ? 0 : 1)]);
    });
  }
  return verdicts;
}

/**
 * @param {Scope} scope
 * @param {Blocked[]} sessions which share a policy
 * @param {NamedPolicy | null} named
 */
async function findRemedies(scope, sessions, named) {
  const policy = named?.policy ?? sessions[0].policy;
  /** @type {Map<string, Remedy>} */
  const byHost = new Map();
  const seen = new Set();
  for (const session of sessions) {
    for (const { data } of session.events) {
      /** @type {Remedy} */
      const remedy = byHost.get(data.host) ?? {
        named,
        policy,
        sessions: [],
        attempts: [],
        insertions: [],
        behind: new Set(),
        stuck: [],
      };
      byHost.set(data.host, remedy);
      if (!remedy.sessions.includes(session)) remedy.sessions.push(session);
      const kind = JSON.stringify([
        data.host,
        data.port,
        data.from,
        isHostBlock(data) || data.message,
      ]);
      if (!seen.has(kind) && remedy.attempts.length < ATTEMPTS_PER_REMEDY)
        remedy.attempts.push(data);
      seen.add(kind);
    }
  }
  if (!policy) return byHost;

  const remedies = [...byHost.values()];
  /** @type {(remedy: Remedy) => Attempt[]} */
  const liftable = ({ attempts }) =>
    attempts.filter((attempt) => isHostName(attempt.host) && isHostBlock(attempt));
  const verdicts = await judge(scope, policy, remedies.flatMap(liftable));
  const isAllowed = (/** @type {Attempt} */ attempt) => verdicts.get(attempt)?.action === "allow";
  for (const remedy of remedies) {
    for (const attempt of remedy.attempts.filter((each) => !isAllowed(each))) {
      const verdict = verdicts.get(attempt);
      const insertion = verdict && liftingRule(policy, attempt, verdict);
      if (insertion) remedy.insertions.push(insertion);
      else remedy.stuck.push({ ...attempt, message: verdict?.explanation ?? attempt.message });
    }
    remedy.insertions = merged(remedy.insertions);
  }

  // A session keeps the policy that it started with, whatever has been stored since.
  for (const session of sessions) {
    if (!session.policy || JSON.stringify(session.policy) === JSON.stringify(policy)) continue;
    const its = remedies.filter((remedy) => remedy.sessions.includes(session));
    const own = await judge(scope, session.policy, its.flatMap(liftable).filter(isAllowed));
    for (const [{ host }, { action }] of own) {
      if (action !== "allow") byHost.get(host)?.behind.add(session);
    }
  }
  return byHost;
}

/**
 * The hosts that were blocked, the latest first.
 * @param {Scope} scope
 * @param {string | null} only a session's id
 * @param {AbortSignal} signal
 */
export async function readBlocks(scope, only, signal) {
  const [found, policies] = await Promise.all([
    only
      ? { items: [await scope.ask("GET", path`replays/${only}`)], hasMore: false, warning: "" }
      : scope.first("replays", { type: "egress.denied" }, SESSIONS_READ, signal),
    scope.list("policies"),
  ]);
  /** @type {Blocked[]} */
  const sessions = [];
  const unread = found.warning ? [visible(`This list ${found.warning}.`)] : [];
  /** @type {(replay: Replay) => Promise<Blocked | void>} */
  const read = (replay) =>
    readSession(scope, replay, signal).catch((error) => {
      unread.push(`${sessionName(replay)} could not be read: ${messageOf(error)}`);
    });
  for (const some of chunks(found.items, AT_ONCE)) {
    sessions.push(...(await Promise.all(some.map(read))).flatMap((each) => each ?? []));
  }

  /** @type {Map<string, BlockedHost>} */
  const hosts = new Map();
  /** @type {Map<NamedPolicy | Blocked, Blocked[]>} */
  const byPolicy = new Map();
  for (const session of sessions) {
    const key = policies.find(({ name }) => name === session.policyName) ?? session;
    byPolicy.set(key, [...(byPolicy.get(key) ?? []), session]);
    for (const event of session.events) {
      const { host } = event.data;
      const known = hosts.get(host) ?? { host, count: 0, latest: event, remedies: [] };
      if (event.time > known.latest.time) known.latest = event;
      known.count++;
      hosts.set(host, known);
    }
  }
  for (const [key, sharing] of byPolicy) {
    const remedies = await findRemedies(scope, sharing, "revision" in key ? key : null);
    for (const [host, remedy] of remedies) hosts.get(host)?.remedies.push(remedy);
  }
  return {
    hosts: [...hosts.values()].sort((a, b) => b.latest.time.localeCompare(a.latest.time)),
    sessions,
    unread,
    hasOlder: found.hasMore,
  };
}
