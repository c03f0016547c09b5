// One download, with Release and Reject while it is held. One whose session has ended can only be
// saved or rejected.

import { path } from "../lib/api.js";
import { guardClicks } from "../lib/click-guard.js";
import { h, saveBlob, slot } from "../lib/dom.js";
import { bytes, dateAndTime, messageOf, sessionName, shorten, visible } from "../lib/format.js";
import { may } from "../lib/roles.js";
import { linkTo } from "../lib/route.js";
import { badge } from "./badges.js";
import { button, tool } from "./controls.js";

/** @import { Download } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

/** @type {Record<string, string>} */
const TONE_OF_STATE = { held: "warn", released: "good", rejected: "bad" };

/** @param {Download} download */
function facts({ size, type, declared_type, scan }) {
  const claim = declared_type && declared_type !== type ? ` (claims to be ${declared_type})` : "";
  return shorten(`${bytes(size)} · ${type}${claim}${scan ? ` · scan: ${scan}` : ""}`, 200);
}

/**
 * @param {Context} context
 * @param {string} session
 * @param {"inbox" | "session"} place the inbox also names the session
 */
export function downloadRow({ api, fleet, me }, session, place) {
  /** @param {Download} download */
  function decisions({ id, name, sha256, kept_until }) {
    const route = path`sessions/${session}/downloads/${id}`;
    const release = () => api.post(`${route}/release`, { sha256 }).finally(fleet.refresh);
    const reject = () => api.post(`${route}/reject`).finally(fleet.refresh);
    const save = async () => saveBlob(await api.blob(`${route}/content`), name);
    return h(
      "footer",
      {},
      kept_until ? button("Save", save) : button("Release", release, { kind: "primary" }),
      button("Reject", reject, { kind: "refuse" }),
      !kept_until && tool("Save a copy to inspect", "download", save),
    );
  }

  const element = guardClicks(h("article", { class: "download card" }));
  const update = slot(element, (/** @type {Download} */ download) => [
    h(
      "div",
      { class: "download-words" },
      h(
        "header",
        {},
        h("h3", {}, visible(download.name)),
        badge(download.state, { tone: TONE_OF_STATE[download.state] }),
      ),
      place === "inbox" &&
        h("a", { href: linkTo({ session }) }, sessionName(fleet.session(session))),
      h("p", {}, facts(download)),
      download.url && h("p", {}, `From ${shorten(download.url, 300)}`),
      download.reason && h("p", {}, shorten(messageOf(download.reason), 300)),
      download.kept_until && h("p", {}, `Kept until ${dateAndTime(download.kept_until)}`),
      download.path && h("p", {}, `Now at ${visible(download.path)}`),
      download.state === "held" && h("p", { class: "hash" }, `SHA-256 ${download.sha256}`),
    ),
    download.state === "held" && may(me, "operate") && decisions(download),
  ]);
  return { element, update };
}
