// The console's entry point: finds a token, then shows either the sign-in page or the shell.

import { Api, hasCode, path } from "./lib/api.js";
import * as credentials from "./lib/credentials.js";
import { fill } from "./lib/dom.js";
import { Fleet } from "./lib/fleet.js";
import { messageOf } from "./lib/format.js";
import { may, otherProjects } from "./lib/roles.js";
import { replaceRoute, takeTokenFromRoute } from "./lib/route.js";
import * as provider from "./lib/single-sign-on.js";
import { applyTheme } from "./lib/theme.js";
import { signInPage } from "./pages/sign-in.js";
import { attempt, failure, toast } from "./parts/controls.js";
import { shell } from "./parts/shell.js";
import { confirmSignOut, expiryWarning } from "./parts/sign-out.js";

/** @import { Identity } from "../types/api.js" */

/**
 * @param {unknown} error the server's refusal
 * @param {boolean} isLink
 */
function whyItEnded(error, isLink) {
  const expired = error instanceof Error && error.message.includes("expired");
  if (!isLink) return `Your sign-in no longer works: it has ${expired ? "expired" : "been ended"}.`;
  const cause = expired ? "it has expired" : "it was revoked, or its session has ended";
  return `This link no longer works: ${cause}. Ask whoever sent it for a new one.`;
}

/** @param {Identity} me */
const isGuest = (me) => me.role === "viewer" && me.session !== null;

/**
 * The saved sign-in, if it works and may watch this session.
 * @param {string | null} session
 */
async function signInThatWatches(session) {
  const token = credentials.savedToken();
  if (!token || !session) return null;
  const api = new Api(token);
  return Promise.all([api.get("whoami"), api.get(path`sessions/${session}`)]).then(
    ([me]) => (may(me, "watch") ? token : null),
    () => null,
  );
}

class Console {
  #root;
  #life = new AbortController();
  /** @type {{me: Identity, navigate: () => void} | null} set while someone is signed in */
  #current = null;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    window.addEventListener("hashchange", () => {
      const link = takeTokenFromRoute();
      if (link) this.#followLink(link.token, link.remember);
      else this.#current?.navigate();
    });
    credentials.watchOtherTabs({
      onSignIn: () => this.#current || this.#resumeSaved(""),
      onSignOut: () => {
        if (this.#current && !isGuest(this.#current.me))
          this.#ask("You signed out in another tab.");
      },
    });
  }

  async start() {
    const { token: link = credentials.savedLink(), remember = false } = takeTokenFromRoute() ?? {};
    if (provider.isBackFromProvider()) {
      await provider
        .finishSignIn()
        .then((token) => this.#enter(token, true))
        .catch((error) => this.#resumeSaved(messageOf(error)));
    } else if (provider.takeWishToSignIn() && !credentials.savedToken()) {
      await provider.beginSignIn().catch((error) => this.#ask(messageOf(error)));
    } else if (link) {
      await this.#followLink(link, remember);
    } else {
      await this.#resumeSaved("");
    }
  }

  /** Ends whatever is showing, and gives the signal for what follows. */
  #clear() {
    this.#life.abort();
    this.#life = new AbortController();
    this.#current = null;
    document.querySelector("dialog")?.close();
    fill(this.#root);
    return this.#life.signal;
  }

  /**
   * @param {string} notice
   * @param {(() => unknown) | null} [cancel]
   */
  async #ask(notice, cancel = null) {
    const signal = this.#clear();
    const name = await provider.providerName().catch(() => null);
    const signIn = (/** @type {string} */ token, /** @type {boolean} */ remember) =>
      this.#enter(token, remember);
    if (!signal.aborted) fill(this.#root, signInPage({ notice, provider: name, signIn, cancel }));
  }

  /**
   * Someone who is signed in stays so on a share link, unless only the link may see its session.
   * @param {string} token
   * @param {boolean} remember
   */
  async #followLink(token, remember) {
    const me = await new Api(token).get("whoami").catch(() => null);
    const own = me && isGuest(me) && (await signInThatWatches(me.session));
    await this.#resume(own || token, !own, remember && !own);
  }

  /** @param {string} notice what has gone wrong so far, if anything */
  async #resumeSaved(notice) {
    const token = credentials.savedToken();
    if (!token) return this.#ask(notice);
    if (notice) toast(notice, "bad");
    await this.#resume(token, false);
  }

  /**
   * @param {string} token
   * @param {boolean} isLink
   * @param {boolean} [remember]
   */
  async #resume(token, isLink, remember = false) {
    try {
      await this.#enter(token, remember);
    } catch (error) {
      if (hasCode(error, "unauthorized")) return this.#giveUp(token, whyItEnded(error, isLink));
      this.#clear();
      const retry = () => this.#resume(token, isLink, remember);
      fill(this.#root, failure("Deskbox is not answering", messageOf(error), retry));
    }
  }

  /**
   * @param {string} token
   * @param {string} notice
   */
  async #giveUp(token, notice) {
    this.#clear();
    credentials.forgetToken(token);
    await this.#resumeSaved(notice);
  }

  /**
   * @param {Api} api
   * @param {Identity} me
   */
  async #signOut(api, me) {
    this.#clear();
    replaceRoute("#");
    credentials.saveLink(null);
    if (isGuest(me)) return this.#resumeSaved("");
    credentials.signOutEveryTab();
    let notice = "";
    try {
      if (me.person) await provider.endSignIn(api);
    } catch (error) {
      if (!hasCode(error, "unauthorized")) {
        notice = `This browser is signed out, but the server was not told. ${messageOf(error)}`;
      }
    }
    await this.#ask(notice);
  }

  /**
   * @param {string} token
   * @param {boolean} remember
   */
  async #enter(token, remember) {
    const api = new Api(token);
    /** @type {Identity} */
    const me = await api.get("whoami");
    if (isGuest(me)) credentials.saveLink(token);
    else credentials.saveToken(token, remember);
    const signal = this.#clear();
    api.onUnauthorized = (error) =>
      signal.aborted || this.#giveUp(token, whyItEnded(error, isGuest(me)));
    api.whereElse = otherProjects(me);
    const fleet = new Fleet(api, me, signal);
    const context = {
      api,
      me,
      fleet,
      signIn: () => this.#ask("", () => this.#resume(token, isGuest(me))),
      signOut: () => confirmSignOut({ api, me, fleet }, () => this.#signOut(api, me)),
      switchProject: (/** @type {string} */ project) =>
        attempt(() => provider.beginSignIn(project)),
    };
    const { elements, navigate } = shell(context, signal);
    this.#current = { me, navigate };
    const [topBar, ...rest] = elements;
    fill(this.#root, topBar, expiryWarning(context, signal), ...rest);
  }
}

applyTheme();
new Console(/** @type {HTMLElement} */ (document.getElementById("root"))).start();
