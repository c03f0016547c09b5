// The frame around every page for someone who is signed in, and the choice of page.

import { fill, h } from "../lib/dom.js";
import { plural, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { may } from "../lib/roles.js";
import { currentRoute, linkTo } from "../lib/route.js";
import { toggleTheme } from "../lib/theme.js";
import { inboxPage } from "../pages/inbox.js";
import { playerPage } from "../pages/player.js";
import { replaysPage } from "../pages/replays.js";
import { savedPage } from "../pages/saved.js";
import { sessionPage } from "../pages/session.js";
import { wallPage } from "../pages/wall.js";
import { button, placeholder, tool } from "./controls.js";
import { notifyOfWaiting } from "./notifications.js";

/** @import { Identity } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */
/** @import { Fleet } from "../lib/fleet.js" */
/** @import { IconName } from "../lib/icons.js" */
/** @import { Ability } from "../lib/roles.js" */

/**
 * What every page gets.
 * @typedef {object} Context
 * @property {Api} api
 * @property {Identity} me
 * @property {Fleet} fleet
 * @property {() => void} signIn asks for another token, and stays on this route
 * @property {() => void} signOut
 */

/** @typedef {(context: Context, route: URLSearchParams, signal: AbortSignal) => HTMLElement} Page */

/**
 * The first section is the home of whoever may see it. `pages` are keyed by a name in the route.
 * @type {{title: string, icon: IconName, needs: Ability, pages: Record<string, Page>}[]}
 */
const SECTIONS = [
  {
    title: "Sessions",
    icon: "grid",
    needs: "watch",
    pages: { sessions: wallPage, session: sessionPage },
  },
  { title: "Inbox", icon: "inbox", needs: "operate", pages: { inbox: inboxPage } },
  { title: "Saved", icon: "layers", needs: "manage", pages: { saved: savedPage } },
  {
    title: "Replays",
    icon: "history",
    needs: "audit",
    pages: { replays: replaysPage, replay: playerPage },
  },
];

/** @type {Page} */
function refusedPage({ me, signIn }) {
  const text = `You are signed in with the ${me.role} role.`;
  return placeholder("lock", "This page needs another role", text, button("Sign in", signIn));
}

/**
 * @param {Context} context
 * @param {HTMLElement[]} links
 */
function topBar({ me, signOut }, links) {
  const hasName = Boolean(me.subject) && me.subject !== me.role;
  const logo = h("img", { src: "icon.svg", alt: "" });
  return h(
    "header",
    { class: "top-bar" },
    h("a", { class: "brand", href: "#", "aria-label": "Deskbox" }, logo, h("span", {}, "Deskbox")),
    h("nav", { "aria-label": "Sections" }, ...links),
    h("span", { class: "identity" }, hasName && h("b", {}, visible(me.subject)), me.role),
    tool("Switch theme", "theme", toggleTheme),
    tool("Sign out", "leave", signOut),
  );
}

/**
 * @param {Context} context
 * @param {AbortSignal} signal
 */
export function shell(context, signal) {
  const { api, fleet, me } = context;
  const sections = SECTIONS.filter(({ needs }) => may(me, needs));
  const count = h("span", { class: "count" });
  const links = sections.map((section) =>
    h(
      "a",
      { href: linkTo({ [Object.keys(section.pages)[0]]: true }) },
      icon(section.icon),
      section.title,
      "inbox" in section.pages && count,
    ),
  );
  const offline = h("p", { class: "offline", role: "status" });
  const missing = h("p", { class: "offline", role: "status" });
  const main = h("main", { tabindex: -1 });
  let pageLife = new AbortController();
  let title = "";

  function showStatus() {
    const waiting = may(me, "operate") ? fleet.waitingCount : 0;
    count.textContent = waiting ? `${waiting}` : "";
    document.title = `${waiting ? `(${waiting}) ` : ""}${title} · Deskbox`;
    offline.textContent = fleet.connected ? "" : "Connection lost. Reconnecting…";
  }

  function showPage() {
    const route = currentRoute();
    const inRoute = (/** @type {string} */ name) => route.has(name);
    const section = SECTIONS.find(({ pages }) => Object.keys(pages).some(inRoute)) ?? sections[0];
    const names = Object.keys(section.pages);
    const page = sections.includes(section)
      ? section.pages[names.find(inRoute) ?? names[0]]
      : refusedPage;
    pageLife.abort();
    pageLife = new AbortController();
    title = section.title;
    links.forEach(
      (link, index) => (link.ariaCurrent = sections[index] === section ? "page" : null),
    );
    fill(main, page(context, route, pageLife.signal));
    showStatus();
  }

  api.onMissingNodes = (nodes) => {
    const text = `No answer from ${plural(nodes.length, "node")} of the fleet (${nodes.join(", ")}), so lists are incomplete.`;
    missing.textContent = nodes.length > 0 ? visible(text) : "";
  };
  signal.addEventListener("abort", () => pageLife.abort());
  showPage();
  fleet.watch(showStatus, signal);
  if (may(me, "operate")) notifyOfWaiting(fleet, signal);
  return {
    elements: [topBar(context, links), offline, missing, main],
    /** Shows the page of the current route. */
    navigate() {
      showPage();
      main.focus({ preventScroll: true });
      window.scrollTo(0, 0);
    },
  };
}
