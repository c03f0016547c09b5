// A session's ports: the links that lead to its servers, and the buttons that make and revoke them.

import { path } from "../lib/api.js";
import { h, keyedList } from "../lib/dom.js";
import { dateAndTime, messageOf, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { duration } from "../lib/messages.js";
import { hasDesktop } from "../lib/roles.js";
import { coalesce } from "../lib/timing.js";
import { badge } from "./badges.js";
import { button, copyText, field, select, toast } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Port, Session } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */
/** @import { IconName } from "../lib/icons.js" */
/** @typedef {{name: string, port: number, icon: IconName}} Program */

const LIFETIMES_S = [3600, 900, 8 * 3600, 24 * 3600];
const PROGRAM_LIFETIME_S = 8 * 3600;
/** A link with less time left than this is not worth starting work on. */
const REUSE_MS = 3600_000;
/** @type {Program[]} what the image `workbench` starts when its port is first reached */
const WORKBENCH = [
  { name: "Editor", port: 13337, icon: "code" },
  { name: "JupyterLab", port: 8888, icon: "file" },
];
const NEW_TAB = { target: "_blank", rel: "noopener noreferrer" };

/** @param {Pick<Session, "image">} session */
export const programsOf = ({ image }) => (image?.toLowerCase() === "workbench" ? WORKBENCH : []);

/**
 * @param {Api} api
 * @param {string} route
 * @param {() => Promise<void>} refresh
 */
function openNewPort(api, route, refresh) {
  const port = h("input", { name: "port", type: "number", min: 1, max: 65535, required: true });
  const lifetime = select(
    LIFETIMES_S.map((each) => [each, duration(each)]),
    { name: "ttl_s" },
  );
  openDialog({
    title: "Open a port",
    body: [
      h("p", {}, "Anyone with the link can use the web server on this port of the session."),
      h("div", { class: "columns" }, field("Port", port), field("Expires after", lifetime)),
    ],
    submit: "Open port",
    busy: "Opening the port. The policy may want an approval first…",
    async action() {
      await api.post(route, { port: port.valueAsNumber, ttl_s: Number(lifetime.value) });
      await refresh();
    },
  });
}

/**
 * @param {Port} port
 * @param {Program | undefined} program
 * @param {() => Promise<void>} revoke
 */
function portRow({ port, protocol, url, subject, expires_at, by_host }, program, revoke) {
  const name = `Port ${port}`;
  const link = protocol === "http" && url;
  const openRevoke = () =>
    openDialog({
      title: `Revoke this link to port ${port}?`,
      body: [h("p", {}, "It stops working at once, and its connections are closed.")],
      submit: "Revoke",
      danger: true,
      action: revoke,
    });
  return h(
    "article",
    { class: "download card", "aria-label": name },
    h(
      "div",
      { class: "download-words" },
      h(
        "header",
        {},
        h("h3", {}, name),
        protocol === "tcp" ? badge("TCP forward") : program && badge(program.name),
        protocol === "view" && badge("Live view"),
      ),
      h("p", {}, `Opened by ${visible(subject) || "the agent"}, until ${dateAndTime(expires_at)}`),
      by_host && h("p", {}, "Whoever has the sandbox's host name can use it."),
      protocol === "http" && !url && !by_host && h("p", {}, "Only they are shown its link."),
    ),
    h(
      "footer",
      {},
      link && h("a", { class: "button", href: link, ...NEW_TAB }, icon("globe"), "Open"),
      link && button("Copy link", () => copyText(link)),
      button("Revoke", openRevoke, { kind: "refuse" }),
    ),
  );
}

/**
 * @param {Api} api
 * @param {string} id the session
 * @param {AbortSignal} signal
 */
export function portsPanel(api, id, signal) {
  const route = path`sessions/${id}/ports`;
  const list = h("div", { class: "stack" });
  const status = h("p", { class: "hint" }, "Loading…");
  const add = button("Open a port", () => openNewPort(api, route, refresh), { icon: "plus" });
  /** @type {Program[]} */
  let programs = [];

  /** @type {(ports: Port[]) => void} */
  const show = keyedList(
    list,
    (port) => ({
      element: portRow(
        port,
        programs.find((each) => each.port === port.port),
        () => api.request("DELETE", `${route}/${encodeURIComponent(port.id)}`).then(refresh),
      ),
    }),
    signal,
  );

  /** @returns {Promise<Port[]>} */
  const load = async () => (await api.get(route)).items;

  const refresh = coalesce(async () => {
    try {
      const ports = add.hidden ? [] : await load();
      show(ports);
      status.textContent = ports.length ? "" : "No port is open.";
    } catch (error) {
      status.textContent = messageOf(error);
    }
  });

  /**
   * Shows a program in a new tab.
   * @param {Program} program
   */
  async function launch({ name, port }) {
    const isUsable = (/** @type {Port} */ each) =>
      each.port === port &&
      each.protocol === "http" &&
      each.url &&
      Date.parse(each.expires_at) - Date.now() > REUSE_MS;
    const { url } =
      (await load()).find(isUsable) ?? (await api.post(route, { port, ttl_s: PROGRAM_LIFETIME_S }));
    // After a wait, as for an approval, the browser no longer lets a page open a tab.
    if (navigator.userActivation.isActive) window.open(url, "_blank", "noopener,noreferrer");
    else toast(`${name} can now be opened under Ports`);
  }

  return {
    element: h("div", { class: "panel" }, h("div", { class: "row" }, add), status, list),
    refresh,
    launch,
    /** @param {Session} session */
    update(session) {
      const wasHidden = add.hidden;
      programs = programsOf(session);
      add.hidden = !hasDesktop(session);
      if (add.hidden !== wasHidden && status.parentElement?.offsetParent) refresh();
    },
  };
}
