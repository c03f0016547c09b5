// The running list of what a session does. It follows the newest line unless the reader has
// scrolled up, and folds repeats into one line with a count.

import { describe, site, undoneCall } from "../lib/describe.js";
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
      h("span", { class: `line-text ${line.undone ? "undone" : ""}` }, line.text),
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
  #sites = new Set();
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

  /**
   * One page load is dozens of connections and requests. The replay has them all; live, they would
   * push out what the agent did.
   * @param {SessionEvent} event
   */
  #isNews({ type, data }) {
    if (type === "egress.request") return data.method !== "GET";
    if (type !== "egress.allowed") return type !== "page.text";
    if (this.#sites.has(site(data))) return false;
    if (this.#sites.size >= FEED_LINES) this.#sites.clear();
    this.#sites.add(site(data));
    return true;
  }

  /** @param {SessionEvent} event */
  add(event) {
    const line = describe(event);
    if (!line || !this.#isNews(event)) return;
    this.#list
      .querySelector(`[data-seq="${undoneCall(event)}"] .line-text`)
      ?.classList.add("undone");
    const words = `${line.text}\n${line.detail}`;
    const count = words === this.#last.words ? this.#last.count + 1 : 1;
    this.#last = { words, count };
    if (count > 1) {
      this.#list.lastElementChild?.remove();
      line.text += ` (${count}×)`;
    }
    this.#list.append(
      h("li", { class: "line", "data-seq": event.seq }, ...lineCells(line, timeOfDay(event.time))),
    );
    if (this.#list.childElementCount > FEED_LINES) this.#list.firstElementChild?.remove();
  }
}
