// Modal forms, on the browser's own <dialog>, which traps the focus and closes on Escape.

import { STILL_MS } from "../lib/click-guard.js";
import { h } from "../lib/dom.js";
import { messageOf, stopwatch } from "../lib/format.js";
import { fieldOf } from "../lib/messages.js";
import { button, toast } from "./controls.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * Says how far an action has come. Without a fraction from 0 to 1, the bar only shows activity.
 * @typedef {(text: string, fraction?: number) => void} Progress
 */

function progressBar() {
  const text = h("span", { role: "status" });
  const bar = h("progress", { "aria-label": "Progress" });
  const elapsed = h("span", { role: "timer" });
  const element = h("div", { class: "dialog-progress", hidden: true }, bar, text, elapsed);
  /** @type {Progress} */
  function show(words, fraction) {
    element.hidden = !words;
    text.textContent = words;
    if (fraction === undefined) bar.removeAttribute("value");
    else bar.value = fraction;
  }
  let timer = 0;
  /** @param {boolean} running */
  function time(running) {
    const start = performance.now();
    clearInterval(timer);
    elapsed.textContent = "";
    const tick = () => (elapsed.textContent = stopwatch(performance.now() - start));
    if (running) timer = setInterval(tick, 1000);
  }
  return { element, show, time };
}

/**
 * Words an error with the form's own labels, and points at the field that it is about. A field
 * takes part by having the API's name for it as its `name`.
 * @param {HTMLFieldSetElement} fields
 * @param {unknown} error
 */
function explain(fields, error) {
  const inputs = /** @type {HTMLInputElement[]} */ ([...fields.querySelectorAll("label [name]")]);
  const labels = new Map();
  for (const input of inputs) {
    const label = input.closest("label");
    labels.set(input.name, (label?.querySelector("span") ?? label)?.textContent);
  }
  const name = error instanceof Error && fieldOf(error.message);
  const wrong = inputs.find((input) => input.name === name);
  if (wrong) {
    wrong.ariaInvalid = "true";
    wrong.addEventListener("input", () => (wrong.ariaInvalid = null), { once: true });
    wrong.focus();
  }
  return messageOf(error, labels);
}

/**
 * Opens a form. It closes once `action` has succeeded, and stays open with the error otherwise.
 * Its fields cannot be changed while the action runs.
 *
 * An action that takes the signal promises that nothing is left done once it aborts, as it does
 * on Cancel, on Escape and on leaving the page. Any other action runs to its end, so meanwhile the
 * form offers Close in place of Cancel, and a failure after that is shown as a toast.
 * @param {object} form
 * @param {string} form.title
 * @param {Child[]} form.body
 * @param {string} [form.submit] the label of the main button; without one the form only informs
 * @param {(signal: AbortSignal, progress: Progress) => unknown} form.action
 * @param {string} [form.busy] what to show while the action runs, until it says more
 * @param {string} [form.dismiss] the label of the other button
 * @param {boolean} [form.danger] only a press of the main button acts, never Enter in a field
 */
export function openDialog({ title, body, submit, action, busy = "", dismiss = "Cancel", danger }) {
  const cancelled = new AbortController();
  const canCancel = action.length > 0;
  const fields = h("fieldset", { class: "dialog-fields" }, ...body);
  const progress = progressBar();
  const problem = h("p", { class: "problem", role: "alert" });
  const leave = button(dismiss, cancel);
  /** @type {HTMLButtonElement} */
  const confirm = danger
    ? button(submit ?? "", () => form.reportValidity() && run(), { kind: "danger" })
    : h("button", { class: "button primary" }, submit);
  let isDone = false;

  function cancel() {
    if (!isDone) cancelled.abort();
    dialog.close();
  }

  /** @param {boolean} running */
  function setRunning(running) {
    // A disabled field would drop the focus out of the dialog.
    if (running) confirm.focus();
    fields.disabled = running;
    confirm.ariaBusy = running ? "true" : null;
    leave.textContent = running ? (canCancel ? "Cancel" : "Close") : dismiss;
    progress.show(running ? busy : "");
    progress.time(running);
  }

  async function run() {
    problem.textContent = "";
    setRunning(true);
    try {
      await action(cancelled.signal, progress.show);
      isDone = true;
      dialog.close();
    } catch (error) {
      setRunning(false);
      if (dialog.open) problem.textContent = explain(fields, error);
      else if (!canCancel) toast(explain(fields, error), "bad");
    }
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (submit && !danger && !fields.disabled) run();
  }

  const footer = h("footer", {}, leave, submit && confirm);
  const end = h("div", { class: "dialog-end" }, progress.element, problem, footer);
  const heading = h("h2", {}, title);
  /** @type {HTMLFormElement} */
  const form = h("form", { onsubmit }, heading, fields, end);
  const dialog = h("dialog", { "aria-label": title }, form);
  window.addEventListener("hashchange", cancel);
  // "cancel" comes at once on Escape, but it also bubbles from a file chooser. "close" comes later.
  dialog.addEventListener("cancel", (event) => event.target === dialog && cancel());
  dialog.addEventListener("close", () => {
    cancel();
    progress.time(false);
    window.removeEventListener("hashchange", cancel);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  if (danger) {
    // The second tap of a double tap may find this button where the first one's was.
    confirm.ariaDisabled = "true";
    setTimeout(() => (confirm.ariaDisabled = null), STILL_MS);
  }
  return dialog;
}

/**
 * Asks before something is destroyed.
 * @param {string} title
 * @param {string} text
 * @param {string} submit
 * @returns {Promise<boolean>} whether the person agreed
 */
export function confirmed(title, text, submit) {
  return new Promise((resolve) => {
    const body = [h("p", {}, text)];
    const dialog = openDialog({ title, body, submit, danger: true, action: () => resolve(true) });
    dialog.addEventListener("close", () => resolve(false));
  });
}
