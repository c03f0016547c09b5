// The project that an admin's page works in, and the part of the API that goes with it.

import { hasCode, path } from "../../lib/api.js";
import { linkTo } from "../../lib/route.js";

/** @import { FleetNode, Policy, Report } from "../../../types/admin.js" */
/** @import { Session } from "../../../types/api.js" */
/** @import { Options, Query } from "../../lib/api.js" */
/** @import { Context } from "../../parts/shell.js" */

/** @typedef {(scope: Scope, route: URLSearchParams, signal: AbortSignal) => HTMLElement} AdminPage */

export const FIRST_ADMIN = "admin";
/** The revision of a policy that does not exist yet. */
export const NO_REVISION = "none";
const REVISION_HEADER = "Deskbox-Revision";

export class Scope {
  /**
   * @param {Context} context
   * @param {URLSearchParams} route
   */
  constructor({ api, me }, route) {
    this.api = api;
    this.me = me;
    /** Only the first admin token crosses projects, and may change what they all share. */
    this.isFirstAdmin = me.id === FIRST_ADMIN;
    this.project = (this.isFirstAdmin && route.get("project")) || me.project || "";
  }

  /**
   * A link to another page in the same project.
   * @param {Parameters<typeof linkTo>[0]} fields
   */
  link(fields) {
    return linkTo({ ...fields, project: this.project !== this.me.project && this.project });
  }

  /**
   * @param {string} method
   * @param {string} route
   * @param {Options} [options]
   */
  #request(method, route, options = {}) {
    const query = { ...options.query, project: this.project };
    return this.api.request(method, route, { ...options, query });
  }

  /**
   * @param {string} method
   * @param {string} route
   * @param {Options} [options]
   * @returns {Promise<any>}
   */
  async ask(method, route, options) {
    return (await this.#request(method, route, options)).json();
  }

  /**
   * @param {string} route
   * @param {Query} [query]
   */
  list(route, query) {
    return this.api.list(route, { ...query, project: this.project });
  }

  /**
   * The start of a list, and whether it goes on.
   * @param {string} route
   * @param {Query} query
   * @param {number} most
   * @param {AbortSignal} [signal]
   */
  async first(route, query, most, signal) {
    const items = [];
    let { cursor } = query;
    let warning = "";
    for (let pages = 0; pages < most && items.length < most; pages++) {
      const limit = most - items.length;
      const asked = { ...query, cursor, limit, project: this.project };
      /** @type {{items: any[], next: string | null, warning?: string}} */
      const page = await this.api.page(route, { query: asked, signal });
      items.push(...page.items);
      cursor = page.next;
      warning ||= page.warning ?? "";
      if (!cursor) break;
    }
    return { items, hasMore: Boolean(cursor), warning };
  }

  /**
   * @param {string} name
   * @returns {Promise<{policy: Policy, revision: string}>}
   */
  async readPolicy(name) {
    return withRevision(await this.#request("GET", path`policies/${name}`));
  }

  /**
   * Fails with `conflict` unless the stored policy is still at `revision`.
   * @param {string} name
   * @param {object} body
   * @param {string} revision
   * @returns {Promise<{policy: Policy, revision: string}>}
   */
  async storePolicy(name, body, revision) {
    const options = { body, query: { revision } };
    return withRevision(await this.#request("PUT", path`policies/${name}`, options));
  }

  /**
   * @param {object | string} policy
   * @param {{url: string, method?: string}[]} [requests]
   * @returns {Promise<Report>}
   */
  check(policy, requests) {
    return this.api.post("policy-check", { policy, requests });
  }

  /** @returns {Promise<Session[]>} */
  async liveSessions() {
    const lists = ["running", "paused", "sleeping"].map((state) =>
      this.list("sessions", { state }),
    );
    return (await Promise.all(lists)).flat();
  }

  /** @returns {Promise<FleetNode[] | null>} null on a single server */
  nodes() {
    return this.api.list("nodes").catch(unless("unsupported"));
  }
}

/** @param {Response} response */
async function withRevision(response) {
  const revision = response.headers.get(REVISION_HEADER);
  if (!revision) throw new Error(`A proxy has removed the header ${REVISION_HEADER}.`);
  return { policy: await response.json(), revision };
}

/**
 * A handler for `catch` that turns the expected refusals into null.
 * @param {...string} codes
 */
export function unless(...codes) {
  return (/** @type {unknown} */ error) => {
    if (hasCode(error, ...codes)) return null;
    throw error;
  };
}

/**
 * The route of something that each node of a fleet has for itself.
 * @param {FleetNode | null} node null on a single server
 * @param {string} route
 */
export function onNode(node, route) {
  if (!node) return route;
  // The console itself may have been opened under one node's prefix.
  const root = /\/nodes\/[^/]+\/console\/[^/]*$/.test(location.pathname) ? "../../../" : "../";
  return `${root}${path`nodes/${node.name}`}/v1/${route}`;
}
