// The picture of the console's player: frames as the server renders them.

import { path } from "../lib/api.js";
import { h, showBlob } from "../lib/dom.js";

/** @import { Api, Query } from "../lib/api.js" */
/** @import { Playback } from "../lib/playback.js" */
/** @import { Timeline } from "../lib/timeline.js" */
/** @import { Picture } from "./replay-screen.js" */

const MOVING_PICTURE = { format: "jpeg", quality: 85 };

/**
 * Which frame to ask for. A still picture is lossless, and at a screenshot it is the very crop and
 * scale that the agent received.
 * @param {Timeline} timeline
 * @param {Playback} playback
 * @returns {Query}
 */
function frameQuery(timeline, { pinned, screenAt, playing }) {
  const at_ms = timeline.frameAt(screenAt) ?? 0;
  const isOfEvent =
    pinned && !pinned.screenAt && (at_ms < screenAt || pinned.type === "screenshot");
  return isOfEvent ? { seq: pinned.seq } : { at_ms, ...(playing && MOVING_PICTURE) };
}

/**
 * @param {Api} api
 * @param {string} replay
 * @param {Timeline} timeline
 * @param {AbortSignal} signal
 * @returns {Picture}
 */
export function fetchedPicture(api, replay, timeline, signal) {
  const image = h("img", { class: "stage-screen", alt: "The recorded screen" });
  return {
    element: image,
    async show(playback) {
      const query = frameQuery(timeline, playback);
      const frame = JSON.stringify(query);
      if (frame === image.dataset.frame) return;
      delete image.dataset.frame;
      await showBlob(image, await api.blob(path`replays/${replay}/frame`, { query, signal }));
      image.dataset.frame = frame;
    },
  };
}
