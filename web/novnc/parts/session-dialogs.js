// The forms that start, share and end a session.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dateAndTime, sessionName } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { copyText, field, select } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

const DEFAULT_POLICY = "web";
/** @type {[number, string][]} */
const SHARE_LIFETIMES = [
  [900, "15 minutes"],
  [3600, "1 hour"],
  [8 * 3600, "8 hours"],
  [24 * 3600, "24 hours"],
];

/** @param {string[]} names */
const choiceOf = (names) => select(names.map((name) => [name, name]));

/** @param {Context} context */
export async function openNewSession({ api, me }) {
  const [info, policies] = await Promise.all([
    api.get("info"),
    me.role === "admin" ? api.list("policies") : [],
  ]);
  const name = h("input", { maxlength: 60, placeholder: "Optional" });
  const url = h("input", { type: "url", placeholder: "https://example.com" });
  const policy = choiceOf([...new Set([DEFAULT_POLICY, ...policies.map((each) => each.name)])]);
  const isolation = choiceOf(info.isolation);
  // Only an admin can list the policies; any other token gets its own default.
  policy.disabled = me.role !== "admin";

  openDialog({
    title: "New session",
    body: [
      field("Name", name),
      field("Start page", url),
      h(
        "div",
        { class: "columns" },
        !policy.disabled && field("Policy", policy),
        field("Isolation", isolation),
      ),
    ],
    submit: "Start session",
    async action() {
      const session = await api.post("sessions", {
        labels: name.value ? { name: name.value } : undefined,
        url: url.value || undefined,
        policy: policy.disabled ? undefined : policy.value,
        isolation: isolation.value,
      });
      location.hash = linkTo({ session: session.id });
    },
  });
}

/**
 * @param {Context} context
 * @param {Session} session
 */
export function openEndSession({ api, fleet }, session) {
  openDialog({
    title: `End ${sessionName(session)}?`,
    body: [h("p", {}, "The desktop and its files are destroyed. The replay is kept.")],
    submit: "End session",
    danger: true,
    async action() {
      await api.request("DELETE", path`sessions/${session.id}`);
      await fleet.refresh();
    },
  });
}

/** @param {{view_url: string, expires_at: string}} share */
function openShareResult({ view_url, expires_at }) {
  // The server may not know the address that this browser reaches it by.
  const { hash } = new URL(view_url, location.href);
  const link = new URL(`./${hash}`, location.href).href;
  const embed = new URL(`embed.html${hash}`, location.href).href;
  /** @param {string} value */
  const output = (value) => {
    const input = h("input", { readonly: true, value });
    input.onfocus = () => input.select();
    return input;
  };
  openDialog({
    title: "View-only link",
    body: [
      field(
        "Link",
        output(link),
        `It works until ${dateAndTime(expires_at)}, or the session's end.`,
      ),
      field("Address for an iframe", output(embed), "Only for sites that the admin has listed."),
    ],
    submit: "Copy link",
    dismiss: "Close",
    action: () => copyText(link),
  });
}

/**
 * @param {Context} context
 * @param {Session} session
 */
export function openShare({ api }, session) {
  const lifetime = select(SHARE_LIFETIMES);
  openDialog({
    title: "Share this session",
    body: [
      h("p", {}, "Anyone with the link can watch the screen and the activity, and change nothing."),
      field("Expires after", lifetime),
    ],
    submit: "Create link",
    async action() {
      const ttl_s = Number(lifetime.value);
      openShareResult(await api.post(path`sessions/${session.id}/share`, { ttl_s }));
    },
  });
}
