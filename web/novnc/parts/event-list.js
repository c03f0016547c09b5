// The player's list of events, with its filters. Only a window around the current event is in the
// document, so a replay of any length stays quick.

import { fill, h } from "../lib/dom.js";
import { dateAndTime, stopwatch, timeOfDay } from "../lib/format.js";
import { MAX_ENTRIES, countWhile } from "../lib/timeline.js";
import { button, select } from "./controls.js";
import { lineCells } from "./feed.js";

/** @import { Playback } from "../lib/playback.js" */
/** @import { Entry, Timeline } from "../lib/timeline.js" */

const WINDOW_ROWS = 200;
/** @type {[string, string][]} */
const GROUPS = [
  ["", "All events"],
  ["actions", "Actions"],
  ["network", "Network"],
  ["files", "Files"],
  ["people", "People"],
];

export class EventList {
  #group = select(GROUPS, { "aria-label": "Kind of event", onchange: () => this.refilter() });
  #text = h("input", {
    type: "search",
    "aria-label": "Filter events",
    placeholder: "Filter",
    oninput: () => this.refilter(),
  });
  #list = h("div", { class: "feed", role: "group", "aria-label": "Events" });
  element = h(
    "div",
    { class: "event-list card" },
    h("header", {}, this.#group, this.#text),
    this.#list,
  );

  #timeline;
  #playback;
  #onFilter;
  /** @type {Entry[]} */
  #shown = [];
  #start = 0;
  /** @type {Map<Entry, HTMLElement>} */
  #rows = new Map();
  /** @type {WeakMap<HTMLElement, string>} the words that each row shows */
  #drawn = new WeakMap();
  /** @type {Entry | undefined} */
  #current;

  /**
   * @param {Timeline} timeline
   * @param {Playback} playback
   * @param {(shown: Entry[]) => void} onFilter
   * @param {AbortSignal} signal
   */
  constructor(timeline, playback, onFilter, signal) {
    this.#timeline = timeline;
    this.#playback = playback;
    this.#onFilter = onFilter;
    playback.addEventListener("change", () => this.#follow(), { signal });
  }

  /** Applies the filters again, after they or the timeline have changed. */
  refilter() {
    const text = this.#text.value.trim().toLowerCase();
    const shown = this.#timeline.entries.filter(
      ({ line }) =>
        ["", ...line.groups].includes(this.#group.value) &&
        `${line.text}\n${line.detail}`.toLowerCase().includes(text),
    );
    const isSame =
      shown.length === this.#shown.length &&
      shown.every((each, index) => each === this.#shown[index]);
    this.#shown = shown;
    this.#onFilter(shown);
    for (const [entry, row] of this.#rows) this.#draw(entry, row);
    if (isSame && shown.length) return;
    this.#showWindow(this.#start);
    this.#follow();
  }

  /** @param {number} start */
  #showWindow(start) {
    this.#start = Math.max(0, Math.min(start, this.#shown.length - WINDOW_ROWS));
    const end = this.#start + WINDOW_ROWS;
    const entries = this.#shown.slice(this.#start, end);
    this.#rows = new Map(entries.map((each) => [each, this.#rows.get(each) ?? this.#row(each)]));
    /** @type {(label: string, rows: number) => HTMLElement} */
    const turn = (label, rows) => button(label, () => this.#turnWindow(rows), { kind: "quiet" });
    const limit = `Only the first ${MAX_ENTRIES.toLocaleString()} events are listed.`;
    fill(
      this.#list,
      this.#start > 0 && turn("Earlier events", -WINDOW_ROWS / 2),
      ...this.#rows.values(),
      end < this.#shown.length && turn("Later events", WINDOW_ROWS / 2),
      entries.length === 0 && h("p", { class: "hint" }, "No events to show."),
      this.#timeline.isFull && h("p", { class: "hint" }, limit),
    );
  }

  /** @param {number} rows how far to move the window */
  #turnWindow(rows) {
    const edge = [...this.#rows.values()].at(rows < 0 ? 0 : -1);
    this.#showWindow(this.#start + rows);
    edge?.focus();
  }

  /** @param {Entry} entry */
  #row(entry) {
    const onclick = () => this.#playback.pin(entry);
    const current = entry === this.#current && "true";
    const row = h("button", { type: "button", class: "line", "aria-current": current, onclick });
    this.#draw(entry, row);
    return row;
  }

  /**
   * In a live replay a line changes when its call's result comes, or more of a terminal's output.
   * @param {Entry} entry
   * @param {HTMLElement} row
   */
  #draw({ line, at }, row) {
    const words = `${line.text}\n${line.detail}`;
    if (this.#drawn.get(row) === words) return;
    this.#drawn.set(row, words);
    row.title = dateAndTime(line.time);
    fill(row, ...lineCells(line, stopwatch(at), timeOfDay(line.time)));
  }

  /** Marks the current event and brings it into view. */
  #follow() {
    const seq = this.#playback.entry?.seq ?? 0;
    const index = countWhile(this.#shown, (entry) => entry.seq <= seq) - 1;
    const entry = this.#shown[index];
    if (entry === this.#current) return;
    if (this.#current) this.#rows.get(this.#current)?.removeAttribute("aria-current");
    this.#current = entry;
    if (!this.#rows.has(entry)) this.#showWindow(index - WINDOW_ROWS / 2);
    const row = this.#rows.get(entry);
    if (!row) return;
    row.ariaCurrent = "true";
    // scrollIntoView() would also move the page, which on a phone takes the picture away.
    const { scrollTop, clientHeight } = this.#list;
    const isInView =
      row.offsetTop >= scrollTop && row.offsetTop + row.offsetHeight <= scrollTop + clientHeight;
    if (!isInView) this.#list.scrollTop = row.offsetTop - clientHeight / 3;
  }
}
