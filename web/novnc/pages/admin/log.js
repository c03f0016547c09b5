// The audit log: who held, erased or deleted what. Auditors read it too.

import { fill, h } from "../../lib/dom.js";
import { plural, shorten } from "../../lib/format.js";
import { linkTo } from "../../lib/route.js";
import { button, field, placeholder } from "../../parts/controls.js";
import { logWords } from "./log-words.js";
import { heading, hint, literalInput, loaded, notice } from "./pieces.js";
import { FIRST_ADMIN } from "./scope.js";

/** @import { LogEntry } from "../../../types/admin.js" */
/** @import { Context } from "../../parts/shell.js" */

const PAGES_READ = 50;
const LINES_AT_A_TIME = 200;

/**
 * @param {LogEntry} entry
 * @param {Set<string>} deleted the replays that no link would open
 * @param {boolean} withProject
 */
function line(entry, deleted, withProject) {
  const { who, what, details } = logWords(entry);
  const { replay, project } = entry.data;
  const id = h("code", {}, replay);
  const when = new Date(entry.time).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "medium",
  });
  return h(
    "li",
    {},
    h("time", { datetime: entry.time }, when),
    h(
      "div",
      {},
      h(
        "p",
        {},
        h("b", {}, who),
        ` ${what} `,
        replay && (deleted.has(replay) ? id : h("a", { href: linkTo({ replay }) }, id)),
      ),
      hint(
        [withProject && project && `Project ${project}`, ...details].filter(Boolean).join(" · "),
      ),
    ),
  );
}

/**
 * @param {LogEntry[]} entries newest first
 * @param {boolean} withProject
 */
function lines(entries, withProject) {
  const deletions = entries.filter(({ type }) => type === "replay.deleted");
  const deleted = new Set(deletions.map(({ data }) => data.replay));
  const list = h("ol", { class: "card audit-log", "aria-label": "Entries" });
  const more = button("Show more", showMore);
  function showMore() {
    const next = entries.slice(list.childElementCount, list.childElementCount + LINES_AT_A_TIME);
    list.append(...next.map((entry) => line(entry, deleted, withProject)));
    more.hidden = list.childElementCount === entries.length;
  }
  showMore();
  return [list, h("div", { class: "row" }, more)];
}

/** @param {string} replay */
function filterForm(replay) {
  const id = literalInput({ value: replay, placeholder: "All replays" });
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    location.hash = linkTo({ log: true, replay: id.value.trim() });
  }
  const submit = h("button", { class: "button" }, "Show");
  return h("form", { class: "copyable", role: "search", onsubmit }, field("Replay id", id), submit);
}

/**
 * @param {HTMLElement} parent
 * @param {string} _name
 * @param {Context} context
 * @param {URLSearchParams} route
 * @param {AbortSignal} signal
 */
export function show(parent, _name, { api, me }, route, signal) {
  const replay = route.get("replay") ?? "";
  /** @type {string | null} where the part of the log that is on show begins */
  let start = null;

  // A single server lists the oldest first, so the newest are known only once all have been read.
  async function load() {
    /** @type {LogEntry[]} */
    const entries = [];
    const missing = new Set();
    let cursor = start;
    for (let pages = 0; pages < PAGES_READ; pages++) {
      /** @type {{items: LogEntry[], next: string | null, missing_nodes?: string[]}} */
      const page = await api.page("replay-log", { query: { replay, cursor }, signal });
      entries.push(...page.items);
      page.missing_nodes?.forEach((node) => missing.add(node));
      cursor = page.next;
      if (!cursor) break;
    }
    entries.reverse().sort((a, b) => b.time.localeCompare(a.time));
    return { entries, next: cursor, missing: [...missing] };
  }

  const content = loaded(load, ({ entries, next, missing }, refresh) => {
    const readOn = () => ((start = next), refresh());
    const none = replay ? `Nobody has held, erased or deleted ${shorten(replay, 60)}.` : "";
    return [
      missing.length > 0 &&
        notice(
          `The entries of ${plural(missing.length, "node")} are missing: ${missing.join(", ")}.`,
        ),
      (next || start) &&
        notice(
          "The log is long, and this is only a part of it. ",
          next && button("Read the next part", readOn),
        ),
      ...(entries.length > 0
        ? lines(entries, me.id === FIRST_ADMIN)
        : [!next && !start && placeholder("history", "Nothing is in the log", none)]),
    ];
  });
  const about =
    "Who held, annotated, erased or deleted a replay, or changed how replays are kept. It is signed, and outlives them.";
  fill(parent, heading("Audit log", about), filterForm(replay), content);
}
