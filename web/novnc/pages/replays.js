// The list of replays, and the search across them. The search is in the route, so it can be linked.

import { fill, h } from "../lib/dom.js";
import {
  bytes,
  dateAndTime,
  messageOf,
  plural,
  sessionName,
  stopwatch,
  visible,
} from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { badge, isolationBadge, labelBadges } from "../parts/badges.js";
import { button, failure, field, loading, placeholder } from "../parts/controls.js";

/** @import { Hit, Replay } from "../../types/api.js" */
/** @import { Page } from "../parts/shell.js" */

const PAGE_SIZE = 30;
const FIELDS = ["q", "actor", "label", "from", "to"];

/** @type {Record<string, string>} */
const TONE_OF_STATE = { recording: "accent", recovered: "warn", damaged: "bad" };

/**
 * `text` in pieces, with the search's words marked.
 * @param {string} text
 * @param {string} search
 */
function highlight(text, search) {
  const words = search.match(/[\p{L}\p{N}]+/gu);
  if (!words) return [text];
  const pieces = text.split(new RegExp(`(${words.join("|")})`, "iu"));
  return pieces.map((piece, index) => (index % 2 ? h("mark", {}, piece) : piece));
}

/**
 * @param {Replay} replay
 * @param {Hit} hit
 * @param {string} search
 */
function hitRow({ id }, { seq, at_ms, type, snippet }, search) {
  return h(
    "a",
    { class: "hit", href: linkTo({ replay: id, seq }) },
    h("time", {}, stopwatch(at_ms)),
    h("span", { class: "hit-text" }, ...highlight(visible(snippet), search)),
    h("span", { class: "hint" }, type),
  );
}

/**
 * @param {Replay} replay
 * @param {string} search
 */
function replayCard(replay, search) {
  const name = sessionName(replay);
  const facts = [
    dateAndTime(replay.started_at),
    stopwatch(replay.duration_ms),
    plural(replay.events, "event"),
    bytes(replay.size),
    visible(replay.subject),
  ];
  return h(
    "article",
    { class: "replay card", "aria-label": name },
    h(
      "header",
      {},
      h(
        "div",
        {},
        h("h2", {}, h("a", { href: linkTo({ replay: replay.id }) }, name)),
        h("p", { class: "hint" }, facts.filter(Boolean).join(" · ")),
      ),
      h(
        "div",
        { class: "row" },
        ...labelBadges(replay.labels),
        replay.holds.length > 0 && badge("Legal hold", { icon: "lock", tone: "human" }),
        isolationBadge(replay.isolation),
        badge(replay.state, { tone: TONE_OF_STATE[replay.state], title: replay.problem }),
      ),
    ),
    ...(replay.hits ?? []).map((hit) => hitRow(replay, hit, search)),
    replay.more_hits && h("p", { class: "hit hint" }, "There are more matches in this replay."),
  );
}

/** @param {Record<string, string>} search */
function searchForm(search) {
  /** @type {(name: string, attributes: Record<string, unknown>) => HTMLInputElement} */
  const input = (name, attributes) => h("input", { name, value: search[name], ...attributes });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const values = Object.fromEntries([...new FormData(form)].map(([k, v]) => [k, `${v}`.trim()]));
    const link = linkTo({ replays: true, ...values });
    if (link === location.hash) window.dispatchEvent(new HashChangeEvent("hashchange"));
    else location.hash = link;
  }

  const hint = "Typed text, addresses, titles, commands, file names";
  const form = h(
    "form",
    { class: "search card", role: "search", onsubmit },
    field("Words", input("q", { type: "search", placeholder: hint })),
    field("Actor", input("actor", { placeholder: "Name or role" })),
    field("Label", input("label", { placeholder: "name=value" })),
    field("From", input("from", { type: "date" })),
    field("To", input("to", { type: "date" })),
    h("button", { class: "button primary" }, "Search"),
  );
  return form;
}

/**
 * A date of the form as a time in the browser's zone. What is no date goes on for the server to
 * name in its error.
 * @param {string} date
 * @param {string} timeOfDay
 */
function localTime(date, timeOfDay) {
  return new Date(`${date}T${timeOfDay}`).toJSON() ?? date;
}

/** @type {Page} */
export function replaysPage({ api }, route, signal) {
  const search = Object.fromEntries(FIELDS.map((name) => [name, route.get(name) ?? ""]));
  const query = {
    ...search,
    from: localTime(search.from, "00:00:00"),
    to: localTime(search.to, "23:59:59.999"),
    limit: PAGE_SIZE,
  };
  const list = h("div", { class: "stack" });
  const status = h("div", { class: "list-end" });
  const nothing = () =>
    Object.values(search).some(Boolean)
      ? placeholder("search", "No replay matches", "Try fewer words, or a longer span of time.")
      : placeholder("history", "No replays yet", "Every session is recorded, and appears here.");

  /** @param {string | null} cursor */
  async function load(cursor) {
    fill(status, loading("Loading replays…"));
    try {
      const { items, next } = await api.page("replays", { query: { ...query, cursor }, signal });
      list.append(...items.map((/** @type {Replay} */ replay) => replayCard(replay, search.q)));
      fill(status, next ? button("Show more", () => load(next)) : !list.firstChild && nothing());
    } catch (error) {
      fill(
        status,
        failure("Replays could not be loaded", messageOf(error), () => load(cursor)),
      );
    }
  }

  load(null);
  return h("div", { class: "page" }, h("h1", {}, "Replays"), searchForm(search), list, status);
}
