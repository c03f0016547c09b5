// Reads a replay's events and frame times from the server into a timeline, page by page.

import { path } from "./api.js";
import { MAX_ENTRIES, Timeline } from "./timeline.js";

/** @import { ReplayEvent } from "../../types/api.js" */
/** @import { Api } from "./api.js" */

/**
 * One event as it was recorded, and never its neighbour.
 * @param {Api} api
 * @param {string} replay
 * @param {number} seq
 * @param {AbortSignal} [signal]
 * @returns {Promise<ReplayEvent>}
 */
export async function fetchEvent(api, replay, seq, signal) {
  const query = { cursor: seq - 1 || undefined, limit: 1 };
  const [event] = (await api.get(path`replays/${replay}/events`, { query, signal })).items;
  if (event?.seq !== seq) throw new Error(`This replay has no event ${seq}.`);
  return event;
}

export class ReplayReader {
  #api;
  #id;
  #sought;
  #lastSeq = 0;

  /**
   * @param {Api} api
   * @param {string} id
   * @param {number} [sought] an event that gets an entry, whatever it is and however late it comes
   */
  constructor(api, id, sought = 0) {
    this.#api = api;
    this.#id = id;
    this.#sought = sought;
    this.timeline = new Timeline((seq) => seq === sought);
  }

  /**
   * Reads whatever has been recorded since the last call.
   * @param {number} duration
   * @param {AbortSignal} signal
   */
  async catchUp(duration, signal) {
    this.timeline.extendTo(duration);
    // Damage that stops one list must not hide the other.
    const outcomes = await Promise.allSettled([this.#readEvents(signal), this.#readFrames(signal)]);
    this.timeline.extendTo(duration);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  /** @param {AbortSignal} signal */
  async #readEvents(signal) {
    const { timeline } = this;
    for (let more = true; more && !timeline.isFull;) {
      const query = { cursor: this.#lastSeq || undefined };
      const page = await this.#api.page(path`replays/${this.#id}/events`, { query, signal });
      for (const event of page.items) timeline.add(event);
      this.#lastSeq = page.items.at(-1)?.seq ?? this.#lastSeq;
      more = Boolean(page.next);
      timeline.isFull = timeline.entries.length >= MAX_ENTRIES;
    }
    if (timeline.isFull) await this.#readLaterEvents(signal);
  }

  /**
   * Of what does not fit, reads the event that is sought and the erasures of the screen.
   * @param {AbortSignal} signal
   */
  async #readLaterEvents(signal) {
    if (this.#sought > this.#lastSeq) {
      this.timeline.addLater(await fetchEvent(this.#api, this.#id, this.#sought, signal));
      this.#lastSeq = this.#sought;
    }
    const query = { cursor: this.#lastSeq, type: "replay.frames_erased" };
    const { items } = await this.#api.page(path`replays/${this.#id}/events`, { query, signal });
    for (const event of items) this.timeline.addLater(event);
    this.#lastSeq = items.at(-1)?.seq ?? this.#lastSeq;
  }

  /** @param {AbortSignal} signal */
  async #readFrames(signal) {
    const { frames } = this.timeline;
    for (let more = true; more;) {
      const query = { cursor: frames.at(-1) };
      const page = await this.#api.page(path`replays/${this.#id}/frames`, { query, signal });
      frames.push(...page.items);
      more = Boolean(page.next);
    }
  }
}
