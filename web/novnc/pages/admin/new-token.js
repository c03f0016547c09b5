// Making a token, and showing it the one time that it can be shown.

import { path } from "../../lib/api.js";
import { creation } from "../../lib/creation.js";
import { h } from "../../lib/dom.js";
import { dateAndTime, visible } from "../../lib/format.js";
import { linkTo } from "../../lib/route.js";
import { button, checkbox, copyText, field, select, toast } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { hint, literalInput, wordsOf } from "./pieces.js";

/** @import { Token } from "../../../types/admin.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { Scope } from "./scope.js" */

const DAY_S = 86_400;
const DEFAULT_POLICY = "web";
/** @type {[string, string][]} */
const ROLES = [
  ["agent", "Agent: a program that drives its own sessions"],
  ["viewer", "Viewer: watches"],
  ["operator", "Operator: starts, approves and takes over"],
  ["auditor", "Auditor: reads replays and the audit log"],
  ["admin", "Admin: everything in this project"],
];
/** @type {[number | string, string][]} */
const LIFETIMES = [
  [90 * DAY_S, "90 days"],
  [DAY_S, "1 day"],
  [7 * DAY_S, "7 days"],
  [30 * DAY_S, "30 days"],
  [365 * DAY_S, "1 year"],
  ["", "Never"],
];

/**
 * @param {string} legend
 * @param {[value: string, label: string][]} options
 * @param {string} [first] the value that starts ticked
 */
function choices(legend, options, first) {
  const boxes = options.map(([value, label]) =>
    checkbox(label, { value, checked: value === first }),
  );
  const inputs = boxes.map(({ input }) => input);
  return {
    inputs,
    element: h(
      "fieldset",
      { class: "choices" },
      h("legend", {}, legend),
      ...boxes.map(({ element }) => element),
    ),
    values: () => inputs.filter(({ checked }) => checked).map(({ value }) => value),
  };
}

/** @param {Token & {token: string}} made */
function showOnce({ token, subject, role, expires_at }) {
  const link = new URL(linkTo({ token }), location.origin + location.pathname).href;
  /** @type {(label: string, value: string) => HTMLElement} */
  const copyable = (label, value) =>
    h(
      "div",
      { class: "copyable" },
      field(label, h("input", { readonly: true, value })),
      button(`Copy ${label.toLowerCase()}`, () => copyText(value)),
    );
  openDialog({
    title: `The token for ${visible(subject)}`,
    body: [
      h("p", {}, "Copy it now: it cannot be shown again. Whoever has it has its roles."),
      copyable("Token", token),
      role !== "agent" && copyable("Sign-in link", link),
      hint(
        expires_at ? `It expires on ${dateAndTime(expires_at)}.` : "It works until it is revoked.",
      ),
    ],
    dismiss: "Done",
    action() {},
  });
}

/**
 * @param {Scope} scope
 * @param {Refresh} refresh
 */
export async function openNewToken(scope, refresh) {
  const [info, stored] = await Promise.all([scope.api.get("info"), scope.list("policies")]);
  /** @type {(names: string[]) => [string, string][]} */
  const plain = (names) => names.map((name) => [name, name]);
  const subject = literalInput({ name: "subject", required: true });
  const roles = choices("Roles", ROLES);
  const lifetime = select(LIFETIMES);
  const names = stored.map(({ name }) => name).sort();
  const policies = choices("Policies that it may use", plain(names), DEFAULT_POLICY);
  const levels = choices("Isolation beside the default", plain(info.isolation.slice(1)));
  const profiles = literalInput({ name: "profiles", placeholder: "None" });
  const volumes = literalInput({ name: "volumes", placeholder: "None" });
  const grants = h(
    "div",
    { class: "stack", hidden: true },
    policies.element,
    levels.inputs.length > 0 && levels.element,
    field("Browser profiles that it may use", profiles),
    field(
      "Volumes that it may use",
      volumes,
      "In both, a name that ends in *, such as crm-*, covers every name with that start.",
    ),
  );
  roles.element.classList.add("one-per-line");
  for (const input of roles.inputs) {
    input.onchange = () => {
      // An agent's role goes with no other, so that no agent can approve its own request.
      for (const other of roles.inputs) {
        if ((other.value === "agent") !== (input.value === "agent")) other.checked = false;
      }
      const chosen = roles.values();
      const starts = chosen.includes("agent") || chosen.includes("operator");
      grants.hidden = !starts || chosen.includes("admin");
    };
  }
  const create = creation(scope.api, "tokens", {
    undo: ({ id }) => scope.ask("DELETE", path`tokens/${id}`),
    onLeftOver: () => toast("A token may have been made. Look for it in the list.", "bad"),
  });
  const form = openDialog({
    title: "New token",
    body: [
      field("Name", subject, "The person or program, as colleagues and the record will see it."),
      roles.element,
      grants,
      field("Expires after", lifetime),
      !scope.isFirstAdmin &&
        !scope.me.person &&
        hint("It ends when your own token expires or is revoked, if that is sooner."),
    ],
    submit: "Create token",
    async action(signal) {
      const [role, ...more] = roles.values();
      if (!role) throw new Error("Choose a role.");
      const granted = {
        policies: policies.values(),
        profiles: wordsOf(profiles.value),
        volumes: wordsOf(volumes.value),
        isolation: levels.values(),
      };
      const body = {
        subject: subject.value.trim(),
        project: scope.project,
        role,
        roles: more.length > 0 ? [role, ...more] : undefined,
        ttl_s: Number(lifetime.value) || undefined,
        ...(grants.hidden ? {} : granted),
      };
      const made = await create(body, signal);
      form.close();
      showOnce(made);
      refresh();
    },
  });
}
