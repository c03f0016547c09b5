// A request that makes something, such as a session, on behalf of one form. However often it is
// sent, one thing is made, and none is left if the form is cancelled.

import { ApiError, randomName } from "./api.js";
import { sleep } from "./timing.js";

/** @import { Api } from "./api.js" */
/** @typedef {{body: object, key: string, answer: Promise<any>}} Attempt */

const UNDO_TRIES = 5;
const UNDO_RETRY_MS = 2000;

/**
 * Whether the server itself said no. After any other failure it may have done what was asked.
 * @param {unknown} error
 */
const isRefusal = (error) => error instanceof ApiError && error.code !== "unreachable";

/**
 * @param {Api} api
 * @param {string} route
 * @param {object} undoing
 * @param {(made: any) => Promise<unknown>} undoing.undo removes what the route has made
 * @param {(error: unknown) => void} undoing.onLeftOver something may be left that nobody wants
 * @returns {(body: object, signal: AbortSignal) => Promise<any>} always give it the same signal
 */
export function creation(api, route, { undo, onLeftOver }) {
  /** @type {Attempt | null} what may have been made, and has not been handed to the form */
  let open = null;

  // The request is never aborted, since only its answer names what has to be removed.
  /** @type {(body: object, key: string) => Promise<any>} */
  const send = (body, key) => api.post(route, body, { headers: { "Idempotency-Key": key } });

  async function withdraw() {
    if (!open) return;
    const { body, key } = open;
    let { answer } = open;
    open = null;
    for (let tries = 1; ; tries++) {
      try {
        const made = await answer;
        return void (await undo(made).catch(onLeftOver));
      } catch (error) {
        if (isRefusal(error)) return;
        if (tries === UNDO_TRIES) return onLeftOver(error);
      }
      if (tries > 1) await sleep(UNDO_RETRY_MS, new AbortController().signal);
      answer = send(body, key);
    }
  }

  return async (body, signal) => {
    signal.addEventListener("abort", withdraw);
    // What the earlier values made would otherwise stay, and might hold a profile or a quota.
    if (JSON.stringify(open?.body) !== JSON.stringify(body)) await withdraw();
    signal.throwIfAborted();
    const key = open?.key ?? randomName();
    open = { body, key, answer: send(body, key) };
    try {
      const made = await open.answer;
      signal.throwIfAborted();
      open = null;
      return made;
    } catch (error) {
      if (isRefusal(error)) open = null;
      throw error;
    }
  };
}
