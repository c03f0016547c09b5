// Secrets. A value goes to the server once, and no page or route shows it again.

import { path } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { visible } from "../../lib/format.js";
import { badge } from "../../parts/badges.js";
import { button, checkbox, field, select, tool } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { entry, group, heading, hint, literalInput, loaded, openWarning } from "./pieces.js";
import { unless } from "./scope.js";

/** @import { NamedPolicy, Secret } from "../../../types/admin.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { AdminPage, Scope } from "./scope.js" */

/** @param {Secret | null} secret */
function destinationFields(secret) {
  const where = select([
    ["header", "A header"],
    ["field", "A field of a form or of JSON"],
    ["typed", "Nowhere: it is only typed"],
    ["proxy", "The sign-in at an upstream proxy"],
  ]);
  where.value = !secret || secret.header ? "header" : secret.field ? "field" : "typed";
  if (secret?.proxy) where.value = "proxy";
  const header = literalInput({ name: "header", value: secret?.header ?? "Authorization" });
  const route = literalInput({ name: "path", value: secret?.path, placeholder: "/login" });
  const key = literalInput({ name: "field", value: secret?.field, placeholder: "password" });
  const typeable = checkbox("It may also be typed on that site", {
    checked: secret?.typeable,
  });
  const headerField = field("Header", header);
  const formFields = h("div", { class: "columns" }, field("Path", route), field("Field", key));
  const exposure = hint("A value that is typed enters the guest, where a program could read it.");

  function update() {
    header.required = where.value === "header";
    route.required = key.required = where.value === "field";
    headerField.hidden = !header.required;
    formFields.hidden = !key.required;
    typeable.element.hidden = !header.required && !key.required;
    exposure.hidden = !values().typeable;
  }

  const values = () => ({
    header: where.value === "header" ? header.value.trim() : undefined,
    path: where.value === "field" ? route.value.trim() : undefined,
    field: where.value === "field" ? key.value.trim() : undefined,
    typeable: where.value === "typed" || (where.value !== "proxy" && typeable.input.checked),
    proxy: where.value === "proxy" || undefined,
  });
  where.onchange = typeable.input.onchange = update;
  update();
  const elements = [field("The proxy puts it in", where), headerField, formFields];
  return { elements: [...elements, typeable.element, exposure], values };
}

/**
 * @param {Scope} scope
 * @param {Secret | null} secret the one to replace
 * @param {Refresh} refresh
 */
function openSecret(scope, secret, refresh) {
  const name = literalInput({ required: true, maxlength: 63, placeholder: "Such as crm-login" });
  const kind = select([
    ["value", "A password or key"],
    ["totp", "The key of a one-time code"],
  ]);
  kind.value = secret?.kind ?? "value";
  const value = literalInput({ type: "password", required: true, autocomplete: "new-password" });
  // A field of one line would drop or replace the line breaks, and so store another value.
  value.onpaste = (event) => {
    if (!/[\r\n]/.test(event.clipboardData?.getData("text").trim() ?? "")) return;
    event.preventDefault();
    value.setCustomValidity('A value of several lines is stored with "deskbox secret put".');
    value.reportValidity();
  };
  value.oninput = () => value.setCustomValidity("");
  const host = literalInput({ name: "host", required: true, value: secret?.host });
  const port = h("input", { type: "number", min: 1, max: 65535, value: secret?.port ?? 443 });
  const destination = destinationFields(secret);
  openDialog({
    title: secret ? `Replace the secret ${secret.name}` : "New secret",
    body: [
      !secret && field("Name", name),
      field("Kind", kind),
      field("Value", value, "It is never shown again."),
      h("div", { class: "columns" }, field("Host", host), field("Port", port)),
      ...destination.elements,
      secret && hint("The old value is lost. A live session keeps it until a policy is applied."),
    ],
    submit: secret ? "Replace" : "Store",
    danger: Boolean(secret),
    async action() {
      const chosen = secret?.name ?? name.value.trim();
      const route = path`secrets/${chosen}`;
      if (kind.value === "value" && value.value !== value.value.trim()) {
        throw new Error("The value starts or ends with white space. Enter it again without.");
      }
      if (!secret && (await scope.ask("GET", route).catch(unless("not_found")))) {
        throw new Error(`There is a secret named "${chosen}" already.`);
      }
      const site = { host: host.value.trim(), port: port.valueAsNumber || undefined };
      const body = { [kind.value]: value.value, ...site, ...destination.values() };
      await scope.ask("PUT", route, { body });
      await refresh();
    },
  });
}

/**
 * @param {Scope} scope
 * @param {Secret} secret
 * @param {NamedPolicy[]} policies
 * @param {Refresh} refresh
 */
function secretEntry(scope, secret, policies, refresh) {
  const { name, kind, placeholder, host, port, header, typeable, proxy } = secret;
  const users = policies.filter(
    ({ policy }) => policy.secrets.includes(name) || policy.egress.proxy?.secret === name,
  );
  const names = users.map((each) => each.name).join(", ");
  const openDelete = () =>
    openWarning({
      title: `Delete the secret ${name}?`,
      body: [
        h("p", {}, "Its value is lost. Live sessions keep their copy."),
        names && h("p", {}, `No session can start under a policy that still lists it: ${names}.`),
      ],
      submit: "Delete",
      action: () => scope.ask("DELETE", path`secrets/${name}`).then(refresh),
    });
  return entry(
    {
      name,
      badges: [
        kind === "totp" && badge("One-time code"),
        typeable && badge("Typeable", { tone: "warn" }),
      ],
      facts: [
        `For ${host}:${port}`,
        header && `in the header ${header}`,
        secret.field && visible(`in the field ${secret.field} at ${secret.path}`),
        names ? `policies: ${names}` : "no policy lists it yet",
      ],
      actions: [
        button("Replace", () => openSecret(scope, secret, refresh)),
        tool("Delete", "trash", openDelete),
      ],
    },
    proxy
      ? hint("The password of an upstream proxy. No agent can use it.")
      : hint("The agent writes ", h("code", {}, placeholder)),
  );
}

/** @type {AdminPage} */
export function secretsPage(scope) {
  return loaded(
    () => Promise.all([scope.list("secrets"), scope.list("policies")]),
    ([secrets, policies], refresh) => [
      heading(
        "Secrets",
        "The agent writes a placeholder, and the proxy puts the value in on the way to one host.",
        button("New secret", () => openSecret(scope, null, refresh), { kind: "primary" }),
      ),
      group(
        "Stored",
        secrets
          .sort((a, b) => a.name.localeCompare(b.name))
          .map((secret) => secretEntry(scope, secret, policies, refresh)),
        "None yet. Store one, and then tick it in a policy's settings.",
      ),
    ],
  );
}
