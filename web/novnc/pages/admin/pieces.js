// What the admin's pages are made of: a heading, content that loads, and the entries of a list.

import { guardClicks } from "../../lib/click-guard.js";
import { fill, h } from "../../lib/dom.js";
import { messageOf } from "../../lib/format.js";
import { coalesce } from "../../lib/timing.js";
import { failure, loading } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";

/** @import { FleetNode } from "../../../types/admin.js" */
/** @import { Child } from "../../lib/dom.js" */
/** @import { Scope } from "./scope.js" */

/** @typedef {() => Promise<void>} Refresh */

/**
 * @param {string} title
 * @param {Child} about
 * @param {...Child} actions
 */
export function heading(title, about, ...actions) {
  return h(
    "header",
    { class: "page-header" },
    h("div", { class: "page-title" }, h("h1", {}, title), h("p", {}, about)),
    ...actions,
  );
}

/**
 * Content that comes from the server. It changes only when `refresh` is called, so that nothing
 * moves under the pointer by itself.
 * @template Data
 * @param {() => Promise<Data>} load
 * @param {(data: Data, refresh: Refresh) => Child[]} render
 */
export function loaded(load, render) {
  const element = h("div", { class: "admin-content" }, loading("Loading…"));
  /** @type {Refresh} */
  const refresh = coalesce(async () => {
    try {
      fill(element, ...render(await load(), refresh));
    } catch (error) {
      fill(element, failure("This could not be loaded", messageOf(error), refresh));
    }
  });
  refresh();
  return element;
}

/**
 * Shows what a single server has, or else what each node of a fleet has for itself.
 * @param {Scope} scope
 * @param {(node: FleetNode | null) => HTMLElement} render
 */
export function forEachNode(scope, render) {
  /** @param {FleetNode} node */
  const section = (node) =>
    group(`Node ${node.name}`, node.state === "missing" ? [] : [render(node)], "It is missing.");
  return loaded(
    () => scope.nodes(),
    (nodes) => (nodes ? nodes.map(section) : [render(null)]),
  );
}

/**
 * @param {string} title
 * @param {Child[]} items
 * @param {string} [none] what stands in for no items; without it, an empty group is left out
 */
export function group(title, items, none) {
  if (items.length === 0 && !none) return null;
  return h(
    "section",
    { class: "stack", "aria-label": title },
    h("h2", { class: "eyebrow" }, title),
    ...items,
    items.length === 0 && hint(none),
  );
}

/**
 * One thing in a list.
 * @param {object} entry
 * @param {string} entry.name
 * @param {string} [entry.href]
 * @param {Child[]} [entry.badges]
 * @param {(string | false | null | undefined)[]} entry.facts
 * @param {Child[]} [entry.actions]
 * @param {...Child} more
 */
export function entry({ name, href, badges = [], facts, actions = [] }, ...more) {
  const title = h("h3", {}, href ? h("a", { href }, name) : name);
  return h(
    "article",
    { class: "entry card", "aria-label": name },
    h(
      "header",
      {},
      h(
        "div",
        {},
        h("div", { class: "row" }, title, ...badges),
        hint(facts.filter(Boolean).join(" · ")),
      ),
      h("div", { class: "row" }, ...actions),
    ),
    ...more,
  );
}

/**
 * Asks before something is destroyed. Its button may appear just where the one that opened it was,
 * so it is inert at first, and a second tap does nothing.
 * @param {Parameters<typeof openDialog>[0]} form
 */
export function openWarning(form) {
  const dialog = openDialog({ ...form, danger: true });
  guardClicks(/** @type {HTMLElement} */ (dialog.querySelector("footer")));
}

/** @param {...Child} children */
export function hint(...children) {
  return h("p", { class: "hint" }, ...children);
}

/** @param {...Child} children */
export function notice(...children) {
  return h("p", { class: "admin-notice" }, ...children);
}

/**
 * A field for a name, host or path, which a phone must neither correct nor capitalise.
 * @param {Record<string, unknown>} [attributes]
 */
export function literalInput(attributes = {}) {
  const plain = { autocomplete: "off", autocapitalize: "none", spellcheck: "false" };
  return h("input", { ...plain, ...attributes });
}

/**
 * The items of a list that was typed with commas or spaces between.
 * @param {string} text
 */
export function wordsOf(text) {
  return text.split(/[\s,]+/).filter(Boolean);
}

/**
 * A field for a limit that the API counts in smaller units. Empty means no limit.
 * @param {string} name
 * @param {number | null} value
 * @param {number} unit
 * @param {number} least in the API's units
 */
export function limitInput(name, value, unit, least) {
  const shown = value === null ? "" : String(Number((value / unit).toPrecision(6)));
  const input = h("input", {
    name,
    type: "number",
    min: 0,
    step: unit === 1 ? 1 : "any",
    placeholder: "No limit",
    value: shown,
  });
  function read() {
    // What is shown may be rounded, which must not change a limit that nobody touched.
    if (input.value === shown) return value;
    const typed = input.value === "" ? null : Math.round(input.valueAsNumber * unit);
    if (typed !== null && typed < least) throw new Error(`${name} must be more than 0, or empty`);
    return typed;
  }
  return { input, read };
}
