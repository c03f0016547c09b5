// A project's quota, and how much of it is used.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { bytes } from "../../lib/format.js";
import { button, field } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { heading, hint, limitInput, loaded } from "./pieces.js";

/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

/** @param {number} count */
const counted = (count) => count.toLocaleString();
/** @param {number} mib */
const inGibibytes = (mib) => `${(mib / 1024).toLocaleString()} GiB`;

const LIMITS = [
  { key: "sessions", label: "Sessions at once", unit: 1, show: counted },
  { key: "memory_mib", label: "Memory", unitName: "GiB", unit: 1024, show: inGibibytes },
  { key: "snapshots", label: "Snapshots", unit: 1, show: counted },
  { key: "snapshot_bytes", label: "Snapshot space", unitName: "GB", unit: 1e9, show: bytes },
  { key: "profiles", label: "Browser profiles", unit: 1, show: counted },
  { key: "volumes", label: "Volumes", unit: 1, show: counted },
  { key: "volume_bytes", label: "Volume space", unitName: "GB", unit: 1e9, show: bytes },
];

/**
 * @param {Scope} scope
 * @param {string} route
 * @param {Record<string, number | null>} quota
 * @param {Refresh} refresh
 */
function openChange({ api, project }, route, quota, refresh) {
  const inputs = LIMITS.map(({ key, unit }) => limitInput(key, quota[key], unit, 0));
  const fields = LIMITS.map(({ label, unitName }, at) =>
    field(unitName ? `${label} (${unitName})` : label, inputs[at].input),
  );
  openDialog({
    title: `The quota of ${project}`,
    body: [
      h("div", { class: "columns" }, ...fields),
      hint("A lower quota ends and deletes nothing. It only refuses what is new."),
    ],
    submit: "Save",
    async action() {
      // The limits that were not touched keep what another admin may have set meanwhile.
      const { quota: body } = await api.get(route);
      LIMITS.forEach(({ key }, at) => {
        if (inputs[at].read() !== quota[key]) body[key] = inputs[at].read();
      });
      await api.request("PUT", route, { body });
      await refresh();
    },
  });
}

/** @type {AdminPage} */
export function quotaPage(scope) {
  const route = path`projects/${scope.project}/quota`;
  return loaded(
    () => Promise.all([scope.api.get(route), scope.nodes()]),
    ([{ quota, used }, nodes], refresh) => {
      const tiles = LIMITS.map(({ key, label, show }) => {
        const limit = quota[key];
        return h(
          "div",
          { class: "card figure", role: "group", "aria-label": label },
          hint(label),
          h(
            "p",
            {},
            h("b", {}, show(used[key])),
            limit === null ? ", no limit" : ` of ${show(limit)}`,
          ),
          limit > 0 && h("progress", { max: limit, value: used[key], "aria-label": "Used" }),
        );
      });
      const change = () => openChange(scope, route, quota, refresh);
      return [
        heading(
          "Quota",
          "How much this project may use, and how much it does.",
          scope.isFirstAdmin && button("Change quota", change, { kind: "primary" }),
        ),
        h("div", { class: "figures" }, ...tiles),
        nodes && hint("Each node counts for itself. This is the use on the node that answered."),
        !scope.isFirstAdmin && hint("Only the first admin token can change a quota."),
      ];
    },
  );
}
