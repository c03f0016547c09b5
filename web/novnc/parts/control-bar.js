// Taking a session over and handing it back.

import { guardClicks } from "../lib/click-guard.js";
import { h, slot } from "../lib/dom.js";
import { actorName } from "../lib/format.js";
import { hasDesktop, holdsControl, isTakenOver, may } from "../lib/roles.js";
import { button, checkbox } from "./controls.js";
import { confirmed, openDialog } from "./dialog.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

/**
 * @param {Context} context
 * @param {string} id the session
 * @param {object} page
 * @param {() => Promise<void>} page.onChange runs after control has changed hands through this bar
 * @param {() => string[]} page.unfinished a sentence for each thing that a handback would lose
 */
export function controlBar({ api, me, signIn }, id, { onChange, unfinished }) {
  const privately = checkbox("Private");
  privately.element.title = "Hide the screen and your keys from everyone else and from the replay";
  const note = h("input", {
    "aria-label": "Note for the agent",
    placeholder: "Note for the agent",
    maxlength: 2000,
    enterkeyhint: "send",
  });
  const handBackButton = button("Hand back", handBack, { kind: "primary", icon: "bot" });
  note.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing || event.repeat) return;
    // The same press must not go on to a dialog that it opens.
    event.preventDefault();
    handBackButton.click();
  };

  /** @param {boolean} force */
  async function takeOver(force) {
    await api.call(id, "takeover", { private: privately.input.checked, force });
    await onChange();
  }

  async function handBack() {
    const loss = unfinished().join(" ");
    if (loss && !(await confirmed("Hand back now?", loss, "Discard and hand back"))) return;
    await api.call(id, "handback", { note: note.value || undefined });
    note.value = "";
    await onChange();
  }

  /** @param {string} holder */
  function confirmForce(holder) {
    openDialog({
      title: `Take control from ${holder}?`,
      body: [h("p", {}, "Their mouse and keyboard stop working at once.")],
      submit: "Take control",
      danger: true,
      action: () => takeOver(true),
    });
  }

  // Take over and Hand back replace each other in one spot.
  const element = guardClicks(h("div", { class: "control-bar" }));
  /** @type {(state: {up: boolean, mine: boolean, holder: string | null}) => void} */
  const render = slot(element, ({ up, mine, holder }) => {
    if (!up) return [];
    if (!may(me, "operate")) return [button("Sign in to take over", signIn)];
    if (mine) return [note, handBackButton];
    const take = () => (holder ? confirmForce(holder) : takeOver(false));
    return [privately.element, button("Take over", take, { kind: "primary", icon: "person" })];
  });

  return {
    element,
    focus: () => element.querySelector("button")?.focus(),
    /** @param {Session} session */
    update(session) {
      const hadFocus = element.contains(document.activeElement);
      render({
        up: hasDesktop(session),
        mine: holdsControl(me, session),
        holder: isTakenOver(session) ? actorName(session.controller) : null,
      });
      if (hadFocus && !element.contains(document.activeElement)) {
        element.querySelector("button")?.focus();
      }
    },
  };
}
