// The browser's part of single sign-on: it goes to the provider and comes back with a code. The
// server trades that for a token, so no page ever talks to the provider's API.

import { Api, randomName } from "./api.js";
import { load, store } from "./storage.js";

const BEGIN = "sign-in";
const anyone = new Api(null);

/** @returns {Promise<string | null>} what the server calls its provider, if it has one */
export async function providerName() {
  return (await anyone.get("sign-in")).provider;
}

/**
 * Leaves for the provider, and later comes back to the same route.
 * @param {string | null} [project] by default the one that this browser had last
 */
export async function beginSignIn(project = load("localStorage", "project")) {
  const fresh = load("localStorage", "ask-again") !== null;
  const { url, state, verifier } = await anyone.post("sign-in/start", { fresh });
  const route = location.hash;
  // The provider sends people back to the public address, which cannot read another's storage.
  const home = new URL(new URL(url).searchParams.get("redirect_uri") ?? "");
  if (home.href !== new URL(".", location.href).href) {
    return location.assign(`${home}?${BEGIN}${route}`);
  }
  store("sessionStorage", "sign-in", JSON.stringify({ state, verifier, project, route }));
  location.assign(url);
}

/** Whether a sign-in was asked for under another of the server's names. It tells only once. */
export function takeWishToSignIn() {
  const isWanted = new URLSearchParams(location.search).has(BEGIN);
  if (isWanted) history.replaceState(null, "", location.pathname + location.hash);
  return isWanted;
}

export function isBackFromProvider() {
  return new URLSearchParams(location.search).has("state");
}

/** @returns {Promise<string>} the person's token */
export async function finishSignIn() {
  const answer = new URLSearchParams(location.search);
  const begun = JSON.parse(load("sessionStorage", "sign-in") ?? "{}");
  store("sessionStorage", "sign-in", null);
  // The project may no longer be theirs, and must not make the next try fail too.
  store("localStorage", "project", null);
  history.replaceState(null, "", location.pathname + (begun.route ?? ""));
  if (answer.get("state") !== begun.state) {
    throw new Error("That sign-in was not started in this tab, or has been used. Sign in again.");
  }
  if (answer.has("error")) {
    const reason = answer.get("error_description") ?? answer.get("error");
    throw new Error(`The provider did not sign you in: ${reason}`);
  }
  // If this fails, the person may want to try another account.
  askAgainNextTime();
  const device = load("localStorage", "device") ?? randomName();
  store("localStorage", "device", device);
  const { verifier, project } = begun;
  const made = await anyone.post("sign-in", {
    code: answer.get("code"),
    verifier,
    project,
    device,
  });
  store("localStorage", "ask-again", null);
  store("localStorage", "project", made.project);
  return made.token;
}

/** The provider remembers who was here, and would let the next person in as them. */
function askAgainNextTime() {
  store("localStorage", "ask-again", "");
}

/** @param {Api} api */
export async function endSignIn(api) {
  askAgainNextTime();
  store("localStorage", "project", null);
  await api.request("DELETE", "sign-in");
}
