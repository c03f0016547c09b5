// Buttons, fields, toasts and placeholders: the small pieces that every page is made of.

import { h } from "../lib/dom.js";
import { messageOf } from "../lib/format.js";
import { icon } from "../lib/icons.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { IconName } from "../lib/icons.js" */

const TOAST_MS = 6000;

/** @type {WeakRef<HTMLElement> | undefined} */
let lastPressed;

/**
 * @param {string} text
 * @param {"good" | "bad"} [tone]
 */
export function toast(text, tone = "good") {
  const mark = icon(tone === "good" ? "check" : "alert");
  const element = h("div", { class: `toast ${tone}` }, mark, h("span", {}, text));
  const toasts = document.getElementById("toasts");
  if (!toasts) return;
  // Only a popover is drawn over an element that fills the screen.
  toasts.popover = null;
  if (document.fullscreenElement) {
    toasts.popover = "manual";
    toasts.showPopover();
  }
  toasts.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/**
 * Says that something which a person cancelled may still exist.
 * @param {string} what
 * @returns {(error: unknown) => void}
 */
export function leftOver(what) {
  return (error) => toast(`The cancelled ${what} may still exist. ${messageOf(error)}`, "bad");
}

/**
 * Runs something that a person asked for, and tells them if it fails.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), "bad");
  }
}

/**
 * A button that ignores further clicks until its action has finished.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{icon?: IconName, kind?: string}} [look] `kind` is a list of classes
 */
export function button(label, action, look = {}) {
  const onclick = async (/** @type {MouseEvent} */ event) => {
    // By the second half of a double click, the next request's buttons may be in this place.
    const mayRepeat = lastPressed?.deref() === element && look.kind !== "primary";
    if (element.ariaBusy || element.ariaDisabled) return;
    if (event.detail > 1 && !mayRepeat) return;
    lastPressed = new WeakRef(element);
    element.ariaBusy = "true";
    await attempt(action);
    element.ariaBusy = null;
  };
  const element = h(
    "button",
    {
      type: "button",
      class: `button ${look.kind ?? ""}`,
      onclick,
    },
    look.icon && icon(look.icon),
    label,
  );
  return element;
}

/**
 * A quiet button that shows only its icon.
 * @param {string} label
 * @param {IconName} name
 * @param {() => unknown} action
 */
export function tool(label, name, action) {
  const element = button("", action, { icon: name, kind: "quiet icon-only" });
  element.ariaLabel = element.title = label;
  return element;
}

/**
 * @param {string} label
 * @param {HTMLElement} input
 * @param {string} [hint]
 */
export function field(label, input, hint) {
  return h(
    "div",
    { class: "field" },
    h("label", {}, h("span", {}, label), input),
    hint && h("small", {}, hint),
  );
}

/**
 * @param {string} label
 * @param {Record<string, unknown>} [attributes]
 */
export function checkbox(label, attributes = {}) {
  const input = h("input", { type: "checkbox", ...attributes });
  return { input, element: h("label", { class: "checkbox" }, input, label) };
}

/**
 * @param {Iterable<[value: string | number, label: string]>} options
 * @param {Record<string, unknown>} [attributes]
 */
export function select(options, attributes = {}) {
  const items = [...options].map(([value, label]) => h("option", { value }, label));
  return h("select", attributes, ...items);
}

/**
 * What stands in for content that is empty or has failed.
 * @param {IconName} name
 * @param {string} title
 * @param {Child} [text]
 * @param {...Child} actions
 */
export function placeholder(name, title, text, ...actions) {
  return h(
    "div",
    { class: "placeholder" },
    icon(name),
    h("h2", {}, title),
    text && h("p", {}, text),
    ...actions,
  );
}

/** @param {string} text */
export function loading(text) {
  return h(
    "div",
    { class: "placeholder", role: "status" },
    h("span", { class: "spinner" }),
    h("p", {}, text),
  );
}

/**
 * What stands in for something that is being asked for again and again.
 * @param {string} cause
 */
export function connectionTrouble(cause) {
  const element = placeholder("alert", cause.replace(/\.$/, ""), "Reconnecting…");
  element.role = "status";
  return element;
}

/**
 * @param {string} title
 * @param {string} message
 * @param {() => unknown} retry
 */
export function failure(title, message, retry) {
  return placeholder("alert", title, message, button("Try again", retry));
}

/**
 * Copies text, where the browser allows it: outside HTTPS and localhost it does not.
 * @param {string} text
 */
export async function copyText(text) {
  if (!navigator.clipboard) throw new Error("Copying needs HTTPS. Select the text and copy it.");
  await navigator.clipboard.writeText(text);
  toast("Copied");
}
