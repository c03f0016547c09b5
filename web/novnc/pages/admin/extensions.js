// The browser extensions that policies may name.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { visible } from "../../lib/format.js";
import { button, field, tool } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { entry, group, heading, hint, literalInput, loaded, openWarning } from "./pieces.js";
import { unless } from "./scope.js";

/** @import { Extension, NamedPolicy } from "../../../types/admin.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

/**
 * @param {Scope} scope
 * @param {Extension | null} extension the one to replace
 * @param {Refresh} refresh
 */
function openApproval(scope, extension, refresh) {
  const name = literalInput({ required: true, maxlength: 63, placeholder: "Such as stagehand" });
  const file = h("input", { type: "file", required: true, accept: ".zip" });
  openDialog({
    title: extension ? `Replace the extension ${extension.name}` : "Approve an extension",
    body: [
      !extension && field("Name", name),
      field("Zip file", file),
      hint("It may read and change every page that its manifest asks for, cookies included."),
    ],
    submit: extension ? "Replace" : "Approve",
    async action() {
      const chosen = extension?.name ?? name.value.trim();
      const route = path`extensions/${chosen}`;
      if (!extension && (await scope.ask("GET", route).catch(unless("not_found")))) {
        throw new Error(`There is an extension named "${chosen}" already.`);
      }
      await scope.ask("PUT", route, { body: file.files?.[0] });
      await refresh();
    },
  });
}

/**
 * @param {Scope} scope
 * @param {Extension} extension
 * @param {NamedPolicy[]} policies
 * @param {Refresh} refresh
 */
function extensionEntry(scope, extension, policies, refresh) {
  const { name, title, version, permissions, hosts, hash, approved_by } = extension;
  const users = policies.filter(({ policy }) => policy.extensions?.includes(name));
  const names = users.map((each) => each.name).join(", ");
  const openDelete = () =>
    openWarning({
      title: `Delete the extension ${name}?`,
      body: [
        h("p", {}, "Live sessions keep it until a policy is applied."),
        names && h("p", {}, `No session can start under a policy that still lists it: ${names}.`),
      ],
      submit: "Delete",
      action: () => scope.ask("DELETE", path`extensions/${name}`).then(refresh),
    });
  return entry(
    {
      name,
      facts: [
        visible(`${title} ${version}`),
        visible(`approved by ${approved_by}`),
        names ? `policies: ${names}` : "no policy lists it yet",
      ],
      actions: [
        button("Replace", () => openApproval(scope, extension, refresh)),
        tool("Delete", "trash", openDelete),
      ],
    },
    hint(`Permissions: ${permissions.join(", ") || "none"}`),
    hint(visible(`Sites: ${hosts.join(", ") || "none"}`)),
    hint("Hash: ", h("code", {}, hash)),
  );
}

/** @type {AdminPage} */
export function extensionsPage(scope) {
  return loaded(
    () => Promise.all([scope.list("extensions"), scope.list("policies")]),
    ([extensions, policies], refresh) => [
      heading(
        "Extensions",
        "A session's browser has the extensions that its policy lists, and no others.",
        button("Approve an extension", () => openApproval(scope, null, refresh), {
          kind: "primary",
        }),
      ),
      group(
        "Approved",
        extensions
          .sort((a, b) => a.name.localeCompare(b.name))
          .map((extension) => extensionEntry(scope, extension, policies, refresh)),
        "None yet. Approve one, and then tick it in a policy's settings.",
      ),
    ],
  );
}
