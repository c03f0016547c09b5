// The running list of what a session does. It follows the newest line unless the reader has
// scrolled up, and folds repeats into one line with a count.

import { Activity } from "../lib/activity.js";
import { site } from "../lib/describe.js";
import { fill, h } from "../lib/dom.js";
import { timeOfDay } from "../lib/format.js";
import { icon } from "../lib/icons.js";

/** @import { SessionEvent } from "../../types/api.js" */
/** @import { Line } from "../lib/describe.js" */

export const FEED_LINES = 300;
const FOLLOW_MARGIN_PX = 40;

/**
 * The cells of one line, which the player shares.
 * @param {Line} line
 * @param {...string} times
 */
export function lineCells(line, ...times) {
  return [
    h("span", { class: `line-icon ${line.tone ?? ""}` }, icon(line.icon)),
    h(
      "span",
      { class: "line-words" },
      h("span", { class: "line-text" }, line.text),
      line.detail && h("span", { class: "line-detail" }, line.detail),
    ),
    h("span", { class: "line-times" }, ...times.map((time) => h("time", {}, time))),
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
  #activity = new Activity();
  /** @type {{line: Line, count: number, element: HTMLElement}[]} */
  #rows = [];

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
    if (type === "port.request") return data.method !== "GET" || Boolean(data.websocket);
    if (type !== "egress.allowed") return type !== "page.text";
    if (this.#sites.has(site(data))) return false;
    if (this.#sites.size >= FEED_LINES) this.#sites.clear();
    this.#sites.add(site(data));
    return true;
  }

  /** @param {SessionEvent} event */
  add(event) {
    const { line, changed } = this.#activity.add(event);
    const isNew = line && this.#isNews(event);
    if (!isNew && changed.length === 0) return;
    for (const row of this.#rows) if (changed.includes(row.line)) draw(row);
    this.#foldRepeat();
    if (isNew) {
      const row = { line, count: 1, element: h("li", { class: "line" }) };
      this.#rows.push(row);
      this.#list.append(draw(row));
      this.#foldRepeat();
      if (this.#rows.length > FEED_LINES) this.#rows.shift()?.element.remove();
    }
    this.#follow();
  }

  /** Two calls that look alike may yet end differently, so only finished lines are folded. */
  #foldRepeat() {
    const [before, last] = this.#rows.slice(-2);
    if (!last || [before, last].some(({ line }) => this.#activity.mayChange(line))) return;
    if (before.line.text !== last.line.text || before.line.detail !== last.line.detail) return;
    last.count += before.count;
    before.element.remove();
    this.#rows.splice(-2, 1);
    draw(last);
  }
}

/** @param {{line: Line, count: number, element: HTMLElement}} row */
function draw({ line, count, element }) {
  const text = count > 1 ? `${line.text} (${count}×)` : line.text;
  fill(element, ...lineCells({ ...line, text }, timeOfDay(line.time)));
  return element;
}
