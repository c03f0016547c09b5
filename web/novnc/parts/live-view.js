// A session's screen over noVNC, scaled to fit, with the agent's pointer on top. It reconnects by
// itself, and sends input only while this token holds control.

import { path } from "../lib/api.js";
import { h, showBlob, slot } from "../lib/dom.js";
import { actorName, messageOf } from "../lib/format.js";
import { gestureOf } from "../lib/gesture.js";
import { holdsControl, isOver, isTakenOver } from "../lib/roles.js";
import { keepConnected } from "../lib/timing.js";
import RFB from "../novnc/core/rfb.js";
import { connectionTrouble, loading, placeholder } from "./controls.js";
import { PointerOverlay } from "./pointer-overlay.js";

/** @import { Identity, Session, SessionEvent } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */

/** While the desktop has the keyboard it gets Tab too, so keyboard users need another way out. */
export const ESCAPE_KEY = "F8";
const JPEG_QUALITY = 8;
/** The server closes a socket that it refuses or ends with 4000 plus an HTTP status. */
const FIRST_REFUSAL = 4000;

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
  // Connecting would wake it.
  if (session.state === "sleeping") {
    return ["moon", "Asleep", "It wakes at the next call, or request to one of its ports."];
  }
  return null;
}

export class LiveView {
  #screen = h("div", { class: "stage-screen" });
  /** The last picture of a session that sleeps. */
  #still = h("img", { class: "stage-screen", alt: "", hidden: true });
  #cover = h("div", { class: "stage-cover" });
  /** Follows the canvas, so that Tab goes on from here rather than back into the desktop. */
  #exit = h("a", { class: "stage-exit", href: "#", tabindex: -1 }, "Enter goes to Hand back");
  #overlay = new PointerOverlay();
  element = h(
    "div",
    { class: "stage", role: "group", "aria-label": "Live view" },
    this.#screen,
    this.#still,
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
  /** Why the last connection failed or ended, if that is known. */
  #trouble = "";
  /** Whether the desktop had the keyboard when its connection ended, or is to get it. */
  #wantsFocus = false;
  #interactive = false;
  #paused = false;
  #asleep = false;
  #actualSize = false;
  #scaled = true;
  /** Called when the person follows the link that the escape key leads to. */
  onSkip = () => {};

  /**
   * @param {Pick<Api, "socketUrl" | "blob">} api
   * @param {Identity} me
   * @param {AbortSignal} signal
   */
  constructor(api, me, signal) {
    this.#api = api;
    this.#me = me;
    signal.addEventListener("abort", () => this.#disconnect());
    this.element.addEventListener("keydown", (event) => this.#onKeyDown(event), { capture: true });
    const onFocus = (/** @type {FocusEvent} */ { target }) =>
      (this.#wantsFocus = target instanceof Node && this.#screen.contains(target));
    document.addEventListener("focusin", onFocus, { signal });
    this.#exit.onclick = (event) => {
      event.preventDefault();
      this.onSkip();
    };
    this.#render();
  }

  /** @param {Session} session */
  update(session) {
    this.element.style.setProperty("--aspect", `${session.width} / ${session.height}`);
    this.#overlay.resize(session.width, session.height);
    if (isTakenOver(session) || isOver(session)) this.#overlay.show(null);
    this.#paused = session.state === "paused";
    const mine = holdsControl(this.#me, session);
    this.#interactive = mine && session.state === "running";
    this.#exit.hidden = !mine;
    if (!mine) this.#wantsFocus = false;
    this.#obstacle = obstacle(this.#me, session);
    if (this.#obstacle) this.#disconnect();
    else this.#connect(session.id);
    const wasAsleep = this.#asleep;
    this.#asleep = this.#obstacle?.[0] === "moon";
    if (!this.#asleep) this.#still.hidden = true;
    else if (!wasAsleep) this.#showStill(session.id);
    this.#render();
  }

  /** @param {string} id */
  async #showStill(id) {
    try {
      await showBlob(this.#still, await this.#api.blob(path`sessions/${id}/thumbnail`));
      this.#still.hidden = !this.#asleep;
    } catch {
      // The cover says all that matters.
    }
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

  /** @param {boolean} wanted whether the screen is made to fit, or else has scroll bars */
  setScaled(wanted) {
    this.#scaled = wanted;
    this.#render();
  }

  /** Gives the desktop the keyboard, now or once it is connected. */
  focus() {
    this.#wantsFocus = true;
    this.#rfb?.focus();
  }

  leave() {
    this.#exit.focus({ preventScroll: true });
  }

  /**
   * Presses keys together as the keyboard would, so that they stay out of the recording like any
   * others. It throws where noVNC would drop them in silence.
   * @param {...number} keysyms
   */
  press(...keysyms) {
    const rfb = this.#rfb;
    if (this.#paused) throw new Error("The session is paused. Resume it first.");
    if (!this.#interactive) throw new Error("You are not in control.");
    if (this.#status !== "live" || !rfb) throw new Error("The live view is not connected.");
    for (const keysym of keysyms) rfb.sendKey(keysym, null, true);
    for (const keysym of keysyms.reverse()) rfb.sendKey(keysym, null, false);
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    if (event.key === ESCAPE_KEY) {
      event.stopPropagation();
      this.leave();
    }
  }

  /** @param {string} id */
  #connect(id) {
    if (this.#wanted) return;
    this.#wanted = new AbortController();
    const { signal } = this.#wanted;
    this.#status = "connecting";
    this.#trouble = "";
    keepConnected(signal, async () => {
      const trouble = await this.#api
        .socketUrl(path`sessions/${id}/vnc`)
        .then((url) => (signal.aborted ? "" : this.#run(url, signal)), messageOf);
      if (!signal.aborted) this.#setStatus("reconnecting", trouble);
    });
  }

  /**
   * @param {string} url
   * @param {AbortSignal} signal
   * @returns {Promise<string>} the server's reason for closing the connection, if it gave one
   */
  async #run(url, signal) {
    // noVNC keeps the reason to itself, so the socket is ours.
    const socket = new WebSocket(url);
    let trouble = "";
    socket.addEventListener("close", ({ code, reason }) => {
      if (code >= FIRST_REFUSAL) trouble = messageOf(reason);
    });
    const rfb = new RFB(this.#screen, socket);
    rfb.background = "transparent";
    rfb.qualityLevel = JPEG_QUALITY;
    rfb.clipViewport = this.#scaled;
    rfb.addEventListener("connect", () => signal.aborted || this.#setStatus("live"));
    this.#rfb = rfb;
    this.#render();
    await new Promise((resolve) => rfb.addEventListener("disconnect", resolve));
    if (this.#rfb === rfb) this.#rfb = null;
    return trouble;
  }

  #disconnect() {
    this.#wanted?.abort();
    this.#wanted = null;
    this.#rfb?.disconnect();
    this.#rfb = null;
  }

  /**
   * @param {"live" | "reconnecting"} status
   * @param {string} [trouble]
   */
  #setStatus(status, trouble = "") {
    this.#status = status;
    this.#trouble = trouble;
    this.#render();
    if (status === "live" && this.#wantsFocus) this.#rfb?.focus();
  }

  #renderCover = slot(this.#cover, (/** @type {unknown} */ _state) => {
    if (this.#obstacle) return [placeholder(...this.#obstacle)];
    if (this.#status === "live") return [this.#paused && placeholder("pause", "Paused")];
    if (this.#trouble) return [connectionTrouble(this.#trouble)];
    return [loading(this.#status === "connecting" ? "Connecting…" : "Reconnecting…")];
  });

  #render() {
    this.element.dataset.state = this.#obstacle ? "unavailable" : this.#status;
    this.element.classList.toggle("interactive", this.#interactive);
    this.#renderCover([this.#obstacle, this.#status, this.#trouble, this.#paused]);
    if (!this.#rfb) return;
    const panning = this.#interactive && this.#actualSize;
    this.#rfb.viewOnly = !this.#interactive;
    this.#rfb.showDotCursor = this.#interactive;
    this.#rfb.scaleViewport = this.#scaled && !panning;
    this.#rfb.dragViewport = panning;
    const canvas = this.#screen.querySelector("canvas");
    if (!canvas) return;
    canvas.tabIndex = this.#interactive ? 0 : -1;
    // On a touch screen noVNC draws the guest's cursor itself, until the pointer leaves.
    if (!this.#interactive) canvas.dispatchEvent(new MouseEvent("mouseleave"));
  }
}
