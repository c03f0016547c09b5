// Allowing a blocked host: adds its rules to the policy, and applies that to the live sessions.

import { ApiError, hasCode, path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { messageOf, plural, sessionName } from "../../lib/format.js";
import { field, toast } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { hint, literalInput, notice } from "./pieces.js";
import { EFFECT_OF_APPLYING, lineList } from "./policy-dialogs.js";
import { differences, partialAllowances, ruleText, withRules } from "./rules.js";
import { NO_REVISION } from "./scope.js";

/** @import { Policy } from "../../../types/admin.js" */
/** @import { Blocked, Remedy } from "./blocks.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { Scope } from "./scope.js" */

/**
 * Gives each session the policy, unless its own has changed since the page read it.
 * @param {Scope} scope
 * @param {Blocked[]} sessions
 * @param {object} body
 * @returns {Promise<string[]>} a sentence for each that did not get it
 */
async function applyTo(scope, sessions, body) {
  const failures = [];
  for (const { replay, policy } of sessions) {
    const route = path`sessions/${replay.id}/policy`;
    try {
      if (JSON.stringify(await scope.ask("GET", route)) !== JSON.stringify(policy)) {
        throw new Error("Someone has changed its policy meanwhile.");
      }
      await scope.ask("PUT", route, { body });
    } catch (error) {
      failures.push(`${sessionName(replay)} did not get it. ${messageOf(error)}`);
    }
  }
  return failures;
}

/**
 * @param {Policy} policy
 * @param {Remedy["insertions"]} insertions
 */
function additions({ egress: { rules } }, insertions) {
  return insertions.map(({ index, rule }) => {
    const place = rules[index]
      ? `overriding rule ${index + 1} (${ruleText(rules[index])})`
      : "at the end";
    return `${ruleText(rule)}, ${place}`;
  });
}

/**
 * @param {Scope} scope
 * @param {string} host
 * @param {Remedy} remedy
 * @param {Policy} policy the remedy's
 * @param {Refresh} refresh
 */
export function openAllow(scope, host, remedy, policy, refresh) {
  const { named, sessions, attempts, insertions, behind } = remedy;
  const adds = insertions.length > 0;
  const live = adds ? sessions.filter((each) => each.policy) : [...behind];
  const stored = named && !named.builtin ? named : null;
  const changed = withRules(policy, insertions);
  const catchingUp = live.flatMap((each) => differences(each.policy ?? policy, policy));
  const partial = adds ? partialAllowances(policy, attempts).map(ruleText) : [];
  const copyName = literalInput({ required: live.length === 0, maxlength: 63 });
  const whyCopy = named ? `${named.name} is built in.` : "This session's policy is not stored.";
  const copyHint = live.length > 0 ? "Leave it empty to change only what is running." : "";

  async function store() {
    const name = stored?.name ?? copyName.value.trim();
    try {
      if (name && adds) {
        await scope.storePolicy(name, changed, stored?.revision ?? NO_REVISION);
      } else if (stored && (await scope.readPolicy(name)).revision !== stored.revision) {
        throw new ApiError("conflict", "");
      }
    } catch (error) {
      if (!stored || !hasCode(error, "conflict")) throw error;
      await refresh();
      throw new Error(
        `Someone has just changed ${name}, so nothing was done. Cancel, and look again.`,
      );
    }
    return name;
  }

  openDialog({
    title: `Allow ${host}?`,
    body: [
      adds && h("p", {}, stored ? `This adds to the policy ${stored.name}:` : "This adds:"),
      adds && lineList(additions(policy, insertions)),
      partial.length > 0 &&
        notice(
          `So far only some requests to it are allowed (${partial.join("; ")}). This allows every method and path.`,
        ),
      hint("The guest chose this name. An allowed site can be sent whatever the agent knows."),
      !stored &&
        field(
          "Save as a new policy",
          copyName,
          `${whyCopy} ${copyHint} A token needs a grant for the new name.`,
        ),
      live.length > 0 &&
        h(
          "p",
          {},
          `The policy is applied to ${plural(live.length, "live session")}: `,
          live.map(({ replay }) => sessionName(replay)).join(", "),
          `. ${EFFECT_OF_APPLYING}`,
        ),
      catchingUp.length > 0 && h("p", {}, "That also brings what has changed in the policy since:"),
      catchingUp.length > 0 && lineList([...new Set(catchingUp)]),
    ],
    submit: "Allow",
    async action() {
      const name = await store();
      const failures = await applyTo(scope, live, name ? { policy: name } : changed);
      if (name && adds) toast(`The policy ${name} now allows ${host}`);
      else if (failures.length === 0) toast(`Allowed ${host} in ${plural(live.length, "session")}`);
      for (const failure of failures) toast(failure, "bad");
      await refresh();
    },
  });
}
