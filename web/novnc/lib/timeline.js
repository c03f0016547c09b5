// A replay's events and frame times, and what the player asks about them. Of each event only its
// line of words is kept, so a long replay stays small. The HTML export uses this too, so nothing
// here talks to the server.

import { Activity } from "./activity.js";
import { describeAnyway } from "./describe.js";
import { gestureOf } from "./gesture.js";

/** @import { Actor, Moment, ReplayEvent } from "../../types/api.js" */
/** @import { Gesture } from "./gesture.js" */
/** @import { Line } from "./describe.js" */

/**
 * @typedef {object} Entry
 * @property {number} seq
 * @property {number} at milliseconds since the replay began
 * @property {string} time by the clock
 * @property {string} type
 * @property {Line} line
 * @property {Gesture | null} gesture where the agent's pointer is by then
 * @property {"agent" | "person" | "private"} control who drives from then on
 * @property {number} [screenAt] the later moment whose screen it is shown with: typed text and the
 *   screen after a private takeover are recorded after their event
 */

/** @typedef {{from_ms: number, to_ms: number, actor: Actor | null, reason?: string}} Erasure */

export const MAX_ENTRIES = 100_000;
/** Skipping idle time still plays this much after each event, and before the next. */
const AFTER_EVENT_MS = 2000;
const BEFORE_EVENT_MS = 500;
/** An effect is looked for this long after its cause, unless more input comes first. */
const EFFECT_MS = 2000;
const SLEEP_ENDINGS = ["session.woke", "session.paused", "session.ended"];
/** Calls that may change what is on the screen. */
const ACTING_METHODS = /^(click|drag|scroll|mouse_|key|type|navigate|exec|reset|takeover)/;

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

export class Timeline {
  /** @type {Entry[]} */
  entries = [];
  #activity = new Activity();
  /** @type {number[]} when the screen changed */
  frames = [];
  /** @type {Erasure[]} the stretches of screen that are erased */
  erasures = [];
  /** @type {{from: number, to: number}[]} when the session slept; `to` is Infinity while it does */
  #sleeps = [];
  /** @type {(Gesture & {at: number})[]} where a person moved the pointer, which has no line */
  #pointers = [];
  /** @type {{at: number, width: number, height: number}[]} when the screen was resized */
  #sizes = [];
  duration = 0;
  /** @type {Moment | null} what the session is a copy of */
  parent = null;

  /** Whether there are more events than were read. */
  isFull = false;

  #isSought;
  /** The time of the last event that was read in order. */
  #readUntil = 0;
  /** @type {Entry | null} the entry whose effect is awaited, until something else acts */
  #awaiting = null;

  /**
   * @param {(seq: number) => boolean} [isSought] which events get an entry, whatever they are
   */
  constructor(isSought = () => false) {
    this.#isSought = isSought;
  }

  /** @param {number} duration as the replay's description has it, which may be a little behind */
  extendTo(duration) {
    const last = Math.max(this.entries.at(-1)?.at ?? 0, this.frames.at(-1) ?? 0);
    this.duration = Math.max(this.duration, duration, last);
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
  #noteErasure({ type, actor, data }) {
    if (type === "replay.frames_erased") this.erasures.push({ ...data, actor });
  }

  /** @param {ReplayEvent} event */
  #noteSleep({ type, at_ms }) {
    const last = this.#sleeps.at(-1);
    if (last?.to !== Infinity) {
      if (type === "session.slept") this.#sleeps.push({ from: at_ms, to: Infinity });
    } else if (SLEEP_ENDINGS.includes(type)) {
      last.to = at_ms;
    }
  }

  /** @param {ReplayEvent} event */
  #followEffect({ type, at_ms, data }) {
    const entry = this.#awaiting;
    if (!entry) return;
    if (type === "result" && data?.call === entry.seq) entry.screenAt = at_ms + EFFECT_MS;
    if (type === "call" && ACTING_METHODS.test(data?.method)) {
      entry.screenAt = Math.min(entry.screenAt ?? at_ms, at_ms);
      this.#awaiting = null;
    }
  }

  /**
   * Takes an event from beyond those that were read in order.
   * @param {ReplayEvent} event
   */
  addLater(event) {
    const { seq, time, type } = event;
    const [at, line] = [this.#timeOf(event), describeAnyway(event)];
    this.#noteErasure(event);
    // Who drives by then is in the events that were not read.
    this.entries.push({ seq, at, time, type, line, gesture: gestureOf(event), control: "agent" });
  }

  /**
   * Takes the next event.
   * @param {ReplayEvent} event
   */
  add(event) {
    const at = (this.#readUntil = this.#timeOf(event));
    this.#noteErasure(event);
    this.#noteSleep(event);
    this.#followEffect(event);
    if (event.type === "session.started") this.parent = event.data?.parent ?? null;
    if (event.type === "session.resized" && !event.erased) this.#sizes.push({ ...event.data, at });
    if (event.type === "pointer" && !event.erased) {
      this.#pointers.push({
        at: event.at_ms,
        points: [[event.data.x, event.data.y]],
        pressed: false,
      });
    }
    const step = this.#activity.add(event);
    for (const { seq, undone } of step.changed) {
      const call = undone && this.entryOf(seq);
      if (call) call.gesture = null;
    }
    const line = step.line ?? (this.#isSought(event.seq) ? describeAnyway(event) : null);
    if (!line) return;
    const { seq, time, type } = event;
    const previous = this.entries.at(-1);
    let control = previous?.control ?? "agent";
    if (type === "control.takeover") control = event.data?.private ? "private" : "person";
    if (type === "control.handback") control = "agent";
    const resting = previous?.gesture && {
      points: previous.gesture.points.slice(-1),
      pressed: false,
    };
    const gesture = gestureOf(event) ?? (control === "agent" ? (resting ?? null) : null);
    const entry = { seq, at, time, type, line, gesture, control };
    this.entries.push(entry);
    if (type === "call" && event.data?.method === "type") this.#awaiting = entry;
    if (previous?.control === "private" && control !== "private") {
      this.#awaiting = entry;
      this.#awaiting.screenAt = at + EFFECT_MS;
    }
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
   * The size of the screen at a moment, if it had been resized by then.
   * @param {number} at
   * @returns {{width: number, height: number} | undefined}
   */
  sizeAt(at) {
    return this.#sizes[countWhile(this.#sizes, (size) => size.at <= at) - 1];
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
    return this.frames[Math.max(0, countWhile(this.frames, (time) => time <= at) - 1)];
  }

  /**
   * The erasure that took the screen of a moment, if one did.
   * @param {number} at
   */
  erasureAt(at) {
    const frame = this.frameAt(at) ?? at;
    return this.erasures.find(({ from_ms, to_ms }) => from_ms <= frame && frame <= to_ms);
  }

  /**
   * How long the session had been awake by a moment. The scrubber goes by this, or a month's sleep
   * would leave no room for the hour's work on each side of it.
   * @param {number} at
   */
  awakeBy(at) {
    const slept = this.#sleeps.map(({ from, to }) => Math.max(0, Math.min(at, to) - from));
    return slept.reduce((left, each) => left - each, at);
  }

  /**
   * The last moment by which the session had been awake for so long.
   * @param {number} awake
   */
  momentOf(awake) {
    const skip = (/** @type {number} */ at, /** @type {{from: number, to: number}} */ sleep) =>
      at < sleep.from ? at : at + sleep.to - sleep.from;
    return Math.min(this.#sleeps.reduce(skip, awake), this.duration);
  }

  /**
   * `at` itself, or the end of the sleep that it lies in.
   * @param {number} at
   */
  pastSleep(at) {
    const sleep = this.#sleeps.find(({ from, to }) => from <= at && at < to);
    return sleep ? Math.min(sleep.to, this.duration) : at;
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
