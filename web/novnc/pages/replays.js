// The list of replays, and the search across them. The search is in the route, so it can be linked.

import { fill, h } from "../lib/dom.js";
import { messageOf } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { attempt, button, failure, field, loading, placeholder } from "../parts/controls.js";
import { openArchiveExport } from "../parts/export-dialogs.js";
import { ReplayCard } from "../parts/replay-card.js";

/** @import { Api, Query } from "../lib/api.js" */
/** @import { Page } from "../parts/shell.js" */

/**
 * What the history entry keeps of the list, so that Back finds it as it was left.
 * @typedef {object} Place
 * @property {number} pages
 * @property {Record<string, number>} expansions by replay
 * @property {string | null} link the one that was followed, or else the first in view
 * @property {number} top of that link in the window
 */

const PAGE_SIZE = 30;
const FIELDS = ["q", "actor", "label", "from", "to"];

/** @param {Record<string, string>} search */
function searchForm(search) {
  /** @type {(name: string, attributes: Record<string, unknown>) => HTMLInputElement} */
  const input = (name, attributes) => h("input", { name, value: search[name], ...attributes });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const values = Object.fromEntries([...new FormData(form)].map(([k, v]) => [k, `${v}`.trim()]));
    const link = linkTo({ replays: true, ...values });
    if (link !== location.hash) return location.assign(link);
    history.replaceState(null, "");
    window.dispatchEvent(new HashChangeEvent("hashchange"));
  }

  const hint = "Typed text, addresses, titles, commands, file names";
  const form = h(
    "form",
    { class: "search card", role: "search", onsubmit },
    field("Words", input("q", { type: "search", placeholder: hint })),
    field("Actor", input("actor", { placeholder: "Part of a name or role" })),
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

class ReplayList {
  #list = h("div", { class: "stack" });
  #status = h("div", { class: "list-end" });
  elements = [this.#list, this.#status];

  #api;
  #search;
  #signal;
  /** @type {ReplayCard[]} */
  #cards = [];
  #pages = 0;
  /** @type {string | null} */
  #cursor = null;

  /**
   * @param {Api} api
   * @param {Query} search
   * @param {AbortSignal} signal
   */
  constructor(api, search, signal) {
    this.#api = api;
    this.#search = search;
    this.#signal = signal;
  }

  #nothing() {
    return Object.values(this.#search).some(Boolean)
      ? placeholder("search", "No replay matches", "Try fewer words, or a longer span of time.")
      : placeholder("history", "No replays yet", "Every session is recorded, and appears here.");
  }

  /** @returns {Promise<boolean>} whether there is another page */
  #loadPage = async () => {
    const [api, signal] = [this.#api, this.#signal];
    fill(this.#status, loading("Loading replays…"));
    try {
      const query = { ...this.#search, limit: PAGE_SIZE, cursor: this.#cursor };
      const { items, next } = await api.page("replays", { query, signal });
      const cards = items.map((replay) => new ReplayCard(api, replay, this.#search, signal));
      this.#cards.push(...cards);
      this.#list.append(...cards.map((card) => card.element));
      this.#pages++;
      this.#cursor = next;
      const end = this.#cards.length === 0 && this.#nothing();
      fill(this.#status, next ? button("Show more", this.#loadPage) : end);
      return Boolean(next);
    } catch (error) {
      fill(this.#status, failure("Replays could not be loaded", messageOf(error), this.#loadPage));
      return false;
    }
  };

  #links() {
    return [...this.#list.querySelectorAll("a")];
  }

  /** @param {MouseEvent} event a click anywhere, since any link may lead away */
  #keepPlace({ target }) {
    const followed = target instanceof Element && target.closest("a");
    if (!followed) return;
    const link = this.#list.contains(followed)
      ? followed
      : this.#links().find((each) => each.getBoundingClientRect().top > 0);
    const expanded = this.#cards.filter((card) => card.expansions > 0);
    /** @type {Place} */
    const place = {
      pages: this.#pages,
      expansions: Object.fromEntries(expanded.map((card) => [card.id, card.expansions])),
      link: link?.hash ?? null,
      top: link?.getBoundingClientRect().top ?? 0,
    };
    history.replaceState({ place }, "");
  }

  /** @param {Place} place */
  async #returnTo({ pages, expansions, link, top }) {
    const find = () => this.#links().find((each) => each.hash === link);
    const load = async () => {
      const known = this.#cards.length;
      const hasMore = await this.#loadPage();
      for (const card of this.#cards.slice(known)) {
        while (card.expansions < (expansions[card.id] ?? 0)) await card.expand();
      }
      return hasMore;
    };
    let hasMore = await load();
    while (hasMore && this.#pages < pages) hasMore = await load();
    // Sessions that began meanwhile may have pushed the link to the next page.
    if (hasMore && link && !find()) await load();
    const found = find();
    if (!found || this.#signal.aborted) return;
    found.focus({ preventScroll: true });
    window.scrollBy(0, found.getBoundingClientRect().top - top);
  }

  async start() {
    const signal = this.#signal;
    document.addEventListener("click", (event) => this.#keepPlace(event), { signal });
    const place = history.state?.place;
    await (place ? this.#returnTo(place) : this.#loadPage()).catch((error) => {
      if (!signal.aborted) throw error;
    });
  }
}

/** @type {Page} */
export function replaysPage(context, route, signal) {
  const form = Object.fromEntries(FIELDS.map((name) => [name, route.get(name) ?? ""]));
  const search = {
    q: form.q,
    actor_contains: form.actor,
    label: form.label,
    from: form.from && localTime(form.from, "00:00:00"),
    to: form.to && localTime(form.to, "23:59:59.999"),
  };
  const list = new ReplayList(context.api, search, signal);
  attempt(() => list.start());
  const header = h(
    "header",
    { class: "page-header" },
    h("div", { class: "page-title" }, h("h1", {}, "Replays")),
    button("Export these", () => openArchiveExport(context, search), { icon: "download" }),
  );
  return h("div", { class: "page" }, header, searchForm(form), ...list.elements);
}
