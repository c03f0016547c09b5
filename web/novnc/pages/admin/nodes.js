// A fleet's nodes, or the single server, and draining them.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { messageOf, plural, visible } from "../../lib/format.js";
import { badge } from "../../parts/badges.js";
import { button } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { entry, group, heading, hint, loaded, openWarning } from "./pieces.js";
import { onNode } from "./scope.js";

/** @import { FleetNode } from "../../../types/admin.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

/** @typedef {{draining?: boolean, sessions?: number, sleeping?: number, version?: string, problem?: string}} Status */

const TONES = { ready: "good", unready: "warn", missing: "bad" };

/**
 * @param {Scope} scope
 * @param {FleetNode | null} node
 * @returns {Promise<Status>}
 */
async function statusOf({ api, isFirstAdmin }, node) {
  if (node?.state === "missing") return {};
  try {
    const { draining, version } = await api.get(onNode(node, "info"));
    return { draining, version, ...(isFirstAdmin && (await api.get(onNode(node, "drain")))) };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

/**
 * @param {Scope} scope
 * @param {FleetNode | null} node
 * @param {Status} status
 * @param {Refresh} refresh
 */
function nodeEntry({ api, isFirstAdmin }, node, status, refresh) {
  const name = node ? visible(node.name) : "This server";
  const sessions = status.sessions ?? node?.sessions ?? null;
  const version = status.version ?? node?.version;
  /** @type {(label: string, title: string, text: string, method: string, route: string) => HTMLElement} */
  const act = (label, title, text, method, route) =>
    button(label, () =>
      (label === "Stop draining" ? openDialog : openWarning)({
        title,
        body: [h("p", {}, text)],
        submit: label,
        action: () => api.request(method, route).then(refresh),
      }),
    );
  const which = node ? `the node ${name}` : "this server";
  const drain = onNode(node, "drain");
  const actions = [
    status.draining === false &&
      act(
        "Drain",
        `Drain ${which}?`,
        "It starts no more sessions, for any project. Those that it has run on.",
        "PUT",
        drain,
      ),
    status.draining &&
      act("Stop draining", `Stop draining ${which}?`, "It starts sessions again.", "DELETE", drain),
    node?.state === "missing" &&
      act(
        "Retire",
        `Retire ${which}?`,
        "The fleet stops waiting for it, and the names of its browser profiles and volumes start afresh on other nodes.",
        "DELETE",
        path`nodes/${node.name}`,
      ),
  ];
  return entry(
    {
      name,
      badges: [
        node && badge(node.state, { tone: TONES[node.state] }),
        status.draining && badge("Draining", { tone: "warn" }),
        node?.state === "ready" &&
          !node.room &&
          !status.draining &&
          badge("Full", { tone: "warn" }),
      ],
      facts: [
        sessions !== null && plural(sessions, "session"),
        Boolean(status.sleeping) && `${status.sleeping} more asleep`,
        version && visible(`version ${version}`),
        node && visible(node.address),
      ],
      actions: isFirstAdmin ? actions : [],
    },
    status.problem && hint(`It could not be asked whether it is draining. ${status.problem}`),
  );
}

/** @type {AdminPage} */
export function nodesPage(scope) {
  async function load() {
    const nodes = (await scope.nodes()) ?? [null];
    return { nodes, statuses: await Promise.all(nodes.map((node) => statusOf(scope, node))) };
  }
  return loaded(load, ({ nodes, statuses }, refresh) => {
    const isSingle = nodes[0] === null;
    const about = isSingle
      ? "This is a single server, and not part of a fleet."
      : `This fleet has ${plural(nodes.length, "node")}.`;
    return [
      heading("Nodes", about, button("Refresh", refresh, { icon: "reset" })),
      group(
        isSingle ? "Server" : "Fleet",
        nodes.map((node, at) => nodeEntry(scope, node, statuses[at], refresh)),
      ),
      !scope.isFirstAdmin &&
        hint("Only the first admin token can drain, since every project is affected."),
    ];
  });
}
