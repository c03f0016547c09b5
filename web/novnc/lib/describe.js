// Events in plain words, for the live feed and the player. An event or method that is not in the
// tables still gets a line, under its own name.

import { actorName, bytes, dateAndTime, plural, shorten } from "./format.js";

/** @import { Approval, Session, SessionEvent } from "../../types/api.js" */
/** @import { IconName } from "./icons.js" */

/** @typedef {"actions" | "network" | "files" | "people" | "system"} Group */
/** @typedef {"good" | "warn" | "bad" | "human"} Tone */
/** @typedef {{text: string, icon: IconName, detail?: string, tone?: Tone}} Words */
/** @typedef {Words & {group: Group, undone?: boolean}} Line */

const MAX_TEXT = 200;
const MAX_DETAIL = 400;
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07]{0,200}\x07|\r/g;

/** @param {{x?: number, y?: number}} point */
const at = ({ x, y }) => (x === undefined ? "" : ` at ${x}, ${y}`);
/** @param {unknown} text */
const quoted = (text) => `“${shorten(text, 120)}”`;
/** @param {{host?: string, port?: number}} data */
export const site = ({ host, port }) =>
  !port || port === 80 || port === 443 ? `${host}` : `${host}:${port}`;

/** @param {any} params */
function clickVerb({ button = "left", count = 1 }) {
  if (count > 1) return ["Double-clicked", "Triple-clicked"][count - 2] ?? `Clicked ${count} times`;
  return button === "left" ? "Clicked" : `Clicked the ${button} button`;
}

/** @param {any} params */
function direction({ dx = 0, dy = 0 }) {
  if (Math.abs(dy) >= Math.abs(dx)) return dy < 0 ? "up" : "down";
  return dx < 0 ? "left" : "right";
}

/** @param {any} params */
function waited({ until, ms }) {
  if (until === "download") return "Waited for a download";
  return until ? `Waited until the screen ${until}` : `Waited ${ms / 1000} s`;
}

/** @param {any} params */
function typed({ text, secret }) {
  if (secret) return `Typed the secret ${secret}`;
  return typeof text === "string" ? `Typed ${quoted(text)}` : "Typed some text";
}

/**
 * Calls, by method. `null` hides a call that an event of its own reports better.
 * @type {Record<string, ((params: any) => Words) | null>}
 */
const CALLS = {
  click: (p) => ({ icon: "pointer", text: `${clickVerb(p)}${at(p)}` }),
  move: (p) => ({ icon: "pointer", text: `Moved the pointer to ${p.x}, ${p.y}` }),
  mouse_down: (p) => ({ icon: "pointer", text: `Held the ${p.button ?? "left"} button${at(p)}` }),
  mouse_up: (p) => ({ icon: "pointer", text: `Let go of the ${p.button ?? "left"} button` }),
  drag: (p) => ({ icon: "pointer", text: `Dragged from ${p.path?.[0]} to ${p.path?.at?.(-1)}` }),
  scroll: (p) => ({ icon: "pointer", text: `Scrolled ${direction(p)}` }),
  type: (p) => ({ icon: "keyboard", text: typed(p) }),
  key: (p) => ({ icon: "keyboard", text: `Pressed ${p.keys ?? "a key"}` }),
  key_down: (p) => ({ icon: "keyboard", text: `Held ${p.keys ?? "a key"}` }),
  key_up: (p) => ({ icon: "keyboard", text: `Let go of ${p.keys ?? "a key"}` }),
  wait: (p) => ({ icon: "clock", text: waited(p) }),
  navigate: (p) => ({ icon: "globe", text: p.url ? `Went to ${p.url}` : `Went ${p.history}` }),
  exec: (p) => ({
    icon: "terminal",
    text: "Ran a command",
    detail: p.command ?? p.argv?.join(" "),
  }),
  process: () => ({ icon: "terminal", text: "Checked on a background command" }),
  pty: () => ({ icon: "terminal", text: "Opened a terminal" }),
  file_get: (p) => ({ icon: "file", text: `Read ${p.path}` }),
  file_put: (p) => ({ icon: "upload", text: `Wrote ${p.path}` }),
  file_delete: (p) => ({ icon: "file", text: `Deleted ${p.path}` }),
  clipboard_get: () => ({ icon: "clipboard", text: "Read the clipboard" }),
  clipboard_set: () => ({ icon: "clipboard", text: "Set the clipboard" }),
  cursor: () => ({ icon: "eye", text: "Checked where the pointer is" }),
  page: () => ({ icon: "eye", text: "Checked which page is open" }),
  windows: () => ({ icon: "eye", text: "Listed the windows" }),
  accessibility: () => ({ icon: "eye", text: "Read the controls on the screen" }),
  screenshot: null,
  batch: null,
  anthropic: null,
  openai: null,
  gemini: null,
  request_help: null,
  takeover: null,
  handback: null,
  pause: null,
  resume: null,
  reset: null,
  extend: null,
  snapshot: null,
  fork: null,
};

/**
 * What an approval asks for, to follow "wants to" or "asked to".
 * @param {Approval} approval
 */
export function approvalSubject(approval) {
  switch (approval.kind) {
    case "site":
      return `reach ${site(approval)}`;
    case "request":
      return `send a ${approval.method} request to ${site(approval)}`;
    case "method":
      return approval.method === "exec" ? "run a command" : `call ${approval.method}`;
    default:
      return "go on past a safety check";
  }
}

/**
 * @param {any} approval
 * @param {string} who
 * @returns {Words}
 */
function decided(approval, who) {
  const subject = approvalSubject(approval);
  const detail = approval.note;
  switch (approval.state) {
    case "allowed":
      return { icon: "check", tone: "good", text: `${who} allowed it to ${subject}`, detail };
    case "denied":
      return { icon: "blocked", tone: "bad", text: `${who} did not let it ${subject}`, detail };
    case "expired":
      return { icon: "clock", tone: "bad", text: `Nobody answered the request to ${subject}` };
    default:
      return { icon: "close", text: `The request to ${subject} was withdrawn` };
  }
}

/**
 * @param {any} data
 * @returns {Words | null}
 */
function called({ method, params, intent }) {
  const describe = Object.hasOwn(CALLS, method) ? CALLS[method] : undefined;
  if (describe === null) return intent ? { icon: "bot", text: quoted(intent) } : null;
  const words = describe?.(params ?? {}) ?? { icon: "bot", text: `Called ${method}` };
  return { ...words, detail: [words.detail, intent].filter(Boolean).join("\n") };
}

/**
 * @param {any} data
 * @returns {Words | null}
 */
function returned({ method, result, error }) {
  if (error?.code === "cancelled") return null;
  if (error)
    return {
      icon: "alert",
      tone: "bad",
      text: `The ${method} call ${error.performed === "no" ? "was not carried out" : "failed"}`,
      detail: error.message,
    };
  if (method !== "exec" || result?.exit_code === undefined) return null;
  return {
    icon: "terminal",
    tone: result.exit_code === 0 ? undefined : "warn",
    text: result.timed_out
      ? "The command timed out"
      : `The command exited with ${result.exit_code}`,
    detail: `${result.stdout ?? ""}${result.stderr ?? ""}`.trim(),
  };
}

/** @type {Record<string, ((data: any, who: string) => Words | null) | null>} */
const EVENTS = {
  call: called,
  result: returned,
  screenshot: () => ({ icon: "camera", text: "Looked at the screen" }),
  "session.started": (d) => ({
    icon: "power",
    text: "The session started",
    detail: d.parent && `As a copy of ${d.parent.session}`,
  }),
  "session.paused": (d, who) => ({
    icon: "pause",
    text: `${who} paused the session${d.on_disk ? " and moved it to disk" : ""}`,
  }),
  "session.resumed": () => ({ icon: "play", text: "The session resumed" }),
  "session.reset": (d, who) => ({ icon: "reset", tone: "warn", text: `${who} reset the desktop` }),
  "session.extended": (d, who) => ({
    icon: "clock",
    text: `${who} extended the session`,
    detail: `Until ${dateAndTime(d.expires_at)}`,
  }),
  "session.forked": (d, who) => ({
    icon: "fork",
    text: `${who} forked it into ${plural(d.children.length, "session")}`,
    detail: d.children.join(", "),
  }),
  "snapshot.created": (d, who) => ({
    icon: "layers",
    text: `${who} took a snapshot`,
    detail: d.name ?? d.id,
  }),
  "profile.restored": (d) => ({ icon: "person", text: `Restored the profile ${d.name}` }),
  "profile.saved": (d) => ({
    icon: "check",
    tone: "good",
    text: `Saved the profile ${d.name} (${bytes(d.bytes)})`,
  }),
  "profile.failed": (d) => ({
    icon: "alert",
    tone: "bad",
    text: `The profile ${d.name} was not saved`,
    detail: d.message,
  }),
  "session.ended": (d) => ({ icon: "power", text: "The session ended", detail: d.reason }),
  "page.navigated": (d) => ({
    icon: "globe",
    text: `Opened ${d.title || "a page"}`,
    detail: d.url,
  }),
  "page.text": (d) => ({ icon: "file", text: "Text on the page", detail: d.text }),
  "browser.restarted": () => ({ icon: "alert", tone: "warn", text: "The browser restarted" }),
  "cdp.attached": () => ({ icon: "bot", text: "A script connected to the browser" }),
  "cdp.command": (d) => ({
    icon: "bot",
    text: `Sent the browser ${d.method}`,
    detail: d.params_head ?? JSON.stringify(d.params),
  }),
  "pty.input": (d) => ({ icon: "terminal", text: "Typed in a terminal", detail: d.text }),
  "pty.output": (d) => ({
    icon: "terminal",
    text: "Terminal output",
    detail: d.text.replace(TERMINAL_CODES, "").trim(),
  }),
  "help.ended": null,
  pointer: null,
  "policy.changed": (d, who) => ({ icon: "shield", text: `${who} changed the policy` }),
  "egress.allowed": (d) => ({ icon: "check", tone: "good", text: `Connected to ${site(d)}` }),
  "egress.request": (d) => ({ icon: "globe", text: `Sent a ${d.method} request`, detail: d.url }),
  "egress.denied": (d) => ({
    icon: "blocked",
    tone: "bad",
    text: `Blocked ${site(d)}`,
    detail: d.message,
  }),
  "egress.failed": (d) => ({
    icon: "alert",
    tone: "warn",
    text: `Could not reach ${site(d)}`,
    detail: d.message,
  }),
  "egress.closed": null,
  "download.held": (d) => ({
    icon: "download",
    tone: "warn",
    text: `Held ${d.name} (${bytes(d.size ?? 0)})`,
    detail: d.url,
  }),
  "download.releasing": null,
  "download.released": (d) => ({ icon: "check", tone: "good", text: `Released ${d.name}` }),
  "download.rejected": (d) => ({
    icon: "blocked",
    tone: "bad",
    text: `Rejected ${d.name}`,
    detail: d.reason,
  }),
  "download.failed": (d) => ({
    icon: "alert",
    tone: "bad",
    text: `The download of ${d.name ?? "a file"} failed`,
    detail: d.reason,
  }),
  "approval.requested": (d) => ({
    icon: "bell",
    tone: "warn",
    text: `Asked to ${approvalSubject(d)}`,
    detail: d.url,
  }),
  "approval.decided": decided,
  "help.requested": (d) => ({
    icon: "help",
    tone: "warn",
    text: "Asked for help",
    detail: d.message,
  }),
  "control.takeover": (d, who) => ({
    icon: d.private ? "lock" : "person",
    tone: "human",
    text: `${who} took over${d.private ? " privately" : ""}`,
  }),
  "control.input": (d, who) => ({
    icon: "person",
    tone: "human",
    text: `${who} used the mouse or keyboard`,
  }),
  "control.handback": (d, who) => ({
    icon: "bot",
    tone: "human",
    text: `${who} handed back`,
    detail: d.note,
  }),
};

/** @type {Record<string, Group>} */
const GROUP_OF_PREFIX = {
  call: "actions",
  result: "actions",
  screenshot: "actions",
  cdp: "actions",
  pty: "actions",
  page: "network",
  egress: "network",
  download: "files",
  file: "files",
  approval: "people",
  help: "people",
  control: "people",
};

/**
 * @param {SessionEvent} event
 * @returns {Words | null}
 */
function wordsFor({ type, data, actor }) {
  const describe = Object.hasOwn(EVENTS, type) ? EVENTS[type] : undefined;
  if (describe === null) return null;
  try {
    if (describe) return describe(data ?? {}, actorName(actor));
  } catch {
    // A refused call is recorded with its parameters as they came, whatever their shape.
  }
  return { icon: "file", text: type, detail: data ? JSON.stringify(data) : "" };
}

/**
 * @param {SessionEvent} event
 * @returns {Line | null} null for an event that is not worth a line
 */
export function describe(event) {
  const words = wordsFor(event);
  if (!words) return null;
  const isPersonCalling = event.type === "call" && event.actor?.kind === "human";
  return {
    icon: words.icon,
    tone: isPersonCalling ? "human" : words.tone,
    text: shorten(`${isPersonCalling ? `${actorName(event.actor)}: ` : ""}${words.text}`, MAX_TEXT),
    detail: shorten(words.detail, MAX_DETAIL),
    group: GROUP_OF_PREFIX[event.type.split(".")[0]] ?? "system",
  };
}

/**
 * A call is recorded before it is made. This gives the `seq` of one that then never happened.
 * @param {SessionEvent} event
 * @returns {number | null}
 */
export function undoneCall({ type, data }) {
  return type === "result" && data?.error?.performed === "no" ? data.call : null;
}

/**
 * What a session is waiting for, most urgent first.
 * @param {Session} session
 */
export function describeWaiting({ waiting }) {
  return [
    waiting?.help ? "Needs help" : "",
    waiting?.approvals ? plural(waiting.approvals, "approval") : "",
    waiting?.downloads ? plural(waiting.downloads, "download") : "",
  ].filter(Boolean);
}

/** @param {Session} session one whose profile could not be saved */
export function unsavedProfile({ profile, profile_save }) {
  return shorten(`The profile ${profile} was not saved: ${profile_save?.error}.`, MAX_DETAIL);
}
