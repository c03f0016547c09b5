// The live view at a sandbox's host name, where E2B's desktop SDK expects noVNC's page. It takes
// that page's `autoconnect`, `resize` and `password`. It has no token and no API, and only watches.

import { fill, h } from "./lib/dom.js";
import { messageOf } from "./lib/format.js";
import { ONLOOKER } from "./lib/roles.js";
import { sleep } from "./lib/timing.js";
import { controllerBadge } from "./parts/badges.js";
import { connectionTrouble, field, placeholder } from "./parts/controls.js";
import { LiveView } from "./parts/live-view.js";

const POLL_MS = 1000;

const root = /** @type {HTMLElement} */ (document.getElementById("root"));
const options = new URLSearchParams(location.search);

/**
 * @param {string} title
 * @param {boolean} needsPassword
 */
function ask(title, needsPassword) {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    watch(needsPassword ? input.value : (options.get("password") ?? ""));
  };
  const form = h(
    "form",
    { class: "stack", onsubmit },
    needsPassword && field("Password", input),
    h("button", { class: "button primary" }, "Connect"),
  );
  fill(root, placeholder(needsPassword ? "lock" : "monitor", title, null, form));
}

/**
 * Shows the screen for as long as the server gives its state.
 * @param {string} password
 * @returns {Promise<Response | unknown>} the refusal or the failure that ended it
 */
async function show(password) {
  const query = `?password=${encodeURIComponent(password)}`;
  const life = new AbortController();
  const source = {
    socketUrl: async () => `${location.origin.replace("http", "ws")}/websockify${query}`,
    blob: () => Promise.reject(new Error("There are no stills here.")),
  };
  const view = new LiveView(source, ONLOOKER, life.signal);
  const badges = h("div", { class: "row embed-badges" });
  view.setScaled(options.get("resize") !== "off");
  try {
    for (;;) {
      const response = await fetch(`/state${query}`);
      if (!response.ok) return response;
      const session = await response.json();
      if (!view.element.isConnected) fill(root, view.element, badges);
      view.update(session);
      fill(badges, controllerBadge(ONLOOKER, session));
      await sleep(POLL_MS, life.signal);
    }
  } catch (error) {
    return error;
  } finally {
    life.abort();
  }
}

/** @param {string} password */
async function watch(password) {
  const forever = new AbortController().signal;
  for (;;) {
    const end = await show(password);
    if (!(end instanceof Response)) fill(root, connectionTrouble("The server does not answer"));
    else if (end.status !== 401) {
      const { error } = await end.json().catch(() => ({ error: { message: end.statusText } }));
      fill(root, placeholder("monitor", "Nothing to show", `${messageOf(error.message)}.`));
    } else return ask(password ? "That password is wrong" : "This stream has a password", true);
    await sleep(POLL_MS, forever);
  }
}

if (options.get("autoconnect") === "true") watch(options.get("password") ?? "");
else ask("Live view", false);
