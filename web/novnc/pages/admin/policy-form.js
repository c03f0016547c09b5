// A policy's document as a form, with the checker's problems beside their rules and fields.

import { fill, h } from "../../lib/dom.js";
import { visible } from "../../lib/format.js";
import { inFormTerms } from "../../lib/messages.js";
import { button, tool } from "../../parts/controls.js";
import { hint } from "./pieces.js";
import { fieldsOf } from "./policy-fields.js";
import { ruleIndex } from "./rules.js";

/** @import { Problem } from "../../../types/admin.js" */
/** @import { Field } from "./policy-fields.js" */

/** @typedef {{notes: HTMLElement, fields: Record<string, Field>}} Place */

const RULES_PER_PAGE = 50;
/** @type {[string, string][]} */
const ACTIONS = [
  ["deny", "Deny"],
  ["ask", "Ask"],
  ["allow", "Allow"],
];
/** @type {[string, string][]} */
const SOURCES = [
  ["", "Any program"],
  ["browser", "The browser"],
  ["shell", "The shell"],
];
const RARER_FIELDS = ["methods", "path", "address", "inspect", "release"];

/** @param {unknown} value */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Whether a document has its objects and lists where the form expects them.
 * @param {any} document
 */
export function fitsForm(document) {
  if (!isObject(document)) return false;
  const { egress = {}, downloads = {}, secrets = [], extensions = [] } = document;
  if (![egress, downloads].every(isObject) || ![secrets, extensions].every(Array.isArray)) {
    return false;
  }
  const { rules = [], proxy = {} } = egress;
  return isObject(proxy) && Array.isArray(rules) && rules.every(isObject);
}

/**
 * @param {Problem} problem
 * @param {string} subject
 */
export function problemLine({ severity, message }, subject) {
  const text = `${severity === "warning" ? "Warning: " : ""}${subject}: ${message}`;
  return h("p", { class: `policy-note ${severity}` }, visible(text));
}

export class PolicyForm {
  #onChange;
  /** @type {Record<string, any>[]} */
  #rules;
  #list = h("div", { class: "rules" });
  #pager = h("div", { class: "row" });
  #page = 0;
  /** @type {Map<number, Place>} those on show */
  #rulePlaces = new Map();
  /** @type {Map<string, Place>} */
  #settingPlaces = new Map();
  /** @type {Problem[]} */
  #problems = [];
  #elsewhere = h("div", { class: "stack" });

  /**
   * @param {Record<string, any>} document one that fits; it is edited in place
   * @param {{secrets: string[], extensions: string[]}} stored the names of those that are stored
   * @param {() => void} onChange
   */
  constructor(document, { secrets, extensions }, onChange) {
    this.#onChange = onChange;
    this.#rules = (document.egress ??= {}).rules ??= [];
    const [top, egress, downloads] = [document, document.egress, (document.downloads ??= {})].map(
      (object) => fieldsOf(object, onChange),
    );
    const upstream = document.egress.proxy ?? {};
    const proxy = fieldsOf(upstream, () => {
      if (Object.keys(upstream).length > 0) document.egress.proxy = upstream;
      else delete document.egress.proxy;
      onChange();
    });
    /** @type {(name: string, field: Field) => HTMLElement} */
    const setting = (name, field) => {
      const notes = h("div");
      this.#settingPlaces.set(name, { notes, fields: { [name]: field } });
      return h("div", {}, field.element, notes);
    };
    const add = () => {
      this.#rules.push({ action: "allow" });
      this.#rearranged(this.#rules.length - 1, "input");
    };
    const confirmHint = "Such as exec, navigate or type. With exec, terminals and file writes too.";
    const network = h(
      "section",
      { class: "card admin-panel", "aria-label": "Network" },
      h(
        "div",
        {},
        h("h2", {}, "Network"),
        hint(
          "The first rule that matches decides. One with a host's name and a port other than 443 covers any protocol, such as SSH.",
        ),
      ),
      this.#list,
      h("div", { class: "row spread" }, button("Add rule", add, { icon: "plus" }), this.#pager),
      h(
        "div",
        { class: "admin-grid" },
        setting("egress.default", egress.choice("default", "When no rule matches", ACTIONS)),
      ),
      h(
        "details",
        { open: "proxy" in document.egress },
        h("summary", {}, "Upstream proxy"),
        h(
          "div",
          { class: "admin-grid thirds" },
          setting("egress.proxy.url", proxy.text("url", "Proxy", "http:// or socks5://host:port")),
          setting("egress.proxy.user", proxy.text("user", "User name", "None")),
          setting(
            "egress.proxy.secret",
            proxy.text("secret", "Secret with its password", "The name of a stored secret"),
          ),
        ),
      ),
    );
    const settings = h(
      "section",
      { class: "card admin-panel", "aria-label": "Settings" },
      h("h2", {}, "Settings"),
      setting("secrets", top.some("secrets", "Secrets", secrets, "None is stored yet.")),
      setting(
        "extensions",
        top.some("extensions", "Extensions", extensions, "None is approved yet."),
      ),
      h(
        "div",
        { class: "admin-grid" },
        setting(
          "downloads.default",
          downloads.choice("default", "Downloads", [
            ["hold", "Hold for a person"],
            ["release", "Release at once"],
          ]),
        ),
        setting(
          "downloads.release",
          downloads.list(
            "release",
            "Types to release at once",
            "None",
            "Such as text/csv, image/*",
          ),
        ),
        setting("ports", top.choice("ports", "Opening a port to the outside", ACTIONS)),
        setting("confirm", top.list("confirm", "Calls that need approval", "None", confirmHint)),
        setting(
          "approval_timeout_s",
          top.number("approval_timeout_s", "Seconds to wait for an approval", "300"),
        ),
        setting("shell", top.flag("shell", "Allow commands, terminals and file writes", true)),
        setting("sudo", top.flag("sudo", "Allow root in the guest, by sudo", false)),
      ),
    );
    this.element = h("div", { class: "admin-content" }, this.#elsewhere, network, settings);
    this.#showRules();
  }

  /** @param {Problem[]} problems */
  showProblems(problems) {
    this.#problems = problems;
    for (const { notes, fields } of [
      ...this.#rulePlaces.values(),
      ...this.#settingPlaces.values(),
    ]) {
      fill(notes);
      for (const { input } of Object.values(fields)) input.ariaInvalid = null;
    }
    fill(this.#elsewhere);
    for (const problem of problems)
      this.#place({ ...problem, message: inFormTerms(problem.message) });
  }

  /** @param {Problem} problem */
  #place(problem) {
    const index = ruleIndex(problem.field);
    const key = problem.field.replace(/^egress\.rules\[\d+\]\.?/, "").replace(/\[\d+\]$/, "");
    const place = index === undefined ? this.#settingPlaces.get(key) : this.#rulePlaces.get(index);
    const field = place && Object.hasOwn(place.fields, key) ? place.fields[key] : null;
    if (field && problem.severity === "error") field.input.ariaInvalid = "true";
    const subject = field?.label ?? (key ? `"${key}", in the JSON` : "This rule");
    const line = problemLine(problem, place || index === undefined ? subject : `Rule ${index + 1}`);
    (place?.notes ?? this.#elsewhere).append(line);
    if (!place && index !== undefined) {
      line.append(
        " ",
        button("Show", () => this.#reveal(index, "input"), { kind: "quiet" }),
      );
    }
  }

  /**
   * @param {number} index
   * @param {string} control a selector for what gets the focus in that rule
   */
  #reveal(index, control) {
    this.#page = Math.max(0, Math.floor(index / RULES_PER_PAGE));
    this.#showRules();
    const row = this.#list.children[index % RULES_PER_PAGE];
    const target = row?.querySelector(`${control}:enabled`) ?? row?.querySelector("select");
    /** @type {HTMLElement | null | undefined} */ (target)?.focus();
  }

  /**
   * @param {number} index
   * @param {string} control
   */
  #rearranged(index, control) {
    // Until the next check, these would point at the wrong rules.
    this.#problems = this.#problems.filter(({ field }) => ruleIndex(field) === undefined);
    this.#reveal(index, control);
    this.#onChange();
  }

  #showRules() {
    const total = this.#rules.length;
    const start = this.#page * RULES_PER_PAGE;
    const end = Math.min(total, start + RULES_PER_PAGE);
    this.#rulePlaces.clear();
    const rows = this.#rules.slice(start, end).map((_rule, at) => this.#row(start + at));
    fill(this.#list, ...rows, total === 0 && hint("No rules yet."));
    const earlier = tool("Earlier rules", "previous", () => this.#reveal(start - 1, "select"));
    const later = tool("Later rules", "next", () => this.#reveal(end, "select"));
    earlier.disabled = start === 0;
    later.disabled = end === total;
    fill(this.#pager, earlier, hint(`Rules ${start + 1} to ${end} of ${total}`), later);
    this.#pager.hidden = total <= RULES_PER_PAGE;
    this.showProblems(this.#problems);
  }

  /** @param {number} index */
  #row(index) {
    const rules = this.#rules;
    const rule = rules[index];
    const make = fieldsOf(rule, this.#onChange);
    /** @type {Record<string, Field>} */
    const fields = {
      action: make.choice("action", "Action", rule.action ? ACTIONS : [["", ""], ...ACTIONS]),
      host: make.text("host", "Host", "name, *.name or *"),
      port: make.number("port", "Port"),
      from: make.choice("from", "From", SOURCES),
      methods: make.list("methods", "Methods", "All"),
      path: make.text("path", "Path", "Any, or such as /payments/*"),
      address: make.text("address", "Address to dial", "For a private site"),
      inspect: make.flag("inspect", "Inspect and record each request", false),
      release: make.flag("release", "Release its downloads at once", false),
    };
    const showPortDefault = () =>
      fields.port.input.setAttribute("placeholder", rule.action === "allow" ? "Web" : "Any");
    fields.action.input.addEventListener("change", showPortDefault);
    showPortDefault();

    /** @type {(label: string, icon: "up" | "down", to: number) => HTMLElement} */
    const mover = (label, icon, to) => {
      const element = tool(label, icon, () => {
        rules.splice(to, 0, ...rules.splice(index, 1));
        this.#rearranged(to, `[title="${label}"]`);
      });
      element.disabled = to < 0 || to >= rules.length;
      return element;
    };
    const remove = () => {
      rules.splice(index, 1);
      this.#rearranged(Math.min(index, rules.length - 1), "select");
    };
    const notes = h("div");
    this.#rulePlaces.set(index, { notes, fields });
    const elements = (/** @type {string[]} */ keys) => keys.map((key) => fields[key].element);
    return h(
      "div",
      { class: "rule", role: "group", "aria-label": `Rule ${index + 1}` },
      h(
        "div",
        { class: "rule-main" },
        h("b", {}, index + 1),
        ...elements(["action", "host", "port", "from"]),
        h(
          "div",
          { class: "rule-tools" },
          mover("Move up", "up", index - 1),
          mover("Move down", "down", index + 1),
          tool("Remove", "trash", remove),
        ),
      ),
      h(
        "details",
        { open: RARER_FIELDS.some((key) => key in rule) },
        h("summary", {}, "Methods, path and more"),
        h("div", { class: "admin-grid thirds" }, ...elements(RARER_FIELDS)),
      ),
      notes,
    );
  }
}
