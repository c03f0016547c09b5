// Tabs with the keyboard behaviour of the ARIA pattern: one tab stop, arrows to move.

import { h } from "../lib/dom.js";

/** @typedef {{name: string, panel: HTMLElement, onShow?: () => void}} Tab */

/** @type {Record<string, number>} */
const STEP_OF_KEY = { ArrowLeft: -1, ArrowRight: 1 };

/**
 * @param {string} label
 * @param {Tab[]} items
 */
export function tabs(label, items) {
  const buttons = items.map(({ name }, index) =>
    h("button", { type: "button", role: "tab", onclick: () => show(index) }, name),
  );
  const panels = items.map(({ name, panel }) =>
    h("div", { role: "tabpanel", "aria-label": name }, panel),
  );
  let current = 0;

  /** @param {number} chosen */
  function show(chosen) {
    current = chosen;
    buttons.forEach((tab, index) => {
      tab.ariaSelected = String(index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
      panels[index].hidden = index !== chosen;
    });
    items[chosen].onShow?.();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown({ key }) {
    if (!(key in STEP_OF_KEY)) return;
    show((current + STEP_OF_KEY[key] + items.length) % items.length);
    buttons[current].focus();
  }

  show(0);
  const list = h("div", { role: "tablist", "aria-label": label, onkeydown }, ...buttons);
  return h("div", { class: "tabs card" }, list, ...panels);
}
