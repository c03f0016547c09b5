// The view that other sites may put in an iframe: a session's screen and nothing to click, so the
// page around it cannot trick anyone into an action. The token stays in the fragment, because a
// frame has no address bar, and must survive a reload where browsers deny it storage.

import { Api } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { messageOf } from "./lib/format.js";
import { ONLOOKER } from "./lib/roles.js";
import { currentRoute } from "./lib/route.js";
import { watchSession } from "./lib/session-watch.js";
import { controllerBadge, isolationBadge } from "./parts/badges.js";
import { connectionTrouble, placeholder } from "./parts/controls.js";
import { LiveView } from "./parts/live-view.js";

/** @param {HTMLElement} root */
function embed(root) {
  const route = currentRoute();
  const [id, token] = [route.get("session"), route.get("token")];
  const life = new AbortController();
  /** @param {string} reason */
  const stop = (reason) => {
    life.abort();
    fill(root, placeholder("monitor", "Nothing to show", reason));
  };
  if (!id || !token) return stop("The address must end in #session=ID&token=TOKEN.");

  const api = new Api(token);
  const view = new LiveView(api, ONLOOKER, life.signal);
  const badges = h("div", { class: "row embed-badges" });
  api.onUnauthorized = () => stop("This link has expired, or its session has ended.");
  fill(root, view.element, badges);
  watchSession(api, id, {
    signal: life.signal,
    history: 0,
    onSession(session) {
      if (!view.element.isConnected) fill(root, view.element, badges);
      view.update(session);
      fill(badges, controllerBadge(ONLOOKER, session), isolationBadge(session.isolation));
    },
    onEvent: (event) => view.draw(event),
    onGone: (error) => stop(messageOf(error)),
    onTrouble: (error) => fill(root, connectionTrouble(messageOf(error))),
  });
}

window.addEventListener("hashchange", () => location.reload());
embed(/** @type {HTMLElement} */ (document.getElementById("root")));
