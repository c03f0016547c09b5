// Calls and their results in plain words.

import { shorten } from "./format.js";

/** @import { Words } from "./describe.js" */

/** @param {{x?: number, y?: number}} point */
const at = ({ x, y }) => (x === undefined ? "" : ` at ${x}, ${y}`);
/** @param {unknown} text */
const quoted = (text) => `“${shorten(text, 120)}”`;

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
