// One session, followed through its control socket: its events as they happen, and its state.

import { hasCode, path } from "./api.js";
import { changesState } from "./fleet.js";
import { isOver } from "./roles.js";
import { coalesce, sleep } from "./timing.js";

/** @import { Session, SessionEvent } from "../../types/api.js" */
/** @import { Api } from "./api.js" */

const RETRY_MS = 1000;

/**
 * @param {Api} api
 * @param {string} id
 * @param {object} watcher
 * @param {AbortSignal} watcher.signal
 * @param {number} watcher.history how many earlier events to begin with
 * @param {(session: Session) => void} watcher.onSession
 * @param {(event: SessionEvent) => void} watcher.onEvent
 * @param {(error: unknown) => void} watcher.onGone the session cannot be had, now or later
 * @param {(error: unknown) => void} [watcher.onTrouble] it has not been had yet, but may be later
 * @returns {() => Promise<void>} asks for the session's state again
 */
export function watchSession(api, id, { signal, history, onSession, onEvent, onGone, onTrouble }) {
  const following = new AbortController();
  signal.addEventListener("abort", () => following.abort());
  let after = 0;
  let isListening = false;
  let willRetry = false;

  /** @param {Session} session */
  function listen(session) {
    isListening = true;
    after = Math.max(0, (session.seq ?? 0) - history);
    api.listen(path`sessions/${id}/control`, {
      signal: following.signal,
      query: () => ({ after }),
      onStatus: refresh,
      onMessage: ({ method, params: event }) => {
        if (method !== "event" || event.seq <= after) return;
        after = event.seq;
        onEvent(event);
        if (changesState(event.type)) refresh();
      },
    });
  }

  /** The socket may well outlive a failed request, and no event need follow. */
  async function retry() {
    if (willRetry) return;
    willRetry = true;
    await sleep(RETRY_MS, following.signal);
    willRetry = false;
    if (!following.signal.aborted) refresh();
  }

  const refresh = coalesce(async () => {
    /** @type {Session} */
    let session;
    try {
      session = await api.get(path`sessions/${id}`, { signal });
    } catch (error) {
      if (hasCode(error, "not_found", "forbidden", "bad_request")) {
        following.abort();
        onGone(error);
      } else {
        if (!isListening && !following.signal.aborted) onTrouble?.(error);
        retry();
      }
      return;
    }
    if (signal.aborted) return;
    if (isOver(session)) following.abort();
    else if (!isListening) listen(session);
    onSession(session);
  });

  refresh();
  return refresh;
}
