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
  #scrollTop = 0;
  #frame = 0;
  #sites = new Set();
  #last = { words: "", count: 0 };

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.element.addEventListener("scroll", () => this.#onScroll());
    const observer = new ResizeObserver(() => this.#follow());
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** Being far from the end is no sign of a reader: new lines and a smaller box cause that too. */
  #onScroll() {
    const { scrollHeight, scrollTop, clientHeight, style } = this.element;
    if (scrollHeight - scrollTop - clientHeight < FOLLOW_MARGIN_PX) this.#following = true;
    else if (scrollTop < this.#scrollTop) this.#following = false;
    this.#scrollTop = scrollTop;
    style.overflowAnchor = this.#following ? "none" : "auto";
  }

  /** Waits for the next frame, so that a burst of lines is laid out once. */
  #follow() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      if (this.#following) this.element.scrollTop = this.element.scrollHeight;
      this.#scrollTop = this.element.scrollTop;
    });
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
    this.#follow();
  }
}
