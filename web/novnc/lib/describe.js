// Events in plain words, for the live feed and the player. An event or method that is not in the
// tables still gets a line, under its own name.

import { called, callWords, returned } from "./describe-calls.js";
import {
  actorName,
  bytes,
  dateAndTime,
  messageOf,
  plural,
  shorten,
  stopwatch,
  timeOfDay,
} from "./format.js";
import { duration, inFormTerms } from "./messages.js";
import { plainText } from "./terminal-text.js";

/** @import { Approval, ReplayEvent, Session, SessionEvent } from "../../types/api.js" */
/** @import { IconName } from "./icons.js" */

/** @typedef {"actions" | "network" | "files" | "people" | "system"} Group */
/** @typedef {"good" | "warn" | "bad" | "human"} Tone */
/** @typedef {{text: string, icon: IconName, detail?: string, tone?: Tone}} Words */

/**
 * @typedef {object} Origin
 * @property {number} seq the event that the line began with
 * @property {string} time
 * @property {Group[]} groups
 * @property {boolean} [undone] it is of a call that was not carried out at all
 * @property {number[]} [joined] the later events that it also stands for
 */
/** @typedef {Words & Origin} Line */

const SERVER = "The server";
const MAX_TEXT = 200;
const MAX_DETAIL = 400;
const FILE_METHODS = /^(file|folder|watch)_/;

/** @param {{host?: string, port?: number}} data */
export const site = ({ host, port }) =>
  !port || port === 80 || port === 443 ? `${host}` : `${host}:${port}`;

/** @param {{cause: string, ends_at: string}} warning */
export function describeExpiry({ cause, ends_at }) {
  if (cause === "sleep") return `The session ends on ${dateAndTime(ends_at)} unless it is woken`;
  const unless = cause === "idle" ? "it is used" : "it is extended";
  return `The session ends at ${timeOfDay(ends_at)} unless ${unless}`;
}

/** @param {string | undefined} message why a volume or a profile was not saved */
export const saveError = (message = "") =>
  message.replace(/(\d+) bytes \(its quota_bytes\)/, (_, size) => `its quota of ${bytes(+size)}`);

/** A viewer is not told the name. */
const fileName = (/** @type {{name?: string}} */ { name }) => name ?? "a file";

/**
 * What an approval asks for, to follow "wants to" or "asked to".
 * @param {Approval} approval
 */
export function approvalSubject(approval) {
  switch (approval.kind) {
    case "site":
      return `reach ${site(approval)}`;
    case "request":
      return `send ${aRequest(approval.method)} to ${site(approval)}`;
    case "method":
      return shorten(callWords(approval.method ?? "", approval.params, approval.element).text, 120);
    default:
      return "go on past a safety check";
  }
}

/**
 * A page may send a request by itself, so this does not say that the person did.
 * @param {{controller?: string}} approval
 */
export const whileInControl = ({ controller }) =>
  controller ? `, with ${controller} in control` : "";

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
      return {
        icon: "close",
        text: `The request to ${subject} was cancelled`,
        detail: approval.reason && messageOf(approval.reason),
      };
  }
}

/** @param {string} [method] */
function aRequest(method = "") {
  return `${/^[AEIOU]/.test(method) ? "an" : "a"} ${method} request`;
}

/** @param {{method?: string, websocket?: boolean}} request one that came to a port */
function arrival({ method, websocket }) {
  if (websocket) return "a WebSocket";
  return method ? aRequest(method) : "a connection";
}

/** @type {Record<string, ((data: any, who: string) => Words | null) | null>} */
const EVENTS = {
  call: (d) => called(d, d.performed === "no" ? "no" : "open"),
  result: returned,
  screenshot: () => ({ icon: "camera", text: "Looked at the screen" }),
  "session.started": (d) => ({
    icon: "power",
    text: "The session started",
    detail: d.parent && `As a copy of ${d.parent.session}`,
  }),
  "session.paused": (d, who) => ({
    icon: "pause",
    text: `${who} ${d.suspended ? "suspended" : "paused"} the session${d.on_disk ? " and moved it to disk" : ""}`,
  }),
  "session.resumed": () => ({ icon: "play", text: "The session resumed" }),
  "session.restored": () => ({ icon: "pause", text: "The paused session was restored from disk" }),
  "session.slept": (d) => ({
    icon: "moon",
    text: "The session fell asleep",
    detail: `It can be woken until ${dateAndTime(d.expires_at)}`,
  }),
  "session.woke": (d, who) => ({
    icon: "play",
    text: who === SERVER ? "The session woke" : `${who} woke the session`,
    detail: `After ${duration(d.slept_ms / 1000)} asleep`,
  }),
  "session.sleep_failed": (d) => ({
    icon: "alert",
    tone: "warn",
    text: "The session could not sleep, and runs on",
    detail: d.message && messageOf(d.message),
  }),
  "session.wake_failed": (d) => ({
    icon: "alert",
    tone: "bad",
    text: "The session could not be woken",
    detail: d.message && messageOf(d.message),
  }),
  "session.reset": (d, who) => ({ icon: "reset", tone: "warn", text: `${who} reset the desktop` }),
  "session.resized": (d) => ({
    icon: "monitor",
    text: `The screen became ${d.width} × ${d.height}`,
  }),
  "session.extended": (d, who) => ({
    icon: "clock",
    text: `${who} extended the session`,
    detail: `Until ${dateAndTime(d.expires_at)}`,
  }),
  "session.forked": (d, who) => ({
    icon: "fork",
    text: `${who} forked it into ${d.children ? plural(d.children.length, "session") : "sessions"}`,
    detail: d.children?.join(", "),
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
  "volume.restored": (d) => ({
    icon: "disk",
    text: `Restored the volume ${d.name} (${bytes(d.bytes)})${d.read_only ? ", read-only" : ""}`,
    detail: d.path,
  }),
  "volume.saved": (d) => ({
    icon: "check",
    tone: "good",
    text: `Saved the volume ${d.name} (${bytes(d.bytes)})`,
  }),
  "volume.failed": (d) => ({
    icon: "alert",
    tone: "bad",
    text: `The volume ${d.name} was not saved`,
    detail: saveError(d.message),
  }),
  "session.expiring": (d) => ({ icon: "clock", tone: "warn", text: describeExpiry(d) }),
  "secret.masked": (d) => ({
    icon: "lock",
    tone: "warn",
    text: `Masked a secret in ${d.host ? `a reply from ${site(d)}` : "a result"}`,
    detail: d.secrets?.join(", "),
  }),
  "session.ended": (d) => ({ icon: "power", text: "The session ended", detail: d.reason }),
  "recording.omitted": (d) => ({
    icon: "alert",
    tone: "warn",
    text: `Left out a flood of ${plural(d.count, `${d.type} event`)}`,
    detail: d.hosts?.join(", "),
  }),
  "recording.slowed": (d) => ({
    icon: "camera",
    tone: "warn",
    text: d.interval_ms
      ? `The busy screen is recorded every ${d.interval_ms / 1000} s`
      : "The replay is half full, so only screenshots and takeovers are recorded",
  }),
  "replay.recovered": () => ({ icon: "alert", tone: "warn", text: "Recovered after a crash" }),
  "replay.erased": (d, who) => ({
    icon: "trash",
    text: `${who} erased ${d.annotation ? "an annotation" : `event ${d.seq}`}`,
    detail: d.reason,
  }),
  "replay.frames_erased": (d, who) => ({
    icon: "trash",
    text: `${who} erased the screen from ${stopwatch(d.from_ms)} to ${stopwatch(d.to_ms)}`,
    detail: d.reason,
  }),
  "replay.annotated": (d, who) => ({
    icon: "check",
    text: `${who} ${typeof d.score === "number" ? `scored it ${d.score}` : "added a note"}`,
    detail: [...Object.entries(d.labels ?? {}).map((label) => label.join(": ")), d.comment]
      .filter(Boolean)
      .join("\n"),
  }),
  "page.navigated": (d) => ({
    icon: "globe",
    text: `Opened ${d.title || "a page"}`,
    detail: d.url,
  }),
  "page.text": (d) => ({ icon: "file", text: "Text on the page", detail: d.text }),
  "page.dialog": (d) => ({ icon: "globe", text: "The page opened a dialog", detail: d.text }),
  "page.popup_blocked": (d) => ({ icon: "globe", text: "A popup was blocked", detail: d.url }),
  "page.crashed": (d) => ({ icon: "alert", tone: "warn", text: "A tab crashed", detail: d.url }),
  "browser.restarted": () => ({ icon: "alert", tone: "warn", text: "The browser restarted" }),
  "cdp.attached": (d) => ({
    icon: "bot",
    text: `${d.extension ? `The extension ${d.extension}` : "A script"} connected to the browser`,
  }),
  "extension.loaded": (d) => ({ icon: "bot", text: `Loaded the extension ${d.name}` }),
  "extension.unloaded": (d) => ({ icon: "bot", text: `Removed the extension ${d.name}` }),
  "extension.failed": (d) => ({ icon: "bot", text: `Did not load the extension ${d.name}` }),
  "cdp.command": (d) => ({
    icon: "bot",
    text: `Sent the browser ${d.method}`,
    detail: d.params_head ?? JSON.stringify(d.params),
  }),
  "pty.input": (d) => ({ icon: "terminal", text: "Typed in a terminal", detail: d.text }),
  "pty.output": (d) => ({
    icon: "terminal",
    text: "Terminal output",
    detail: plainText(d.text).trim(),
  }),
  "help.ended": null,
  pointer: null,
  "policy.changed": (d, who) => ({ icon: "shield", text: `${who} changed the policy` }),
  "egress.allowed": (d) => ({ icon: "check", tone: "good", text: `Connected to ${site(d)}` }),
  "egress.request": (d) => ({ icon: "globe", text: `Sent ${aRequest(d.method)}`, detail: d.url }),
  "egress.denied": (d) => ({
    icon: "blocked",
    tone: "bad",
    text: `Blocked ${site(d)}`,
    detail: inFormTerms(`${d.message ?? ""}`),
  }),
  "egress.failed": (d) => ({
    icon: "alert",
    tone: "warn",
    text: `Could not reach ${site(d)}`,
    detail: d.message,
  }),
  "egress.closed": null,
  "port.opened": (d, who) => ({
    icon: "link",
    tone: "warn",
    text:
      d.protocol === "view"
        ? `${who} shared the live view on port ${d.port}`
        : `${who} ${d.protocol === "tcp" ? "forwarded" : "opened"} port ${d.port}`,
    detail: `Until ${dateAndTime(d.expires_at)}`,
  }),
  "port.closed": (d, who) => ({
    icon: "close",
    text:
      d.reason === "revoked"
        ? `${who} revoked a link to port ${d.port}`
        : `A link to port ${d.port} ${d.reason === "expired" ? "expired" : "ended with its token"}`,
  }),
  "port.request": (d) => ({
    icon: "link",
    text: `Port ${d.port} received ${arrival(d)}`,
    detail: d.path,
  }),
  "port.finished": (d) =>
    d.message
      ? {
          icon: "alert",
          tone: "warn",
          text: `A request to port ${d.port} was cut short`,
          detail: d.message,
        }
      : null,
  "port.denied": (d) => ({
    icon: "blocked",
    tone: "bad",
    text: `Refused a request to port ${d.port}`,
    detail: d.message && messageOf(d.message),
  }),
  "download.held": (d) => ({
    icon: "download",
    tone: "warn",
    text: `Held ${fileName(d)} (${bytes(d.size ?? 0)})`,
    detail: d.url,
  }),
  "download.releasing": null,
  "download.released": (d, who) => ({
    icon: "check",
    tone: "good",
    text: `${who === SERVER ? "The policy" : who} released ${fileName(d)}`,
  }),
  "download.rejected": (d, who) => ({
    icon: "blocked",
    tone: "bad",
    text: `${who === SERVER ? "The scanner" : who} rejected ${fileName(d)}`,
    detail: d.reason,
  }),
  "download.failed": (d) => ({
    icon: "alert",
    tone: "bad",
    text: `The download of ${fileName(d)} failed`,
    detail: d.reason,
  }),
  "approval.requested": (d) => ({
    icon: "bell",
    tone: "warn",
    text: `Asked for approval to ${approvalSubject(d)}${whileInControl(d)}`,
    detail: d.url,
  }),
  "approval.decided": decided,
  "approval.failed": null,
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
  port: "network",
  secret: "network",
  download: "files",
  volume: "files",
  approval: "people",
  help: "people",
  control: "people",
};

/**
 * @param {SessionEvent} event
 * @returns {Group[]}
 */
function groupsOf({ type, data }) {
  const group = GROUP_OF_PREFIX[type.split(".")[0]] ?? "system";
  return group === "actions" && FILE_METHODS.test(data?.method) ? [group, "files"] : [group];
}

/**
 * An event under its own name, with its data as it was recorded.
 * @param {SessionEvent} event
 * @returns {Words}
 */
function rawWords({ type, data }) {
  const isOfMethod = ["call", "result"].includes(type) && typeof data?.method === "string";
  const ofMethod = type === "call" ? "Asked to call" : "The result of";
  const shown = isOfMethod ? (data.params ?? data.result ?? data.error) : data;
  return {
    icon: "file",
    text: isOfMethod ? `${ofMethod} ${data.method}` : type,
    detail: shown ? JSON.stringify(shown) : "",
  };
}

/**
 * @param {SessionEvent & Pick<ReplayEvent, "erased">} event
 * @returns {Words | null}
 */
function wordsFor(event) {
  const { type, data, actor } = event;
  if (event.erased) return { icon: "blocked", text: "An erased event", detail: type };
  const describe = Object.hasOwn(EVENTS, type) ? EVENTS[type] : undefined;
  if (describe === null) return null;
  try {
    if (describe) return describe(data ?? {}, actor?.kind === "system" ? SERVER : actorName(actor));
  } catch {
    // Its data has another shape than the table expects.
  }
  return rawWords(event);
}

/**
 * @param {SessionEvent} event
 * @param {Words} words
 * @returns {Line}
 */
export function lineOf(event, words) {
  const isPersonCalling =
    event.type === "call" && ["human", "operator"].includes(event.actor?.kind ?? "");
  return {
    seq: event.seq,
    time: event.time,
    icon: words.icon,
    tone: words.tone ?? (isPersonCalling ? "human" : undefined),
    text: shorten(`${isPersonCalling ? `${actorName(event.actor)}: ` : ""}${words.text}`, MAX_TEXT),
    detail: shorten(words.detail, MAX_DETAIL),
    groups: groupsOf(event),
  };
}

/**
 * @param {SessionEvent} event
 * @returns {Line | null} null for an event that is not worth a line
 */
export function describe(event) {
  const words = wordsFor(event);
  return words && lineOf(event, words);
}

/**
 * A line for an event that someone has asked for, as by following a search hit.
 * @param {SessionEvent} event
 */
export function describeAnyway(event) {
  return lineOf(event, wordsFor(event) ?? rawWords(event));
}

/**
 * What a session is waiting for, most urgent first.
 * @param {Session} session
 */
export function describeWaiting({ waiting, expiring }) {
  return [
    waiting?.help ? "Needs help" : "",
    waiting?.approvals ? plural(waiting.approvals, "approval") : "",
    waiting?.downloads ? plural(waiting.downloads, "download") : "",
    expiring ? "Ends soon" : "",
  ].filter(Boolean);
}

/**
 * A sentence for each thing that a session could not save as it ended.
 * @param {Session} session
 */
export function describeUnsaved({ profile, profile_save, volumes = [] }) {
  const saves = [
    { what: `profile ${profile}`, error: profile_save?.error },
    ...volumes.map(({ name, save }) => ({ what: `volume ${name}`, error: save?.error })),
  ];
  return saves
    .filter(({ error }) => error)
    .map(({ what, error }) =>
      shorten(`The ${what} was not saved: ${saveError(error)}.`, MAX_DETAIL),
    );
}
