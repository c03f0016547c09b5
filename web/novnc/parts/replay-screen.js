// The recorded screen at the player's position, with the pointer and its click drawn on it. Where
// the replay has no picture, a label says why. The HTML export uses this too.

import { h, slot } from "../lib/dom.js";
import { actorName, messageOf, shorten, stopwatch } from "../lib/format.js";
import { coalesce } from "../lib/timing.js";
import { placeholder } from "./controls.js";
import { PointerOverlay } from "./pointer-overlay.js";

/** @import { Replay } from "../../types/api.js" */
/** @import { Playback } from "../lib/playback.js" */
/** @import { Timeline } from "../lib/timeline.js" */

/** @typedef {{element: HTMLElement, show: (playback: Playback) => Promise<void>}} Picture */
/** @typedef {Parameters<typeof placeholder>} Label */

/**
 * Why there is no picture at the player's position, if there is none.
 * @param {Timeline} timeline
 * @param {Playback} playback
 * @returns {Label | null}
 */
function labelOf(timeline, { entry, screenAt }) {
  if (entry?.control === "private") {
    return ["lock", "Private takeover", "Nothing of the screen was recorded."];
  }
  const erasure = timeline.erasureAt(screenAt);
  if (erasure) {
    const { actor, from_ms, to_ms, reason } = erasure;
    const stretch = `from ${stopwatch(from_ms)} to ${stopwatch(to_ms)}`;
    const why = reason ? `: ${shorten(reason, 200)}` : ".";
    return ["trash", "Erased", `${actorName(actor)} erased the screen ${stretch}${why}`];
  }
  return timeline.frames.length ? null : ["monitor", "No picture to show"];
}

/**
 * @param {Pick<Replay, "width" | "height">} replay
 * @param {Picture} picture
 * @param {Timeline} timeline
 * @param {Playback} playback
 * @param {AbortSignal} signal
 */
export function replayScreen(replay, picture, timeline, playback, signal) {
  const cover = h("div", { class: "stage-cover" });
  const overlay = new PointerOverlay();
  const element = h("div", { class: "stage" }, picture.element, overlay.element, cover);
  const fit = () => {
    const { width, height } = timeline.sizeAt(playback.screenAt) ?? replay;
    element.style.setProperty("--aspect", `${width} / ${height}`);
    overlay.resize(width, height);
  };
  fit();

  /** @type {(label: Label | null) => void} */
  const showCover = slot(cover, (label) => {
    picture.element.hidden = label !== null;
    return [label && placeholder(...label)];
  });
  /** @type {unknown} */
  let drawn = null;

  // One frame at a time: on a slow connection frames are dropped, and the clock runs on.
  const update = coalesce(async () => {
    const { entry, pinned } = playback;
    const label = labelOf(timeline, playback);
    if (label) return showCover(label);
    try {
      await picture.show(playback);
    } catch (error) {
      return showCover(["alert", "This frame cannot be shown", messageOf(error)]);
    }
    showCover(null);
    fit();
    const pointer =
      entry?.control === "person" ? timeline.pointerAt(playback.position) : entry?.gesture;
    const gesture = pinned?.type === "screenshot" ? null : (pointer ?? null);
    if (gesture !== drawn) overlay.show(gesture);
    drawn = gesture;
  });

  playback.addEventListener("change", update, { signal });
  return { element, update };
}
