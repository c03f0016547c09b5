// What an approval asks for: its fields decoded, beside the request as it will be sent. Amounts come
// first and outside anything that scrolls, so that nobody reaches the buttons without passing them.

import { path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, plural, shorten, visible } from "../lib/format.js";
import { decodeRequest, isAmount } from "../lib/request-fields.js";

/** @import { Approval } from "../../types/inbox.js" */
/** @import { Api } from "../lib/api.js" */
/** @import { Field } from "../lib/request-fields.js" */

const MAX_ROWS = 200;
const MAX_NAME = 80;
const MAX_VALUE = 300;

/**
 * Both ends of a long text, on one line, so that padding cannot hide either.
 * @param {string} text
 * @param {number} length
 */
function ends(text, length) {
  const left = text.length - length;
  const gap = ` ⟨${plural(left, "more character")}⟩ `;
  const short = left > 0 ? `${text.slice(0, length / 2)}${gap}${text.slice(-length / 2)}` : text;
  return visible(short).replace(/\r\n?|\n/g, "↵");
}

/**
 * @param {string} kind
 * @param {Field[]} fields
 * @param {Map<string, number>} uses how many fields have each name
 */
function fieldList(kind, fields, uses) {
  const rows = fields.slice(0, MAX_ROWS).flatMap(({ from, name, value, isFile, isCut }) => {
    /** @type {(text: string, tone?: string) => HTMLElement} */
    const remark = (text, tone = "") => h("small", { class: tone }, text);
    return [
      h(
        "dt",
        {},
        h("bdi", {}, ends(name, MAX_NAME)),
        from === "query" && remark("in the address"),
        uses.get(name) !== 1 && remark("repeated", "problem"),
      ),
      h(
        "dd",
        {},
        h("bdi", {}, ends(value, MAX_VALUE)),
        isFile ? remark("file") : value === "" && remark("empty"),
        isCut && remark("cut off", "problem"),
      ),
    ];
  });
  return rows.length > 0 && h("dl", { class: kind, tabindex: kind === "fields" && 0 }, ...rows);
}

/**
 * @param {Approval} approval
 * @param {Uint8Array} body
 * @param {boolean} isCut
 */
function decoded({ url, content_type: type, content_encoding: encoding }, body, isCut) {
  const { fields, notes } = decodeRequest({ url, body, type, encoding, isCut });
  const uses = new Map();
  for (const { name } of fields) uses.set(name, (uses.get(name) ?? 0) + 1);
  const amounts = new Set(fields.filter(isAmount));
  const others = fields.filter((field) => !amounts.has(field));
  if (amounts.size > MAX_ROWS)
    notes.push(`Not shown: ${plural(amounts.size - MAX_ROWS, "amount")}.`);
  if (others.length > MAX_ROWS)
    notes.push(`Not shown: ${plural(others.length - MAX_ROWS, "field")}.`);
  return [
    fieldList("amounts", [...amounts], uses),
    fieldList("fields", others, uses),
    ...notes.map((note) => h("p", { class: "problem" }, shorten(note, MAX_VALUE))),
  ];
}

/**
 * JSON, except that a script or a patch follows it line by line. The bar before each line keeps that
 * from passing for anything else.
 * @param {object} params
 */
export function paramsText(params) {
  // Whether the agent gets a screenshot afterwards has no bearing on the decision.
  const entries = Object.entries(params).filter(([name]) => name !== "observe");
  const long = entries.filter(
    ([name, value]) => typeof value === "string" && (name === "stdin" || value.includes("\n")),
  );
  const rest = entries.filter((entry) => !long.includes(entry));
  // Indented, the JSON would push a script out of sight.
  const indent = long.length > 0 ? 0 : 2;
  const head = rest.length > 0 ? [JSON.stringify(Object.fromEntries(rest), null, indent)] : [];
  const blocks = long.map(([name, text]) => `${name}:\n${text.replace(/^/gm, "│ ")}`);
  return [...head, ...blocks].join("\n\n");
}

/** @param {Approval} approval */
function rawText({ kind, method, url, host, port, body, params, message, ...more }) {
  if (kind === "site") return url ? `${method} ${url}` : `${host}:${port}`;
  if (kind !== "request") {
    return [message, params && paramsText(params)].filter(Boolean).join("\n\n");
  }
  const type = more.content_type ? `\nContent-Type: ${more.content_type}` : "";
  return [`${method} ${url}${type}`, body].filter(Boolean).join("\n\n");
}

/** @param {Approval} approval */
function rawNotes({
  kind,
  body,
  body_truncated,
  body_size,
  body_sha256,
  method_override,
  ...more
}) {
  /** @param {string} text */
  const problem = (text) => h("p", { class: "problem" }, visible(text));
  return [
    method_override && problem(`It asks the site to treat it as ${method_override}.`),
    kind === "request" &&
      more.state === "pending" &&
      body === undefined &&
      h("p", { class: "hint" }, "A private takeover hides its query and body."),
    body_truncated && problem(`Only the start of a ${bytes(body_size ?? 0)} body is shown raw.`),
    body_sha256 && h("p", { class: "hash" }, `Body SHA-256 ${body_sha256}`),
  ];
}

/**
 * @param {Api} api
 * @param {Approval} approval
 * @param {AbortSignal} signal
 * @returns {{element: HTMLElement, whole: Promise<void> | null}} `whole` resolves once the fields are
 *   final, if they are not yet
 */
export function requestView(api, approval, signal) {
  const { body = "", body_truncated: isCut = false } = approval;
  const fields = h("div", { class: "stack" });
  const showGiven = () => fill(fields, ...decoded(approval, new TextEncoder().encode(body), isCut));

  /** The approval's own `body` is only a start, and has lost whatever was not UTF-8. */
  async function showWhole() {
    fill(fields, h("p", { class: "hint" }, "Reading the whole body…"));
    try {
      const blob = await api.blob(path`approvals/${approval.id}/body`, { signal });
      fill(fields, ...decoded(approval, new Uint8Array(await blob.arrayBuffer()), false));
    } catch {
      showGiven();
    }
  }

  const whole = isCut || body.includes("\uFFFD") ? showWhole() : null;
  if (!whole) showGiven();
  const text = rawText(approval);
  const raw = text !== "" && h("pre", { tabindex: 0 }, visible(text));
  const views = h("div", { class: "request-views" }, fields, raw);
  return { element: h("div", { class: "stack" }, views, ...rawNotes(approval)), whole };
}
