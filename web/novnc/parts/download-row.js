// One download, with Release and Reject while it is held, and then its outcome in their place. One
// whose session has ended can only be saved or rejected.

import { path } from "../lib/api.js";
import { guardClicks } from "../lib/click-guard.js";
import { h, saveBlob, slot } from "../lib/dom.js";
import { bytes, dateAndTime, messageOf, sessionName, shorten, visible } from "../lib/format.js";
import { NO_LONGER_WAITING, downloadOutcome, unknownOutcome } from "../lib/outcomes.js";
import { may } from "../lib/roles.js";
import { linkTo } from "../lib/route.js";
import { badge } from "./badges.js";
import { showOutcome } from "./card-list.js";
import { button, tool } from "./controls.js";
import { filePreview } from "./file-preview.js";

/** @import { Download } from "../../types/inbox.js" */
/** @import { Context } from "./shell.js" */

/** @type {Record<string, string>} */
const TONE_OF_STATE = { held: "warn", released: "good", rejected: "bad" };

/** @param {Download} download */
function facts({ size, type, declared_type, scan }) {
  const differs = size > 0 && declared_type && declared_type !== type;
  const claim = differs ? ` (claims to be ${declared_type})` : "";
  return shorten(`${bytes(size)} · ${type}${claim}${scan ? ` · scan: ${scan}` : ""}`, 200);
}

/**
 * @param {Context} context
 * @param {string} session
 * @param {"inbox" | "session"} place the inbox also names the session
 */
export function downloadRow({ api, fleet, me }, session, place) {
  let shownId = "";
  let isDecided = false;

  /** @param {Download} download */
  function decisions(download) {
    const { id, name, sha256, kept_until } = download;
    const route = path`sessions/${session}/downloads/${id}`;
    const release = () =>
      api.post(`${route}/release`, { sha256 }).then(update).finally(fleet.refresh);
    const reject = () => api.post(`${route}/reject`).then(update).finally(fleet.refresh);
    const save = async () => saveBlob(await api.blob(`${route}/content`), name);
    const preview = filePreview(api, `${route}/content`, download);
    const footer = h(
      "footer",
      {},
      kept_until ? button("Save", save) : button("Release", release, { kind: "primary" }),
      button("Reject", reject, { kind: "refuse" }),
      preview?.toggle,
      !kept_until && tool("Save a copy to inspect", "download", save),
    );
    return [footer, preview?.box];
  }

  const element = guardClicks(h("article", { class: "download card" }));
  const render = slot(element, (/** @type {Download} */ download) => [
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
      download.decided_by && h("p", {}, visible(downloadOutcome(download).text)),
      download.reason && h("p", {}, shorten(messageOf(download.reason), 300)),
      download.kept_until && h("p", {}, `Kept until ${dateAndTime(download.kept_until)}`),
      download.path && h("p", {}, `Now at ${visible(download.path)}`),
      download.state === "held" && h("p", { class: "hash" }, `SHA-256 ${download.sha256}`),
    ),
    ...(download.state === "held" && may(me, "operate") ? decisions(download) : []),
  ]);

  /** @param {Download} download */
  function update(download) {
    shownId = download.id;
    if (download.state !== "held" && element.querySelector("footer")) {
      isDecided = true;
      showOutcome(element, downloadOutcome(download));
    } else if (!isDecided) {
      render(download);
    }
  }

  async function end() {
    if (isDecided) return;
    showOutcome(element, NO_LONGER_WAITING);
    try {
      const all = await api.list(path`sessions/${session}/downloads`);
      showOutcome(element, downloadOutcome(all.find(({ id }) => id === shownId)));
    } catch (error) {
      showOutcome(element, unknownOutcome(error));
    }
  }

  return { element, update, end };
}
