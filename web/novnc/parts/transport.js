// The player's controls: a scrubber with a mark for each event, play, step, speed and skip idle.

import { fill, h, svg } from "../lib/dom.js";
import { stopwatch, timeOfDay } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button, checkbox, select, tool } from "./controls.js";

/** @import { Playback } from "../lib/playback.js" */
/** @import { Entry, Timeline } from "../lib/timeline.js" */

const SPEEDS = [0.5, 1, 2, 4, 8, 16];
const MARK_COLUMNS = 1000;
const JUMP_MS = 5000;
/** From the bottom layer to the top, so that trouble is never drawn over. */
const MARK_TONES = ["plain", "good", "human", "warn", "bad"];

/**
 * Gives the scrubber's column of a moment.
 * @param {Timeline} timeline
 * @returns {(at: number) => number}
 */
function columnsOf(timeline) {
  const whole = timeline.awakeBy(timeline.duration) || 1;
  return (at) => Math.min(timeline.awakeBy(at) / whole, 1) * MARK_COLUMNS;
}

/**
 * One path for each tone, with at most one stroke in each column however long the replay is.
 * @param {Entry[]} entries
 * @param {Timeline} timeline
 */
function markPaths(entries, timeline) {
  const column = columnsOf(timeline);
  return MARK_TONES.map((tone) => {
    const columns = entries
      .filter(({ line }) => (line.tone ?? "plain") === tone)
      .map(({ at }) => Math.round(column(at)));
    return svg("path", { class: tone, d: [...new Set(columns)].map((x) => `M${x} 0v1`).join("") });
  });
}

/** @param {Timeline} timeline */
function erasureMarks(timeline) {
  const column = columnsOf(timeline);
  return timeline.erasures.map(({ from_ms, to_ms }) =>
    svg("rect", { x: column(from_ms), width: column(to_ms) - column(from_ms), height: 1 }),
  );
}

/**
 * @param {Timeline} timeline
 * @param {Playback} playback
 * @param {(direction: 1 | -1) => void} step
 * @param {AbortSignal} signal
 */
function listenToKeys(timeline, playback, step, signal) {
  const jump = (/** @type {number} */ ms) =>
    playback.seek(timeline.momentOf(timeline.awakeBy(playback.position) + ms));
  /** @type {Record<string, () => void>} */
  const actions = {
    k: () => playback.toggle(),
    " ": () => playback.toggle(),
    j: () => jump(-JUMP_MS),
    l: () => jump(JUMP_MS),
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
  };
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const target = /** @type {Element} */ (event.target);
    const isTaken =
      target.closest("dialog, select, pre, input:not([type=range], [type=checkbox])") ||
      (event.key === " " && target.closest("button, summary, [type=checkbox]"));
    if (isTaken || event.altKey || event.ctrlKey || event.metaKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }
  document.addEventListener("keydown", onKeyDown, { signal });
}

/**
 * @param {string} startedAt when the replay began
 * @param {Timeline} timeline
 * @param {Playback} playback
 * @param {AbortSignal} signal
 */
export function transport(startedAt, timeline, playback, signal) {
  /** @type {Entry[]} */
  let entries = [];
  const step = (/** @type {1 | -1} */ direction) => playback.step(entries, direction);
  const marks = svg("svg", {
    class: "marks",
    viewBox: `0 0 ${MARK_COLUMNS} 1`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  });
  const scrubber = h("input", { type: "range", min: 0, "aria-label": "Position" });
  const clock = h("time");
  const wallClock = h("time", { class: "wall-clock" });
  const play = button("", () => playback.toggle(), { kind: "primary icon-only" });
  const speed = select(
    SPEEDS.map((each) => [each, `${each}×`]),
    { "aria-label": "Speed" },
  );
  const skipIdle = checkbox("Skip idle", { checked: playback.skipIdle });
  const goLive = button("Go live", () => {
    playback.seek(timeline.duration);
    playback.play();
  });
  speed.value = `${playback.speed}`;
  speed.onchange = () => (playback.speed = Number(speed.value));
  scrubber.oninput = () => playback.seek(timeline.momentOf(scrubber.valueAsNumber));
  skipIdle.input.onchange = () => (playback.skipIdle = skipIdle.input.checked);

  function render() {
    const { position, playing, live } = playback;
    const label = playing ? "Pause" : "Play";
    if (play.ariaLabel !== label) fill(play, icon(playing ? "pause" : "play"));
    play.ariaLabel = play.title = label;
    scrubber.max = `${timeline.awakeBy(timeline.duration)}`;
    scrubber.valueAsNumber = timeline.awakeBy(position);
    scrubber.ariaValueText = stopwatch(position);
    clock.textContent = `${stopwatch(position)} / ${stopwatch(timeline.duration)}`;
    const now = new Date(Date.parse(startedAt) + position);
    wallClock.dateTime = now.toISOString();
    wallClock.textContent = timeOfDay(wallClock.dateTime);
    wallClock.title = now.toLocaleString([], { dateStyle: "full", timeStyle: "long" });
    goLive.hidden = !live;
  }

  playback.addEventListener("change", render, { signal });
  listenToKeys(timeline, playback, step, signal);
  return {
    element: h(
      "div",
      { class: "transport card" },
      h("div", { class: "scrubber" }, marks, scrubber),
      tool("Previous event", "previous", () => step(-1)),
      play,
      tool("Next event", "next", () => step(1)),
      clock,
      wallClock,
      h("div", { class: "transport-options" }, goLive, skipIdle.element, speed),
    ),
    /** @param {Entry[]} shown the events to mark and to step through */
    setEntries(shown) {
      entries = shown;
      marks.replaceChildren(...erasureMarks(timeline), ...markPaths(entries, timeline));
      render();
    },
  };
}
