// The live sessions and all that waits for a person. Events only say when to ask the server again,
// so a missed one can delay the picture but never make it wrong.

import { hasCode, path } from "./api.js";
import { may } from "./roles.js";
import { coalesce, every, limiter, sleep } from "./timing.js";

/** @import { Approval, Download, Identity, Session } from "../../types/api.js" */
/** @import { Api } from "./api.js" */
/** @typedef {Download & {session: string}} HeldDownload */

const LIVE_STATES = ["starting", "running", "paused", "sleeping"];
const KEPT_SHOWN = 100;
const CLEARING_MS = 1000;
const POLL_MS = 20_000;
const STARTING_POLL_MS = 1000;
const MIN_REFRESH_INTERVAL_MS = 200;
const STATE_CHANGES =
  /^(session|approval|download|help|page|policy|snapshot|volume|fleet)\.|^control\.(?!input)/;

/** @param {string} type an event's type */
export function changesState(type) {
  return STATE_CHANGES.test(type);
}

export class Fleet extends EventTarget {
  /** @type {Session[]} */
  sessions = [];
  /** @type {Approval[]} */
  approvals = [];
  /** @type {HeldDownload[]} */
  downloads = [];
  /** @type {HeldDownload[]} the newest of ended sessions */
  kept = [];
  loaded = false;
  connected = true;
  /** @type {unknown} why the last refresh failed */
  error = null;

  #api;
  #me;
  #signal;
  #notBefore = Promise.resolve();
  /**
   * Each session's held downloads take a request of their own, so they are asked for again only
   * once their number or an event says that they have changed, and at each poll.
   * @type {Map<string, {count: number, items: Promise<HeldDownload[]>}>}
   */
  #held = new Map();
  #inTurn = limiter(2);

  /**
   * @param {Api} api
   * @param {Identity} me
   * @param {AbortSignal} signal
   */
  constructor(api, me, signal) {
    super();
    this.#api = api;
    this.#me = me;
    this.#signal = signal;
    if (!may(me, "watch")) return;
    every(POLL_MS, signal, () => {
      this.#held.clear();
      return this.refresh();
    });
    // No event follows the moment at which a session's record says that it runs.
    every(STARTING_POLL_MS, signal, () => {
      if (this.sessions.some(({ state }) => state === "starting")) return this.refresh();
    });
    api.listen("events", {
      signal,
      onMessage: ({ type, session }) => {
        if (type.startsWith("download.")) this.#held.delete(session);
        if (changesState(type)) this.refresh();
        // A session's last event comes a moment before its record says that it has ended.
        if (type === "session.ended") sleep(CLEARING_MS, signal).then(this.refresh);
      },
      onStatus: (connected) => {
        this.connected = connected;
        this.#held.clear();
        this.refresh();
      },
    });
  }

  refresh = coalesce(async () => {
    await this.#notBefore;
    if (this.#signal.aborted) return;
    this.#notBefore = sleep(MIN_REFRESH_INTERVAL_MS, this.#signal);
    try {
      await this.#load();
      this.loaded = true;
      this.error = null;
    } catch (error) {
      this.error = error;
      this.#held.clear();
    }
    this.dispatchEvent(new Event("change"));
  });

  /**
   * Calls `listener` now and after each refresh.
   * @param {() => void} listener
   * @param {AbortSignal} signal
   */
  watch(listener, signal) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  /** The sessions whose agent has asked for help. */
  get needingHelp() {
    return this.sessions.filter((session) => session.waiting?.help);
  }

  get waitingCount() {
    return this.needingHelp.length + this.approvals.length + this.downloads.length;
  }

  /** @param {string} id */
  session(id) {
    return this.sessions.find((session) => session.id === id) ?? { id, labels: null };
  }

  async #load() {
    const decides = may(this.#me, "operate");
    const [approvals, kept, ...byState] = await Promise.all([
      decides ? this.#api.list("approvals", { state: "pending" }) : [],
      decides ? this.#keptDownloads() : [],
      ...LIVE_STATES.map((state) => this.#api.list("sessions", { state })),
    ]);
    // A session that changes state between two of those requests is in both answers.
    const sessions = [...new Map(byState.flat().map((each) => [each.id, each])).values()];
    const holding = decides ? sessions.filter((session) => session.waiting?.downloads) : [];
    const downloads = await Promise.all(holding.map((session) => this.#heldIn(session)));
    this.sessions = sessions.sort(oldestFirst);
    this.approvals = approvals.sort(oldestFirst);
    this.downloads = downloads.flat();
    this.kept = kept;
  }

  async #keptDownloads() {
    return (await this.#api.page("quarantine", { query: { limit: KEPT_SHOWN } })).items;
  }

  /** @param {Session} session */
  #heldIn({ id, waiting }) {
    const count = waiting?.downloads ?? 0;
    let known = this.#held.get(id);
    if (known?.count !== count) {
      known = { count, items: this.#inTurn(() => this.#askForHeld(id)) };
      this.#held.set(id, known);
    }
    return known.items;
  }

  /** @param {string} session */
  async #askForHeld(session) {
    try {
      const all = await this.#api.list(path`sessions/${session}/downloads`);
      return all.filter(({ state }) => state === "held").map((each) => ({ ...each, session }));
    } catch (error) {
      if (hasCode(error, "not_found", "wrong_state")) return [];
      throw error;
    }
  }
}

/**
 * @param {{id: string, created_at: string}} a
 * @param {{id: string, created_at: string}} b
 */
function oldestFirst(a, b) {
  return Date.parse(a.created_at) - Date.parse(b.created_at) || a.id.localeCompare(b.id);
}
