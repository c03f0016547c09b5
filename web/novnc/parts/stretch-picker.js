// Two sliders that choose a stretch of a replay's screen, each under the picture that it stands on.
// They move from one recorded frame to the next, so every position is a different stretch.

import { path } from "../lib/api.js";
import { h, showBlob } from "../lib/dom.js";
import { stopwatch } from "../lib/format.js";
import { countWhile } from "../lib/timeline.js";
import { coalesce } from "../lib/timing.js";

/** @import { Stretch } from "../../types/replays.js" */
/** @import { Api } from "../lib/api.js" */
/** @import { Timeline } from "../lib/timeline.js" */

const PREVIEW = { format: "jpeg", max_edge: 640 };

/** @param {number} ms */
const exactly = (ms) => `${stopwatch(ms)}.${Math.floor((ms % 1000) / 100)}`;

/**
 * @param {Api} api
 * @param {string} replay
 * @param {number[]} frames
 * @param {string} label
 */
function frameSlider(api, replay, frames, label) {
  const input = h("input", { type: "range", min: 0, max: frames.length - 1, "aria-label": label });
  const image = h("img", { alt: `${label} to be erased` });
  const time = h("time");
  const showFrame = coalesce(async () => {
    const query = { ...PREVIEW, at_ms: frames[input.valueAsNumber] };
    try {
      await showBlob(image, await api.blob(path`replays/${replay}/frame`, { query }));
      image.dataset.at = `${query.at_ms}`;
    } catch {
      // A frame that is erased already has no picture.
      delete image.dataset.at;
    }
  });
  const caption = h("p", {}, `${label}: `, time);
  return {
    input,
    element: h("div", { class: "stretch-end" }, caption, h("div", {}, image), input),
    /** @param {number} index */
    moveTo(index) {
      input.valueAsNumber = index;
      time.textContent = input.ariaValueText = exactly(frames[input.valueAsNumber]);
      showFrame();
    },
  };
}

/**
 * @param {Api} api
 * @param {string} replay
 * @param {Timeline} timeline
 * @param {Stretch} initial
 */
export function stretchPicker(api, replay, { frames, duration }, initial) {
  const first = frameSlider(api, replay, frames, "First picture");
  const last = frameSlider(api, replay, frames, "Last picture");
  const summary = h("p", { role: "status" });

  /** @returns {Stretch} */
  function value() {
    const next = frames[last.input.valueAsNumber + 1];
    return { from_ms: frames[first.input.valueAsNumber], to_ms: next ? next - 1 : duration };
  }

  /** @type {(from: number, to: number) => void} */
  function choose(from, to) {
    first.moveTo(from);
    last.moveTo(to);
    const { from_ms, to_ms } = value();
    const end = to_ms < duration ? exactly(to_ms) : "the end";
    summary.textContent = `This erases the screen from ${exactly(from_ms)} to ${end}.`;
  }

  /** @param {Stretch} stretch */
  function set({ from_ms, to_ms }) {
    const indexAt = (/** @type {number} */ ms) => countWhile(frames, (at) => at <= ms) - 1;
    choose(Math.max(0, indexAt(from_ms)), Math.max(0, indexAt(to_ms)));
  }

  first.input.oninput = () => {
    const from = first.input.valueAsNumber;
    choose(from, Math.max(from, last.input.valueAsNumber));
  };
  last.input.oninput = () => {
    const to = last.input.valueAsNumber;
    choose(Math.min(to, first.input.valueAsNumber), to);
  };
  set(initial);
  const ends = h("div", { class: "columns" }, first.element, last.element);
  return { element: h("div", { class: "stack" }, ends, summary), value, set };
}
