// The recorded screen at the player's position, with the pointer and its click drawn on it.

import { path } from "../lib/api.js";
import { h, showBlob, slot } from "../lib/dom.js";
import { messageOf } from "../lib/format.js";
import { coalesce } from "../lib/timing.js";
import { placeholder } from "./controls.js";
import { PointerOverlay } from "./pointer-overlay.js";

/** @import { Replay } from "../../types/api.js" */
/** @import { Api, Query } from "../lib/api.js" */
/** @import { Playback } from "../lib/playback.js" */
/** @import { Timeline } from "../lib/timeline.js" */

const MOVING_PICTURE = { format: "jpeg", quality: 85 };

/**
 * Which frame to ask for. A still picture is lossless, and at a screenshot it is the very crop and
 * scale that the agent received.
 * @param {Timeline} timeline
 * @param {Playback} playback
 * @returns {Query | null}
 */
function frameQuery(timeline, { pinned, position, playing }) {
  const at_ms = timeline.frameAt(position);
  if (at_ms === undefined) return null;
  if (pinned && (at_ms < position || pinned.type === "screenshot")) return { seq: pinned.seq };
  return { at_ms, ...(playing && MOVING_PICTURE) };
}

/**
 * @param {Api} api
 * @param {Replay} replay
 * @param {Timeline} timeline
 * @param {Playback} playback
 * @param {AbortSignal} signal
 */
export function replayScreen(api, replay, timeline, playback, signal) {
  const image = h("img", { class: "stage-screen", alt: "The recorded screen" });
  const cover = h("div", { class: "stage-cover" });
  const overlay = new PointerOverlay();
  const element = h("div", { class: "stage" }, image, overlay.element, cover);
  element.style.setProperty("--aspect", `${replay.width} / ${replay.height}`);
  overlay.resize(replay.width, replay.height);

  /** @type {(words: Parameters<typeof placeholder> | null) => void} */
  const showCover = slot(cover, (words) => [words && placeholder(...words)]);
  /** @type {unknown} */
  let drawn = null;

  // One request at a time: on a slow connection frames are dropped, and the clock runs on.
  const update = coalesce(async () => {
    const { entry, pinned } = playback;
    const query = frameQuery(timeline, playback);
    if (entry?.control === "private") {
      return showCover(["lock", "Private takeover", "Nothing of the screen was recorded."]);
    }
    if (!query) return showCover(["monitor", "No picture to show"]);
    const frame = JSON.stringify(query);
    try {
      if (frame !== image.dataset.frame) {
        await showBlob(image, await api.blob(path`replays/${replay.id}/frame`, { query, signal }));
        image.dataset.frame = frame;
      }
    } catch (error) {
      delete image.dataset.frame;
      return showCover(["alert", "This frame cannot be shown", messageOf(error)]);
    }
    showCover(null);
    const pointer =
      entry?.control === "person" ? timeline.pointerAt(playback.position) : entry?.gesture;
    const gesture = pinned?.type === "screenshot" ? null : (pointer ?? null);
    if (gesture !== drawn) overlay.show(gesture);
    drawn = gesture;
  });

  playback.addEventListener("change", update, { signal });
  return { element, update };
}
