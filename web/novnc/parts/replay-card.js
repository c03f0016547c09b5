// One replay in the list, with the events that a search found in it.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  bytes,
  dateAndTime,
  messageOf,
  plural,
  sessionName,
  stopwatch,
  timeOfDay,
  visible,
} from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { badge, isolationBadge, labelBadges } from "./badges.js";
import { button } from "./controls.js";
import { evaluationBadges } from "./replay-badges.js";
import { describeHold } from "./replay-dialogs.js";

/** @import { KeptReplay, MarkedHit } from "../../types/replays.js" */
/** @import { Api, Query } from "../lib/api.js" */

const MORE_HITS = 50;

/**
 * The list reads no file, so none of these words vouches for one. The player verifies it.
 * @type {Record<string, Parameters<typeof badge>>}
 */
const STATES = {
  recording: ["Recording", { tone: "accent" }],
  sealed: ["Ended", { title: "Open the replay to verify it" }],
  recovered: ["Recovered after a crash", { tone: "warn" }],
  damaged: ["Altered or damaged", { icon: "alert", tone: "bad" }],
};

/**
 * @param {string} replay
 * @param {MarkedHit} hit
 */
function hitRow(replay, { seq, time, at_ms, type, pieces }) {
  const marked = pieces.map(visible).map((text, index) => (index % 2 ? h("mark", {}, text) : text));
  const when = { datetime: time, title: `${stopwatch(at_ms)} into the replay` };
  return h(
    "a",
    { class: "hit", href: linkTo({ replay, seq }) },
    h("time", when, timeOfDay(time)),
    h("span", { class: "hit-text" }, ...marked),
    h("span", { class: "hint" }, type),
  );
}

/** @param {KeptReplay} replay */
function header(replay) {
  const facts = [
    dateAndTime(replay.started_at),
    stopwatch(replay.duration_ms),
    plural(replay.events, "event"),
    bytes(replay.size),
    visible(replay.subject),
  ];
  const holds = replay.holds.map(describeHold).join("\n");
  return h(
    "header",
    {},
    h(
      "div",
      {},
      h("h2", {}, h("a", { href: linkTo({ replay: replay.id }) }, sessionName(replay))),
      h("p", { class: "hint" }, facts.filter(Boolean).join(" · ")),
      replay.problem && h("p", { class: "problem" }, messageOf(replay.problem)),
    ),
    h(
      "div",
      { class: "row" },
      ...evaluationBadges(replay),
      ...labelBadges(replay.labels),
      holds !== "" && badge("Legal hold", { icon: "lock", tone: "human", title: holds }),
      isolationBadge(replay.isolation),
      badge(...(STATES[replay.state] ?? [replay.state])),
    ),
  );
}

export class ReplayCard {
  /** How often more hits were asked for. */
  expansions = 0;

  #api;
  #search;
  #signal;
  #lastSeq = 0;
  #more = button("More matches", () => this.#onMore(), { kind: "quiet hit-more" });

  /**
   * @param {Api} api
   * @param {KeptReplay} replay
   * @param {Query} search
   * @param {AbortSignal} signal
   */
  constructor(api, replay, search, signal) {
    this.#api = api;
    this.#search = search;
    this.#signal = signal;
    this.id = replay.id;
    const attributes = { class: "replay card", "aria-label": sessionName(replay) };
    this.element = h("article", attributes, header(replay), this.#more);
    this.#addHits(replay.hits ?? [], Boolean(replay.more_hits));
  }

  /**
   * @param {MarkedHit[]} hits
   * @param {boolean} hasMore
   */
  #addHits(hits, hasMore) {
    const rows = hits.map((hit) => hitRow(this.id, hit));
    this.#more.before(...rows);
    this.#more.hidden = !hasMore;
    this.#lastSeq = hits.at(-1)?.seq ?? this.#lastSeq;
    return rows;
  }

  async #onMore() {
    (await this.expand())[0]?.focus({ preventScroll: true });
  }

  /** Shows the next hits, and gives their rows. */
  async expand() {
    const query = { ...this.#search, label: null, cursor: this.#lastSeq, limit: MORE_HITS };
    const options = { query, signal: this.#signal };
    const { items, next } = await this.#api.page(path`replays/${this.id}/hits`, options);
    this.expansions++;
    return this.#addHits(items, Boolean(next));
  }
}
