// The frame around every page for someone who is signed in, and the choice of page.

import { fill, h } from "../lib/dom.js";
import { messageOf, plural, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { may, otherProjects, rolesOf, rolesThatMay } from "../lib/roles.js";
import { currentRoute, linkTo } from "../lib/route.js";
import { toggleTheme } from "../lib/theme.js";
import { inboxPage } from "../pages/inbox.js";
import { approvalPage, downloadPage, filePage } from "../pages/item.js";
import { playerPage } from "../pages/player.js";
import { replaysPage } from "../pages/replays.js";
import { savedPage } from "../pages/saved.js";
import { sessionPage } from "../pages/session.js";
import { wallPage } from "../pages/wall.js";
import { button, failure, placeholder, select, tool } from "./controls.js";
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
 * @property {(project: string) => void} [switchProject] for a person who is in several
 */

/** @typedef {(context: Context, route: URLSearchParams, signal: AbortSignal) => HTMLElement} Page */

/**
 * A page whose code is fetched only by those who open it.
 * @param {() => Promise<typeof import("../pages/admin/index.js")>} fetchCode
 * @param {string} name
 * @returns {Page}
 */
function fetchedPage(fetchCode, name) {
  return (context, route, signal) => {
    const page = h("div", { class: "page" });
    const reload = () => location.reload();
    fetchCode().then(
      ({ show }) => signal.aborted || show(page, name, context, route, signal),
      (error) => fill(page, failure("This page could not be loaded", messageOf(error), reload)),
    );
    return page;
  };
}

const ADMIN_PAGES =
  "policies policy blocked secrets extensions tokens quota retention images nodes".split(" ");

/**
 * The first section is the home of whoever may see it. `pages` are keyed by a name in the route.
 * @type {{title: string, icon: IconName, needs: Ability, pages: Record<string, Page>}[]}
 */
const SECTIONS = [
  {
    title: "Sessions",
    icon: "grid",
    needs: "watch",
    pages: { sessions: wallPage, session: sessionPage, file: filePage },
  },
  {
    title: "Inbox",
    icon: "inbox",
    needs: "operate",
    pages: { inbox: inboxPage, approval: approvalPage, download: downloadPage },
  },
  { title: "Saved", icon: "layers", needs: "manage", pages: { saved: savedPage } },
  {
    title: "Replays",
    icon: "history",
    needs: "audit",
    pages: { replays: replaysPage, replay: playerPage },
  },
  {
    title: "Log",
    icon: "file",
    needs: "audit",
    pages: { log: fetchedPage(() => import("../pages/admin/log.js"), "log") },
  },
  {
    title: "Admin",
    icon: "shield",
    needs: "administer",
    pages: Object.fromEntries(
      ADMIN_PAGES.map((name) => [name, fetchedPage(() => import("../pages/admin/index.js"), name)]),
    ),
  },
];

/**
 * @param {string[]} roles
 * @param {"conjunction" | "disjunction"} type
 */
function listed(roles, type) {
  return new Intl.ListFormat("en-GB", { type }).format(roles);
}

/**
 * @param {Context} context
 * @param {(typeof SECTIONS)[number]} section
 */
function refusedPage({ me, signIn }, { title, needs }) {
  const [mine, needed] = [rolesOf(me), rolesThatMay(needs)];
  const text = mine.some((role) => needed.includes(role))
    ? `${title} is not for a token or link that belongs to one session.`
    : `${title} needs the role ${listed(needed.toReversed(), "disjunction")}. ` +
      `You are signed in as ${listed(mine, "conjunction")}. ${otherProjects(me)}`;
  return placeholder("lock", "This page needs another role", text, button("Sign in", signIn));
}

/** @param {Context} context */
function projectChoice({ me, switchProject }) {
  const projects = me.person?.projects ?? [];
  if (!switchProject || projects.length < 2) return null;
  const choice = select(
    projects.map((project) => [project, project]),
    { "aria-label": "Project", onchange: () => switchProject(choice.value) },
  );
  choice.value = me.project ?? "";
  return choice;
}

/**
 * @param {Context} context
 * @param {HTMLElement[]} links
 */
function topBar(context, links) {
  const { me, signOut } = context;
  const roles = rolesOf(me).join(", ");
  const name = me.subject !== roles && visible(me.subject);
  const logo = h("img", { src: "icon.svg", alt: "" });
  return h(
    "header",
    { class: "top-bar" },
    h("a", { class: "brand", href: "#", "aria-label": "Deskbox" }, logo, h("span", {}, "Deskbox")),
    h("nav", { "aria-label": "Sections" }, ...links),
    h("span", { class: "identity" }, name && h("b", { title: name }, name), h("span", {}, roles)),
    projectChoice(context),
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
    // A later name may be that of another page, as in `#log&replay=ID`.
    const sectionOf = (/** @type {string} */ key) =>
      SECTIONS.find(({ pages }) => Object.hasOwn(pages, key));
    const name = [...route.keys()].find(sectionOf) ?? Object.keys(sections[0].pages)[0];
    const section = sectionOf(name) ?? sections[0];
    const page = sections.includes(section)
      ? section.pages[name]
      : () => refusedPage(context, section);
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
    elements: [topBar(context, links), h("div", { class: "outages" }, offline, missing), main],
    /** Shows the page of the current route. */
    navigate() {
      showPage();
      main.focus({ preventScroll: true });
      window.scrollTo(0, 0);
    },
  };
}
