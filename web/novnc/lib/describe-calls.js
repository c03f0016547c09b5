// Calls and their results in plain words. Any parameter may be missing: a private takeover records
// none, and a refused call is recorded as it came.

import { bytes, shorten } from "./format.js";

/** @import { Words } from "./describe.js" */

/** @param {{x?: number, y?: number}} point */
const at = ({ x, y }, word = "at") =>
  x === undefined || y === undefined ? "" : ` ${word} ${x}, ${y}`;
/** @param {unknown} text */
const quoted = (text) => `“${shorten(text, 120)}”`;

/** @param {any} params */
function clickVerb({ button = "left", count = 1 }) {
  if (count > 1) return ["Double-clicked", "Triple-clicked"][count - 2] ?? `Clicked ${count} times`;
  return button === "left" ? "Clicked" : `Clicked the ${button} button`;
}

/** @param {any} params */
function scrolled({ dx = 0, dy = 0 }) {
  if (!dx && !dy) return "Scrolled";
  if (Math.abs(dy) >= Math.abs(dx)) return dy < 0 ? "Scrolled up" : "Scrolled down";
  return dx < 0 ? "Scrolled left" : "Scrolled right";
}

/** @param {any} params */
function dragged({ path }) {
  return path?.length ? `Dragged from ${path[0]} to ${path.at(-1)}` : "Dragged";
}

/** @param {any} params */
function went({ url, history }) {
  if (url) return `Went to ${url}`;
  if (history === "reload") return "Reloaded the page";
  return history ? `Went ${history}` : "Went to a page";
}

/** @param {any} params */
function handledProcess({ process, action = process && "status", signal }) {
  switch (action) {
    case "kill":
      return signal ? `Sent ${signal} to a background command` : "Killed a background command";
    case "wait":
      return "Waited for a background command";
    case "output":
      return "Read a background command's output";
    case "list":
      return "Listed the background commands";
    case "status":
      return "Checked on a background command";
    default:
      return "Called process";
  }
}

/** @param {any} params */
function waited({ until, ms }) {
  if (until === "download") return "Waited for a download";
  if (until) return `Waited until the screen ${until}`;
  return Number.isFinite(ms) ? `Waited ${ms / 1000} s` : "Waited";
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
  move: (p) => ({ icon: "pointer", text: `Moved the pointer${at(p, "to")}` }),
  mouse_down: (p) => ({ icon: "pointer", text: `Held the ${p.button ?? "left"} button${at(p)}` }),
  mouse_up: (p) => ({ icon: "pointer", text: `Let go of the ${p.button ?? "left"} button` }),
  drag: (p) => ({ icon: "pointer", text: dragged(p) }),
  scroll: (p) => ({ icon: "pointer", text: scrolled(p) }),
  type: (p) => ({ icon: "keyboard", text: typed(p) }),
  key: (p) => ({ icon: "keyboard", text: `Pressed ${p.keys ?? "a key"}` }),
  key_down: (p) => ({ icon: "keyboard", text: `Held ${p.keys ?? "a key"}` }),
  key_up: (p) => ({ icon: "keyboard", text: `Let go of ${p.keys ?? "a key"}` }),
  wait: (p) => ({ icon: "clock", text: waited(p) }),
  navigate: (p) => ({ icon: "globe", text: went(p) }),
  exec: (p) => ({
    icon: "terminal",
    text: "Ran a command",
    detail: p.command ?? p.argv?.join(" "),
  }),
  process: (p) => ({ icon: "terminal", text: handledProcess(p) }),
  pty: () => ({ icon: "terminal", text: "Opened a terminal" }),
  file_get: (p) => ({ icon: "file", text: `Read ${p.path ?? "a file"}` }),
  file_put: (p) => ({ icon: "upload", text: `Wrote ${p.path ?? "a file"}` }),
  file_delete: (p) => ({ icon: "file", text: `Deleted ${p.path ?? "a file"}` }),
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
 * @param {any} data
 * @returns {Words | null}
 */
export function called({ method, params, intent }) {
  const describe = Object.hasOwn(CALLS, method) ? CALLS[method] : undefined;
  if (describe === null) return intent ? { icon: "bot", text: quoted(intent) } : null;
  const words = describe?.(params ?? {}) ?? { icon: "bot", text: `Called ${method}` };
  return { ...words, detail: [words.detail, intent].filter(Boolean).join("\n") };
}

/**
 * @param {any} data
 * @returns {Words | null}
 */
export function returned({ method, result, error }) {
  if (error?.code === "cancelled") return null;
  if (error)
    return {
      icon: "alert",
      tone: "bad",
      text: `The ${method} call ${error.performed === "no" ? "was not carried out" : "failed"}`,
      detail: error.message,
    };
  if (["file_get", "file_put"].includes(method) && result?.sha256) {
    const way = method === "file_get" ? "from" : "to";
    const text = `Copied ${bytes(result.size)} ${way} ${result.path}`;
    return { icon: "file", text, detail: `SHA-256 ${result.sha256}` };
  }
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
