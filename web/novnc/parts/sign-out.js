// The end of a sign-in. Control belongs to a token, so an agent would stay blocked if its person left
// without handing back.

import { hasCode } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sessionName, timeOfDay } from "../lib/format.js";
import { holdsControl } from "../lib/roles.js";
import { sleep } from "../lib/timing.js";
import { checkbox } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Context } from "./shell.js" */

const WARNING_MS = 5 * 60_000;
const CHECK_MS = 20_000;
const LEAST_CHECK_MS = 1000;

/**
 * Signs out, but first asks someone who is in control whether to hand back.
 * @param {Pick<Context, "api" | "me" | "fleet">} context
 * @param {() => Promise<void>} signOut
 */
export async function confirmSignOut({ api, me, fleet }, signOut) {
  if (fleet.loaded) await fleet.refresh();
  const held = fleet.sessions.filter((session) => holdsControl(me, session));
  if (held.length === 0) return signOut();
  const handBack = checkbox("Hand back first", { checked: true });
  const names = held.map(sessionName).join(", ");
  openDialog({
    title: "Sign out while in control?",
    body: [
      h("p", {}, `You are in control of ${names}. The agent waits until someone hands back.`),
      handBack.element,
    ],
    submit: "Sign out",
    async action() {
      for (const { id } of handBack.input.checked ? held : []) {
        await api.call(id, "handback").catch((error) => {
          if (!hasCode(error, "wrong_state", "not_found")) throw error;
        });
      }
      await signOut();
    },
  });
}

/**
 * A bar that warns before the token expires. It also asks the server now and then whether the token
 * still works, as some pages would otherwise make no request that finds out.
 * @param {Pick<Context, "api" | "me">} context
 * @param {AbortSignal} signal
 */
export function expiryWarning({ api, me }, signal) {
  const bar = h("p", { class: "offline", role: "status" });
  const endsAt = me.expires_at ? Date.parse(me.expires_at) : Infinity;
  const what = me.shared_by ? "This link" : "Your sign-in";

  async function watch() {
    while (!signal.aborted) {
      const left = endsAt - Date.now();
      if (me.expires_at && left < WARNING_MS) {
        bar.textContent ||= `${what} ends at ${timeOfDay(me.expires_at)}.`;
      }
      await sleep(Math.min(CHECK_MS, Math.max(Math.abs(left), LEAST_CHECK_MS)), signal);
      // The API's client deals with a refusal, and an outage is no reason to leave.
      await api.get("whoami", { signal }).catch(() => {});
    }
  }

  watch();
  return bar;
}
