// Which token a tab uses. Each tab has its own, and falls back on the one that is remembered for the
// whole browser. A share link's token is kept apart, so that it never replaces a sign-in.

import { randomName } from "./api.js";
import { load, onStored, store } from "./storage.js";

/** @import { Area } from "./storage.js" */

// Each sign-out changes this key. A tab's token counts only while the key is as the tab last saw it,
// which also signs out a tab that was asleep or closed at the time.
const SIGN_OUT = "sign-out";

/** This tab's token, or else the one remembered on this device. */
export function savedToken() {
  const isCurrent = load("sessionStorage", SIGN_OUT) === load("localStorage", SIGN_OUT);
  return (isCurrent && load("sessionStorage", "token")) || load("localStorage", "token");
}

/**
 * @param {string} token
 * @param {boolean} remember whether other tabs and later visits get it too
 */
export function saveToken(token, remember) {
  saveLink(null);
  store("sessionStorage", SIGN_OUT, load("localStorage", SIGN_OUT));
  store("sessionStorage", "token", token);
  if (remember) store("localStorage", "token", token);
}

/** The token of the share link that this tab is showing. */
export function savedLink() {
  return load("sessionStorage", "link");
}

/** @param {string | null} token */
export function saveLink(token) {
  store("sessionStorage", "link", token);
}

/**
 * Forgets one token that no longer works, and leaves any other.
 * @param {string} token
 */
export function forgetToken(token) {
  for (const area of /** @type {Area[]} */ (["sessionStorage", "localStorage"])) {
    if (load(area, "token") === token) store(area, "token", null);
  }
  if (savedLink() === token) saveLink(null);
}

export function signOutEveryTab() {
  store("sessionStorage", "token", null);
  store("localStorage", "token", null);
  store("localStorage", SIGN_OUT, randomName());
}

/** @param {{onSignIn: () => void, onSignOut: () => void}} listeners */
export function watchOtherTabs({ onSignIn, onSignOut }) {
  onStored("token", () => load("localStorage", "token") && onSignIn());
  onStored(SIGN_OUT, onSignOut);
}
