// The player of an exported replay. It is the console's, fed from the page's script elements, which
// are in the order of the replay file. web/module.am bundles it.

import { fill, h } from "../../../web/novnc/lib/dom.js";
import { dateAndTime, sessionName, visible } from "../../../web/novnc/lib/format.js";
import { Playback } from "../../../web/novnc/lib/playback.js";
import { Timeline, countWhile } from "../../../web/novnc/lib/timeline.js";
import { labelBadges } from "../../../web/novnc/parts/badges.js";
import { checkbox } from "../../../web/novnc/parts/controls.js";
import { EventList } from "../../../web/novnc/parts/event-list.js";
import { evaluationBadges } from "../../../web/novnc/parts/replay-badges.js";
import { replayScreen } from "../../../web/novnc/parts/replay-screen.js";
import { transport } from "../../../web/novnc/parts/transport.js";
import { Mirror } from "./export_frames.js";

/** @import { Picture } from "../../../web/novnc/parts/replay-screen.js" */

/** @type {(element: Element | null | undefined) => any} */
const parse = (element) => JSON.parse(element?.textContent ?? "null");

const replay = parse(document.querySelector("script.replay"));
const { verdict } = parse(document.querySelector("script.verification"));
/** @type {HTMLElement[]} */
const frames = [];
/** @type {{element: HTMLElement, frame: number}[]} by `seq` from 1, with the frame on the screen */
const events = [];
for (const element of document.querySelectorAll("script")) {
  if (element.className === "frame") frames.push(element);
  if (element.className === "event") events.push({ element, frame: frames.length - 1 });
}

/**
 * @param {Timeline} timeline
 * @returns {Picture}
 */
function decodedPicture(timeline) {
  const mirror = new Mirror(frames);
  const canvas = h("canvas", {
    class: "stage-screen",
    role: "img",
    "aria-label": "The recorded screen",
  });
  return {
    element: canvas,
    async show({ pinned, screenAt }) {
      const frame =
        pinned && !pinned.screenAt
          ? events[pinned.seq - 1].frame
          : countWhile(timeline.frames, (at) => at <= screenAt) - 1;
      await mirror.seek(Math.max(frame, 0));
      if (canvas.dataset.frame === `${mirror.shown}`) return;
      canvas.width = mirror.image.width;
      canvas.height = mirror.image.height;
      canvas.getContext("2d")?.putImageData(mirror.image, 0, 0);
      canvas.dataset.frame = `${mirror.shown}`;
    },
  };
}

/**
 * The event that the player is at, as it was recorded.
 * @param {Playback} playback
 */
function record(playback) {
  const text = h("pre", { tabindex: 0 });
  let shown = 0;
  playback.addEventListener("change", () => {
    const seq = playback.entry?.seq ?? 1;
    if (seq !== shown) text.textContent = JSON.stringify(parse(events[seq - 1]?.element), null, 2);
    shown = seq;
  });
  return h("details", { class: "record card" }, h("summary", {}, "This event's record"), text);
}

function header() {
  const facts = [visible(replay.subject), dateAndTime(replay.started_at), replay.id];
  const proof = `It was ${verdict} when exported. This page is a copy; only the replay file is signed.`;
  const about = h("p", {}, `${facts.filter(Boolean).join(" · ")}. ${proof}`);
  const tags = h(
    "div",
    { class: "row" },
    ...labelBadges(replay.labels),
    ...evaluationBadges(replay),
  );
  const title = h("div", { class: "page-title" }, h("h1", {}, sessionName(replay)), tags, about);
  return h("header", { class: "page-header" }, title, everything.element);
}

/** Builds the player, at the event that the address names. */
function start() {
  life.abort();
  life = new AbortController();
  const { signal } = life;
  const sought = Number(new URLSearchParams(location.hash.slice(1)).get("seq"));
  const timeline = new Timeline((seq) => everything.input.checked || seq === sought);
  timeline.frames = frames.map(({ dataset }) => Number(dataset.at));
  timeline.extendTo(replay.duration_ms);
  for (const { element } of events) timeline.add(parse(element));
  timeline.extendTo(replay.duration_ms);

  const playback = new Playback(timeline, signal);
  const controls = transport(replay.started_at, timeline, playback, signal);
  const screen = replayScreen(replay, decodedPicture(timeline), timeline, playback, signal);
  const list = new EventList(timeline, playback, controls.setEntries, signal);
  fill(
    main,
    h("div", { class: "workspace-main" }, screen.element, controls.element),
    h("aside", { class: "workspace-side" }, record(playback), list.element),
  );
  playback.addEventListener("change", () => {
    if (playback.pinned) history.replaceState(null, "", `#seq=${playback.pinned.seq}`);
  });
  list.refilter();
  const entry = timeline.entryOf(sought);
  if (entry) playback.pin(entry);
  else playback.seek(0);
}

let life = new AbortController();
const everything = checkbox("List every record", { onchange: start });
const main = h("div", { class: "player" });
document.title = replay.labels?.name ? `${sessionName(replay)} · Replay` : `Replay ${replay.id}`;
document.querySelector("main")?.replaceChildren(header(), main);
window.addEventListener("hashchange", start);
start();
