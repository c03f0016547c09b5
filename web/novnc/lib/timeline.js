// A replay's events and frame times, read page by page, and what the player asks about them. Of
// each event only its line of words is kept, so a long replay stays small.

import { path } from "./api.js";
import { describe, describeAnyway, undoneCall } from "./describe.js";
import { gestureOf } from "./gesture.js";

/** @import { Moment, ReplayEvent } from "../../types/api.js" */
/** @import { Gesture } from "./gesture.js" */
/** @import { Api } from "./api.js" */
/** @import { Line } from "./describe.js" */

/**
 * @typedef {object} Entry
 * @property {number} seq
 * @property {number} at milliseconds since the replay began
 * @property {string} type
 * @property {Line} line
 * @property {Gesture | null} gesture where the agent's pointer is by then
 * @property {"agent" | "person" | "private"} control who drives from then on
 */

export const MAX_ENTRIES = 100_000;
/** Skipping idle time still plays this much after each event, and before the next. */
const AFTER_EVENT_MS = 2000;
const BEFORE_EVENT_MS = 500;

/**
 * How many items at the start of a sorted list pass a test that, once failed, stays failed.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => boolean} passes
 */
export function countWhile(items, passes) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (passes(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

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

export class Timeline {
  /** @type {Entry[]} */
  entries = [];
  /** @type {number[]} */
  #frames = [];
  /** @type {(Gesture & {at: number})[]} where a person moved the pointer, which has no line */
  #pointers = [];
  duration = 0;
  /** @type {Moment | null} what the session is a copy of */
  parent = null;

  #api;
  #id;
  #sought;
  #lastSeq = 0;
  /** The time of the last event that was read in order. */
  #readUntil = 0;

  /**
   * @param {Api} api
   * @param {string} id
   * @param {number} [sought] an event that gets an entry, whatever it is and however late it comes
   */
  constructor(api, id, sought = 0) {
    this.#api = api;
    this.#id = id;
    this.#sought = sought;
  }

  get isFull() {
    return this.entries.length >= MAX_ENTRIES;
  }

  /**
   * Reads whatever has been recorded since the last call.
   * @param {number} duration
   * @param {AbortSignal} signal
   */
  async catchUp(duration, signal) {
    this.duration = Math.max(this.duration, duration);
    // Damage that stops one list must not hide the other.
    const outcomes = await Promise.allSettled([this.#readEvents(signal), this.#readFrames(signal)]);
    this.duration = Math.max(duration, this.entries.at(-1)?.at ?? 0, this.#frames.at(-1) ?? 0);
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  /** @param {AbortSignal} signal */
  async #readEvents(signal) {
    for (let more = true; more && !this.isFull;) {
      const query = { cursor: this.#lastSeq || undefined };
      const page = await this.#api.page(path`replays/${this.#id}/events`, { query, signal });
      for (const event of page.items) this.#add(event);
      more = Boolean(page.next);
    }
    if (this.isFull && this.#sought > this.#lastSeq) {
      const event = await fetchEvent(this.#api, this.#id, this.#sought, signal);
      const { seq, type } = event;
      const [at, line] = [this.#timeOf(event), describeAnyway(event)];
      // Who drives by then is in the events that were not read.
      this.entries.push({ seq, at, type, line, gesture: gestureOf(event), control: "agent" });
      this.#lastSeq = seq;
    }
  }

  /** @param {AbortSignal} signal */
  async #readFrames(signal) {
    for (let more = true; more;) {
      const query = { cursor: this.#frames.at(-1) };
      const page = await this.#api.page(path`replays/${this.#id}/frames`, { query, signal });
      this.#frames.push(...page.items);
      more = Boolean(page.next);
    }
  }

  /**
   * The server's own notes, such as that of an erasure, may be years younger than the end.
   * @param {ReplayEvent} event
   */
  #timeOf({ type, at_ms }) {
    if (!type.startsWith("replay.")) return at_ms;
    return Math.min(at_ms, Math.max(this.duration, this.#readUntil));
  }

  /** @param {ReplayEvent} event */
  #add(event) {
    this.#lastSeq = event.seq;
    const at = (this.#readUntil = this.#timeOf(event));
    if (event.type === "session.started") this.parent = event.data?.parent ?? null;
    if (event.type === "pointer" && !event.erased) {
      this.#pointers.push({
        at: event.at_ms,
        points: [[event.data.x, event.data.y]],
        pressed: false,
      });
    }
    const undone = this.entryOf(undoneCall(event) ?? 0);
    if (undone) {
      undone.line.undone = true;
      undone.gesture = null;
    }
    const line = event.seq === this.#sought ? describeAnyway(event) : describe(event);
    if (!line) return;
    const { seq, type } = event;
    const previous = this.entries.at(-1);
    let control = previous?.control ?? "agent";
    if (type === "control.takeover") control = event.data?.private ? "private" : "person";
    if (type === "control.handback") control = "agent";
    const resting = previous?.gesture && {
      points: previous.gesture.points.slice(-1),
      pressed: false,
    };
    const gesture = gestureOf(event) ?? (control === "agent" ? (resting ?? null) : null);
    this.entries.push({ seq, at, type, line, gesture, control });
  }

  /**
   * The last entry at or before a moment.
   * @param {number} at
   * @returns {Entry | undefined}
   */
  entryAt(at) {
    return this.entries[countWhile(this.entries, (entry) => entry.at <= at) - 1];
  }

  /**
   * Where a person last left the pointer before a moment.
   * @param {number} at
   * @returns {Gesture | undefined}
   */
  pointerAt(at) {
    return this.#pointers[countWhile(this.#pointers, (pointer) => pointer.at <= at) - 1];
  }

  /**
   * The entry of an event, if it has one.
   * @param {number} seq
   * @returns {Entry | undefined}
   */
  entryOf(seq) {
    const found = this.entries[countWhile(this.entries, (entry) => entry.seq < seq)];
    return found?.seq === seq ? found : undefined;
  }

  /**
   * The time of the frame that is showing at a moment; before the first frame, of the first.
   * @param {number} at
   * @returns {number | undefined}
   */
  frameAt(at) {
    return this.#frames[Math.max(0, countWhile(this.#frames, (time) => time <= at) - 1)];
  }

  /**
   * `at` itself, or the end of the idle stretch that it lies in. Frames do not count as activity,
   * since a caret or a clock changes the screen for ever, but a person in control always does.
   * @param {number} at
   */
  pastIdle(at) {
    if (this.isFull && at >= this.#readUntil) return at;
    const index = countWhile(this.entries, (entry) => entry.at <= at);
    const [last, next] = [this.entries[index - 1], this.entries[index]];
    if (last && (last.control === "person" || at < last.at + AFTER_EVENT_MS)) return at;
    if (!next) return this.duration;
    return Math.max(at, next.at - BEFORE_EVENT_MS);
  }
}
