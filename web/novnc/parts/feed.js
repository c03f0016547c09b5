// The running list of what a session does. It follows the newest line unless the reader has
// scrolled up, and folds repeats into one line with a count.

import { describe } from "../lib/describe.js";
import { h } from "../lib/dom.js";
import { timeOfDay } from "../lib/format.js";
import { icon } from "../lib/icons.js";

/** @import { SessionEvent } from "../../types/api.js" */
/** @import { Line } from "../lib/describe.js" */

export const FEED_LINES = 300;
const FOLLOW_MARGIN_PX = 40;

/**
 * The cells of one line, which the player shares.
 * @param {Line} line
 * @param {string} time
 */
export function lineCells(line, time) {
  return [
    h("span", { class: `line-icon ${line.tone ?? ""}` }, icon(line.icon)),
    h(
      "span",
      { class: "line-words" },
      h("span", { class: "line-text" }, line.text),
      line.detail && h("span", { class: "line-detail" }, line.detail),
    ),
    h("time", {}, time),
  ];
}

export class Feed {
  #list = h("ol", { class: "lines" });
  element = h(
    "div",
    { class: "feed", role: "log", "aria-label": "Activity", "aria-live": "off", tabindex: 0 },
    this.#list,
  );

  #following = true;
  #last = { words: "", count: 0 };

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const { element } = this;
    element.addEventListener("scroll", () => {
      const below = element.scrollHeight - element.scrollTop - element.clientHeight;
      this.#following = below < FOLLOW_MARGIN_PX;
    });
    // Scrolling from here rather than from add() lays the list out once for a burst of lines.
    const observer = new ResizeObserver(() => {
      if (this.#following) element.scrollTop = element.scrollHeight;
    });
    observer.observe(element);
    observer.observe(this.#list);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** @param {SessionEvent} event */
  add(event) {
    const line = describe(event);
    // A page's text is recorded for the search; live, it is on the screen already.
    if (!line || event.type === "page.text") return;
    const words = `${line.text}\n${line.detail}`;
    const count = words === this.#last.words ? this.#last.count + 1 : 1;
    this.#last = { words, count };
    if (count > 1) {
      this.#list.lastElementChild?.remove();
      line.text += ` (${count}×)`;
    }
    this.#list.append(h("li", { class: "line" }, ...lineCells(line, timeOfDay(event.time))));
    if (this.#list.childElementCount > FEED_LINES) this.#list.firstElementChild?.remove();
  }
}
