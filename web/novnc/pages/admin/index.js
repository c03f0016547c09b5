// The admin's section: its pages, the links between them, and the choice of project.

import { fill, h } from "../../lib/dom.js";
import { linkTo } from "../../lib/route.js";
import { button, field } from "../../parts/controls.js";
import { openDialog } from "../../parts/dialog.js";
import { blockedPage } from "./blocked.js";
import { extensionsPage } from "./extensions.js";
import { imagesPage } from "./images.js";
import { nodesPage } from "./nodes.js";
import { literalInput } from "./pieces.js";
import { policiesPage } from "./policies.js";
import { policyPage } from "./policy-editor.js";
import { quotaPage } from "./quota.js";
import { retentionPage } from "./retention.js";
import { Scope } from "./scope.js";
import { secretsPage } from "./secrets.js";
import { tokensPage } from "./tokens.js";

/** @import { Context } from "../../parts/shell.js" */
/** @import { AdminPage } from "./scope.js" */

/** @type {{title: string, pages: Record<string, AdminPage>, isShared?: boolean}[]} */
const TOPICS = [
  { title: "Policies", pages: { policies: policiesPage, policy: policyPage } },
  { title: "Blocked", pages: { blocked: blockedPage } },
  { title: "Secrets", pages: { secrets: secretsPage } },
  { title: "Extensions", pages: { extensions: extensionsPage } },
  { title: "Tokens", pages: { tokens: tokensPage } },
  { title: "Quota", pages: { quota: quotaPage } },
  { title: "Retention", pages: { retention: retentionPage } },
  { title: "Images", pages: { images: imagesPage }, isShared: true },
  { title: "Nodes", pages: { nodes: nodesPage }, isShared: true },
];

/**
 * @param {Scope} scope
 * @param {string} page
 */
async function openProjects({ api, me }, page) {
  const known = new Set((await api.list("tokens")).map(({ project }) => project));
  const name = literalInput({ list: "projects", required: true });
  openDialog({
    title: "Change project",
    body: [
      field("Project", name, `Those with tokens: ${[...known].join(", ")}. A new name starts one.`),
      h("datalist", { id: "projects" }, ...[...known].map((value) => h("option", { value }))),
    ],
    submit: "Open",
    async action() {
      const project = name.value.trim();
      // The server knows which names are well formed.
      await api.get("secrets", { query: { project, limit: 1 } });
      location.hash = linkTo({ [page]: true, project: project !== me.project && project });
    },
  });
}

/**
 * @param {HTMLElement} parent
 * @param {string} name the page's name in the route
 * @param {Context} context
 * @param {URLSearchParams} route
 * @param {AbortSignal} signal
 */
export function show(parent, name, context, route, signal) {
  const scope = new Scope(context, route);
  const topic = TOPICS.find(({ pages }) => name in pages) ?? TOPICS[0];
  const homeOf = (/** @type {typeof topic} */ { pages }) => Object.keys(pages)[0];
  const links = TOPICS.map((each) => {
    const href = scope.link({ [homeOf(each)]: true });
    return h("a", { href, "aria-current": each === topic && "page" }, each.title);
  });
  const label = `Project: ${scope.project}`;
  const project = scope.isFirstAdmin
    ? button(label, () => openProjects(scope, homeOf(topic)), { icon: "layers" })
    : h("span", { class: "hint" }, label);
  fill(
    parent,
    h(
      "div",
      { class: "admin-bar" },
      h("nav", { "aria-label": "Admin" }, ...links),
      topic.isShared ? h("span", { class: "hint" }, "All projects") : project,
    ),
    topic.pages[name](scope, route, signal),
  );
}
