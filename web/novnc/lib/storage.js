// What the browser keeps: the token and the theme. Keys include the console's path, so that two
// installations behind one host name stay apart. A browser that refuses storage still works.

/** @typedef {"sessionStorage" | "localStorage"} Area */

const PREFIX = `deskbox:${new URL("..", import.meta.url).pathname}:`;

/**
 * @param {Area} area
 * @param {string} key
 */
export function load(area, key) {
  try {
    return window[area].getItem(PREFIX + key);
  } catch {
    return null;
  }
}

/**
 * @param {Area} area
 * @param {string} key
 * @param {string | null} value null removes the key
 */
export function store(area, key, value) {
  try {
    if (value === null) window[area].removeItem(PREFIX + key);
    else window[area].setItem(PREFIX + key, value);
  } catch {
    // The value then lasts until the page is reloaded.
  }
}

/** This tab's token, or else the one remembered on this device. */
export function savedToken() {
  return load("sessionStorage", "token") ?? load("localStorage", "token");
}

/**
 * @param {string} token
 * @param {boolean} remember whether other tabs and later visits get it too
 */
export function saveToken(token, remember) {
  store("sessionStorage", "token", token);
  if (remember) store("localStorage", "token", token);
}

/**
 * Forgets one token only, so that an expired share link does not sign an operator out.
 * @param {string} token
 */
export function forgetToken(token) {
  for (const area of /** @type {Area[]} */ (["sessionStorage", "localStorage"])) {
    if (load(area, "token") === token) store(area, "token", null);
  }
}
