// Calls and their results in plain words. Any parameter may be missing: a private takeover records
// none, and a refused call is recorded as it came.
//
// A call is recorded before it is made, so its words are what was asked, such as "click at 3, 4".
// Only its result can turn them into "Clicked at 3, 4".

import { cellCalled } from "./describe-cells.js";
import { bytes, shorten } from "./format.js";

/** @import { Words } from "./describe.js" */

/** @typedef {"open" | "done" | "no" | "partly" | "unknown" | "lost"} Outcome */

/** @type {Record<string, string>} the past tenses that do not simply end in "ed" */
const PAST = {
  drag: "dragged",
  go: "went",
  hold: "held",
  let: "let",
  read: "read",
  run: "ran",
  send: "sent",
  set: "set",
  write: "wrote",
};

/** @type {Record<Exclude<Outcome, "done">, string>} */
const OPENINGS = {
  open: "Asked to ",
  no: "Not done: ",
  partly: "Cut short: ",
  unknown: "Failed, with unknown effect: ",
  lost: "No result: ",
};

/** These have an event of their own too, but need words for their approvals. */
const APPROVED_ONLY = ["port_open"];

const COMMANDS = ["exec", "shell"];

/** A navigation succeeds even if it ends on one of the proxy's own pages. */
const REFUSAL_TITLES = ["Blocked by Deskbox", "This site cannot be reached"];

/** @param {{x?: number, y?: number}} point */
const at = ({ x, y }, word = "at") =>
  x === undefined || y === undefined ? "" : ` ${word} ${x}, ${y}`;
/** @param {unknown} text */
const quoted = (text) => `“${shorten(text, 120)}”`;

/**
 * The element that a call's `ref` named, such as ` the button “Save”`.
 * @param {any} params with the `element` that was recorded beside them
 */
function target({ ref, element }, word = "") {
  if (!ref) return "";
  const name = element?.name ? ` ${quoted(element.name)}` : "";
  const row = element?.context ? ` in ${quoted(element.context)}` : "";
  const role = !element || element.role === "generic" ? "element" : element.role;
  return `${word && " "}${word} the ${role}${name}${row}`;
}

/** @param {any} params */
function filling({ text, secret }) {
  if (secret) return ` with the secret ${secret}`;
  return typeof text === "string" ? ` with ${quoted(text)}` : "";
}

/** @param {any} params */
function clickVerb({ button = "left", count = 1 }) {
  if (count > 1) return ["double-click", "triple-click"][count - 2] ?? `click ${count} times`;
  return button === "left" ? "click" : `click the ${button} button`;
}

/** @param {any} params */
function scroll({ dx = 0, dy = 0 }) {
  if (!dx && !dy) return "scroll";
  if (Math.abs(dy) >= Math.abs(dx)) return dy < 0 ? "scroll up" : "scroll down";
  return dx < 0 ? "scroll left" : "scroll right";
}

/** @param {any} params */
function drag({ path }) {
  return path?.length ? `drag from ${path[0]} to ${path.at(-1)}` : "drag";
}

/** @param {any} params */
function go({ url, history }) {
  if (url) return `go to ${url}`;
  if (history === "reload") return "reload the page";
  return history ? `go ${history}` : "go to a page";
}

/**
 * An approver must be able to read what a command is sent, however it was encoded.
 * @param {any} params
 */
function inputOf({ text, encoding }) {
  if (encoding !== "base64" || typeof text !== "string") return text;
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0)));
  } catch {
    return text; // The replay has cut it short, or the worker refuses it.
  }
}

/** @param {any} params */
function handleProcess({ process, pid, tag, action, signal, text, close }) {
  switch (action ?? ((process || pid || tag) && "status")) {
    case "kill":
      return signal ? `send ${signal} to a background command` : "kill a background command";
    case "wait":
      return "wait for a background command";
    case "output":
      return "read a background command's output";
    case "follow":
      return "follow a background command";
    case "input":
      return close && !text
        ? "close a background command's input"
        : "send input to a background command";
    case "resize":
      return "resize a background command's terminal";
    case "list":
      return "list the background commands";
    case "status":
      return "check on a background command";
    default:
      return "call process";
  }
}

/** @param {any} params */
function wait({ until, ms }) {
  if (until === "download") return "wait for a download";
  if (until) return `wait until the screen had ${until}`;
  return Number.isFinite(ms) ? `wait ${ms / 1000} s` : "wait";
}

/** @param {any} params */
function type({ text, secret }) {
  if (secret) return `type the secret ${secret}`;
  return typeof text === "string" ? `type ${quoted(text)}` : "type some text";
}

/** @param {any} params */
function edit({ path = "a file", text = "", old_text: old, after_line: line, undo }) {
  if (undo) return { text: `revert the last edit of ${path}` };
  if (old === undefined && line === undefined) return { text: `write ${path}`, detail: text };
  const removed = old === undefined ? "" : `${old.replace(/^/gm, "-")}\n`;
  return { text: `edit ${path}`, detail: removed + text.replace(/^/gm, "+") };
}

/**
 * Calls, by method. `null` hides a call that an event of its own reports better.
 * @type {Record<string, ((params: any) => Words) | null>}
 */
const CALLS = {
  click: (p) => ({
    icon: "pointer",
    text: `${clickVerb(p)}${at(p)}${target(p, p.button && p.button !== "left" ? "on" : "")}`,
  }),
  move: (p) => ({ icon: "pointer", text: `move the pointer${at(p, "to")}${target(p, "to")}` }),
  mouse_down: (p) => ({ icon: "pointer", text: `hold the ${p.button ?? "left"} button${at(p)}` }),
  mouse_up: (p) => ({ icon: "pointer", text: `let go of the ${p.button ?? "left"} button` }),
  drag: (p) => ({ icon: "pointer", text: drag(p) }),
  scroll: (p) => ({ icon: "pointer", text: `${scroll(p)}${target(p, "over")}` }),
  scroll_to: (p) => ({ icon: "pointer", text: `scroll${target(p, "to")}` }),
  fill: (p) => ({ icon: "keyboard", text: `fill${target(p) || " a field"}${filling(p)}` }),
  select: (p) => ({
    icon: "pointer",
    text: `select ${p.values?.map(quoted).join(", ") || "options"}${target(p, "in")}`,
  }),
  upload: (p) => ({
    icon: "upload",
    text: `upload ${p.paths?.length === 1 ? "a file" : "files"}${target(p, "through")}`,
    detail: p.paths?.join("\n"),
  }),
  read: () => ({ icon: "eye", text: "read the page" }),
  find: (p) => ({ icon: "eye", text: `look for ${p.query ? quoted(p.query) : "an element"}` }),
  type: (p) => ({ icon: "keyboard", text: type(p) }),
  key: (p) => ({ icon: "keyboard", text: `press ${p.keys ?? "a key"}` }),
  key_down: (p) => ({ icon: "keyboard", text: `hold ${p.keys ?? "a key"}` }),
  key_up: (p) => ({ icon: "keyboard", text: `let go of ${p.keys ?? "a key"}` }),
  resize: (p) => ({
    icon: "monitor",
    text: `resize the screen${p.width ? ` to ${p.width} × ${p.height}` : ""}`,
  }),
  wait: (p) => ({ icon: "clock", text: wait(p) }),
  navigate: (p) => ({ icon: "globe", text: go(p) }),
  tabs: () => ({ icon: "eye", text: "list the tabs" }),
  tab_open: (p) => ({ icon: "globe", text: "open a tab", detail: p.url }),
  tab_switch: () => ({ icon: "globe", text: "switch to another tab" }),
  tab_close: () => ({ icon: "globe", text: "close a tab" }),
  dialog: (p) => ({
    icon: "pointer",
    text: `${p.accept ? "accept" : "dismiss"} the page's dialog`,
    detail: p.text,
  }),
  console: () => ({ icon: "eye", text: "read the page's console" }),
  network: () => ({ icon: "eye", text: "list the page's requests" }),
  evaluate: (p) => ({ icon: "terminal", text: "run a script in the page", detail: p.script }),
  exec: (p) =>
    cellCalled(p) ?? {
      icon: "terminal",
      text: "run a command",
      detail: [p.command ?? p.argv?.join(" "), p.stdin].filter(Boolean).join("\n"),
    },
  shell: (p) => ({
    icon: "terminal",
    text: p.restart ? "restart the shell" : "run a command",
    detail: p.command,
  }),
  view: (p) => ({ icon: "file", text: `read ${p.path ?? "a file"}` }),
  edit: (p) => ({ icon: "file", ...edit(p) }),
  patch: (p) => ({
    icon: "file",
    text: `${p.action === "delete" ? "delete" : "patch"} ${p.path ?? "files"}`,
    detail: p.patch,
  }),
  process: (p) => ({ icon: "terminal", text: handleProcess(p), detail: inputOf(p) }),
  pty: () => ({ icon: "terminal", text: "open a terminal" }),
  file_share: (p) => ({ icon: "file", text: `hand ${p.path ?? "a file"} to the chat` }),
  file_get: (p) => ({ icon: "file", text: `read ${p.path ?? "a file"}` }),
  file_put: (p) => ({ icon: "upload", text: `write ${p.path ?? "a file"}` }),
  file_delete: (p) => ({ icon: "file", text: `delete ${p.path ?? "a file"}` }),
  file_stat: (p) => ({ icon: "file", text: `look up ${p.path ?? "a file"}` }),
  file_list: (p) => ({ icon: "file", text: `list ${p.path ?? "a folder"}` }),
  file_move: (p) => ({ icon: "file", text: `move ${p.path ? `${p.path} to ${p.to}` : "a file"}` }),
  file_mode: (p) => ({ icon: "file", text: `change the mode of ${p.path ?? "a file"}` }),
  folder_create: (p) => ({ icon: "file", text: `create ${p.path ? `${p.path}/` : "a folder"}` }),
  watch_open: (p) => ({ icon: "eye", text: `watch ${p.path ?? "a folder"}` }),
  watch_read: () => ({ icon: "eye", text: "check a folder for changes" }),
  watch_close: () => ({ icon: "eye", text: "end a watch on a folder" }),
  clipboard_get: () => ({ icon: "clipboard", text: "read the clipboard" }),
  clipboard_set: () => ({ icon: "clipboard", text: "set the clipboard" }),
  cursor: () => ({ icon: "eye", text: "check where the pointer is" }),
  page: () => ({ icon: "eye", text: "check which page is open" }),
  windows: () => ({ icon: "eye", text: "list the windows" }),
  download_content: () => ({ icon: "download", text: "read a download" }),
  accessibility: () => ({ icon: "eye", text: "read the controls on the screen" }),
  save_volumes: (p) => ({
    icon: "disk",
    text: `save the ${p.name ? `volume ${p.name}` : "volumes"}`,
  }),
  port_open: (p) => ({
    icon: "link",
    text: `${p.protocol === "tcp" ? "forward" : "open"} ${p.port ? `port ${p.port}` : "a port"}`,
  }),
  firewall: () => ({ icon: "link", text: "change the firewall" }),
  port_revoke: null,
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
 * @param {string} asked begins with a verb
 * @param {Outcome} outcome
 */
function inWords(asked, outcome) {
  if (outcome !== "done") return `${OPENINGS[outcome]}${asked}`;
  const done = asked.replace(/^\S+/, (verb) => PAST[verb] ?? verb.replace(/e?$/, "ed"));
  return done.charAt(0).toUpperCase() + done.slice(1);
}

/**
 * What a call does, to follow "wants to".
 * @param {string} method
 * @param {any} params
 * @param {any} [element] what its `ref` named
 * @returns {Words}
 */
export function callWords(method, params, element) {
  /** @type {Words} */
  const plain = { icon: "bot", text: `call ${method}` };
  try {
    const given = Object.hasOwn(CALLS, method) && CALLS[method]?.({ ...params, element });
    return given ? { ...given, detail: String(given.detail ?? "") } : plain;
  } catch {
    return { ...plain, detail: JSON.stringify(params) };
  }
}

/**
 * @param {any} data a `call` event's
 * @param {Outcome} outcome
 * @returns {Words | null}
 */
export function called({ method, params, element, intent }, outcome) {
  if (CALLS[method] === null || APPROVED_ONLY.includes(method))
    return intent ? { icon: "bot", text: quoted(intent) } : null;
  const words = callWords(method, params, element);
  return {
    icon: words.icon,
    tone: outcome === "open" || outcome === "done" ? undefined : "warn",
    text: inWords(words.text, outcome),
    detail: [words.detail, intent].filter(Boolean).join("\n"),
  };
}

/**
 * How far a call got.
 * @param {any} call the data of its `call` event
 * @param {any} answer that of its `result`
 * @param {boolean} [isRefused] the proxy refused something meanwhile; a title alone proves nothing
 * @returns {Outcome}
 */
export function outcomeOf({ method, params }, { result, error }, isRefused) {
  if (method === "navigate" && isRefused && REFUSAL_TITLES.includes(result?.title)) return "no";
  if (isClosedTerminal(method, error)) return "done";
  if (error) return ["no", "partly"].includes(error.performed) ? error.performed : "unknown";
  const gaveUp = method === "wait" && result?.[params?.until] === false;
  return gaveUp || (COMMANDS.includes(method) && result?.timed_out) ? "partly" : "done";
}

/**
 * Closing a terminal cancels its call, which is how one normally ends.
 * @param {string} method
 * @param {any} error
 */
function isClosedTerminal(method, error) {
  return method === "pty" && error?.code === "cancelled" && error.performed === "partly";
}

/** @param {any} error */
function failedHow({ code, performed }) {
  if (performed === "no") return "was not carried out";
  return code === "cancelled" || performed === "partly" ? "was cut short" : "failed";
}

/**
 * @param {any} data
 * @returns {Words | null}
 */
export function returned({ method, result, error }) {
  if (isClosedTerminal(method, error)) return null;
  if (error) {
    const text = `The ${method} call ${failedHow(error)}`;
    return { icon: "alert", tone: "bad", text, detail: error.message };
  }
  if (result?.error && Number.isInteger(result.failed_index)) {
    const text = `The batch stopped at call ${result.failed_index + 1}`;
    return { icon: "alert", tone: "bad", text, detail: result.error.message };
  }
  if (["file_get", "file_share", "file_put"].includes(method) && result?.sha256) {
    const way = method === "file_put" ? "to" : "from";
    const text = `Copied ${bytes(result.size)} ${way} ${result.path}`;
    return { icon: "file", text, detail: `SHA-256 ${result.sha256}` };
  }
  if (!COMMANDS.includes(method) || result?.exit_code === undefined) return null;
  return {
    icon: "terminal",
    tone: result.exit_code === 0 ? undefined : "warn",
    text: result.timed_out
      ? "The command timed out"
      : `The command exited with ${result.exit_code}`,
    detail: `${result.stdout ?? ""}${result.stderr ?? ""}`.trim(),
  };
}
