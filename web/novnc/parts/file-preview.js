// A look into a held file before it is released. Text becomes text nodes and a picture becomes
// pixels on a canvas, so nothing in the file can run, link anywhere or load anything.

import { fill, h } from "../lib/dom.js";
import { bytes, messageOf, shorten, visible } from "../lib/format.js";
import {
  IMAGE_BYTES,
  IMAGE_PIXELS,
  MAX_COLUMNS,
  MAX_ROWS,
  TEXT_BYTES,
  decodeText,
  previewKind,
  readStart,
  readTable,
} from "../lib/preview.js";
import { button } from "./controls.js";

/** @import { Download } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

const MAX_CELL = 200;
const MAX_EDGE = 1600;

/** @param {string} text */
const hint = (text) => h("p", { class: "hint" }, text);

/**
 * A browser learns a picture's size from its header, and decodes it only when it is drawn.
 * @param {Blob} blob
 */
async function picture(blob) {
  const image = new Image();
  try {
    await new Promise((resolve, reject) => {
      image.onload = resolve;
      image.onerror = () => reject(new Error("it is not a picture that this browser can read"));
      image.src = URL.createObjectURL(blob);
    });
    const { naturalWidth: across, naturalHeight: down } = image;
    const size = `${across} × ${down} pixels`;
    if (across * down > IMAGE_PIXELS) throw new Error(`it is too large, at ${size}`);
    const scale = Math.min(1, MAX_EDGE / Math.max(across, down));
    const [width, height] = [across, down].map((edge) => Math.ceil(edge * scale));
    const canvas = h("canvas", {
      width,
      height,
      role: "img",
      "aria-label": `A picture of ${size}`,
    });
    canvas.getContext("2d")?.drawImage(image, 0, 0, width, height);
    return [canvas];
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

/** @param {string} text */
function table(text) {
  const rows = readTable(text);
  /** @param {string[]} cells */
  const row = (cells) =>
    h("tr", {}, ...cells.slice(0, MAX_COLUMNS).map((cell) => h("td", {}, shorten(cell, MAX_CELL))));
  const isCut = rows.length > MAX_ROWS || rows.some((cells) => cells.length > MAX_COLUMNS);
  return [
    isCut && hint(`At most ${MAX_ROWS} rows and ${MAX_COLUMNS} columns are shown.`),
    h("table", {}, ...rows.slice(0, MAX_ROWS).map(row)),
  ];
}

/**
 * @param {Api} api
 * @param {string} route
 * @param {Download} download
 * @returns {Promise<Child[]>}
 */
async function contents(api, route, download) {
  const kind = previewKind(download);
  const { body } = await api.request("GET", route);
  if (!body) return [];
  const data = await readStart(body, kind === "image" ? IMAGE_BYTES : TEXT_BYTES);
  if (kind === "image") return picture(new Blob([data], { type: download.type }));
  const isCut = download.size > data.length;
  const { text, isGuessed } = decodeText(data, isCut);
  return [
    isCut && hint(`This is only the start of ${bytes(download.size)}.`),
    isGuessed && hint("This is not Unicode. It is shown as Windows-1252, which may be wrong."),
    kind === "table" &&
      !isCut &&
      text.split('"').length % 2 === 0 &&
      hint("A quotation mark is not closed, so rows may have run together."),
    ...(kind === "table" ? table(text) : [h("pre", {}, visible(text))]),
  ];
}

/**
 * A button and the box that it opens, or null for a file that has no preview. The file is read only
 * when someone asks, because each reading is recorded.
 * @param {Api} api
 * @param {string} route that of the file's content
 * @param {Download} download
 */
export function filePreview(api, route, download) {
  if (!previewKind(download)) return null;
  const box = h("div", { class: "preview", role: "group", "aria-label": "Preview", tabindex: 0 });
  const toggle = button("Preview", async () => {
    box.hidden = !box.hidden;
    toggle.ariaExpanded = String(!box.hidden);
    fill(box, !box.hidden && hint("Loading…"));
    if (box.hidden) return;
    try {
      fill(box, ...(await contents(api, route, download)));
    } catch (error) {
      fill(box, h("p", { class: "problem" }, `There is no preview. ${messageOf(error)}`));
    }
  });
  box.hidden = true;
  toggle.ariaExpanded = "false";
  return { toggle, box };
}
