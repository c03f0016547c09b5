// The buttons and forms that pause, extend, reset, snapshot and fork a session.

import { h, slot } from "../lib/dom.js";
import { dateAndTime, plural, sessionName } from "../lib/format.js";
import { may } from "../lib/roles.js";
import { linkTo } from "../lib/route.js";
import { button, field, select, toast, tool } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Session } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

const MAX_CHILDREN = 32;
/** @type {[number, string][]} */
const EXTENSIONS = [
  [900, "15 minutes"],
  [3600, "1 hour"],
  [4 * 3600, "4 hours"],
  [12 * 3600, "12 hours"],
];

/**
 * @param {Context} context
 * @param {Session} session
 */
function openExtend({ api }, session) {
  const extension = select(EXTENSIONS);
  const idle = h("input", { type: "number", min: 1, placeholder: "Until its end" });
  openDialog({
    title: `Extend ${sessionName(session)}`,
    body: [
      h("p", {}, `It ends at ${dateAndTime(session.expires_at)}, or sooner if it is left idle.`),
      h("div", { class: "columns" }, field("Add", extension), field("Idle minutes", idle)),
    ],
    submit: "Extend",
    async action() {
      const left = Math.max(0, Math.round((Date.parse(session.expires_at) - Date.now()) / 1000));
      const { expires_at } = await api.call(session.id, "extend", {
        ttl_s: left + Number(extension.value),
        idle_timeout_s: idle.value ? Number(idle.value) * 60 : undefined,
      });
      toast(`It now ends at ${dateAndTime(expires_at)}`);
    },
  });
}

/**
 * @param {Context} context
 * @param {Session} session
 */
function openReset({ api }, session) {
  const text =
    "The desktop goes back to how it started, and what was done since is lost. The replay goes on.";
  openDialog({
    title: `Reset ${sessionName(session)}?`,
    body: [h("p", {}, text)],
    submit: "Reset",
    danger: true,
    action: () => api.call(session.id, "reset"),
  });
}

/**
 * @param {Context} context
 * @param {Session} session
 */
function openSnapshot({ api }, session) {
  const name = h("input", { maxlength: 60, placeholder: "Optional" });
  openDialog({
    title: "Take a snapshot",
    body: [
      h("p", {}, "It keeps the desktop's memory and files, logins too, to start sessions from."),
      field("Name", name),
    ],
    submit: "Take snapshot",
    async action() {
      await api.call(session.id, "snapshot", { name: name.value || undefined });
      toast("The snapshot is under Saved");
    },
  });
}

/**
 * @param {Context} context
 * @param {Session} session
 */
function openFork({ api }, session) {
  const count = h("input", { type: "number", min: 1, max: MAX_CHILDREN, required: true, value: 1 });
  openDialog({
    title: `Fork ${sessionName(session)}`,
    body: [
      h("p", {}, "Each copy starts from this moment, under the same policy, and goes its own way."),
      field("Copies", count),
    ],
    submit: "Fork",
    async action() {
      const { items } = await api.call(session.id, "fork", { count: Number(count.value) });
      toast(`Started ${plural(items.length, "session")}`);
      location.hash = linkTo(items.length === 1 ? { session: items[0].id } : { sessions: true });
    },
  });
}

/**
 * @param {Context} context
 * @param {() => Promise<void>} refresh asks for the session's state again
 */
export function lifecycleTools(context, refresh) {
  const { api, me } = context;
  const element = h("div", { class: "row tools", role: "group", "aria-label": "Lifecycle" });
  /** @type {Session} */
  let session;
  /** @type {(method: string, params?: object) => () => Promise<void>} */
  const calling = (method, params) => () => api.call(session.id, method, params).then(refresh);

  /** @type {(state: {state: string, onDisk: boolean}) => void} */
  const render = slot(element, ({ state, onDisk }) => {
    const paused = state === "paused";
    const isVm = session.isolation !== "container";
    const manages = may(me, "manage");
    const operates = may(me, "operate") && !me.session;
    if (!(manages || operates) || !(paused || state === "running")) return [];
    return [
      paused
        ? button("Resume", calling("resume"), { icon: "play" })
        : tool("Pause", "pause", calling("pause")),
      paused && isVm && !onDisk && tool("Move to disk", "disk", calling("pause", { disk: true })),
      tool("Extend", "clock", () => openExtend(context, session)),
      manages && isVm && tool("Snapshot", "layers", () => openSnapshot(context, session)),
      manages && isVm && tool("Fork", "fork", () => openFork(context, session)),
      manages && tool("Reset", "reset", () => openReset(context, session)),
    ];
  });

  return {
    element,
    /** @param {Session} latest */
    update(latest) {
      const hadFocus = element.contains(document.activeElement);
      session = latest;
      render({ state: session.state, onDisk: Boolean(session.on_disk) });
      if (hadFocus && !element.contains(document.activeElement)) {
        element.querySelector("button")?.focus();
      }
    },
  };
}
