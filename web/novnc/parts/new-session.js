// The form that starts a session: afresh, with a browser profile, or from a snapshot.

import { h } from "../lib/dom.js";
import { dateAndTime, snapshotName } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { checkbox, field, select } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Snapshot } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

const DEFAULT_POLICY = "web";
/** @type {[string, string][]} */
const SIZES = [
  ["medium", "Medium (2 GiB)"],
  ["small", "Small (1 GiB)"],
  ["large", "Large (4 GiB)"],
];

/** @param {string[]} names */
const choiceOf = (names) => select(names.map((name) => [name, name]));

/**
 * A text field that offers `values` and takes any other.
 * @param {string} id
 * @param {string[]} values
 * @param {Record<string, unknown>} attributes
 */
function suggesting(id, values, attributes) {
  return {
    input: h("input", { list: id, autocomplete: "off", ...attributes }),
    list: h("datalist", { id }, ...values.map((value) => h("option", { value }))),
  };
}

/**
 * The fields that a snapshot has settled already.
 * @param {string[]} levels
 * @param {string[]} profiles
 * @param {string | undefined} chosenProfile
 */
function machineFields(levels, profiles, chosenProfile) {
  const isolation = choiceOf(levels);
  const size = select(SIZES);
  const zone = suggesting("zones", Intl.supportedValuesOf("timeZone"), {
    name: "timezone",
    placeholder: "UTC",
  });
  const locale = h("input", { placeholder: "Such as de-CH" });
  const profile = suggesting("profiles", profiles, { placeholder: "None", value: chosenProfile });
  const readOnly = checkbox("Do not save changes to the profile");
  profile.input.oninput = () => (readOnly.element.hidden = !profile.input.value);
  readOnly.element.hidden = !chosenProfile;
  return {
    element: h(
      "div",
      { class: "stack" },
      h("div", { class: "columns" }, field("Isolation", isolation), field("Size", size)),
      h("div", { class: "columns" }, field("Time zone", zone.input), field("Locale", locale)),
      field(
        "Browser profile",
        profile.input,
        "Keeps logins between sessions. Any new name will do.",
      ),
      readOnly.element,
      zone.list,
      profile.list,
    ),
    values: () => ({
      isolation: isolation.value,
      size: size.value,
      timezone: zone.input.value.trim() || undefined,
      locale: locale.value.trim() || undefined,
      profile: profile.input.value.trim() || undefined,
      profile_read_only: (!readOnly.element.hidden && readOnly.input.checked) || undefined,
    }),
  };
}

/**
 * @param {Context} context
 * @param {{snapshot?: string, profile?: string}} [chosen]
 */
export async function openNewSession({ api, me }, chosen = {}) {
  // Only an admin can list the policies; any other token gets its own default.
  const isAdmin = me.role === "admin";
  const [info, policies, snapshots, profiles] = await Promise.all([
    api.get("info"),
    isAdmin ? api.list("policies") : [],
    api.list("snapshots"),
    api.list("profiles"),
  ]);
  const namesOf = (/** @type {{name: string}[]} */ items) => items.map(({ name }) => name);
  const name = h("input", { maxlength: 60, placeholder: "Optional" });
  const url = h("input", { type: "url", placeholder: "https://example.com" });
  const policy = choiceOf([...new Set([DEFAULT_POLICY, ...namesOf(policies)])]);
  const policyField = field("Policy", policy);
  const machine = machineFields(info.isolation, namesOf(profiles), chosen.profile);
  /** @type {(snapshot: Snapshot) => [string, string]} */
  const option = (each) => [each.id, `${snapshotName(each)} (${dateAndTime(each.created_at)})`];
  const snapshot = select([["", "A fresh desktop"], ...snapshots.map(option)], { onchange });
  snapshot.value = chosen.snapshot ?? "";

  function onchange() {
    machine.element.hidden = Boolean(snapshot.value);
    policyField.hidden = !isAdmin || Boolean(snapshot.value);
  }

  onchange();
  openDialog({
    title: "New session",
    body: [
      field("Name", name),
      snapshots.length > 0 && field("Start from", snapshot),
      field("Start page", url),
      policyField,
      machine.element,
    ],
    submit: "Start session",
    async action() {
      const session = await api.post("sessions", {
        labels: name.value ? { name: name.value } : undefined,
        url: url.value || undefined,
        policy: policyField.hidden ? undefined : policy.value,
        ...(snapshot.value ? { snapshot: snapshot.value } : machine.values()),
      });
      location.hash = linkTo({ session: session.id });
    },
  });
}
