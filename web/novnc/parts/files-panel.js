// A session's downloads, and uploads into its Uploads folder.

import { path } from "../lib/api.js";
import { h, keyedList } from "../lib/dom.js";
import { messageOf, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { coalesce } from "../lib/timing.js";
import { attempt, toast } from "./controls.js";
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
  let enabled = false;

  /** @param {string} [progress] */
  function render(progress) {
    input.disabled = !enabled || progress !== undefined;
    const idle = enabled ? "Choose files, or drop them here" : "Take over to upload files";
    hint.textContent = progress ?? idle;
  }

  input.onchange = async () => {
    for (const file of [...(input.files ?? [])]) {
      render(`Uploading ${visible(file.name)}…`);
      await attempt(async () => {
        const query = { path: `${UPLOADS_FOLDER}/${file.name}` };
        await api.request("PUT", path`sessions/${session}/files`, { query, body: file });
        toast(`${visible(file.name)} is in the Uploads folder`);
      });
    }
    input.value = "";
    render();
  };

  /** @param {boolean} inControl */
  function setInControl(inControl) {
    if (enabled === inControl) return;
    enabled = inControl;
    render();
  }

  render();
  return { element, setInControl };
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
  const show = keyedList(list, () => downloadRow(context, session, "session"), signal);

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
  return { element, refresh, setInControl: upload.setInControl };
}
