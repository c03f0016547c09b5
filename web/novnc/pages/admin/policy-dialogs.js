// The editor's dialogs: applying a policy to a live session, and meeting another admin's change.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { plural, sessionName, visible } from "../../lib/format.js";
import { field, select, toast } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { hint, openWarning } from "./pieces.js";
import { differences } from "./rules.js";
import { NO_REVISION, unless } from "./scope.js";

/** @import { Policy } from "../../../types/admin.js" */
/** @import { Scope } from "./scope.js" */
/** @import { Draft } from "./unsaved.js" */

const LINES_SHOWN = 12;
export const EFFECT_OF_APPLYING =
  "It takes effect at once. Connections that it forbids are closed, and remembered approvals are forgotten.";

/** @param {string[]} lines */
export function lineList(lines) {
  const more = lines.length - LINES_SHOWN;
  return h(
    "ul",
    { class: "change-list" },
    ...lines.slice(0, LINES_SHOWN).map((line) => h("li", {}, visible(line))),
    more > 0 && h("li", {}, `And ${plural(more, "other")}`),
  );
}

/**
 * @param {Scope} scope
 * @param {Draft} draft
 * @param {object | null} unsaved the document, if it is not the stored one
 */
export async function openApply(scope, { name, revision }, unsaved) {
  const sessions = await scope.liveSessions();
  if (sessions.length === 0) throw new Error("No session is running in this project.");
  /** @type {[string, string][]} */
  const options = sessions.map((each) => [
    each.id,
    `${sessionName(each)} (now under ${each.policy ?? "a policy of its own"})`,
  ]);
  const session = select([["", "Choose one"], ...options], { required: true });
  openDialog({
    title: "Apply to a live session",
    body: [
      field("Session", session),
      unsaved && h("p", {}, "The session gets the policy as it is here. That does not save it."),
      hint(EFFECT_OF_APPLYING),
    ],
    submit: "Apply",
    async action() {
      if (!unsaved && (await scope.readPolicy(name)).revision !== revision) {
        throw new Error("Someone has changed this policy since you opened it. Open it again.");
      }
      const body = unsaved ?? { policy: name };
      await scope.ask("PUT", path`sessions/${session.value}/policy`, { body });
      toast("The session now runs under this policy");
    },
  });
}

/**
 * Says what another admin has done to a policy since this draft of it was begun.
 * @param {Scope} scope
 * @param {Draft} draft
 * @param {(revision: string) => Promise<void>} saveOver
 */
export async function openConflict(scope, { name, base }, saveOver) {
  const theirs = await scope.readPolicy(name).catch(unless("not_found"));
  const what = theirs ? "changed" : "deleted";
  openWarning({
    title: `Someone has ${what} ${name}`,
    body: [
      h("p", {}, `Nothing was saved, because it was ${what} after you opened it.`),
      theirs && lineList(differences(base, theirs.policy)),
      theirs &&
        hint("Saving yours undoes that. To start again from theirs, choose Discard changes."),
    ],
    submit: theirs ? "Replace theirs with mine" : "Store it again",
    dismiss: "Keep editing",
    action: () => saveOver(theirs?.revision ?? NO_REVISION),
  });
}
