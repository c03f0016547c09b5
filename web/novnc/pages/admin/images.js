// The images that a session can ask for. They are built on the host, so here they are only deleted.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { dateAndTime, visible } from "../../lib/format.js";
import { badge } from "../../parts/badges.js";
import { tool } from "../../parts/controls.js";
import { entry, forEachNode, group, heading, hint, loaded, openWarning } from "./pieces.js";
import { onNode } from "./scope.js";

/** @import { FleetNode } from "../../../types/admin.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

/**
 * @param {Scope} scope
 * @param {FleetNode | null} node
 */
function imageList({ api, isFirstAdmin }, node) {
  return loaded(
    () => api.list(onNode(node, "images")),
    (images, refresh) => {
      const openDelete = (/** @type {string} */ name) =>
        openWarning({
          title: `Delete the image ${visible(name)}?`,
          body: [
            h(
              "p",
              {},
              "No session of any project can ask for it until it is built again. Its snapshots still open.",
            ),
          ],
          submit: "Delete",
          action: () => api.request("DELETE", onNode(node, path`images/${name}`)).then(refresh),
        });
      const entries = images.map(({ name, builtin, created_at }) =>
        entry({
          name: visible(name),
          badges: [builtin && badge("Built in")],
          facts: [created_at && `Built ${dateAndTime(created_at)}`],
          actions: [isFirstAdmin && !builtin && tool("Delete", "trash", () => openDelete(name))],
        }),
      );
      return [node ? h("div", { class: "stack" }, ...entries) : group("On this server", entries)];
    },
  );
}

/** @type {AdminPage} */
export function imagesPage(scope) {
  return h(
    "div",
    { class: "admin-content" },
    heading("Images", "The desktops that a session can ask for."),
    forEachNode(scope, (node) => imageList(scope, node)),
    hint(
      "Building one runs a script on the host, so it is done there, as with ",
      h("code", {}, "deskbox image build --name office"),
      scope.isFirstAdmin ? "." : ". Only the first admin token can delete one.",
    ),
  );
}
