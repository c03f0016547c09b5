// The forms that share and end a session.

import { path } from "../lib/api.js";
import { describeUnsaved } from "../lib/describe.js";
import { h } from "../lib/dom.js";
import { dateAndTime, sessionName, visible } from "../lib/format.js";
import { copyText, field, select, toast } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

/** @type {[number, string][]} */
const SHARE_LIFETIMES = [
  [900, "15 minutes"],
  [3600, "1 hour"],
  [8 * 3600, "8 hours"],
  [24 * 3600, "24 hours"],
];

/**
 * @param {Context} context
 * @param {Session} session
 */
export function openEndSession({ api, fleet }, session) {
  const saves = Boolean(session.profile) && !session.profile_read_only;
  const written = (session.volumes ?? []).filter(({ read_only }) => !read_only);
  openDialog({
    title: `End ${sessionName(session)}?`,
    body: [
      h("p", {}, "The desktop and its files are destroyed. The replay is kept."),
      saves && h("p", {}, `The browser's logins are saved in the profile ${session.profile}.`),
      ...written.map(({ name, path: folder }) =>
        h("p", {}, visible(`The files in ${folder} are saved in the volume ${name}.`)),
      ),
    ],
    submit: "End session",
    busy: "Ending the session…",
    danger: true,
    async action() {
      const ended = await (await api.request("DELETE", path`sessions/${session.id}`)).json();
      for (const text of describeUnsaved(ended)) toast(text, "bad");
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
  const lifetime = select(SHARE_LIFETIMES, { name: "ttl_s" });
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
