// How long a project's replays are kept. A lower limit deletes replays at once.

import { h } from "../../lib/dom.js";
import { bytes, dateAndTime } from "../../lib/format.js";
import { duration } from "../../lib/messages.js";
import { button, field } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { forEachNode, heading, hint, limitInput, loaded, openWarning } from "./pieces.js";
import { lineList } from "./policy-dialogs.js";
import { onNode } from "./scope.js";

/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

/** @typedef {Record<string, number | null>} Retention */

const DAY_S = 86_400;

/** @param {number} seconds */
const ago = (seconds) => dateAndTime(new Date(Date.now() - seconds * 1000).toISOString());

const LIMITS = [
  {
    key: "max_age_s",
    title: "Kept for",
    label: "Days to keep a replay",
    unit: DAY_S,
    show: duration,
    loss: (/** @type {number} */ age) => `Every replay that ended before ${ago(age)}`,
  },
  {
    key: "max_bytes",
    title: "Room for all replays",
    label: "GB for all replays",
    unit: 1e9,
    show: bytes,
    loss: (/** @type {number} */ size) =>
      `The oldest replays, until the rest fit in ${bytes(size)}`,
  },
  {
    key: "archive_max_age_s",
    title: "Kept in the archive for",
    label: "Days to keep one in the archive",
    unit: DAY_S,
    show: duration,
    loss: (/** @type {number} */ age) => `Every archived replay that ended before ${ago(age)}`,
  },
];

/**
 * @param {Scope} scope
 * @param {string} route
 * @param {Retention} before
 * @param {Refresh} refresh
 */
function openChange(scope, route, before, refresh) {
  const inputs = LIMITS.map(({ key, unit }) => limitInput(key, before[key], unit, 1));

  /** @param {Retention} body */
  async function store(body) {
    // Otherwise what was agreed to as longer could be shorter than what is in force.
    const now = await scope.ask("GET", route);
    if (LIMITS.some(({ key }) => now[key] !== before[key])) {
      await refresh();
      throw new Error("Someone has just changed the retention. Cancel, and look again.");
    }
    await scope.ask("PUT", route, { body });
    await refresh();
  }

  const form = openDialog({
    title: `Retention in the project ${scope.project}`,
    body: [
      ...LIMITS.map(({ label }, at) => field(label, inputs[at].input)),
      hint("A new or lower limit deletes replays. You are asked before it does."),
    ],
    submit: "Save",
    async action() {
      const after = Object.fromEntries(LIMITS.map(({ key }, at) => [key, inputs[at].read()]));
      const losses = LIMITS.flatMap(({ key, loss }) => {
        const limit = after[key];
        return limit !== null && limit < (before[key] ?? Infinity) ? [loss(limit)] : [];
      });
      if (losses.length === 0) return store(after);
      form.close();
      openWarning({
        title: "Delete replays now?",
        body: [
          h(
            "p",
            {},
            `This deletes from the project ${scope.project} at once, and it cannot be undone:`,
          ),
          lineList(losses),
          hint(
            "Their held downloads go too. Replays under a legal hold and those of live sessions stay. An archived copy stays until the archive's own limit.",
          ),
        ],
        submit: "Shorten and delete",
        action: () => store(after),
      });
    },
  });
}

/**
 * @param {Scope} scope
 * @param {string} route
 */
function limitsAt(scope, route) {
  return loaded(
    () => scope.ask("GET", route),
    (retention, refresh) => {
      const tiles = LIMITS.map(({ key, title, show }) =>
        h(
          "div",
          { class: "card figure", role: "group", "aria-label": title },
          hint(title),
          h("p", {}, h("b", {}, retention[key] === null ? "No limit" : show(retention[key]))),
        ),
      );
      const change = button("Change retention", () => openChange(scope, route, retention, refresh));
      return [h("div", { class: "figures" }, ...tiles), h("div", { class: "row" }, change)];
    },
  );
}

/** @type {AdminPage} */
export function retentionPage(scope) {
  return h(
    "div",
    { class: "admin-content" },
    heading("Retention", "Replays are kept until they pass one of these limits, or are deleted."),
    forEachNode(scope, (node) => limitsAt(scope, onNode(node, "replay-retention"))),
  );
}
