// A session's screen over noVNC, scaled to fit, with the agent's pointer on top. It reconnects by
// itself, and sends input only while this token holds control.

import { path } from "../lib/api.js";
import { h, slot } from "../lib/dom.js";
import { actorName } from "../lib/format.js";
import { gestureOf } from "../lib/gesture.js";
import { holdsControl, isOver, isTakenOver } from "../lib/roles.js";
import { keepConnected } from "../lib/timing.js";
import keysyms from "../novnc/core/input/keysymdef.js";
import RFB from "../novnc/core/rfb.js";
import { loading, placeholder } from "./controls.js";
import { PointerOverlay } from "./pointer-overlay.js";

/** @import { Identity, Session, SessionEvent } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */

/** While the desktop has the keyboard it gets Tab too, so keyboard users need another way out. */
export const ESCAPE_KEY = "F8";
const JPEG_QUALITY = 8;

/**
 * Why there is no picture to connect to, if there is none.
 * @param {Identity} me
 * @param {Session} session
 * @returns {Parameters<typeof placeholder> | null}
 */
function obstacle(me, session) {
  if (isOver(session)) {
    const reason = session.end_reason && `Reason: ${session.end_reason.replaceAll("_", " ")}.`;
    return ["power", `This session has ${session.state}`, reason];
  }
  if (session.state === "starting") return ["clock", "The desktop is starting"];
  if (isTakenOver(session) && session.controller.private && !holdsControl(me, session)) {
    const who = actorName(session.controller);
    return ["lock", "Private takeover", `The screen is hidden until ${who} hands back.`];
  }
  return null;
}

export class LiveView {
  #screen = h("div", { class: "stage-screen" });
  #cover = h("div", { class: "stage-cover" });
  /** Follows the canvas, so that Tab goes on from here rather than back into the desktop. */
  #exit = h("span", { tabindex: -1 });
  #overlay = new PointerOverlay();
  element = h(
    "div",
    { class: "stage", role: "group", "aria-label": "Live view" },
    this.#screen,
    this.#exit,
    this.#overlay.element,
    this.#cover,
  );

  #api;
  #me;
  /** @type {RFB | null} */
  #rfb = null;
  /** @type {AbortController | null} set while a connection is wanted */
  #wanted = null;
  /** @type {ReturnType<typeof obstacle>} */
  #obstacle = null;
  /** @type {"connecting" | "live" | "reconnecting"} */
  #status = "connecting";
  #interactive = false;
  #paused = false;
  #actualSize = false;

  /**
   * @param {Api} api
   * @param {Identity} me
   * @param {AbortSignal} signal
   */
  constructor(api, me, signal) {
    this.#api = api;
    this.#me = me;
    signal.addEventListener("abort", () => this.#disconnect());
    this.element.addEventListener("keydown", (event) => this.#onKeyDown(event), { capture: true });
    this.#render();
  }

  /** @param {Session} session */
  update(session) {
    this.element.style.setProperty("--aspect", `${session.width} / ${session.height}`);
    this.#overlay.resize(session.width, session.height);
    if (isTakenOver(session) || isOver(session)) this.#overlay.show(null);
    this.#paused = session.state === "paused";
    this.#interactive = holdsControl(this.#me, session) && !this.#paused;
    this.#obstacle = obstacle(this.#me, session);
    if (this.#obstacle) this.#disconnect();
    else this.#connect(session.id);
    this.#render();
  }

  /** @param {SessionEvent} event */
  draw(event) {
    if (event.type === "control.takeover") this.#overlay.show(null);
    const gesture = gestureOf(event);
    if (gesture && !this.#interactive) this.#overlay.show(gesture);
  }

  /** @param {boolean} wanted whether the person in control pans an unscaled screen by dragging */
  setActualSize(wanted) {
    this.#actualSize = wanted;
    this.#render();
  }

  focus() {
    this.#rfb?.focus();
  }

  /**
   * Presses a key as the keyboard would, so that it stays out of the recording like any other.
   * @param {number} keysym
   */
  press(keysym) {
    if (this.#status !== "live") throw new Error("The live view is not connected.");
    this.#rfb?.sendKey(keysym, null);
  }

  /** @param {string} text */
  type(text) {
    for (const character of text) this.press(keysyms.lookup(character.codePointAt(0) ?? 0));
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    if (event.key === ESCAPE_KEY) {
      event.stopPropagation();
      this.#exit.focus({ preventScroll: true });
    }
  }

  /** @param {string} id */
  #connect(id) {
    if (this.#wanted) return;
    this.#wanted = new AbortController();
    const { signal } = this.#wanted;
    this.#status = "connecting";
    keepConnected(signal, async () => {
      const url = await this.#api.socketUrl(path`sessions/${id}/vnc`).catch(() => null);
      if (url && !signal.aborted) await this.#run(url, signal);
      if (!signal.aborted) this.#setStatus("reconnecting");
    });
  }

  /**
   * @param {string} url
   * @param {AbortSignal} signal
   */
  async #run(url, signal) {
    const rfb = new RFB(this.#screen, url);
    rfb.background = "transparent";
    rfb.qualityLevel = JPEG_QUALITY;
    rfb.clipViewport = true;
    rfb.addEventListener("connect", () => signal.aborted || this.#setStatus("live"));
    this.#rfb = rfb;
    this.#render();
    await new Promise((resolve) => rfb.addEventListener("disconnect", resolve));
    if (this.#rfb === rfb) this.#rfb = null;
  }

  #disconnect() {
    this.#wanted?.abort();
    this.#wanted = null;
    this.#rfb?.disconnect();
    this.#rfb = null;
  }

  /** @param {"live" | "reconnecting"} status */
  #setStatus(status) {
    this.#status = status;
    this.#render();
  }

  #renderCover = slot(this.#cover, (/** @type {unknown} */ _state) => {
    if (this.#obstacle) return [placeholder(...this.#obstacle)];
    if (this.#status === "live") return [this.#paused && placeholder("pause", "Paused")];
    return [loading(this.#status === "connecting" ? "Connecting…" : "Reconnecting…")];
  });

  #render() {
    this.element.dataset.state = this.#obstacle ? "unavailable" : this.#status;
    this.element.classList.toggle("interactive", this.#interactive);
    this.#renderCover([this.#obstacle, this.#status, this.#paused]);
    if (!this.#rfb) return;
    const panning = this.#interactive && this.#actualSize;
    this.#rfb.viewOnly = !this.#interactive;
    this.#rfb.showDotCursor = this.#interactive;
    this.#rfb.scaleViewport = !panning;
    this.#rfb.dragViewport = panning;
    const canvas = this.#screen.querySelector("canvas");
    if (canvas) canvas.tabIndex = this.#interactive ? 0 : -1;
  }
}
