// The player's clock: where it is in a timeline, and how it moves.

import { countWhile } from "./timeline.js";

/** @import { Entry, Timeline } from "./timeline.js" */

const TICK_MS = 50;

export class Playback extends EventTarget {
  position = 0;
  playing = false;
  speed = 1;
  skipIdle = true;
  /** While the session runs, playing waits at the end for more. */
  live = false;
  /** @type {Entry | null} the event that was stepped to; several can share one millisecond */
  pinned = null;

  #timeline;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #timer;

  /**
   * @param {Timeline} timeline
   * @param {AbortSignal} signal
   */
  constructor(timeline, signal) {
    super();
    this.#timeline = timeline;
    signal.addEventListener("abort", () => clearInterval(this.#timer));
  }

  /** The event that the player is at. */
  get entry() {
    return this.pinned ?? this.#timeline.entryAt(this.position);
  }

  /** The moment whose screen is shown. */
  get screenAt() {
    return this.pinned?.screenAt ?? this.position;
  }

  play() {
    if (!this.live && this.position >= this.#timeline.duration) this.position = 0;
    this.playing = true;
    this.pinned = null;
    let last = performance.now();
    clearInterval(this.#timer);
    this.#timer = setInterval(() => {
      const now = performance.now();
      this.#advance(now - last);
      last = now;
    }, TICK_MS);
    this.#changed();
  }

  pause() {
    clearInterval(this.#timer);
    this.playing = false;
    this.#changed();
  }

  toggle() {
    if (this.playing) this.pause();
    else this.play();
  }

  /** @param {number} at */
  seek(at) {
    this.position = Math.min(Math.max(0, at), this.#timeline.duration);
    this.pinned = null;
    this.#changed();
  }

  /** @param {Entry} entry */
  pin(entry) {
    this.position = entry.at;
    this.pinned = entry;
    this.pause();
  }

  /**
   * Goes to the next or the previous of `entries`, if there is one.
   * @param {Entry[]} entries
   * @param {1 | -1} direction
   */
  step(entries, direction) {
    const seq = this.entry?.seq ?? 0;
    const includesCurrent = direction > 0 || !this.pinned;
    const before = countWhile(entries, (each) => each.seq < seq + Number(includesCurrent));
    const target = entries[direction > 0 ? before : before - 1];
    if (target) this.pin(target);
  }

  /** @param {number} elapsed */
  #advance(elapsed) {
    const at = this.#timeline.pastSleep(this.position + elapsed * this.speed);
    this.seek(this.skipIdle ? this.#timeline.pastIdle(at) : at);
    if (!this.live && this.position >= this.#timeline.duration) this.pause();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
