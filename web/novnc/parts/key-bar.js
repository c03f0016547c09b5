// Driving the desktop from a phone, or typing through an input method, which noVNC cannot hear.

import { h } from "../lib/dom.js";
import { attempt, button, checkbox } from "./controls.js";
import { ESCAPE_KEY } from "./live-view.js";

/** @import { LiveView } from "./live-view.js" */

const KEYSYMS = { Enter: 0xff0d, Tab: 0xff09, Backspace: 0xff08, Esc: 0xff1b };
const MAX_CHARACTERS = 1000;

/** @param {LiveView} view */
export function keyBar(view) {
  const text = h("input", {
    "aria-label": "Text to type",
    placeholder: "Text to type",
    maxlength: MAX_CHARACTERS,
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
  });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    attempt(() => {
      view.type(text.value);
      text.value = "";
    });
  }

  const keys = Object.entries(KEYSYMS).map(([name, keysym]) =>
    button(name, () => view.press(keysym), { kind: "key" }),
  );
  const actualSize = checkbox("Actual size");
  actualSize.input.onchange = () => view.setActualSize(actualSize.input.checked);
  const element = h(
    "form",
    { class: "key-bar", onsubmit, hidden: true },
    text,
    h("button", { class: "button" }, "Type"),
    h("span", { class: "row" }, ...keys),
    actualSize.element,
    h("span", { class: "hint" }, h("kbd", {}, ESCAPE_KEY), " leaves the desktop"),
  );
  return {
    element,
    /** @param {boolean} inControl */
    setInControl(inControl) {
      element.hidden = !inControl;
      // What was left unsent is often a password.
      if (!inControl) text.value = "";
    },
  };
}
