// A session's downloads, and uploads into its Uploads folder.

import { hasCode, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { messageOf, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { coalesce } from "../lib/timing.js";
import { cardList } from "./card-list.js";
import { attempt, toast } from "./controls.js";
import { confirmed } from "./dialog.js";
import { downloadRow } from "./download-row.js";

/** @import { Download } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

const UPLOADS_FOLDER = "/home/user/Uploads";

/**
 * @param {Context} context
 * @param {string} session
 */
function uploader({ api }, session) {
  const input = h("input", { type: "file", multiple: true, "aria-label": "Upload files" });
  const hint = h("span");
  // The input lies invisibly over the whole zone, which gives dropping for free.
  const element = h("div", { class: "dropzone" }, icon("upload"), hint, input);
  const route = path`sessions/${session}/files`;
  let enabled = false;
  let uploading = "";

  function render() {
    input.disabled = !enabled || uploading !== "";
    const idle = enabled ? "Choose files, or drop them here" : "Take over to upload files";
    hint.textContent = uploading ? `Uploading ${uploading}…` : idle;
  }

  /** @param {string} name */
  async function isTaken(name) {
    try {
      const query = { path: UPLOADS_FOLDER };
      const { items, truncated } = await api.get(route, { query });
      // A folder that is too long to list may have it.
      return truncated || items.some((/** @type {{name: string}} */ each) => each.name === name);
    } catch (error) {
      if (hasCode(error, "not_found")) return false;
      throw error;
    }
  }

  /** @param {File} file */
  async function upload(file) {
    const name = visible(file.name);
    const text = "The Uploads folder has a file of that name, whose content would be lost.";
    if ((await isTaken(file.name)) && !(await confirmed(`Replace ${name}?`, text, "Replace")))
      return;
    const query = { path: `${UPLOADS_FOLDER}/${file.name}` };
    await api.request("PUT", route, { query, body: file });
    toast(`${name} is in the Uploads folder`);
  }

  input.onchange = async () => {
    for (const file of [...(input.files ?? [])]) {
      uploading = visible(file.name);
      render();
      await attempt(() => upload(file));
    }
    input.value = uploading = "";
    render();
  };

  /** @param {boolean} inControl */
  function setInControl(inControl) {
    if (enabled === inControl) return;
    enabled = inControl;
    render();
  }

  render();
  const unfinished = () => uploading && `${uploading} is still being uploaded.`;
  return { element, setInControl, unfinished };
}

/**
 * @param {Context} context
 * @param {string} session
 * @param {AbortSignal} signal
 */
export function filesPanel(context, session, signal) {
  const upload = uploader(context, session);
  const list = h("div", { class: "stack" });
  const status = h("p", { class: "hint" }, "Loading…");
  /** @type {(downloads: Download[]) => void} */
  const show = cardList(list, () => downloadRow(context, session, "session"), signal);

  const refresh = coalesce(async () => {
    try {
      const downloads = await context.api.list(path`sessions/${session}/downloads`);
      show(downloads.reverse());
      status.textContent = downloads.length ? "" : "Nothing has been downloaded.";
    } catch (error) {
      status.textContent = messageOf(error);
    }
  });

  const element = h(
    "div",
    { class: "panel" },
    upload.element,
    h("h2", {}, "Downloads"),
    status,
    list,
  );
  return { element, refresh, setInControl: upload.setInControl, unfinished: upload.unfinished };
}
