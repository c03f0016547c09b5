// Modal forms, on the browser's own <dialog>, which traps the focus and closes on Escape.

import { h } from "../lib/dom.js";
import { messageOf } from "../lib/format.js";
import { button } from "./controls.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * Opens a form. It closes once `action` has succeeded, and stays open with the error otherwise.
 * @param {object} form
 * @param {string} form.title
 * @param {Child[]} form.body
 * @param {string} [form.submit] the label of the main button; without one the form only informs
 * @param {() => unknown} form.action
 * @param {string} [form.dismiss] the label of the other button
 * @param {boolean} [form.danger]
 */
export function openDialog({ title, body, submit, action, dismiss = "Cancel", danger }) {
  const problem = h("p", { class: "problem", role: "alert" });
  const confirm = h("button", { class: `button ${danger ? "danger" : "primary"}` }, submit);
  const close = () => dialog.close();

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    problem.textContent = "";
    try {
      await action();
      close();
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    confirm.ariaBusy = null;
  }

  const footer = h("footer", {}, button(dismiss, close), submit && confirm);
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h("form", { onsubmit }, h("h2", {}, title), ...body, problem, footer),
  );
  window.addEventListener("hashchange", close);
  dialog.addEventListener("close", () => {
    window.removeEventListener("hashchange", close);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
