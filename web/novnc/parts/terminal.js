// A shell in the guest, on xterm.js, which is loaded when a terminal is first opened.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { messageOf } from "../lib/format.js";
import { pacedWriter } from "../lib/paced-writer.js";
import { tool } from "./controls.js";
import { ESCAPE_KEY } from "./live-view.js";

/** @import { Api } from "../lib/api.js" */
/** @import Terminal from "../xterm/xterm.js" */

const MIN_COLUMNS = 20;
const MIN_ROWS = 4;
const SCROLLBAR_PX = 16;
const CONNECT_MS = 30_000;
const UNREACHABLE = "The server cannot be reached.";
const OPTIONS = {
  fontFamily: "Menlo, Consolas, 'DejaVu Sans Mono', monospace",
  fontSize: 13,
  scrollback: 5000,
  theme: { background: "#101318", foreground: "#e3e6eb" },
};

let failedLoads = 0;

/** @returns {Promise<typeof Terminal>} */
async function loadXterm() {
  try {
    // A browser remembers that an import has failed, so the next one needs another address.
    return (await import(`../xterm/xterm.js${failedLoads ? `?${failedLoads}` : ""}`)).default;
  } catch {
    failedLoads++;
    throw new Error(UNREACHABLE);
  }
}

/**
 * Makes the terminal as large as its box allows.
 * @param {Terminal} terminal
 * @param {HTMLElement} box
 */
function fit(terminal, box) {
  const grid = box.querySelector(".xterm-screen");
  if (!grid?.clientWidth || !grid.clientHeight) return;
  const columns = ((box.clientWidth - SCROLLBAR_PX) * terminal.cols) / grid.clientWidth;
  const rows = (box.clientHeight * terminal.rows) / grid.clientHeight;
  terminal.resize(Math.max(MIN_COLUMNS, Math.floor(columns)), Math.max(MIN_ROWS, Math.floor(rows)));
}

/**
 * Joins a terminal to a pty socket until `signal` aborts.
 * @param {Terminal} terminal
 * @param {HTMLElement} box
 * @param {string} url
 * @param {AbortSignal} signal
 */
function attach(terminal, box, url, signal) {
  const socket = new WebSocket(url);
  const decoder = new TextDecoder();
  const encoder = new TextEncoder();
  /** @param {Parameters<WebSocket["send"]>[0]} data */
  const send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
  const resizes = new ResizeObserver(() => {
    fit(terminal, box);
    send(JSON.stringify({ cols: terminal.cols, rows: terminal.rows }));
  });
  // Debian 13 has xterm.js 5, and Debian 12 has 3, which calls nothing back but draws on a timer.
  const write = pacedWriter((text, done) => {
    if (signal.aborted) return;
    if (terminal.onData) return terminal.write(text, done);
    terminal.write(text);
    setTimeout(done);
  });

  socket.binaryType = "arraybuffer";
  socket.onopen = () => resizes.observe(box);
  socket.onmessage = ({ data }) => {
    if (data instanceof ArrayBuffer) write(decoder.decode(data, { stream: true }));
  };
  /** @param {string} text */
  const onData = (text) => send(encoder.encode(text));
  if (terminal.onData) terminal.onData(onData);
  else terminal.on("data", onData);
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    socket.close();
  });
  return socket;
}

export class TerminalDrawer {
  #box = h("div", { class: "terminal-box" });
  #status = h("span", { class: "hint", role: "status" });
  #closeButton = tool("Close terminal", "close", () => this.close());
  element = h(
    "section",
    { class: "terminal-drawer card", "aria-label": "Terminal", hidden: true },
    h("header", {}, h("h2", {}, "Terminal"), this.#status, this.#closeButton),
    h("div", { class: "terminal-frame" }, this.#box),
  );

  #api;
  #session;
  #life = new AbortController();
  /** Whether a shell is running, or on its way. */
  #isAlive = false;
  /** @type {Terminal | null} */
  #terminal = null;
  /** Called when the person presses the escape key. */
  onLeave = () => {};

  /**
   * @param {Api} api
   * @param {string} session
   * @param {AbortSignal} signal
   */
  constructor(api, session, signal) {
    this.#api = api;
    this.#session = session;
    signal.addEventListener("abort", () => this.close());
  }

  /** Goes to the shell that is open, or starts one. */
  async open() {
    if (this.#isAlive) return this.#terminal?.focus();
    this.close();
    this.#life = new AbortController();
    const { signal } = this.#life;
    this.#isAlive = true;
    this.element.hidden = false;
    this.#status.textContent = "Connecting…";
    const timer = setTimeout(
      () => signal.aborted || this.#fail("The server does not answer."),
      CONNECT_MS,
    );
    try {
      await this.#connect(signal);
    } catch (error) {
      if (!signal.aborted) this.#fail(messageOf(error));
    }
    clearTimeout(timer);
  }

  /** @param {string} cause */
  #fail(cause) {
    this.close();
    this.element.hidden = false;
    this.#status.textContent = `Not connected. ${cause}`;
  }

  /** @param {AbortSignal} signal */
  async #connect(signal) {
    const Terminal = await loadXterm();
    if (signal.aborted) return;
    const terminal = (this.#terminal = new Terminal(OPTIONS));
    signal.addEventListener("abort", () => terminal.dispose());
    terminal.open(this.#box);
    terminal.attachCustomKeyEventHandler(({ key }) => {
      if (key === ESCAPE_KEY) this.onLeave();
      return key !== ESCAPE_KEY;
    });
    fit(terminal, this.#box);

    const size = { cols: terminal.cols, rows: terminal.rows };
    const url = await this.#api.socketUrl(path`sessions/${this.#session}/pty`, size);
    if (signal.aborted) return;
    const socket = attach(terminal, this.#box, url, signal);
    await new Promise((resolve, reject) => {
      socket.addEventListener("open", resolve);
      socket.addEventListener("close", () => reject(new Error(UNREACHABLE)));
    });
    this.#status.textContent = "Connected";
    terminal.focus();
    socket.addEventListener("close", ({ reason, wasClean }) => {
      if (signal.aborted) return;
      this.#isAlive = false;
      const cause = wasClean ? messageOf(reason) : "The connection was lost.";
      this.#status.textContent = cause ? `Closed. ${cause}` : "Closed";
    });
  }

  close() {
    this.#life.abort();
    this.#isAlive = false;
    this.#terminal = null;
    this.#box.replaceChildren();
    this.element.hidden = true;
  }
}
