// A shell in the guest, on xterm.js, which is loaded when a terminal is first opened.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { pacedWriter } from "../lib/paced-writer.js";
import { tool } from "./controls.js";
import { ESCAPE_KEY } from "./live-view.js";

/** @import { Api } from "../lib/api.js" */
/** @import Terminal from "../xterm/xterm.js" */

const MIN_COLUMNS = 20;
const MIN_ROWS = 4;
const SCROLLBAR_PX = 16;
const OPTIONS = {
  fontFamily: "Menlo, Consolas, 'DejaVu Sans Mono', monospace",
  fontSize: 13,
  scrollback: 5000,
  theme: { background: "#101318", foreground: "#e3e6eb" },
};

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

  /** Starts a new shell in place of any earlier one. */
  async open() {
    this.close();
    this.#life = new AbortController();
    const { signal } = this.#life;
    const { default: Terminal } = await import("../xterm/xterm.js");
    if (signal.aborted) return;

    const terminal = new Terminal(OPTIONS);
    signal.addEventListener("abort", () => terminal.dispose());
    this.element.hidden = false;
    this.#status.textContent = "Connecting…";
    terminal.open(this.#box);
    terminal.attachCustomKeyEventHandler(({ key }) => {
      if (key === ESCAPE_KEY) this.#closeButton.focus();
      return key !== ESCAPE_KEY;
    });
    fit(terminal, this.#box);

    const size = { cols: terminal.cols, rows: terminal.rows };
    const url = await this.#api.socketUrl(path`sessions/${this.#session}/pty`, size);
    if (signal.aborted) return;
    const socket = attach(terminal, this.#box, url, signal);
    socket.addEventListener("open", () => {
      this.#status.textContent = "Connected";
      terminal.focus();
    });
    socket.addEventListener("close", ({ reason }) => {
      if (!signal.aborted) this.#status.textContent = reason ? `Closed: ${reason}` : "Closed";
    });
  }

  close() {
    this.#life.abort();
    this.#box.replaceChildren();
    this.element.hidden = true;
  }
}
