// The console's entry point: finds a token, then shows either the sign-in form or the shell.

import { Api, ApiError, hasCode } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { Fleet } from "./lib/fleet.js";
import { messageOf } from "./lib/format.js";
import { replaceRoute, takeTokenFromRoute } from "./lib/route.js";
import { forgetToken, saveToken, savedToken } from "./lib/storage.js";
import { applyTheme } from "./lib/theme.js";
import { signInPage } from "./pages/sign-in.js";
import { failure } from "./parts/controls.js";
import { shell } from "./parts/shell.js";

const NO_LONGER_VALID =
  "That token or link no longer works: it has expired or been revoked, or its session has ended.";

class Console {
  #root;
  #life = new AbortController();
  /** @type {(() => void) | null} set while someone is signed in */
  #navigate = null;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    window.addEventListener("hashchange", () => {
      const token = takeTokenFromRoute();
      if (token) this.#resume(token);
      else this.#navigate?.();
    });
  }

  start() {
    const token = takeTokenFromRoute() || savedToken();
    if (token) this.#resume(token);
    else this.#askForToken("");
  }

  /** Ends whatever is showing, and gives the signal for what follows. */
  #clear() {
    this.#life.abort();
    this.#life = new AbortController();
    this.#navigate = null;
    document.querySelector("dialog")?.close();
    return this.#life.signal;
  }

  /**
   * @param {string} notice
   * @param {(() => unknown) | null} [cancel]
   */
  #askForToken(notice, cancel = null) {
    this.#clear();
    const signIn = (/** @type {string} */ token, /** @type {boolean} */ remember) =>
      this.#enter(token, remember);
    fill(this.#root, signInPage({ notice, signIn, cancel }));
  }

  /**
   * Signs in with a token that came from a link or from storage.
   * @param {string} token
   */
  async #resume(token) {
    try {
      await this.#enter(token, false);
    } catch (error) {
      if (error instanceof ApiError && !hasCode(error, "unauthorized")) {
        this.#clear();
        const retry = () => this.#resume(token);
        fill(this.#root, failure("Deskbox is not answering", messageOf(error), retry));
      } else {
        this.#leave(token, NO_LONGER_VALID);
      }
    }
  }

  /**
   * @param {string} token
   * @param {string} notice
   */
  #leave(token, notice) {
    forgetToken(token);
    this.#askForToken(notice);
  }

  /**
   * @param {string} token
   * @param {boolean} remember
   */
  async #enter(token, remember) {
    const api = new Api(token);
    const me = await api.get("whoami");
    saveToken(token, remember);
    const signal = this.#clear();
    api.onUnauthorized = () => signal.aborted || this.#leave(token, NO_LONGER_VALID);
    const context = {
      api,
      me,
      fleet: new Fleet(api, me, signal),
      signIn: () => this.#askForToken("", () => this.#resume(token)),
      signOut: () => {
        replaceRoute("#");
        this.#leave(token, "");
      },
    };
    const { elements, navigate } = shell(context, signal);
    this.#navigate = navigate;
    fill(this.#root, ...elements);
  }
}

applyTheme();
new Console(/** @type {HTMLElement} */ (document.getElementById("root"))).start();
