// What the browser keeps: tokens and the theme. Keys include the console's path, so that two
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

/**
 * Calls `listener` when another tab has changed this key of localStorage.
 * @param {string} key
 * @param {() => void} listener
 */
export function onStored(key, listener) {
  window.addEventListener("storage", (event) => event.key === PREFIX + key && listener());
}
