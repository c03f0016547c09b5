// Driving the desktop from a phone, or typing through an input method, which noVNC cannot hear.

import { h } from "../lib/dom.js";
import { KEYS, keysymsOf } from "../lib/keysyms.js";
import { attempt, button, checkbox, toast } from "./controls.js";
import { ESCAPE_KEY } from "./live-view.js";

/** @import { LiveView } from "./live-view.js" */

const CHORDS = {
  Enter: [KEYS.Enter],
  Tab: [KEYS.Tab],
  Backspace: [KEYS.Backspace],
  Esc: [KEYS.Esc],
  "Ctrl+C": [KEYS.Ctrl, ...keysymsOf("c")],
  "Ctrl+V": [KEYS.Ctrl, ...keysymsOf("v")],
};
/** The guest queues this many at once, so a handback straight afterwards cuts none off. */
const MAX_CHARACTERS = 500;

/** @param {LiveView} view */
export function keyBar(view) {
  const text = h("input", {
    "aria-label": "Text to type",
    placeholder: "Text to type",
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
  });

  /** The text stays in its field unless all of it has been sent. */
  function typeText() {
    const keysyms = keysymsOf(text.value);
    if (keysyms.length > MAX_CHARACTERS) {
      throw new Error(`Send more than ${MAX_CHARACTERS} characters through the clipboard.`);
    }
    for (const keysym of keysyms) view.press(keysym);
    text.value = "";
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    attempt(typeText);
  }

  /** @param {number[]} chord */
  function pressAfterText(chord) {
    typeText();
    view.press(...chord);
  }

  const keys = Object.entries(CHORDS).map(([name, chord]) =>
    button(name, () => pressAfterText(chord), { kind: "key" }),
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
    /** What a handback would lose now. */
    unfinished: () => text.value && "The text under the screen has not been typed.",
    /** @param {boolean} inControl */
    setInControl(inControl) {
      element.hidden = !inControl;
      if (inControl || !text.value) return;
      // What was left unsent is often a password.
      text.value = "";
      toast("You are no longer in control. The text under the screen was not typed.", "bad");
    },
  };
}
