// Text to and from the desktop's clipboard, for the person in control.

import { h } from "../lib/dom.js";
import { button, copyText, field, toast } from "./controls.js";

/** @import { Api } from "../lib/api.js" */

/**
 * @param {Api} api
 * @param {string} session
 */
export function clipboardPanel(api, session) {
  const text = h("textarea", { rows: 7, spellcheck: "false", autocomplete: "off" });
  const hint = h("p", { class: "hint" }, "Take over to use the desktop's clipboard.");

  async function send() {
    await api.call(session, "clipboard_set", { text: text.value });
    toast("The text is on the desktop's clipboard");
  }

  async function get() {
    text.value = (await api.call(session, "clipboard_get")).text;
    text.select();
  }

  const controls = h(
    "fieldset",
    { class: "stack", disabled: true },
    field("Clipboard text", text),
    h(
      "div",
      { class: "row" },
      button("Send to desktop", send, { kind: "primary" }),
      button("Get from desktop", get),
      button("Copy", () => copyText(text.value), { icon: "clipboard" }),
    ),
  );

  return {
    element: h("div", { class: "panel" }, hint, controls),
    /** @param {boolean} inControl */
    setInControl(inControl) {
      controls.disabled = !inControl;
      hint.hidden = inControl;
      // What was pasted during a takeover is often a password.
      if (!inControl) text.value = "";
    },
  };
}
