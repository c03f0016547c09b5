// The page for signing in: through the provider if there is one, or with a token or a whole console
// link that carries one.

import { h } from "../lib/dom.js";
import { messageOf } from "../lib/format.js";
import { currentRoute } from "../lib/route.js";
import { beginSignIn } from "../lib/single-sign-on.js";
import { button, checkbox, field } from "../parts/controls.js";

/** What a link from a chat leads to, by the first name in its route. */
const PURPOSES = new Map([
  ["approval", "A request waits for your decision. Sign in to see it."],
  ["download", "A download waits for your decision. Sign in to see it."],
  ["file", "An agent has a file for you. Sign in to save it."],
]);

/**
 * @param {string} pasted
 * @returns {string}
 */
function tokenIn(pasted) {
  const token = new URLSearchParams(pasted.split("#")[1]).get("token") ?? pasted.trim();
  if (!/^[!-~]+$/.test(token)) throw new Error("A token has no spaces or accented letters.");
  return token;
}

/**
 * @param {object} options
 * @param {string} options.notice why the person is here again, if they were signed in
 * @param {string | null} options.provider
 * @param {(token: string, remember: boolean) => Promise<void>} options.signIn
 * @param {(() => unknown) | null} options.cancel goes back to the token that is still valid
 */
export function signInPage({ notice, provider, signIn, cancel }) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const remember = checkbox("Stay signed in on this device");
  const problem = h("p", { class: "problem", role: "alert" }, notice);
  const submit = h("button", { class: `button ${provider ? "" : "primary"}` }, "Sign in");
  const toProvider =
    provider &&
    button(
      `Sign in with ${provider}`,
      () => beginSignIn().catch((error) => (problem.textContent = messageOf(error))),
      { kind: "primary" },
    );
  const purpose = PURPOSES.get([...currentRoute().keys()][0]);
  // Whoever was sent here, or was signed in before, is not setting up the server.
  const hint =
    provider || notice || cancel
      ? undefined
      : "The first admin token is in admin.token, in the server's data folder.";

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    submit.ariaBusy = "true";
    try {
      await signIn(tokenIn(token.value), remember.input.checked);
    } catch (error) {
      problem.textContent = messageOf(error);
      token.select();
    }
    submit.ariaBusy = null;
  }

  queueMicrotask(() => (toProvider || token).focus());
  document.title = "Sign in · Deskbox";
  return h(
    "main",
    { class: "sign-in" },
    h(
      "form",
      { class: "card", onsubmit },
      h("img", { src: "icon.svg", alt: "" }),
      h("h1", {}, "Sign in to Deskbox"),
      purpose && h("p", {}, purpose),
      problem,
      toProvider,
      field(provider ? "Or with a token" : "Token", token, hint),
      remember.element,
      submit,
      cancel && button("Keep watching", cancel, { kind: "quiet" }),
    ),
  );
}
